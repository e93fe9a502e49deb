"""`editact view`, over HTTP and in a real browser."""

import json
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx2
import pytest
from aiohttp import web

from editact import Editor
from editact.config.settings import Settings
from editact.core.concurrency import run_sync
from editact.records import record_outcome
from editact.records.reader import runs_in
from editact.records.side_files import read_marks
from editact.rollout.assignment import arm_of
from editact.view.app import create_app
from tests import scripted
from tests.helpers import TASK, TOOLS, bash, eventually
from tests.processes import editact
from tests.rollout.traffic import edited, editor_at, names, talk
from tests.scripted import cli

MARKUP = "</title></td>\"'><img src=x onerror=console.log(1)><script>console.log(2)</script>{{7*7}}"
EDITED = [name for name in names(60) if arm_of(name, 0.5, 1) == "edit"]


@pytest.fixture
def view():
    """Serve pages in this process. Returns the address."""
    with ExitStack() as stack:

        def start(path, token=""):
            listener = socket.create_server(("127.0.0.1", 0))
            runner = web.AppRunner(create_app(path, Settings(), token))
            run_sync(runner.setup())
            run_sync(web.SockSite(runner, listener).start())
            stack.callback(lambda: run_sync(runner.cleanup()))
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start


@pytest.fixture
def log(tmp_path):
    edited(editor_at(tmp_path / "log", rollout=0.5), names(60))
    for name in names(50):
        record_outcome(tmp_path / "log", name, name in EDITED)
    return tmp_path / "log"


def listed(url, path="conversations", **query):
    page = httpx2.get(f"{url}/{path}", params=query).raise_for_status().text
    return re.findall(r'href="conversation\?run=[^"]*">([^<]*)<', page)


def marks_in(log):
    return [(m.mark, m.label) for run in runs_in(log) for m in read_marks(run).values()]


def test_the_page_shows_the_answer_and_follows_the_log(log, view, browse):
    page = browse(view(log))
    assert page.inner_text(".lead").startswith("Editing helps. In 50 conversations")
    assert page.locator("svg polyline").bounding_box()["width"] > 300
    talk(editor_at(log), "newcomer")
    page.get_by_role("link", name="newcomer").click()
    assert "rm WRONG" in page.inner_text(".edit") and "$ ls" in page.inner_text(".edit")


def test_the_form_filters(log, view, browse):
    page = browse(view(log))
    page.get_by_label("Search").fill("TICKET-5")
    page.get_by_label("Outcome").select_option("missing")
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url("**outcome=missing*")
    assert page.locator("#list td a").all_inner_texts() == names(60)[:49:-1]


def test_keys_mark_edits_and_the_marks_are_labels(tmp_path, view, browse):
    editor = editor_at(log := tmp_path / "log")
    for name, command in {
        "a": "cat WRONG",
        "b": "rm WRONG",
        "c": "mv WRONG x",
        "d": "WRONG",
    }.items():
        talk(editor, name, [bash("pwd"), bash(command)])
    page = browse(f"{view(log)}/edits")
    page.get_by_label("Search").press("g")
    page.locator(".edit").first.focus()
    for key in "gujgjbjb":
        page.keyboard.press(key)
    expected = [("bad", "exploratory"), ("bad", "critical"), ("good", "noisy")]
    eventually(lambda: page.wait_for_timeout(10) or marks_in(log) == expected)
    page.reload()
    assert page.locator("[aria-pressed=true]").all_inner_texts() == [
        "Flag is right",
        *["Flag is wrong"] * 2,
    ]

    (config := tmp_path / "judge.yaml").write_text(
        "judge: {kind: 'tests.rollout.traffic:Flagging'}"
    )
    cli("bench", "judge", log, "--marked", "--config", config, "--out", out := tmp_path / "scores")
    scores = json.loads((out / "metrics.json").read_text())
    assert scores["overall"]["accuracy"] == pytest.approx(1 / 3)
    cli("export", log, "--format", "judge", "--all-runs", "--out", rows := tmp_path / "rows.jsonl")
    labels = [json.loads(line)["label"] for line in rows.read_text().splitlines()]
    assert labels.count("noisy") == 2 and labels.count("exploratory") == 1


def test_text_stays_text(tmp_path, view, browse):
    talk(editor_at(tmp_path), MARKUP, [bash(f"WRONG {MARKUP}", MARKUP)], MARKUP)
    url = view(tmp_path)
    for path in ("conversations", "edits", f"conversation?run={runs_in(tmp_path)[0].name}"):
        page = browse(str(httpx2.URL(f"{url}/{path}").copy_add_param("q", MARKUP)))
        assert MARKUP[:30] in page.inner_text("body")
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_it_opens_a_comparison_and_a_run(tmp_path, serve, view, browse):
    server = serve(actor=scripted.following, judge=scripted.judge, reviser=scripted.reviser)
    (config := tmp_path / "config.yaml").write_text(str(server.settings))
    options = (
        "--strategies",
        "react,editact",
        "--config",
        config,
        "--out",
        out := tmp_path / "out",
    )
    cli("compare", scripted.quick(tmp_path, {}, {}), *options)
    page = browse(view(out))
    assert "react" in page.inner_text("table >> nth=0")
    page.click("a[href=conversations]")
    assert page.locator("#list td a").count() == 4
    assert "Make done." in browse(view(runs_in(out / "runs")[0])).inner_text("body")


