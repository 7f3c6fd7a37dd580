"""Numbers as people read them."""

import math


def significant(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, whatever the units: 0.006123, 20.3 or 12,346."""
    if math.isfinite(value) and 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"  # the sum turns -0 into 0
