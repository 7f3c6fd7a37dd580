"""What the tests of run folders share."""

from jaxrl_book.runs.storage.checkpoints import Checkpoints
from tests.helpers import ROOT, small

RELEASED = ROOT / "tests/fixtures/format_1"
# Runs of these settings share their compiled programs.
SETTINGS = {
    "hidden_sizes": 8,
    "normalize_obs": True,
    "warmup_steps": 50,
    "replay_capacity": 400,
    "batch_size": 8,
    "num_envs": 2,
    "steps": 1_500,
    "log_every": 100,
    "checkpoint_every": 500,
    "eval_episodes": 2,
}
FLAGS = " ".join(f"--{name} {value}" for name, value in SETTINGS.items())
AGENT = small("a2c_gae", rollout_length=4, final_rate_fraction=0.0)
BRIEF = {"num_envs": 2, "log_every": 20, "checkpoint_every": 40, "eval_episodes": 0, "quiet": True}


def kept(path):
    return sorted(Checkpoints(path / "checkpoints").steps())


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


def edit(path, change):
    path.write_bytes(change(path.read_text()).encode())
