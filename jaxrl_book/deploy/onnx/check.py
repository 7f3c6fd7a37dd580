"""Run an exported file in onnxruntime, and compare it with the actor."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx
import onnxruntime

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.spec import Continuous
from jaxrl_book.core.state import TrainState
from jaxrl_book.deploy.actor import Actor
from jaxrl_book.deploy.onnx.policy import OnnxPolicy, named_leaves, nested_as
from jaxrl_book.deploy.onnx.samples import sample_inputs
from jaxrl_book.envs.nesting import Description, split
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError

_STEPS, _ROWS, _NUDGES = 6, 16, 200
Arrays = dict[str, np.ndarray]


class _Tolerance(NamedTuple):
    """Shares: of a real action's half-range, of the largest hidden number, and of each weight."""

    action: float
    hidden: float
    nudge: float


_IN_32_BITS, _IN_16_BITS = _Tolerance(1e-4, 1e-3, 1e-5), _Tolerance(2e-2, 1e-1, 2e-2)


class Agreement(NamedTuple):
    """The largest differences: in an action, and in the numbers behind it."""

    observations: int
    near_ties: int
    in_actions: float
    in_hidden: float


def check(exported: OnnxPolicy, agent: Agent, state: TrainState, codec: Codec) -> Agreement:
    """Play a few steps of several episodes both ways. A mismatch raises an `InputError`."""
    rng = np.random.default_rng(0)
    tolerance = _IN_16_BITS if exported.uses_16_bits else _IN_32_BITS
    with jax.default_matmul_precision("highest"):  # a GPU's default has ten bits
        for inputs in sample_inputs(codec, state.policy, _STEPS, _ROWS, rng):
            actions, feed = _play_file(exported.model, inputs)
            expected = exported.probe_in_jax(feed)
            if not any(np.isnan(x).any() for x in expected):
                break
        else:
            raise InputError(
                "the policy gives NaN on the observations that it was tried on, so an ONNX file "
                "cannot be checked. Make the network defined for numbers from 0.5 to 1"
            )
        comparison = _Comparison(agent, state, codec, tolerance, rng)
        for row in range(_ROWS):
            comparison.add(*jax.tree.map(lambda x, row=row: x[:, row], (inputs, actions)))
    gap = _compare_hidden(_session(exported.probe).run(None, feed), expected, tolerance.hidden)
    return Agreement(comparison.count, comparison.ties, comparison.largest, gap)


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    content = model.SerializeToString()
    try:
        return onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors have no base class of their own
        raise InputError(f"onnxruntime cannot load the translated policy: {error}") from error


def _play_file(model: onnx.ModelProto, inputs: Arrays) -> tuple[Arrays, Arrays]:
    """The outputs as [steps, rows, ...], and all that the file was given, as one batch."""
    session, outputs, feeds = _session(model), [], []
    shapes = {x.name: x.shape[1:] for x in session.get_inputs()}
    memory = np.zeros((_ROWS, *shapes.get("memory", ())), np.float32)
    for step in range(_STEPS):
        feed = {name: memory if name == "memory" else inputs[name][step] for name in shapes}
        # One row goes alone, to try two sizes of batch.
        parts = [{name: x[rows] for name, x in feed.items()} for rows in (np.s_[:1], np.s_[1:])]
        results = map(np.concatenate, zip(*(session.run(None, x) for x in parts), strict=True))
        named = {x.name: result for x, result in zip(session.get_outputs(), results, strict=True)}
        memory = named.pop("next_memory", memory)
        outputs.append(named)
        feeds.append(feed)
    stacked = {name: np.stack([each[name] for each in outputs]) for name in outputs[0]}
    return stacked, {name: np.concatenate([each[name] for each in feeds]) for name in shapes}


def _compare_hidden(found: list[Any], expected: list[Any], tolerance: float) -> float:
    """The largest gap. A row counts until a choice differs, on which later values may depend."""
    rows, largest = np.ones(len(found[0]), bool), 0.0
    for own, theirs in zip(found, expected, strict=True):
        if own.dtype.kind == "f":
            largest = max(largest, _hidden_gap(own[rows], theirs[rows], tolerance))
        else:
            rows &= (own == theirs).reshape(len(rows), -1).all(1)
    return largest


