"""What a batch's results depend on. It stores this fingerprint, and resumes only with the same.

Settings are grouped by the part that reads them, so that ReAct's results outlive a change of judge.
Models, prompts and tasks have fingerprints of their own.
"""

import ast
import functools
import hashlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from editact.config import plugins
from editact.config.sections.editing import JudgeSettings, ReviserSettings
from editact.config.sections.models import Endpoint
from editact.config.settings import ReviewSettings, Settings
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.text import digest_of
from editact.io.files import expanded

# Raise it when EditAct's own code changes what results mean, or how a fingerprint is computed.
FINGERPRINT_VERSION = 3

# A model's keys and a learned judge's file are fingerprinted apart.
_JUDGE_KEYS = JudgeSettings.model_fields.keys() - {*Endpoint.model_fields, "path"} | {"options"}
_REVISER_KEYS = ReviserSettings.model_fields.keys() - Endpoint.model_fields.keys() | {"options"}
_MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".model")
_SERVICE = {"kind", "base_url"}
_REVISING = {"revise_to_reply", "revise_to_finish", "revise_to_write", "reasoning_in", "call_ids"}
_CAPS = {"max_rewrites", "max_rewrites_in_a_row", "provider_state"}
# The judge's group is every other setting of a review, so a new one counts unless it is here.
_NOT_JUDGING = {
    *("actor", "world_model", "judge", "reviser", "prompts", "judge_replies", *_REVISING, *_CAPS),
    *("mode", "observe_revisions", "on_error", "breaker", "warm_cache", "log", "mask", "stream"),
}

# For each group, the names of whole settings, and the chosen fields of sections.
GROUPS: dict[str, tuple[set[str], Json]] = {
    "strategy": ({"strategy"}, {}),
    "loop": (
        {"tools", "file_editor", "budget", "sandbox", "simulation", "finish_tools", "call_ids"},
        {},
    ),
    "actor_input": ({"system_prompt", "search", "mcp"}, {}),
    "judge": (ReviewSettings.model_fields.keys() - _NOT_JUDGING, {"judge": _JUDGE_KEYS}),
    "replies": ({"judge_replies"}, {}),
    "reviser": (_REVISING, {"reviser": _REVISER_KEYS}),
    "rewrite_caps": (_CAPS, {}),
    "selector": ({"profile"}, {}),
    "random_gate": ({"gate_rate"}, {}),
    "search": (set(), {"search": {"engine": _SERVICE, "pages": _SERVICE, "results": True}}),
    "mcp": (set(), {"mcp": {"__all__": {"command", "url", "tools"}}}),
}


def fingerprint(settings: Settings, *groups: str) -> Json:
    """Return the settings in these groups as JSON, and under `code` a hash of each plug-in."""
    include: Json = {}
    for names, sections in (GROUPS[group] for group in groups):
        include |= dict.fromkeys(names, True) | sections
    plugged_in = {
        "judge": (*settings.checks.enable, settings.judge.kind, *settings.judge.stages),
        "reviser": (settings.reviser.kind,),
        "loop": (settings.sandbox.kind, *settings.tools),
    }
    # A key that ended in a name such as `no_api_key` would have its hash masked as a secret.
    code = {
        f"{each if isinstance(each, str) else number}.hash": source_digest(each)
        for group in groups
        for number, each in enumerate(plugged_in.get(group, ()))
        if callable(each) or ":" in each
    }
    return settings.model_dump(mode="json", include=include) | {"code": code}


def source_digest(code: str | Callable[..., Any]) -> str | None:
    """Hash the module of a `module:name` or a function, with the user's modules that it imports.

    Returns None if it has no file here, like a class that only Ray's nodes can load.
    """
    if isinstance(code, str):
        try:
            name = plugins.load(f"{code.rpartition(':')[0]}:__name__")
        except InputError:
            return None
    else:
        name = (code.func if isinstance(code, functools.partial) else code).__module__
    if not (file := _file_of(name)):
        return None
    package, files, pending = name.partition(".")[0], {name: file}, [name]
    folder = file.parents[name.count(".") + (file.name == "__init__.py")]
    while pending:
        for each in _imports_of(name := pending.pop(), files[name]):
            top, path = each.partition(".")[0], _file_of(each)
            if path is None or each in files or top == "editact":
                continue
            is_beside = path.is_relative_to(folder) and not path.is_relative_to(sys.prefix)
            if is_beside or top == package:
                files[each] = path
                pending.append(each)
    return digest_of(*(path.read_text(errors="replace") for path in files.values()))


def weights_digest(model: str) -> str | None:
    """Hash the weights, config and tokenizer in a model's folder. None if the name is no folder."""
    folder = expanded(model.removeprefix("hf:"))
    files = sorted(file for file in folder.glob("*") if file.suffix in _MODEL_FILES)
    digests = [
        _content_digest(file, file.stat().st_ctime_ns, file.stat().st_size) for file in files
    ]
    return digest_of(*digests) if digests else None


@functools.cache
def _content_digest(file: Path, *state: int) -> str:
    """Weights are large, so a file is read again only once its `state` has changed."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _file_of(module: str) -> Path | None:
    """Return the source file of a module that has been imported."""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return file if file.suffix == ".py" and file.is_file() else None


def _imports_of(module: str, file: Path) -> Iterator[str]:
    """Yield the names that a module's top-level statements import. Not all are modules."""
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            yield (base := importlib.util.resolve_name(relative, sys.modules[module].__package__))
            yield from (f"{base}.{each.name}" for each in node.names)
