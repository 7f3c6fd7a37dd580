"""Many small arrays as a few flat ones. A call into XLA costs microseconds for each array that goes
in and comes out, which can add up to more than a small network's update."""

import collections
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

_SMALL = 2**14  # numbers, which take about as long to copy as an array does to pass


class Packing:
    """For pytrees `like` this one. The leaves of their `part` stay whole, as large ones do.

    `xp` is `jax.numpy` inside a program. Outside, `numpy` needs nothing compiled.
    """

    def __init__(self, like: Any, part: Callable[[Any], Any]) -> None:
        leaves, self._structure = jax.tree.flatten(like)
        self._shapes = [leaf.shape for leaf in leaves]
        numbered = jax.tree.unflatten(self._structure, range(len(leaves)))
        self._in_part = jax.tree.leaves(part(numbered))
        groups = collections.defaultdict(list)
        for number, leaf in enumerate(leaves):
            if number not in self._in_part:
                groups[leaf.dtype.name if leaf.size <= _SMALL else number].append(number)
        self._groups = [[number] for number in self._in_part] + [*groups.values()]

    def pack(self, tree: Any, xp: Any) -> list[Any]:
        leaves = jax.tree.leaves(tree)

        def joined(group: list[int]) -> Any:
            if len(group) == 1:
                return leaves[group[0]]
            return xp.concatenate([xp.asarray(leaves[number]).ravel() for number in group])

        return [*map(joined, self._groups)]

    def unpack(self, packed: list[Any], xp: Any) -> Any:
        leaves = {}
        for group, array in zip(self._groups, packed, strict=True):
            if len(group) == 1:
                leaves[group[0]] = array
                continue
            ends = np.cumsum([np.prod(self._shapes[number], dtype=int) for number in group])
            for number, piece in zip(group, xp.split(xp.asarray(array), ends[:-1]), strict=True):
                leaves[number] = piece.reshape(self._shapes[number])
        return jax.tree.unflatten(self._structure, [leaves[number] for number in sorted(leaves)])

    def leaves_of_part(self, packed: list[Any]) -> list[Any]:
        return packed[: len(self._in_part)]
