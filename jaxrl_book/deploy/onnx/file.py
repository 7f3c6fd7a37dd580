"""Write a checked policy, with metadata that says what it is."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import TrainState
from jaxrl_book.deploy.onnx.check import Agreement, check
from jaxrl_book.deploy.onnx.graph import PRODUCER
from jaxrl_book.deploy.onnx.policy import OnnxPolicy
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.formatting import significant
from jaxrl_book.runs.storage.files import require_replaceable, write_atomically


def write_onnx(
    path: Path, agent: Agent, state: TrainState, codec: Codec, facts: Mapping[str, Any]
) -> str:
    """Returns what to tell the user. `facts` that are not text are written as JSON."""
    require_replaceable(path, "a policy exported as ONNX", _read_own)
    exported = OnnxPolicy(agent, state.policy, codec)
    spaces = {"observation_space": codec.observation, "action_space": codec.action}
    metadata = {name: _as_text(value) for name, value in {**facts, **spaces}.items()}
    onnx.helper.set_model_props(exported.model, metadata)
    agreement = check(exported, agent, state, codec)
    write_atomically(path, exported.model.SerializeToString())
    head = f"Wrote the policy of step {int(state.steps):,} to {path}."
    return "\n".join([head, *_signature(exported.model.graph), _in_words(agreement)])


def _read_own(path: Path) -> None:
    if onnx.load_model_from_string(path.read_bytes()).producer_name != PRODUCER:
        raise ValueError("another program wrote it")


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    # JSON has no infinity, so an open bound becomes null.
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))


def _signature(graph: onnx.GraphProto) -> list[str]:
    lines = []
    for role, arrays in (("input", graph.input), ("output", graph.output)):
        for array in arrays:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(array.type.tensor_type.elem_type)
            shape = ", ".join(
                str(x.dim_param or x.dim_value) for x in array.type.tensor_type.shape.dim
            )
            lines.append(f"  {role:<6}  {array.name}: {dtype}[{shape}]")
    return lines


def _in_words(agreement: Agreement) -> str:
    actions, hidden = (significant(x, 2) for x in (agreement.in_actions, agreement.in_hidden))
    words = (
        f"In onnxruntime, on {agreement.observations} observations, the largest difference from "
        f"the actor is {actions} in an action.\nThe values behind the actions are within {hidden} "
        f"of JAX's."
    )
    if agreement.near_ties:
        words += f" At {agreement.near_ties} observation(s), rounding alone changes the action."
    return words
