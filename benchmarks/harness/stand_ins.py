"""The real runners round devices that are not there, to learn what they would ask of a GPU."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

import jaxrl_book as jrl
from jaxrl_book.backend import platform
from jaxrl_book.backend.devices import Devices
from jaxrl_book.core.experience import Replayed
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.sources import Source
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.runners.base import Runner
from jaxrl_book.runners.layout import Layout
from jaxrl_book.runners.select import make_runner
from jaxrl_book.runs.plan import Plan, make_plan

FRAME_BYTES = 84 * 84
LEARN_PROGRAMS = ("_learn_program", "_update_program", "_chunk")


class Program(NamedTuple):
    """`inputs` are shapes, with a leading device axis if there are several devices."""

    function: Callable[..., Any]
    inputs: tuple[Any, ...]
    donate: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Recording(Devices):
    """Notes each program and runs none: all their outputs are zeros, which take no memory."""

    programs: dict[str, Program] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        pass

    def compile(self, function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
        on_all = function if self.total == 1 else jax.vmap(function, axis_name=self.axis_name)
        return self._recorded(function, jax.jit(on_all), donate)

    def compile_init(self, init: Callable[..., Any]) -> Any:
        return self.compile(init)

    def compile_actor(self, function: Callable[..., Any]) -> Any:
        return self._recorded(function, jax.jit(function), ())

    def first(self, tree: Any) -> Any:
        return tree if self.total == 1 else jax.tree.map(lambda x: x[0], tree)

    def _recorded(self, function: Any, whole: Any, donate: tuple[int, ...]) -> Any:
        def call(*inputs: Any) -> Any:
            shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), inputs)
            self.programs[function.__name__] = Program(function, shapes, donate)
            outputs = whole.eval_shape(*shapes)
            return jax.tree.map(lambda x: np.broadcast_to(np.zeros((), x.dtype), x.shape), outputs)

        return call


@contextlib.contextmanager
def running(layout: Layout, agents: list[Any], devices: Devices) -> Iterator[Runner]:
    runner = make_runner(layout, agents, range(len(agents)), threading.Event(), devices)
    with contextlib.closing(runner):
        yield runner


def programs_of(plan: Plan, members: int = 1) -> dict[str, Program]:
    """What a run calls in each round. Trace them under the same `platform.assuming`."""
    source, devices = plan.source, Recording(plan.options.devices)
    if not plan.layout.is_compiled:
        source = WaitingSource(None, "nothing", source.codec, 0.0)
    agent = plan.agent
    if isinstance(agent.experience, Replayed):
        agent = agent.replace(warmup_steps=0)
    with running(
        dataclasses.replace(plan.layout, source=source), [agent] * members, devices
    ) as run:
        run.advance(1, np.inf)
    wanted = (*LEARN_PROGRAMS, "_store_program", "act")
    return {name: program for name, program in devices.programs.items() if name in wanted}


def host_waits(jaxpr: core.Jaxpr) -> int:
    """Loops of unknown length, and branches. For each, the host must read from the device."""
    return sum(
        (equation.primitive.name in ("while", "cond"))
        + sum(map(host_waits, core.jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )


def loops_of_unknown_length(plan: Plan) -> int:
    """Within a round: the compiled runner's loop over its rounds is not counted."""
    with platform.assuming("gpu"):
        programs = programs_of(plan).values()
        found = sum(host_waits(jax.make_jaxpr(p.function)(*p.inputs).jaxpr) for p in programs)
    return found - plan.layout.is_compiled


