"""A MkDocs hook that writes the reference from the code.

A page asks for generated text with a line such as `<!-- generated: settings -->`.
"""

import ast
import functools
import inspect
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer.main
from pydantic.fields import FieldInfo

from editact.cli import app
from editact.config.sections.base import Section
from editact.config.sections.models import Endpoint
from editact.config.settings import Settings

ROOT = Path(__file__).parents[2]

# The methods and properties that are public. A class's fields come from its docstring.
MEMBERS = {
    "Decision": ["label"],
    "Editor": ["from_config", "review", "areview", "record_outcome"],
    "Judge": ["judge"],
    "Message": ["of", "from_chat"],
    "Model": ["complete"],
    "Received": ["body"],
    "Reviser": ["revise"],
    "Sandbox": ["start", "run", "read_file", "write_file", "close"],
    "ScriptedServer": ["settings", "requests"],
    "Simulator": ["tools", "reset", "step", "astep"],
    "Tool": ["spec", "run"],
    "ToolCall": ["of", "values"],
    "ToolSpec": ["of"],
}


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replace each marker in a page with its generated text."""
    return re.sub(r"<!-- generated: (\w+) -->", lambda found: generate(found[1]), markdown)


def generate(part: str) -> str:
    """Return the Markdown of one part of the reference."""
    writers = {"commands": commands, "presets": presets, "python": python, "settings": settings}
    return "\n\n".join(writers[part]())


def python() -> Iterator[str]:
    """Ask mkdocstrings for each name in a package's `__all__`."""
    for file in sorted((ROOT / "editact").rglob("__init__.py"), key=lambda path: path.parent):
        if found := re.search(r"^__all__ = (\[.*?\])", file.read_text(), re.M | re.S):
            package = ".".join(file.parent.relative_to(ROOT).parts)
            yield f"## `{package}`"
            for name in ast.literal_eval(found[1]):
                yield f"::: {package}.{name}\n    options: {{members: {MEMBERS.get(name, False)}}}"


def presets() -> Iterator[str]:
    """Show each preset's file, whose comments say what it is for."""
    for file in sorted((ROOT / "configs").glob("*.yaml")):
        yield f"## `{file.stem}`\n\n````yaml\n{file.read_text()}````"


def commands() -> Iterator[str]:
    """Describe each command, with an example from the guides and a table of its arguments."""
    for name, command in _leaf_commands("editact", typer.main.get_command(app)):
        yield f"## `{name}`"
        yield command.help.replace("\b\n", "")
        yield _example(name)
        rows = [_parameter_row(each) for each in command.params if not each.hidden]
        yield "\n".join(["| Argument or flag | Meaning |", "|---|---|", *rows])


def _leaf_commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
        return
    for word, subcommand in command.commands.items():
        yield from _leaf_commands(f"{name} {word}", subcommand)


def _example(command: str) -> str:
    """Quote the command from the guide that uses it most."""
    guides = [*sorted((ROOT / "docs/how-to").glob("*.md")), ROOT / "docs/tutorial.md"]
    uses = {page: re.findall(rf"^{command}\b.*", page.read_text(), re.M) for page in guides}
    page = max(guides, key=lambda page: len(uses[page]))
    if not uses[page]:
        raise ValueError(f"no guide has an example of `{command}`")
    title = page.read_text().partition("\n")[0].removeprefix("# ")
    link = f"[{title}](../{page.relative_to(ROOT / 'docs')})"
    return f"```sh\n{uses[page][0]}\n```\n\nThis example is from {link}."


def _parameter_row(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        name = parameter.name.upper() + ("..." if parameter.nargs == -1 else "")
    else:
        value = "" if parameter.is_flag else parameter.metavar or "VALUE"
        name = f"{', '.join(parameter.opts)} {value}".strip()
    meaning = parameter.help
    if parameter.required:
        meaning += " Required."
    elif parameter.default is not None and parameter.default is not False:
        meaning += f" Default: `{parameter.default}`."
    return f"| `{name}` | {meaning} |"


def settings() -> Iterator[str]:
    """Describe each setting: the models' shared keys, the top-level keys, then each section."""
    fields = Settings.model_fields
    models = [name for name, field in fields.items() if _section_of(field) is Endpoint]
    yield "## Models"
    yield from (_definition(name, Settings) for name in models)
    yield "## Keys of a model"
    yield "Each section above takes these keys, and so do `judge` and `reviser`."
    yield from _definitions(Endpoint, "")
    yield "## Top-level settings"
    yield from (_definition(key, Settings) for key, each in fields.items() if not _section_of(each))
    for name, field in fields.items():
        if name not in models and (section := _section_of(field)):
            yield f"## `{name}`\n\n{_descriptions(Settings)[name]}"
            prefix = f"{name}.NAME." if get_origin(field.annotation) is dict else f"{name}."
            yield from _definitions(section, prefix)


def _section_of(field: FieldInfo) -> type[Section] | None:
    types = (field.annotation, *get_args(field.annotation))
    return next((t for t in types if isinstance(t, type) and issubclass(t, Section)), None)


def _definitions(section: type[Section], prefix: str) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if prefix and issubclass(section, Endpoint) and name in Endpoint.model_fields:
            continue
        yield _definition(prefix + name, section)
        if inner := _section_of(field):
            yield from _definitions(inner, f"{prefix}{name}.")


@functools.cache
def _descriptions(section: type[Section]) -> dict[str, str]:
    """Read the docstring under each field. Pydantic could, but would slow every import."""
    found = {}
    for base in (each for each in reversed(section.__mro__) if issubclass(each, Section)):
        (definition,) = ast.parse(inspect.getsource(base)).body
        for field, following in pairwise(definition.body):  # type: ignore[attr-defined]
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                found[ast.unparse(field.target)] = " ".join(
                    ast.literal_eval(following.value).split()
                )
    return found


def _definition(key: str, section: type[Section]) -> str:
    name = key.rpartition(".")[2]
    field, text = section.model_fields[name], _descriptions(section)[name]
    choices = [f"`{choice}`" for choice in _choices(field.annotation)]
    if not all(choice in text for choice in choices):
        text += f" Choices: {', '.join(choices)}."
    if field.is_required():
        text += " Required if its section is given."
    elif not _section_of(field) and field.default not in (None, "", (), [], {}):
        default = json.dumps(field.default).replace('"', "")
        text += f" Default: `{default}`."
    return f"`{key}`\n:   {text}"


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]
