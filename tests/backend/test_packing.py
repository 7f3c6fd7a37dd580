"""A state that goes round as flat arrays is the same state."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl_book.backend.packing import Packing

TREE = {
    "acting": {"b": np.float32([1, 2]), "a": np.int32(3)},
    "count": np.int32(2**31 - 1),
    "counts": np.int32([[4, 5], [6, 7]]),
    "empty": np.zeros((0, 3), np.float32),
    "flag": np.array(True),
    "large": np.arange(20_000, dtype=np.float32),
    "mean": np.float32([[np.inf], [-0.5]]),
    "unused": None,
    "variance": np.float32(8),
}


@pytest.mark.parametrize("packs_in_a_program", [False, True])
def test_either_side_unpacks_what_the_other_packed(packs_in_a_program):
    packing = Packing(TREE, part=lambda tree: tree["acting"])
    if packs_in_a_program:
        tree = packing.unpack(jax.jit(lambda tree: packing.pack(tree, jnp))(TREE), np)
    else:
        tree = jax.jit(lambda packed: packing.unpack(packed, jnp))(packing.pack(TREE, np))
    jax.tree.map(lambda *pair: np.testing.assert_array_equal(*pair, strict=True), tree, TREE)


def test_small_arrays_are_joined_by_type_and_the_others_are_not_copied():
    packing = Packing(TREE, part=lambda tree: tree["acting"])
    packed = packing.pack(TREE, np)
    assert sorted(x.size for x in packed) == [1, 1, 2, 3, 5, 20_000]
    assert any(x is TREE["large"] for x in packed)
    assert [*map(id, packing.leaves_of_part(packed))] == [*map(id, jax.tree.leaves(TREE["acting"]))]
