"""`reviser.try_first`: a revision that only reads is run before it is committed."""

import json

import pytest

from editact import Verdict
from editact.core.errors import SandboxError
from editact.loop import build_graph
from editact.loop.toolbox import Toolbox
from editact.sandbox import open_sandbox
from editact.testing import call, say
from editact.tools import sandbox_tools
from tests.helpers import TASK, bash, prompt_of

# It notes each of its runs, so that a test can count them.
SQL = '#!/bin/sh\necho "$1" >>asked\n[ "$1" = "SELECT 1" ] && echo 1 || { echo Error: no; exit 1; }'


class FlagsWrong:
    def judge(self, step, call):
        return Verdict(label="noisy" if "WRONG" in str(step.proposal.chat) else "critical")


@pytest.fixture
def play(serve):
    """Run one noisy turn with these revisions, and return what was committed and what was run."""

    def run(*revisions, tools=(), **settings):
        server = serve(actor=[bash("echo WRONG"), say("Done.")], reviser=list(revisions))
        reviser = server.settings["reviser"] | {"attempts": len(revisions), "try_first": True}
        with open_sandbox(kind="bubblewrap") as sandbox:
            sandbox.write_file("sql", SQL.encode())
            sandbox.run("chmod +x sql; touch asked; mkdir in")
            graph = build_graph(
                [*sandbox_tools(sandbox), *tools],
                actor=server.settings["actor"],
                judge={"kind": f"{__name__}:FlagsWrong"},
                reviser=reviser | settings.pop("reviser", {}),
                **settings,
            )
            updates = list(graph.stream({"messages": TASK}))
            asked = sandbox.run("cat asked ../asked 2>/dev/null").output.splitlines()
        decision = next(each["revise"]["pending"] for each in updates if "revise" in each)
        turn, result = next(each["act"]["messages"] for each in updates if "act" in each)
        arguments = json.loads(turn["tool_calls"][0]["function"]["arguments"])
        return arguments.get("command"), result["content"], decision, asked, server

    return run


def test_a_failed_try_is_counted_and_never_seen_and_the_good_one_runs_once(play):
    tries = ["cat gone.txt", './sql "SELECT 2"', "grep zebra sql", './sql "SELECT 1"']
    command, result, decision, asked, server = play(*map(bash, tries))
    assert (command, result, asked) == (tries[3], "1", ["SELECT 2", "SELECT 1"])
    assert [(each["action"], each["error"]) for each in decision["failed_tries"]] == [
        (tries[0], "cat: gone.txt: No such file or directory"),
        (tries[1], "Error: no"),
        (tries[2], "no output"),
    ]
    assert decision["usage"]["reviser"]["calls"] == 4
    assert not any(each in prompt_of(server.requests("actor")[1]) for each in ("gone", "zebra"))


def test_the_last_try_may_show_that_nothing_is_there(play):
    command, _, decision, _, _ = play(bash("grep yak sql"), bash("grep zebra sql"))
    assert command == "grep zebra sql" and len(decision["failed_tries"]) == 1


def test_if_every_try_fails_the_proposal_goes_ahead_with_its_own_result(play):
    command, result, decision, _, _ = play(bash("cat a"), bash("cat b"))
    assert (command, result, decision["intervention"]) == ("echo WRONG", "WRONG", "fallback")
    assert "`cat b` failed with" in decision["reason"] and len(decision["failed_tries"]) == 2


@pytest.mark.parametrize(
    "command",
    [
        "touch made; cat gone",
        "cd in; cat gone",
        "export A=1; cat gone",
        "cat gone &",
        "cat gone > copy",
        "python3 gone.py",
        './sql "UPDATE t SET a = 1"',
        './sql "SELECT 2; INSERT INTO t VALUES (1)"',
        './sql "UPDATE t SET a = 1" "SELECT 2"',
        './sql "SELECT 2" > out',
    ],
)
def test_a_revision_that_may_leave_a_trace_is_committed_untried(play, command):
    committed, _, decision, asked, _ = play(bash(command), bash("ls"))
    assert committed == command and "failed_tries" not in decision and len(asked) <= 1


def test_a_tool_outside_the_sandbox_is_not_tried(play):
    def get_page() -> str:
        """Read."""
        raise OSError("down")

    _, result, decision, _, _ = play(call("get_page"), bash("ls"), tools=[get_page])
    assert result == "Error: down" and "failed_tries" not in decision


def test_a_sandbox_that_fails_during_a_try_is_not_blamed_on_the_reviser(play, monkeypatch):
    run, errors = Toolbox.run, [SandboxError("it is gone")]

    async def fails_once(*arguments):
        if errors:
            raise errors.pop()
        return await run(*arguments)

    monkeypatch.setattr(Toolbox, "run", fails_once)
    _, result, decision, _, _ = play(bash('./sql "SELECT 1"'))
    assert (result, decision["intervention"], errors) == ("1", "rewrite", [])


def test_a_revision_that_breaks_a_rule_is_not_run(play):
    command, _, _, asked, _ = play(
        bash('./sql "SELECT 1"'), bash("ls"), rules=[{"never_run": "sql"}]
    )
    assert (command, asked) == ("ls", [])


@pytest.mark.parametrize(
    "settings", [{"mode": "observe", "observe_revisions": True}, {"reviser": {"try_first": False}}]
)
def test_nothing_is_tried_when_observing_or_by_default(play, settings):
    _, _, decision, asked, _ = play(bash('./sql "SELECT 2"'), bash("ls"), **settings)
    assert "failed_tries" not in decision and len(asked) == ("reviser" in settings)
