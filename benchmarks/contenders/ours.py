"""jaxrl_book, through the runners that its commands use."""

import functools
import queue
import tempfile
import threading
from typing import Any

from benchmarks import contenders as work
from benchmarks.contenders import Turn
from jaxrl_book.cli import process
from jaxrl_book.runners.select import make_runner

process.prepare()

# Without what our defaults do and the peers' do not.
_PLAIN = {"final_rate_fraction": 1.0, "hidden_sizes": (64, 64), "persistence": None}
_PLAIN |= {"normalize_obs": False, "normalize_rewards": False}
SETTINGS = {
    "ppo": _PLAIN
    | {
        "num_envs": work.PPO_ENVS,
        "rollout_length": work.PPO_ROLLOUT,
        "epochs": work.PPO_EPOCHS,
        "minibatches": work.PPO_MINIBATCHES,
    },
    "dqn": _PLAIN
    | {
        "n_step": 1,
        "batch_size": work.DQN_BATCH,
        "train_every": work.DQN_EVERY,
        "replay_capacity": work.DQN_REPLAY,
        "warmup_steps": work.DQN_WARMUP,
        "target_period": work.DQN_TARGET_STEPS,
        "target_unit": "steps",
        "exploration_steps": 2_000,
    },
    "sac": _PLAIN
    | {
        "num_envs": 1,
        "batch_size": work.SAC_BATCH,
        "replay_capacity": work.SAC_REPLAY,
        "warmup_steps": 0,
        "preset": "paper",
    },
    "pqn": _PLAIN
    | {
        "num_envs": work.PQN_ENVS,
        "rollout_length": work.PQN_ROLLOUT,
        "epochs": work.PQN_EPOCHS,
        "minibatches": work.PQN_MINIBATCHES,
        "optimizer": "adam",
    },
}


def turns(
    algo: str, env: Any, steps: int, seeds: int = 1, preset: str = "default", **settings: Any
) -> Turn:
    from jaxrl_book.runs.plan import make_plan

    plan = make_plan(algo, env, preset, [settings])
    if seeds == 1:
        process.choose_threads(plan)
    runner = make_runner(plan.layout, [plan.agent] * seeds, range(seeds), threading.Event())
    counts = [(0, 0)]

    def turn() -> tuple[int, int]:
        steps_before, updates_before = counts[-1]
        while (left := steps_before + steps * seeds - counts[-1][0]) > 0:
            reports = runner.advance(-(-left // (seeds * runner.steps_per_round)), float("inf"))
            counts.append((sum(r.steps for r in reports), sum(r.updates for r in reports)))
        return counts[-1][0] - steps_before, counts[-1][1] - updates_before

    return turn


def _as_the_peer(preset: str) -> dict[str, int]:
    """The PyTorch loop of these presets shifts no images."""
    peer = work.ATARI_PRESETS.get(preset)
    return {} if peer is None else {"random_shift": 0, "target_period": peer.target_period}


def pong(preset: str) -> Turn:
    steps = work.PONG_ENVS * work.PONG_ROUNDS
    turn = turns("c51", "Pong", steps, preset=preset, warmup_steps=steps, **_as_the_peer(preset))
    while turn()[1] == 0:
        continue
    return turn


def pong_on_gpu(preset: str, steps: int) -> Turn:
    settings = {"replay_capacity": work.ATARI_REPLAY, "warmup_steps": 0, "replay_on": "device"}
    settings |= _as_the_peer(preset)
    return turns("c51", "Pong", steps, preset=preset, network="nature", **settings)


def offline(algo: str) -> Turn:
    network = {"hidden_sizes": (work.OFFLINE_WIDTH,) * 2, "layer_norm": False}
    log = {"data": work.offline_data(algo), "batch_size": work.OFFLINE_BATCH}
    return turns(algo, None, work.OFFLINE_UPDATES, **network, **log)


def gymnax(algo: str, seeds: int) -> Turn:
    settings = {"num_envs": work.DQN_EVERY} | SETTINGS[algo]
    return turns(algo, work.gymnax_env(algo), work.gymnax_steps(algo, seeds), seeds, **settings)


def small_sac() -> Turn:
    settings = SETTINGS["sac"] | {"batch_size": work.SMALL_SAC_BATCH}
    return turns("sac", "Pendulum-v1", work.SMALL_SAC_STEPS, **settings)


def as_the_command(algo: str) -> Turn:
    """With the command's logs and display, and a row as often as its default run has one."""
    from jaxrl_book.runs import launch
    from jaxrl_book.runs.display import Display
    from jaxrl_book.runs.plan import make_plan
    from jaxrl_book.runs.watching import Watchers

    period = make_plan(algo, "CartPole-v1").options.log_every
    settings = SETTINGS[algo] | {"steps": 10**9, "log_every": period}
    plan, folder = make_plan(algo, "CartPole-v1", layers=[settings]), tempfile.TemporaryDirectory()
    go, done = threading.Semaphore(0), queue.SimpleQueue()
    last = {"env_steps": 0, "updates": 0}

    def pause_after_a_turn(row: dict[str, float]) -> None:
        if row["env_steps"] - last["env_steps"] >= work.gymnax_steps(algo, 1):
            done.put(tuple(row[name] - last[name] for name in last))
            last.update({name: row[name] for name in last})
            go.acquire()

    def train() -> None:
        go.acquire()
        try:
            launch.start(
                plan, folder.name, Display(), Watchers(pause_after_a_turn), process.choose_threads
            )
        finally:
            done.put(None)

    def turn() -> tuple[int, int]:
        go.release()
        return done.get()

    threading.Thread(target=train, daemon=True).start()
    return turn


def gymnasium(algo: str) -> Turn:
    settings = {"num_envs": 1, "backend": "gymnasium"} | SETTINGS[algo]
    return turns(algo, "CartPole-v1", work.GYMNASIUM_STEPS, **settings)


def actors(algo: str, env: str, count: int) -> Turn:
    """The environments and the work stay the same, however many actors share them."""
    if env == "Pong":
        return turns(algo, env, 640, actors=count or None, warmup_steps=0)
    return turns(algo, env, 65_536, actors=count or None)  # many rollouts: actors get one ahead


def processes(step: str, count: int) -> Turn:
    from benchmarks.contenders.slow_env import SlowEnv

    env = functools.partial(SlowEnv, step)
    return turns("ppo", env, 256, num_envs=8, rollout_length=64, env_processes=count)


def cheetah() -> Turn:
    settings = SETTINGS["sac"] | {"hidden_sizes": (work.CHEETAH_WIDTH,) * 2}
    return turns("sac", "HalfCheetah-v4", work.CHEETAH_STEPS, **settings)


def minatar(torso: str) -> Turn:
    import flax.linen as nn

    class FlaxTorso(nn.Module):
        @nn.compact
        def __call__(self, x: Any) -> Any:
            x = nn.relu(nn.Conv(16, (3, 3), padding="VALID")(x))
            return nn.relu(nn.LayerNorm(1e-5)(nn.Dense(128)(x.reshape(len(x), -1))))

    network = FlaxTorso() if torso == "flax" else "minatar"
    return turns("ppo", "Breakout-MinAtar", 3_000, network=network)
