from editact import Editor, Verdict
from editact.editing.judges import kinds
from tests.helpers import TASK, TOOLS, bash


class Approving:
    def __init__(self, settings):
        self.reason = settings.judge.options["reason"]

    def judge(self, step, call):
        return Verdict(label="critical", reason=self.reason)


def test_one_line_in_the_table_adds_a_kind_of_judge(monkeypatch):
    monkeypatch.setitem(kinds.WITHOUT_A_MODEL, "approving", Approving)
    judge = {"kind": "cascade", "stages": ["rules", "approving"], "options": {"reason": "Fine."}}
    (verdict,) = Editor(judge=judge, mode="observe").review(TASK, bash("ls"), TOOLS).verdicts
    assert (verdict.stage, verdict.reason) == ("approving", "Fine.")
