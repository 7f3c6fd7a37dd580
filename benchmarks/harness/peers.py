"""Install each peer library into a venv of its own, under `benchmarks/.peers/`."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import filelock

HOME = Path(__file__).parents[1] / ".peers"


def requirements(peer: str) -> list[str]:
    """Where a peer shares a library with us, it gets our version if it can run on it."""

    def ours(name: str) -> str:
        return f"{name}=={importlib.metadata.version(name.split('[')[0])}"

    cuda = any(d.name.startswith("jax-cuda") for d in importlib.metadata.distributions())
    jax, torch = ours("jax[cuda]" if cuda else "jax"), "torch==2.13.0"
    return {
        "d3rlpy": ["d3rlpy==2.8.1", torch],
        "rejax": ["rejax==0.1.3", "gymnax==0.0.9", jax],
        "rltools": ["rltools==2.2.1", "scipy-openblas32", ours("numpy")],
        "sb3": ["stable-baselines3==2.9.2", torch],
        "sbx": ["sbx-rl==0.28.0", torch, jax, ours("envpool")],
        "tianshou": ["tianshou==2.1.0", torch, ours("envpool")],
    }[peer]


def python_of(peer: str) -> Path:
    """Raises `CalledProcessError` if the peer cannot be installed."""
    wanted, python = requirements(peer), HOME / peer / "bin" / "python"
    installed = HOME / peer / "installed.txt"
    with filelock.FileLock(HOME / f"{peer}.lock"):  # a quick race launches its contenders together
        if not installed.exists() or installed.read_text().split() != wanted:
            print(f"Installing {' '.join(wanted)}", flush=True)
            subprocess.run([sys.executable, "-m", "venv", "--clear", HOME / peer], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
            installed.write_text("\n".join(wanted))
    return python
