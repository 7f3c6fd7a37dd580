"""Settings per algorithm: tuned defaults for each family of environments, and named presets."""

from typing import Any

from jaxrl_book.core.spec import Continuous, Spec
from jaxrl_book.presets.named import NAMED
from jaxrl_book.presets.tuned import TUNED
from jaxrl_book.settings.parsing import canonical


def family(spec: Spec) -> str:
    images = [part for part in spec.parts if part.is_image]
    if any(part.layout == "frames" for part in images):
        return "atari"
    if images:
        return "image" if max(part.shortest_side for part in images) >= 36 else "grid"
    return "continuous" if isinstance(spec.action, Continuous) else "vector"


def names(algo: str) -> list[str]:
    return ["default", *(name for name, tables in NAMED.items() if algo in tables)]


def lookup(algo: str, preset: str, family: str) -> dict[str, Any]:
    """Agent and run settings together. A named preset is the same on every environment."""
    if canonical(preset) == "default":
        start = TUNED[algo]["vector"] if family == "continuous" else {}
        return start | TUNED[algo].get(family, {})
    return dict(NAMED[canonical(preset)][algo])