def test_a_browser_gives_the_token_as_the_password(log, view, browse):
    page = browse(view(log, "secret-token").replace("//", "//any:secret-token@") + "/edits")
    page.keyboard.press("g")
    page.wait_for_selector("[aria-pressed=true]")
    assert marks_in(log) == [("good", "noisy")]


def test_filters_and_pages(log, view):
    url = view(log)
    assert listed(url) + listed(url, page=2) == names(60)[::-1]
    assert listed(url, arm="edit") == listed(url, intervention="rewrite") == EDITED[::-1]
    assert listed(url, outcome="passed") == [n for n in EDITED[::-1] if n in names(50)]
    assert listed(url, "edits", q="guess ticket-59") == ["ticket-59"]
    assert len(listed(url, "edits", check="guess", tool="execute_bash", since="2020-01-01")) == 20
    for nothing in ({"until": "2020-01-01"}, {"mark": "good"}, {"check": "loop"}, {"page": 9}):
        assert listed(url, **nothing) == listed(url, "edits", **nothing) == []
    refused = httpx2.get(f"{url}/edits?since=yesterday")
    assert refused.status_code == 400 and refused.text.startswith("since: ")


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        ("", {"Host": "evil.example"}, 403),
        ("", {"Origin": "https://evil.example"}, 403),
        ("secret-token", {}, 401),
        (
            "secret-token",
            {"X-EditAct-Token": "secret-token", "Origin": "https://evil.example"},
            403,
        ),
        ("secret-token", {"X-EditAct-Token": "secret-token"}, 204),
    ],
)
def test_it_has_the_proxys_access_rules(log, view, token, headers, status):
    url, mark = view(log, token), {"run": runs_in(log)[0].name, "event": 3, "mark": "good"}
    assert httpx2.post(f"{url}/marks", json=mark, headers=headers).status_code == status
    assert httpx2.get(url, headers=headers).status_code == (200 if status == 204 else status)
    assert bool(marks_in(log)) == (status == 204)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"run": "../other"}, 404),
        ({"event": 1}, 400),
        ({"mark": "?"}, 400),
        ({"x": "y" * 10**4}, 413),
    ],
)
def test_a_bad_mark_is_refused(log, view, change, status):
    mark = {"run": runs_in(log)[0].name, "event": 3, "mark": "good"} | change
    assert httpx2.post(f"{view(log)}/marks", json=mark).status_code == status and not marks_in(log)


def test_an_empty_log_and_a_damaged_run_open(log, tmp_path, view):
    (empty := tmp_path / "empty").mkdir()
    assert "No conversation is in a rollout" in httpx2.get(view(empty)).text
    (runs_in(log)[0] / "events.jsonl").write_text("not JSON\n{}\n")
    assert "1 of the records cannot be read" in httpx2.get(view(log)).text
    assert "events.jsonl:1" in httpx2.get(view(runs_in(log)[0]), follow_redirects=True).text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["typo"], "no such file or folder"), ([".", "--host=0.0.0.0"], "set EDITACT_TOKEN")],
)
def test_the_command_refuses_bad_input(tmp_path, arguments, cause):
    done = editact("view", *arguments, "--port=0", cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr


SIGNALLED_IN_A_REQUEST = """
import signal
from editact.cli import main
from editact.integrations.http import access

signal.signal(signal.{name}, signal.default_int_handler)  # Even under nohup.
access.authorize = lambda *_, **__: signal.raise_signal(signal.{name})
main()
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_during_a_request_ends_it_quietly(tmp_path, name):
    code = SIGNALLED_IN_A_REQUEST.format(name=name)
    command = [sys.executable, "-c", code, "view", ".", "--port=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            with suppress(httpx2.TransportError):
                httpx2.get(process.stdout.readline().split()[-1])
            assert process.communicate(timeout=60) == ("", "") and process.returncode == 0
        finally:
            process.kill()


def test_a_hold_says_which_rule_stopped_what(view, tmp_path):
    rules = [{"never_run": "npm", "because": "Use pnpm."}]
    Editor(rules=rules, max_rewrites=0, log=tmp_path).review(TASK, bash("npm ci"), TOOLS)
    page = httpx2.get(f"{view(tmp_path)}/edits?intervention=hold").text
    assert "rule: `npm ci` runs `npm`, which a rule forbids. Use pnpm." in page
