"""Settings from presets, files and overrides, with errors that name the file and the line."""

import copy
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from editact.config.settings import Section, Settings
from editact.core.errors import InputError, suggest
from editact.core.jsonio import Json
from editact.io.files import exists, expanded, shipped
from editact.io.yaml_files import KeyPath, read_yaml

Config = str | os.PathLike[str] | Settings | None

_PATHS = (
    ("", "prompts"),
    ("", "log"),
    ("judge", "path"),
    ("search", "corpus"),
    ("search", "cache"),
)


def load_settings(config: Config = None, /, **overrides: Any) -> Settings:
    """Read a YAML file or a preset by its name, and lay `overrides` over it.

    The file in `EDITACT_CONFIG` lies under both. The rest of the environment fills in
    the endpoints later, for whatever is still unset.
    """
    places: dict[KeyPath, str] = {}
    if isinstance(config, Settings):
        values = _plain(config)
    else:
        values = {}
        for name in filter(None, (os.environ.get("EDITACT_CONFIG"), config)):
            values = _merge(values, _read(_find(os.fspath(name), Path()), places, ()))
    return _checked(values, places, _plain(overrides))


def overlaid(settings: Settings, name: str) -> Settings:
    """Lay another file or preset over settings."""
    places: dict[KeyPath, str] = {}
    return _checked(_merge(_plain(settings), _read(_find(name, Path()), places, ())), places, {})


def underlaid(settings: Settings, preset: str) -> Settings:
    """Take from a preset whatever the settings leave unset."""
    return _checked(preset_values(preset), {}, _plain(settings))


def _checked(values: Json, places: dict[KeyPath, str], overrides: Json) -> Settings:
    try:
        return Settings.model_validate(_merge(values, overrides))
    except ValidationError as error:
        problem = error.errors()[0]
        place = _place_of(problem["loc"], places, overrides)
        raise InputError(f"{place}{_explain(problem)}") from None


def preset_values(name: str) -> Json:
    """Return what a preset sets, as it is written."""
    return copy.deepcopy(_preset(name))


@functools.cache
def _preset(name: str) -> Json:
    return read_yaml(shipped("configs") / f"{name}.yaml")[0]


def preset_names() -> list[str]:
    """List the presets that ship with EditAct."""
    return sorted(path.stem for path in shipped("configs").glob("*.yaml"))


def _find(name: str, beside: Path) -> Path:
    path = beside / expanded(name)
    if name.lower() in preset_names() and not path.is_file():
        return shipped("configs") / f"{name.lower()}.yaml"
    if not exists(path):
        raise InputError(f"{name}: no such file or preset; {suggest(name, preset_names())}")
    return path


def _read(path: Path, places: dict[KeyPath, str], parents: tuple[Path, ...]) -> Json:
    if path.resolve() in parents:
        raise InputError(f"{path}: extends itself")
    values, lines = read_yaml(path)
    bases = values.pop("extends", None) or []
    merged: Json = {}
    for base in bases if isinstance(bases, list) else [bases]:
        try:
            found = _find(str(base), path.parent)
        except InputError as error:
            raise InputError(f"{path}:{lines.get(('extends',), 1)}: {error}") from None
        merged = _merge(merged, _read(found, places, (*parents, path.resolve())))
    for group, key in _PATHS:
        section = values.get(group) if group else values
        if isinstance(section, dict) and isinstance(section.get(key), str):
            section[key] = path.parent / expanded(section[key])
    places.update({place: f"{path}:{line}: " for place, line in lines.items()})
    return _merge(merged, values)


def _plain(value: Any) -> Any:
    """Turn settings into dicts of what was set, keys included. `None` means not given."""
    if isinstance(value, Section):
        value = {name: getattr(value, name) for name in value.model_fields_set}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    return value


def _merge(lower: Json, upper: Json) -> Json:
    merged = dict(lower)
    if lower.get("base_url") and upper.get("base_url", lower["base_url"]) != lower["base_url"]:
        # The lower layer's key was given for another server.
        merged.pop("api_key", None)
        merged.pop("api_key_env", None)
    for key, value in upper.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if both else value
    return merged


def _place_of(location: KeyPath, places: dict[KeyPath, str], overrides: Any) -> str:
    for key in location:
        overrides = overrides.get(key) if isinstance(overrides, dict) else None
    if overrides is not None:
        return ""
    known = (location[:length] for length in range(len(location), 0, -1))
    return next((places[place] for place in known if place in places), "")


def _explain(problem: ErrorDetails) -> str:
    *parents, last = problem["loc"]
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        section: Any = Settings
        for parent in parents:
            if get_origin(section) is dict:
                section = get_args(section)[1]
            else:
                section = section.model_fields[str(parent)].annotation
                section = get_args(section)[0] if get_origin(section) is UnionType else section
        return f"unknown key {name!r}; {suggest(str(last), section.model_fields)}"
    if problem["type"] == "model_type":
        return f"{name}: must be a group of keys, as in {last}: {{key: value}}"
    if last == "api_key_env" or parents[-1:] == ["variables"]:
        return f"{name}: must be the name of an environment variable, not the key itself"
    return f"{name}: {problem['msg'].removeprefix('Value error, ').removeprefix('Input ')}"
