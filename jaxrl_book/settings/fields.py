"""Frozen, validated settings. Flags, `--help` and `config.toml` all derive from their fields."""

import dataclasses
import functools
import operator
import typing
from collections.abc import Mapping
from typing import Any, Self, dataclass_transform

import jax
import numpy as np

from jaxrl_book.errors import InputError, unknown
from jaxrl_book.settings.parsing import alternatives, convert, to_text

INT32_MAX = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class Rule:
    """What a setting means and which values it takes.

    `needs` maps other settings to the values under which this one has an effect.
    """

    help: str = ""
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    needs: Mapping[str, tuple[Any, ...]] = dataclasses.field(default_factory=dict)

    def check(self, name: str, value: Any) -> None:
        if isinstance(value, jax.core.Tracer | bool):
            return
        if not isinstance(value, int | float | tuple | np.ndarray | jax.Array):
            return
        if isinstance(value, tuple) and not all(isinstance(item, int) for item in value):
            return
        numbers = np.asarray(value)
        if not np.isfinite(numbers).all():
            raise InputError(f"{name} must be finite, not {to_text(value)}")
        # Counts live in int32 on the device, unless the rule allows more.
        at_most = INT32_MAX if self.at_most is None and isinstance(value, int) else self.at_most
        for words, holds, bound in (
            ("above", operator.gt, self.above),
            ("at least", operator.ge, self.at_least),
            ("at most", operator.le, at_most),
        ):
            if bound is not None and not holds(numbers, bound).all():
                raise InputError(f"{name} must be {words} {bound}, not {to_text(value)}")


def setting(default: Any, help: str, **rule: Any) -> Any:
    """Declare a field. A subclass may change the default alone and keep the rule."""
    return dataclasses.field(default=default, metadata={"rule": Rule(help, **rule)})


@dataclasses.dataclass(frozen=True)
class Field:
    annotation: Any
    default: Any
    rule: Rule

    @property
    def is_float(self) -> bool:
        return float in alternatives(self.annotation)


def fields_of(cls: type) -> dict[str, Field]:
    return _read_fields(cls)


@functools.cache
def _read_fields(cls: type) -> dict[str, Field]:
    hints = typing.get_type_hints(cls)
    rules = {
        name: field.metadata["rule"]
        for base in reversed(cls.__mro__)
        for name, field in vars(base).get("__dataclass_fields__", {}).items()
        if "rule" in field.metadata
    }
    return {
        field.name: Field(hints[field.name], field.default, rules.get(field.name, Rule()))
        for field in dataclasses.fields(cls)
    }


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """Base of frozen keyword-only dataclasses that remember which fields were given."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True, init=False)

    def __init__(self, **given: Any) -> None:
        fields = fields_of(type(self))
        given = self.check_each(given)
        values = {name: field.default for name, field in fields.items()} | given
        for name, value in given.items():
            if value is not None and (switch := self._switched_off_by(name, values)) is not None:
                raise InputError(
                    f"{name} has no effect when {switch} is {to_text(values[switch])[:40]}; "
                    f"leave it out or change {switch}"
                )
        vars(self).update(values, _given=tuple(given))
        self.validate()

    def validate(self) -> None:
        """Check the rules that span several fields."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return self.layered(self.given(), changes)

    @classmethod
    def layered(cls, *layers: Mapping[str, Any]) -> Self:
        """Later layers win, and drop the earlier settings that they switch off."""
        merged: dict[str, Any] = {}
        depth: dict[str, int] = {}
        for index, layer in enumerate(layers):
            merged |= cls.check_each(layer)
            depth |= dict.fromkeys(layer, index)
        values = {name: field.default for name, field in fields_of(cls).items()} | merged
        for name in list(merged):
            switch = cls._switched_off_by(name, values)
            if switch is not None and depth.get(switch, -1) > depth[name]:
                del merged[name]
        return cls(**merged)

    def in_effect(self) -> dict[str, Any]:
        """Every field that has an effect, with its value."""
        names = [n for n in fields_of(type(self)) if not self._switched_off_by(n, vars(self))]
        return {name: getattr(self, name) for name in names}

    def given(self) -> dict[str, Any]:
        """The fields that the caller set; all of them once the object has been through JAX."""
        if "_given" not in vars(self):
            return self.in_effect()
        return {name: getattr(self, name) for name in vars(self)["_given"]}

    @classmethod
    def check_each(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values in their fields' types, each checked by itself."""
        fields, converted = fields_of(cls), {}
        for name, value in given.items():
            if name not in fields:
                raise unknown(f"{cls.__name__} setting", name, fields)
            converted[name] = convert(name, value, fields[name].annotation)
            fields[name].rule.check(name, converted[name])
        return converted

    @classmethod
    def _switched_off_by(cls, name: str, values: Mapping[str, Any]) -> str | None:
        for switch, allowed in fields_of(cls)[name].rule.needs.items():
            value = values[switch]
            # `...` stands for any value but none.
            if (value is None) if allowed == (...,) else not _among(value, allowed):
                return switch
        return None


def _among(value: Any, allowed: tuple[Any, ...]) -> bool:
    return any(type(value) is type(option) and value == option for option in allowed)


def register_floats_as_leaves(cls: type[Settings]) -> None:
    """Make `cls` a pytree whose float fields are leaves and whose other fields are static.

    Unflattening skips validation, because JAX rebuilds trees around placeholders such as axes.
    """

    @functools.cache
    def split() -> tuple[list[str], list[str]]:
        fields = fields_of(cls)
        floats = [name for name, field in fields.items() if field.is_float]
        return floats, [name for name in fields if name not in floats]

    def flatten(self: Settings) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
        floats, static = split()
        leaves = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in floats]
        return leaves, tuple(getattr(self, name) for name in static)

    def unflatten(static_values: tuple[Any, ...], leaves: Any) -> Settings:
        floats, static = split()
        self = object.__new__(cls)
        vars(self).update(zip(floats + static, (*leaves, *static_values), strict=True))
        return self

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
