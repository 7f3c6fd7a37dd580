"""The base of `Agent`, and of the groups of fields that take a hand in its work."""

from collections.abc import Collection
from typing import Any

from jaxrl_book.settings import Settings


class Part(Settings):
    def for_trained_weights(self, chosen: Collection[str] = ()) -> dict[str, Any]:
        """The settings to change so that a run from trained weights starts as well as they ended.

        `chosen` names the settings that the user gave, which stay as they are.
        """
        return {}
