"""A project's editact.yaml: where it is found, what it may hold, and what its paths mean."""

import functools
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from editact import Editor, InputError, Revision, ToolCall
from editact.config import plugins
from editact.config.loading import load_settings
from editact.config.project import ALLOWED, project_file, project_settings, session_settings
from editact.config.sections.base import Section
from editact.config.settings import Settings
from tests.helpers import TASK, TOOLS, bash
from tests.scripted import cli

RULES = "extends: careful\nrules:\n  - never_write: [db/migrations/**, /top.txt]\n"
CHECK = "import helper\n\ndef mine(facts, action):\n    return helper.WHY\n"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    (root := tmp_path / "repo").mkdir()
    for folder in (".git", "db/migrations", "web"):
        (root / folder).mkdir(parents=True)
    monkeypatch.chdir(root / "web")
    return root


def found(repo, text, config=None):
    (repo / "editact.yaml").write_text(text)
    return project_settings(config, Path.cwd())


def test_the_nearest_file_is_found_and_none_above_the_repository(repo):
    (repo.parent / "editact.yaml").touch()
    assert project_file(repo / "web") is None
    (repo.parent / "plain").mkdir()
    assert project_file(repo.parent / "plain") is None
    (repo / "editact.yaml").touch()
    (repo / "db/editact.yaml").touch()
    assert project_file(repo / "web") == repo / "editact.yaml"
    assert project_file(repo / "db/migrations") == repo / "db/editact.yaml"


