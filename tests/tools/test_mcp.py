"""Tools from a real MCP server, in the loop."""

import gc
import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from editact import InputError
from editact.config.loading import load_settings
from editact.core.errors import ServiceError
from editact.loop import build_graph, run_task
from editact.testing import call, say, verdict
from editact.tools.mcp import _as_text
from tests.helpers import EDITACT, ROOT, TASK, eventually, prompt_of

COMMAND = [sys.executable, str(ROOT / "tests/tools/notes_server.py")]


def results_in(state):
    return [message["content"] for message in state["messages"] if message["role"] == "tool"]


def test_a_tool_is_judged_revised_and_run_and_a_destructive_one_is_protected(serve, monkeypatch):
    for name in ("NOTES_GIVEN", "NOTES_KEPT"):
        monkeypatch.setenv(name, "1")
    wrong, right = (call("notes_read", {"name": name}, "I read.") for name in ("plans", "plan"))
    server = serve(
        actor=[wrong, wrong, call("about", {}), say("Friday.")],
        judge=[verdict("noisy"), verdict("noisy"), verdict("critical")],
        reviser=[right, *[call("erase", {"name": "plan"}, "I erase.")] * 3],
    )
    notes = {"command": COMMAND, "variables": "NOTES_GIVEN"}
    graph = build_graph(mcp={"notes": notes}, **server.settings)
    state = graph.invoke({"messages": TASK})
    revised, failed, about = results_in(state)
    assert (revised, state["rewrites"], state["fallbacks"]) == ("Ship on Friday.", 1, 1)
    assert failed.startswith("Error: ") and "erase" in prompt_of(server.requests("reviser")[0])
    process, variable = about.split()
    assert variable == "NOTES_GIVEN"
    del graph
    eventually(lambda: gc.collect() >= 0 and not Path("/proc", process).exists())


def test_an_http_server_offers_only_the_chosen_tools_and_its_outage_is_an_error(serve):
    server = serve(
        actor=[
            call("notes_read", {"name": "plan"}),
            say("Friday."),
            call("erase", {"name": "plan"}),
            call("about", {}),
        ]
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number = listener.fileno()
        with subprocess.Popen([*COMMAND, str(number)], pass_fds=[number]) as process:
            try:
                notes = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}
                given = server.settings | {"strategy": "react"}
                graph = build_graph(mcp={"notes": notes | {"tools": "notes.read"}}, **given)
                assert results_in(graph.invoke({"messages": TASK})) == ["Ship on Friday."]
                with pytest.raises(InputError, match="did you mean 'erase'"):
                    build_graph(mcp={"notes": notes | {"tools": "erse"}}, **given)
                with pytest.raises(InputError, match=r"mcp\.b: another tool is named"):
                    build_graph(mcp={"a": notes, "b": notes}, **given)
                with pytest.raises(ServiceError, match="answered 503"):
                    build_graph(mcp={"notes": notes}, **given).invoke({"messages": TASK})
            finally:
                process.kill()
    assert len(server.requests()[0].body["tools"]) == 1


def test_ctrl_c_ends_a_busy_server_and_no_password_is_recorded(serve, tmp_path):
    marker, notes = tmp_path / "id", {"command": ["env", "DB=pg://me:hunter2@db", *COMMAND]}
    given = serve(actor=[call("stall", {"marker": str(marker)})]).settings | {
        "mcp": {"notes": notes}
    }
    (tmp_path / "c.yaml").write_text(json.dumps(given))
    command = "compare starter-search --task=find-height --strategies=react -c c.yaml --out=out"
    with subprocess.Popen([EDITACT, *command.split()], cwd=tmp_path) as process:
        eventually(lambda: marker.exists() and marker.read_text().endswith("\n"))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert not Path("/proc", marker.read_text().strip()).exists()
    records = "".join(file.read_text() for file in (tmp_path / "out").rglob("*.json"))
    assert "pg://me:" in records and "hunter2" not in records


def test_each_kind_of_content_becomes_its_text_or_a_placeholder():
    from mcp import types

    def embedded(kind, **content):
        return types.EmbeddedResource(type="resource", resource=kind(uri="note://a", **content))

    blocks = [
        types.TextContent(type="text", text="Plain."),
        embedded(types.TextResourceContents, text="Embedded."),
        embedded(types.BlobResourceContents, blob="AA=="),
        types.ResourceLink(type="resource_link", name="a", uri="note://a"),
        types.ImageContent(type="image", data="AA==", mime_type="image/png"),
    ]
    assert list(map(_as_text, blocks)) == [
        *("Plain.", "Embedded.", "[resource note://a]"),
        *("[resource_link note://a]", "[image left out]"),
    ]


def test_a_server_that_dies_ends_the_run_as_an_error(serve, tmp_path):
    given = serve(actor=[call("crash", {})]).settings | {"mcp": {"notes": {"command": COMMAND}}}
    run = run_task("Go.", out=tmp_path / "r", strategy="react", sandbox={"kind": "local"}, **given)
    assert (run.status, run.error) == ("error", "mcp.notes: the server is gone")


@pytest.mark.parametrize(
    ("notes", "cause"),
    [
        ({"command": "no-such-program"}, r"mcp\.notes: .*no-such-program"),
        ({"command": "sh -c 'echo Bad flag >&2'"}, "it said: Bad flag"),
        ({"command": "true", "variables": "NOTES_UNSET"}, "NOTES_UNSET is not set"),
        ({"comand": "true"}, "did you mean 'command'"),
        ({"tools": "a"}, "either a command or a url"),
    ],
)
def test_a_server_that_cannot_start_is_named_before_any_model_is_called(serve, notes, cause):
    server = serve(actor=[])
    with pytest.raises((InputError, ServiceError), match=cause):
        build_graph(config=load_settings(mcp={"notes": notes}, **server.settings))
    assert not server.requests()
