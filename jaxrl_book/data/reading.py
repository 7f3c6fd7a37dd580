"""From a path or a Python object, by way of its reader, to a `Dataset`."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxrl_book.data import arrays, minari
from jaxrl_book.data.columns import Columns
from jaxrl_book.data.dataset import Dataset
from jaxrl_book.data.table_names import TableNames
from jaxrl_book.errors import InputError, require

IN_PYTHON = "<data given in Python>"  # what a config says in place of a path
_TEXT, _HDF5 = (".csv", ".tsv", ".txt"), (".hdf5", ".h5")


def read(data: Any, column_names: Mapping[str, Any] | None = None) -> Dataset:
    if isinstance(data, str) and data == IN_PYTHON:
        raise InputError("this run's data was given in Python; pass it again as data=")
    name = IN_PYTHON
    if isinstance(data, str | os.PathLike):
        data = _found(os.fsdecode(data))
        name = str(data)
    try:
        return Dataset.of(name, _columns(data, column_names))
    except (OSError, ValueError, csv.Error) as error:  # an InputError is a ValueError
        raise InputError(f"cannot read {name}: {str(error).strip()}") from error


def _found(text: str) -> Path:
    for path in (Path(text).expanduser(), minari.local_folder(text).expanduser()):
        if text and os.path.exists(path):
            return Path(os.path.abspath(path))
    raise InputError(f"the data {text!r} does not exist")


def _columns(data: Any, column_names: Mapping[str, Any] | None) -> Columns:
    import pandas as pd  # late, because a run without data does not need it

    from jaxrl_book.data import tables

    suffix = data.suffix.lower() if isinstance(data, Path) and data.is_file() else None
    if isinstance(data, pd.DataFrame):
        return tables.from_frame(data, TableNames(column_names))
    if suffix in _TEXT:
        return tables.read_csv(data, TableNames(column_names))
    if suffix == ".parquet":
        return tables.read_parquet(data, TableNames(column_names))
    if column_names:
        raise InputError("data_columns has no effect on it, as it is not a table")
    if suffix == ".npz":
        return arrays.read_npz(data)
    if suffix in _HDF5:
        is_minaris = data.name == "main_data.hdf5" and data.with_name("metadata.json").exists()
        return minari.read_folder(data.parent) if is_minaris else arrays.read_hdf5(data)
    if suffix is not None:
        raise InputError("data must be .npz, .hdf5, .csv, .tsv, .parquet or a folder of Minari's")
    if isinstance(data, Path):
        return minari.read_folder(data)
    if hasattr(data, "iterate_episodes"):
        return minari.from_dataset(data)
    kinds = "a path, a dictionary of arrays, a DataFrame or a MinariDataset"
    return arrays.from_mapping(require("data", data, Mapping, kinds))