@dataclasses.dataclass(frozen=True)
class Counting(Devices):
    """Runs every program, and notes the bytes of the inputs that had to be uploaded."""

    uploads: list[int] = dataclasses.field(default_factory=list)

    def compile(self, function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
        return self._counted(super().compile(function, donate))

    def compile_actor(self, function: Callable[..., Any]) -> Any:
        return self._counted(super().compile_actor(function))

    def _counted(self, program: Any) -> Any:
        def call(*inputs: Any) -> Any:
            leaves = jax.tree.leaves(inputs)
            self.uploads.append(sum(x.nbytes for x in leaves if isinstance(x, np.ndarray)))
            return program(*inputs)

        return call


def frames_uploaded_per_step(algo: str, preset: str, rounds: int, **settings: Any) -> float:
    """On Pong, with a tiny network and replay, neither of which changes what is uploaded."""
    tiny = {"network": "mlp", "motion_gain": None, "hidden_sizes": (2,)} | settings
    with platform.assuming("gpu"):
        plan, devices = make_plan(algo, "Pong", preset, [tiny]), Counting()
        # In turns, so that actors stop exactly one trajectory ahead at both ends of the count.
        with running(dataclasses.replace(plan.layout, max_lag=0), [plan.agent], devices) as runner:
            for count in (1, rounds):
                devices.uploads.clear()
                runner.advance(count, np.inf)
                _wait_for_actors(runner)
    return sum(devices.uploads) / (rounds * runner.steps_per_round * FRAME_BYTES)


def _wait_for_actors(runner: Any) -> None:
    for outbox in getattr(runner, "_outboxes", ()):
        outbox.put(runner._workers.take(outbox))


class WaitingEnv(HostEnv):
    releases_interpreter = True

    def __init__(self, codec: Codec, streams: int, seconds: float) -> None:
        self.codec, self.streams, self._seconds = codec, streams, seconds

    def reset(self) -> jrl.TimeStep:
        self.timestep = jrl.TimeStep.start(jax.device_get(self.codec.spec.zero_obs(self.streams)))
        self._later = self.timestep.replace(first=self.timestep.terminated)
        self.episode_over = self.timestep.terminated
        return self.timestep

    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> jrl.TimeStep:
        time.sleep(self._seconds)
        return self._later

    def render(self) -> np.ndarray:
        return np.zeros((1, 1, 3), np.uint8)

    def close(self) -> None:
        pass


@dataclasses.dataclass(eq=False)
class WaitingSource(Source):
    """An emulator that only waits."""

    spaces: Codec
    seconds: float

    @property
    def codec(self) -> Codec:
        return self.spaces

    def _make(self, seeds: list[int], threads: int, render: bool) -> HostEnv:
        return WaitingEnv(self.spaces, len(seeds), self.seconds)


class Idle(jrl.agents.Agent):
    """Computes next to nothing, and earns one batch for each step of 16 environments."""

    round_length: int = 1

    @property
    def experience(self) -> Replayed:
        return Replayed(1, 1024, 1, 0, 16 * self.round_length, self.round_length)

    def init_params(self, key: jax.Array, spec: jrl.Spec) -> jax.Array:
        return jnp.zeros(())

    def act(self, policy: Any, carry: Any, timestep: Any, key: Any, greedy: bool = False) -> Any:
        return (timestep.reward * policy.params).astype(jnp.int32), carry, {}

    def loss(self, params: Any, state: Any, batch: Any, key: Any, axis_name: Any = None) -> Any:
        return params**2, jrl.Info({})


@dataclasses.dataclass(frozen=True)
class Awaited:
    """An array that cannot be read before the time `ready`."""

    array: jax.Array
    ready: float

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if (left := self.ready - time.perf_counter()) > 0:
            time.sleep(left)
        return np.asarray(self.array, dtype)


@dataclasses.dataclass(frozen=True)
class WaitingGpu(Devices):
    """Like a GPU, it takes calls at once, runs them in order, and keeps actions waiting behind
    them. Each call that learns takes it `seconds`."""

    seconds: float = 0.0
    busy_until: list[float] = dataclasses.field(default_factory=lambda: [0.0])

    def compile(self, function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
        program = super().compile(function, donate)

        def call(*inputs: Any) -> Any:
            outputs = program(*inputs)
            self.busy_until[0] = max(self.busy_until[0], time.perf_counter()) + self.seconds
            return outputs

        return call if function.__name__ in LEARN_PROGRAMS else program

    def compile_actor(self, function: Callable[..., Any]) -> Any:
        program = super().compile_actor(function)

        def call(*inputs: Any) -> Any:
            action, *others = program(*inputs)
            return Awaited(action, self.busy_until[0]), *others

        return call


def simulated_step(
    emulator: float, learner: float, round_length: int, actors: int | None, steps: int = 400
) -> float:
    """Seconds per step of all the environments, if each part only waits for its seconds."""
    frames = {"type": "Box", "shape": [4, 8, 8], "dtype": "uint8"}
    action = {"type": "Discrete", "shape": [], "dtype": "int32", "sizes": [2], "start": [0]}
    source = WaitingSource(None, "nothing", Codec(frames, action, frames=True), emulator)
    layout = Layout(source, 16 // (actors or 1), actors, max_lag=1)
    agent, gpu = Idle(round_length=round_length), WaitingGpu(seconds=learner)
    with platform.assuming("gpu"), running(layout, [agent], gpu) as runner:
        runner.advance(8, np.inf)
        began = time.perf_counter()
        runner.advance(steps // round_length, np.inf)
        return (time.perf_counter() - began) / steps
