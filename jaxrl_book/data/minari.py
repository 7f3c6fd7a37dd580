"""Minari's data sets, in which an episode has one more observation than it has actions."""

import collections
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.backend.footprint import size_of
from jaxrl_book.data import spaces
from jaxrl_book.data.columns import Columns, compact, from_extra, require_memory
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError


def local_folder(dataset_id: str) -> Path:
    """Where Minari keeps a data set that has been downloaded."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"), dataset_id)


def read_folder(path: Path) -> Columns:
    folder = path / "data" if (path / "data").is_dir() else path
    if not (folder / "metadata.json").is_file():
        raise InputError("it is a folder, and has no data/metadata.json as Minari's have")
    minari = from_extra("minari", "minari")
    try:
        metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
        # Minari would make the environment to find them, and so import whatever the file names.
        if not {"observation_space", "action_space"} <= set(metadata):
            raise InputError("its metadata.json lacks the spaces; save it again with Minari")
        return from_dataset(minari.MinariDataset(folder))
    except (KeyError, TypeError, AssertionError, ImportError) as error:
        raise InputError(f"Minari cannot read it: {error!r}") from error


def from_dataset(dataset: Any) -> Columns:
    codec = Codec.of(dataset.observation_space, dataset.action_space, None)
    step = jax.eval_shape(lambda: (codec.spec.zero_obs(), codec.spec.zero_action()))
    require_memory(int(dataset.total_steps) * size_of(step))
    pieces = collections.defaultdict(list)
    for number, episode in enumerate(dataset.iterate_episodes()):
        for entry, x in spaces.by_entry(codec.observation, episode.observations).items():
            if len(x) != len(episode.rewards) + 1:
                raise InputError(f"episode {number} must have one more observation than rewards")
            pieces[f"observations{entry}"].append(compact(x[:-1]))
            pieces[f"final_observations{entry}"].append(compact(x[-1:]).copy())
        for entry, x in spaces.by_entry(codec.action, episode.actions).items():
            pieces[f"actions{entry}"].append(compact(x))
        pieces["rewards"].append(compact(episode.rewards))
        pieces["terminals"].append(episode.terminations)
        pieces["timeouts"].append(episode.truncations)
        pieces["episodes"].append(np.full(len(episode.rewards), number, np.int32))
    if not pieces:
        raise InputError("it has no steps")
    return Columns({key: np.concatenate(pieces.pop(key)) for key in list(pieces)}, codec=codec)


def require_installed() -> None:
    from_extra("minari", "minari")
    from_extra("h5py", "minari")


def write(folder: Path, name: str, codec: Codec, episodes: Iterable[dict[str, Any]]) -> None:
    """Each of the `episodes` has the fields of Minari's `EpisodeBuffer`."""
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    both = map(spaces.to_gymnasium, (codec.observation, codec.action))
    storage = MinariStorage.new(folder / "data", *both, jpeg_encoding=False)  # JPEG is lossy
    name = re.sub(r"[^\w-]", "_", name)
    dataset_id = name if re.search(r".-v\d+$", name) else f"{name}-v0"
    storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__})
    storage.update_episodes(EpisodeBuffer(**episode) for episode in episodes)
