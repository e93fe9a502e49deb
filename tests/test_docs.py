"""The manual's examples run, and its reference is complete."""

import importlib
import re
import shlex

import pytest
import typer.main

from editact.cli import app
from editact.config.loading import load_settings
from editact.config.settings import Section, Settings
from editact.testing import say, verdict
from tests.helpers import ROOT, TASK, TOOLS, bash, editact, prompt_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs_with_no_fallback(code, serve, monkeypatch, tmp_path, caplog):
    def model(request):
        return verdict("critical") if "<your_role>judge" in prompt_of(request) else say("Done.")

    server = serve(**{"my-model": model})
    for name, value in {"BASE_URL": server.url, "MODEL": "my-model", "API_KEY": "none"}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    monkeypatch.chdir(tmp_path)
    given = {"messages": list(TASK), "proposal": bash("ls"), "tools": TOOLS}
    exec(re.sub(r"http://localhost:\d+/v1", server.url, code), given)
    assert not caplog.messages


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_config_example_loads(text, tmp_path):
    (tmp_path / "example.yaml").write_text(text)
    assert load_settings(tmp_path / "example.yaml").model_fields_set


@pytest.mark.parametrize("text", blocks("yaml tasks"))
def test_a_suite_example_is_sound(text, tmp_path):
    (tmp_path / "suite.yaml").write_text(text)
    assert "1 of 1 task proved sound" in editact("check", tmp_path / "suite.yaml").stdout


@pytest.mark.parametrize("line", re.findall(r"^(?:\w+=\S* )*editact (.*)$", MANUAL, re.M))
def test_a_command_example_parses(line):
    command, arguments = typer.main.get_command(app), shlex.split(line, comments=True)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    assert command.make_context("editact", arguments).params


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


def setting_names(section):
    for name, field in section.model_fields.items():
        yield name
        if isinstance(field.default, Section):
            yield from setting_names(type(field.default))


def test_every_setting_flag_and_export_is_documented():
    names = set(setting_names(Settings))
    for command in commands(typer.main.get_command(app)):
        names |= {option.opts[0] for option in command.params if option.opts[0].startswith("--")}
    for package in (ROOT / "editact").rglob("__init__.py"):
        module = importlib.import_module(".".join(package.parent.relative_to(ROOT).parts))
        names |= {name for name in getattr(module, "__all__", ()) if getattr(module, name)}
    assert [name for name in names if not re.search(rf"[`. ]{name}\b", MANUAL)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