def _hidden_gap(found: np.ndarray, expected: np.ndarray, tolerance: float) -> float:
    """The scale leaves out the huge values that rule an action out, on which both agree exactly."""
    is_ordinary = np.isfinite(expected) & ((np.abs(expected) < 1e8) | (found != expected))
    scale = np.abs(expected).max(initial=0, where=is_ordinary)
    agrees = np.isclose(found, expected, tolerance, tolerance * scale)
    if not agrees.all():
        raise _mismatch("a value behind its action", found[~agrees][0], expected[~agrees][0])
    return float(np.abs(found[is_ordinary] - expected[is_ordinary]).max(initial=0))


def _mismatch(what: str, found: np.ndarray, expected: np.ndarray) -> InputError:
    return InputError(
        f"the ONNX policy does not match the actor, so nothing was written: in onnxruntime {what} "
        f"is {found!s:.200}, and in JAX {expected!s:.200}"
    )


class _Comparison:
    """Of the file's actions with the actor's.

    Where two actions are all but tied, rounding decides. So a different action is accepted only if
    the actor takes it too, once its weights are nudged by a little more than rounding does.
    """

    def __init__(
        self,
        agent: Agent,
        state: TrainState,
        codec: Codec,
        tolerance: _Tolerance,
        rng: np.random.Generator,
    ) -> None:
        self._agent, self._state, self._codec = agent, state, codec
        self._tolerance, self._rng = tolerance, rng
        self._leaves = named_leaves(codec.action, "action")
        self.count, self.ties, self.largest = 0, 0, 0.0

    def add(self, inputs: Arrays, actions: Arrays) -> None:
        """One row's steps. They end at a near-tie, after which memories may differ."""
        for step, expected in enumerate(self._play_actor(self._state, inputs)):
            self.count += 1
            found = {name: x[step] for name, x in actions.items()}
            differing = [name for name in found if not self._covers(name, [expected], found)]
            for name in differing:
                so_far = {key: x[: step + 1] for key, x in inputs.items()}
                if not self._is_near_tie(name, so_far, found):
                    raise _mismatch(name, found[name], expected[name])
            if differing:
                self.ties += 1
                return
            gaps = (np.abs(np.float64(found[name]) - expected[name]).max() for name in found)
            self.largest = max(self.largest, *map(float, gaps))

    def _is_near_tie(self, name: str, inputs: Arrays, found: Arrays) -> bool:
        def nudged(x: Any) -> Any:
            if np.dtype(x.dtype).kind in "biu":
                return x
            noise = self._rng.standard_normal(x.shape, np.float32)
            return np.asarray(np.asarray(x) * (1 + self._tolerance.nudge * noise), x.dtype)

        taken = []
        for _ in range(_NUDGES):
            state = self._state.replace(params=jax.tree.map(nudged, self._state.params))
            taken.append([*self._play_actor(state, inputs)][-1])
            if self._covers(name, taken, found):
                return True
        return False

    def _covers(self, name: str, taken: list[Arrays], found: Arrays) -> bool:
        """Whether the file's choice is among those `taken`, or its numbers lie between theirs."""
        leaf, theirs, own = self._leaves[name], np.stack([x[name] for x in taken]), found[name]
        if leaf["type"] != "Box":
            return bool((theirs == own).any(0).all())
        slack, gaps = self._slack(leaf, own), np.float64(theirs) - own
        return bool(((gaps.min(0) <= slack) & (gaps.max(0) >= -slack)).all())

    def _slack(self, leaf: Description, action: np.ndarray) -> np.ndarray:
        _, radius = Continuous(leaf["low"], leaf["high"]).centre_and_radius()
        rounding = 2**-10 if leaf["dtype"] == "float16" else 2**-20
        size = np.abs(np.float64(action))
        return self._tolerance.action * radius.reshape(action.shape) + rounding * size

    def _play_actor(self, state: TrainState, inputs: Arrays) -> Iterator[Arrays]:
        codec = self._codec
        actor = Actor(self._agent, state, codec, batched=True)
        for step, first in enumerate(inputs["first"]):
            if first:
                actor.reset()
            entries = [inputs[name][step, None] for name in named_leaves(codec.observation, "obs")]
            obs = nested_as(codec.observation, entries)
            mask = self._mask(inputs["action_mask"][step]) if "action_mask" in inputs else None
            action = actor(obs, inputs["reward"][step], action_mask=mask)
            yield {n: x[0] for n, x in zip(self._leaves, split(codec.action, action), strict=True)}

    def _mask(self, flat: np.ndarray) -> Any:
        """The actor takes a mask that is nested as the actions are."""
        if self._codec.joint:
            return flat
        ends = np.cumsum([sum(leaf["sizes"]) for leaf in self._leaves.values()])
        return nested_as(self._codec.action, np.split(flat, ends[:-1]))
