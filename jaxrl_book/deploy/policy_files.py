"""The files that `export` writes: ONNX, or a `jax.export` program."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Policy
from jaxrl_book.deploy.export import export_policy
from jaxrl_book.envs import atari
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.runs.storage.files import require_replaceable, write_atomically

_OTHER_FORMATS = ".ort .pt .pth .pb .tflite .h5 .keras .safetensors .npz .pkl"


def read_exported(path: Path) -> jax.export.Exported:
    return jax.export.deserialize(bytearray(path.read_bytes()))


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def onnx_writer() -> Callable[..., str]:
    try:
        from jaxrl_book.deploy.onnx.file import write_onnx
    except ModuleNotFoundError as error:
        raise InputError("exporting to ONNX needs: pip install 'jaxrl-book[onnx]'") from error
    return write_onnx


def write_program(path: Path, agent: Agent, policy: Policy, codec: Codec) -> None:
    if path.suffix.lower() in _OTHER_FORMATS.split():
        raise InputError(
            f"export writes ONNX or a jax.export program, and not a {path.suffix} file; give a "
            f"name such as {path.with_suffix('.onnx').name} or {path.with_suffix('.bin').name}"
        )
    require_replaceable(path, "an exported policy", read_exported)
    program = export_policy(agent, policy, codec)
    write_atomically(path, bytes(program.serialize()))


def frame_protocol(protocol: atari.Protocol) -> dict[str, Any]:
    """Enough to make the same observations from another emulator."""
    return dataclasses.asdict(protocol) | {
        "frame": "greyscale; each pixel's maximum over the last two of the skipped frames",
        "frame_skip": atari.FRAME_SKIP,
        "frame_size": [atari.SIDE, atari.SIDE],
        "stack": atari.STACK,
        "stack_order": "oldest first; an episode's first frame fills it",
        "noop_max": atari.NOOP_MAX,
        "actions": protocol.action_names(),
    }
