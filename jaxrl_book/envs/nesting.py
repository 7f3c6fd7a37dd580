"""Walk a space's description, and the values that are nested as its Dicts and Tuples are."""

from collections.abc import Callable, Mapping
from typing import Any

from jaxrl_book.errors import InputError

Description = dict[str, Any]
Path = tuple[str | int, ...]


def name_of(path: Path, whole: str = "obs") -> str:
    return whole + "".join(f"[{key!r}]" for key in path)


def leaves_of(space: Description, path: Path = ()) -> list[tuple[Path, Description]]:
    if "items" not in space:
        return [(path, space)]
    return [leaf for key, item in space["items"] for leaf in leaves_of(item, (*path, key))]


def nest(space: Description, make: Callable[[Description], Any]) -> Any:
    """A value of the space, with `make(leaf)` for each of its arrays in turn."""
    if "items" not in space:
        return make(space)
    items = {key: nest(item, make) for key, item in space["items"]}
    return items if space["type"] == "Dict" else tuple(items.values())


def split(space: Description, obs: Any, path: Path = ()) -> list[Any]:
    """The arrays inside an observation, in the description's order."""
    if "items" not in space:
        return [obs]
    if space["type"] == "Dict" and not isinstance(obs, Mapping):
        raise InputError(f"{name_of(path)} must be a dictionary, not a {type(obs).__name__}")
    leaves = []
    for key, item in space["items"]:
        try:
            entry = obs[key]
        except (LookupError, TypeError):
            raise InputError(f"{name_of(path)} has no {key!r}, which its space promises") from None
        leaves += split(item, entry, (*path, key))
    return leaves