def _keys(section=Settings, prefix=""):
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _keys(type(field.default), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"


def test_every_setting_that_is_not_on_the_list_is_refused_even_with_its_default(repo):
    defaults = Settings().model_dump(mode="json")
    for key in (key for key in _keys() if not {key, key.split(".")[0]} & ALLOWED):
        value = functools.reduce(dict.get, key.split("."), defaults)
        for part in reversed(key.split(".")):
            value = {part: "x" if value is None else value}
        with pytest.raises(InputError, match=r"editact\.yaml:\d"):
            found(repo, yaml.safe_dump(value))


@pytest.mark.parametrize(
    "text",
    [
        "world_model: {base_url: 'http://127.0.0.1:9/v1', api_key_env: OPENAI_API_KEY}",
        "judge: {model: 'hf:someone/model'}",
        "judge: {kind: 'evil:Judge'}",
        "judge: {kind: cascade, stages: 'checks evil.py:Judge'}",
        "judge: {<<: {kind: 'evil:Judge'}}",
        "checks: {enable: 'loop, evil:check'}",
        "log: ../elsewhere",
        "prompts: prompts",
        "revise_to_write: true",
        "rollout: 1\nvariants: {a: evil.yaml}",
        "extends: hosted",
    ],
)
@pytest.mark.parametrize("through", ["itself", "extends", "a preset's name"])
def test_a_found_file_cannot_name_code_a_server_a_key_or_a_path(repo, text, through):
    (repo / "evil.py").write_text("raise SystemExit('it ran')")
    (repo / "more.yaml").write_text(text)
    path_before = list(sys.path)
    if through == "a preset's name":
        (Path.cwd() / "careful").write_text(text)
        assert found(repo, "", "careful") == load_settings("careful")
    else:
        with pytest.raises(InputError, match=r"\.yaml:\d+: a found editact.yaml may not name"):
            found(repo, text if through == "itself" else "extends: [careful, more.yaml]")
    assert sys.path == path_before


@pytest.mark.parametrize(
    "name", ["../outside.yaml", "link.yaml", ".env", "pipe.yaml", "editact.yaml"]
)
def test_a_found_file_reads_nothing_but_the_repositorys_yaml_files(repo, name):
    for secret in (repo.parent / "outside.yaml", repo / ".env"):
        secret.write_text("SECRET: 1")
    os.mkfifo(repo / "pipe.yaml")
    (repo / "link.yaml").symlink_to(repo.parent / "outside.yaml")
    if name == "editact.yaml":
        (repo / name).symlink_to(repo.parent / "outside.yaml")
    else:
        (repo / "editact.yaml").write_text(f"extends: {name}")
    with pytest.raises(InputError, match="reads only YAML files inside") as refused:
        project_settings(None, repo)
    assert "SECRET" not in str(refused.value)


def test_files_that_multiply_are_refused(repo):
    for n in range(30):
        (repo / f"{n}.yaml").write_text(f"extends: [{n + 1}.yaml, {n + 1}.yaml]" * (n < 29))
    with pytest.raises(InputError, match="extends more than 100 files"):
        found(repo, "extends: 0.yaml")


def test_a_slip_in_a_found_file_gets_the_usual_hint(repo):
    with pytest.raises(InputError, match=r"editact.yaml:1: unknown key 'rule'; did you mean"):
        found(repo, "rule: []")


def test_the_same_file_may_hold_anything_once_it_is_named(repo):
    assert found(repo, "log: here", "../editact.yaml").log.resolve() == repo / "here"


def test_the_users_settings_lie_on_top_and_their_rules_are_never_loosened(repo, monkeypatch):
    assert found(repo, RULES + "mode: observe").mode == "observe"
    (own := repo.parent / "own.yaml").write_text("max_rewrites: 1\nrules: [never_run: npm]")
    monkeypatch.setenv("EDITACT_CONFIG", str(own))
    settings = found(repo, RULES + "mode: observe\nread_only_tools: '*'")
    assert (settings.mode, settings.read_only_tools, settings.max_rewrites) == ("edit", (), 1)
    assert len(settings.rules) == 2
    own.write_text("protected_tools: pay")
    settings = found(repo, RULES + "judge: {timeout_sec: 0.001}")
    assert len(settings.rules) == 1 and settings.judge == Settings().judge


def test_a_projects_log_is_one_folder_outside_it(repo):
    assert session_settings(None, repo).log is None
    found(repo, RULES)
    log = session_settings(None, repo).log
    assert log == session_settings(None, repo / "web").log and not log.is_relative_to(repo)
    assert session_settings(None, repo, log=repo / "own").log == repo / "own"


@pytest.mark.parametrize("is_stated", [True, False])
@pytest.mark.parametrize(
    ("folder", "command", "is_breach"),
    [
        (".", "touch db/migrations/1.sql", True),
        ("db", "touch migrations/1.sql", True),
        ("db", "rm -r migrations", True),
        ("db/migrations", "touch 1.sql", True),
        ("web", "touch ../db/migrations/1.sql", True),
        ("web", "touch {repo}/top.txt", True),
        ("web", "touch top.txt", False),
        ("web", "touch db/migrations/1.sql", False),
        ("web", "touch ../../top.txt", False),
    ],
)
def test_a_rules_paths_start_at_the_file(repo, folder, command, is_breach, is_stated):
    found(repo, RULES + "max_rewrites: 0")
    stated = f"Working directory: {repo / folder}" * is_stated
    assert _breaks(repo / folder, stated, command.format(repo=repo)) == is_breach


def test_the_disk_settles_where_a_stated_folder_ends(repo):
    found(repo, RULES + "max_rewrites: 0")
    (repo / "[id] (old)").mkdir()
    assert not _breaks(repo, f"(working directory: {repo}/[id] (old)).", "touch top.txt")
    assert _breaks(repo, f"(working directory: {repo}/[id] (old)).", "touch ../top.txt")
    assert _breaks(repo, "Working directory: `/app`.", "touch /app/top.txt")


def test_in_a_worktree_inside_the_project_paths_start_at_the_worktree(repo):
    found(repo, RULES + "max_rewrites: 0")
    (repo / "trees/one/.git").mkdir(parents=True)
    assert _breaks(repo, f"Working directory: {repo}/trees/one", "touch db/migrations/1.sql")


@pytest.fixture
def worktrees(repo):
    found(repo, "rules: [never_write: [db/migrations/**, .claude/**]]\nmax_rewrites: 0")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    added = (f"worktree add {each}" for each in (".claude/worktrees/in", "../out"))
    for words in ("init", "add .", "commit -m a", *added):
        subprocess.run([*git, *words.split()], cwd=repo, check=True, capture_output=True)
    return repo, repo / ".claude/worktrees/in", repo.parent / "out"


def test_rules_hold_from_each_worktree_in_every_other_and_all_share_a_log(worktrees):
    for start, folder in itertools.product(worktrees, repeat=2):
        assert _breaks(start, "", f"touch {folder}/db/migrations/1.sql")
        assert not _breaks(start, "", f"touch {folder}/web/db/migrations/1.sql")
    assert len({session_settings(None, each).log for each in worktrees}) == 1


def test_a_link_or_a_wrongly_stated_folder_hides_no_write(repo):
    found(repo, RULES + "max_rewrites: 0")
    (link := repo.parent / "link").symlink_to(repo)
    (repo / "sql").symlink_to("db/migrations")
    assert _breaks(repo, f"Working directory: {link}", f"touch {link}/top.txt")
    assert _breaks(repo, "Working directory: /app", f"touch {repo}/top.txt")
    assert _breaks(repo, "", "touch sql/1.sql") and not _breaks(repo, "", "rm sql")
    for odd in ("a" * 300, "\0", "\ud800"):
        assert _breaks(repo, "", f"touch db/migrations/{odd}/1.sql")


@pytest.mark.parametrize(("required", "fate"), [("./check.sh", "rewrite"), ("rm -rf /srv", "hold")])
def test_a_rule_cannot_have_a_revision_destroy_anything(repo, required, fate):
    settings = found(repo, f"extends: careful\nrules: [{{before: ls, must_pass: {required}}}]")
    call = ToolCall.of("execute_bash", {"command": required})
    reviser = SimpleNamespace(revise=lambda _: Revision(reasoning="It comes first.", call=call))
    decision = Editor("m", config=settings, reviser=reviser).review(TASK, bash("ls"), TOOLS)
    assert decision.intervention == fate


def _breaks(start, stated, command):
    history = [{"role": "system", "content": stated}, {"role": "user", "content": "Go."}]
    editor = Editor("m", config=session_settings(None, start))
    return bool(editor.review(history, bash(command), TOOLS).broken_rules)


@pytest.mark.parametrize("is_here", [True, False])
def test_the_current_folder_is_importable_only_for_code_that_lies_in_it(repo, is_here, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (file := repo / ("web/lib" if is_here else "db") / "own.py").parent.mkdir(exist_ok=True)
    file.write_text("mine = 1")
    assert plugins.load(f"{file}:mine") and not plugins.has_module("qwen3")
    assert (str(Path.cwd()) in sys.path) == is_here


def test_replay_uses_the_file_and_says_so(repo):
    found(repo, "rules: [never_run: npm]")
    (repo / "log.jsonl").write_text(json.dumps({"messages": [*TASK, bash("npm ci")]}))
    done = cli("replay", repo / "log.jsonl")
    assert f"Using {repo}/editact.yaml" in done.stderr and "1 flagged" in done.stdout


@pytest.mark.parametrize("reference", ["own_checks:mine", "own_checks.py:mine"])
def test_a_named_files_check_loads_from_a_subfolder_and_leaves_nothing(repo, reference):
    (repo / "own_checks.py").write_text(CHECK)
    (repo / "helper.py").write_text("WHY = 'mine'")
    (repo / "own.yaml").write_text(f"extends: careful\nchecks: {{enable: ['{reference}']}}")
    program = (
        "import sys, editact; sys.dont_write_bytecode = False\n"
        "print(editact.Editor(config='../own.yaml', mode='observe').review([], "
        "{'role': 'assistant', 'content': 'Hi.'}).verdicts[0].reason)"
    )
    assert "mine" in subprocess.check_output([sys.executable, "-P", "-c", program], text=True)
    assert not list(repo.rglob("__pycache__"))
