"""The text that a digest is computed from. It stays the same when classes and fields change.

Stored comparisons and trainings resume only while their digests keep their values.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

_Class = TypeVar("_Class", bound=type)
_LAYOUTS: dict[type, tuple[str, dict[str, str]]] = {}


def digested_as(name: str, fields: str, **renamed: str) -> Callable[[_Class], _Class]:
    """Fix the name and the fields, in order, that `digest_text` writes for a class.

    Never change `name` or `fields`. After renaming a field, pass `old_name="new_name"`. A field
    added later needs no entry: it is written last, and only when it differs from its default.
    """

    def register(cls: _Class) -> _Class:
        _LAYOUTS[cls] = name, {field: renamed.get(field, field) for field in fields.split()}
        return cls

    return register


def digest_text(value: Any) -> str:
    """Write a value by its class's `digested_as` layout, or else as its repr."""
    if type(value) is tuple:
        return f"({', '.join(map(digest_text, value))}{',' * (len(value) == 1)})"
    if type(value) not in _LAYOUTS:
        return repr(value)
    name, fields = _LAYOUTS[type(value)]
    added = [(each, each) for each in sorted(_non_default_fields(value) - {*fields.values()})]
    parts = (f"{key}={digest_text(vars(value)[each])}" for key, each in [*fields.items(), *added])
    return f"{name}({', '.join(parts)})"


def _non_default_fields(value: Any) -> set[str]:
    """A dataclass field with `repr=False` never counts."""
    if isinstance(value, BaseModel):
        return set(value.model_dump(exclude_defaults=True))
    defaults = {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in dataclasses.fields(value)
        if field.repr
    }
    return {name for name, default in defaults.items() if vars(value)[name] != default}
