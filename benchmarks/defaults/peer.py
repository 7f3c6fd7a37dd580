"""Train and score Stable-Baselines3, which gets the same environments as our agents do."""

import contextlib
import multiprocessing
import subprocess
from multiprocessing.connection import Connection

import numpy as np

from benchmarks.defaults.playing import mean_return
from benchmarks.defaults.tasks import Task
from benchmarks.harness import peers, publishing
from jaxrl_book.core.spec import Discrete
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.resolve import resolve

# Its nearest agent to each of ours. It has nothing like PQN.
COUNTERPARTS = {"ppo": "PPO", "rainbow": "DQN", "sac": "SAC", "td3": "TD3"}


def measure(algo: str, task: Task, seed: int, steps: int) -> float:
    source = resolve(task.env)
    spec = source.codec.spec
    space = spec.action
    actions = space.sizes if isinstance(space, Discrete) else (space.low, space.high)
    ours, theirs = multiprocessing.Pipe()
    command = [peers.python_of("sb3"), "-m", f"{__package__}.sb3_process", str(theirs.fileno())]

    def choose(obs: np.ndarray) -> np.ndarray:
        ours.send(obs.tolist())
        return np.array(ours.recv(), space.dtype)

    with subprocess.Popen(command, cwd=publishing.ROOT, pass_fds=[theirs.fileno()]), ours:
        theirs.close()  # so that its death is an EOFError here, and not a wait for ever
        ours.send((COUNTERPARTS[algo], steps, seed, spec.observation.shape, actions))
        with contextlib.closing(source.make(1, np.random.SeedSequence([seed, 1]))) as env:
            serve(env, ours)
        score = mean_return(source, choose, task.episodes, seed)
        ours.send(None)
    return score


def serve(env: HostEnv, connection: Connection) -> None:
    """Answer calls of `reset` and `step` until the peer has trained."""
    timestep, any_action = env.reset(), env.codec.actions.placeholder(1)
    while True:
        call, argument = connection.recv()
        if call == "trained":
            return
        if call == "step":
            timestep = env.step(np.array([argument], any_action.dtype))
        elif timestep.last[0]:  # the step after an ending is the reset
            timestep = env.step(any_action)
        fields = timestep.obs, timestep.reward, timestep.terminated, timestep.truncated
        connection.send([field[0].tolist() for field in fields])
