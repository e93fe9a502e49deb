"""Reviews that run after the turn has gone ahead."""

import asyncio

from editact import Editor, Step, Verdict, flush
from editact.editing import background
from editact.records import read_events
from editact.records.reader import runs_in
from tests.helpers import TASK, TOOLS, bash, result

FIRST, SECOND = bash("sleep"), bash("ls")


class StuckOnSleep:
    async def judge(self, step, call):
        if step.proposal.calls[0].values["command"] == "sleep":
            await asyncio.Event().wait()
        return Verdict(label="critical")


def observe_two_turns(folder, between):
    editor = Editor(judge=StuckOnSleep(), mode="observe", log=folder)
    editor.observe(Step.from_chat(TASK, FIRST, TOOLS, None), editor.arms.assign("one", []))
    between()
    editor.observe(
        Step.from_chat([*TASK, FIRST, result(FIRST, "")], SECOND, TOOLS, None),
        editor.arms.assign("one", []),
    )
    return editor


def logged_decisions(folder):
    (run,) = runs_in(folder)
    return [event.decision for event in read_events(run) if event.type == "decision"]


def test_a_review_that_flush_stops_is_logged_as_a_fallback_and_later_turns_follow(tmp_path):
    editor = observe_two_turns(tmp_path, lambda: flush(0.01))
    flush()
    stopped, later = logged_decisions(tmp_path)
    assert "flush timed out" in stopped.reason and later.label == "critical"
    assert editor.counts == {"fallback": 1, "none": 1}


def test_past_the_limit_a_turn_is_logged_unjudged(tmp_path, monkeypatch):
    monkeypatch.setattr(background, "MAX_WAITING", 1)
    observe_two_turns(tmp_path, lambda: None)
    flush(0.01)
    assert "1 reviews are waiting" in logged_decisions(tmp_path)[1].reason
