"""A note that travels with a pytree without being part of its structure."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Uncompared:
    """All are equal, so trees that differ only in one map together and share compiled programs."""

    value: Any = field(compare=False)
