"""How many bytes arrays and programs take, worked out without compiling anything."""

import math
from typing import Any

import jax
from jax.extend import core

# XLA makes these part of whichever operation reads them.
_FUSED = {"broadcast_in_dim", "convert_element_type", "copy", "iota", "reshape", "slice"}
_FUSED |= {"squeeze", "stop_gradient", "transpose", "eq", "ne", "gt", "ge", "lt", "le"}
# These are calls to a library, whose operands must really be there.
_LIBRARY = {"conv_general_dilated", "dot_general"}


def size_of(tree: Any) -> int:
    """The leaves may be arrays or their shapes."""
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def scratch_of(program: core.Jaxpr) -> int:
    """An estimate of the most that is alive at once, apart from the inputs.

    It walks backwards, so an array comes to life at its last use, and dead code counts for nothing.
    """
    sizes = {
        output: 0 if equation.primitive.name in _FUSED else _size_of_variable(output)
        for equation in program.eqns
        for output in equation.outvars
    }
    # A fused array takes no room, but keeps alive what it is made from.
    sources: dict[Any, set[Any]] = {}
    for equation in program.eqns:
        if equation.primitive.name in _FUSED:
            sources[equation.outvars[0]] = _with_sources(equation.invars, sources)
    alive, peak = _with_sources(program.outvars, sources), 0
    for equation in reversed(program.eqns):
        if alive.isdisjoint(equation.outvars):
            continue
        inner = max(map(scratch_of, core.jaxprs_in_params(equation.params)), default=0)
        alive = alive.difference(equation.outvars) | _with_sources(equation.invars, sources)
        made = sum(sizes[output] for output in equation.outvars)
        if equation.primitive.name in _LIBRARY:
            fused = (x for x in equation.invars if isinstance(x, core.Var) and x in sources)
            made += sum(map(_size_of_variable, fused))
        peak = max(peak, sum(sizes.get(variable, 0) for variable in alive) + max(inner, made))
    return peak


def _with_sources(atoms: Any, sources: dict[Any, set[Any]]) -> set[Any]:
    variables = {atom for atom in atoms if isinstance(atom, core.Var)}
    return variables.union(*(sources.get(variable, ()) for variable in variables))


def _size_of_variable(variable: Any) -> int:
    return size_of(variable.aval) if hasattr(variable.aval, "shape") else 0
