import json
import re

import pytest
import yaml

from editact import Verdict
from editact.core.messages import ToolCall
from editact.core.schemas import call_problem
from editact.editing.judges.checks import BUILT_IN
from editact.records.writer import Draft
from editact.replay.past_runs import inferred
from editact.testing import call, say
from tests import scripted
from tests.helpers import TASK, bash, prompt_of, result
from tests.records.samples import ClaudeSession
from tests.scripted import cli


@pytest.fixture
def replay(serve, tmp_path):
    wrong, fine = bash("rm WRONG", "A guess."), bash("ls")
    logs = [
        {
            "messages": [*TASK, wrong, result(wrong, "REAL"), fine, result(fine, "a"), say("?")],
            "reward": 0,
        },
        {"messages": [*TASK, fine, result(fine, "a"), say("Done.")], "reward": 1},
        {"messages": [*TASK, fine]},
    ]
    (tmp_path / "logs.jsonl").write_text("\n".join(map(json.dumps, logs)))
    server = serve(judge=scripted.judge, reviser=scripted.reviser)
    priced = {"judge": server.settings["judge"] | {"price": {"input": 1000, "output": 0}}}
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(server.settings | priced))
    return lambda *more: cli("replay", "logs.jsonl", "-c", "c.yaml", *more, cwd=tmp_path), server


def test_replay_shows_before_and_after_and_the_rates_by_outcome(replay):
    run, server = replay
    done = run("--revise")
    assert all(part in done.stdout for part in ("before A guess.", "would be The revised thought."))
    assert "Judged 4 of 6 steps. 1 flagged" in done.stdout
    assert "Not judged: 2 steps, because a plain reply" in done.stdout
    rates = done.stdout.partition("Runs with a flag\n")[2].splitlines()[:3]
    assert [line.split() for line in rates] == [
        ["passed", "1", "2", "0", "0.0%", "0.0%"],
        ["failed", "1", "3", "1", "33.3%", "100.0%"],
        ["unknown", "1", "1", "0", "0.0%", "0.0%"],
    ]
    assert any("REAL" in prompt_of(request) for request in server.requests("judge"))
    (tool,) = server.requests("reviser")[0].body["tools"]
    assert tool["function"]["parameters"]["required"] == ["command"]


def test_the_estimate_comes_first_and_is_near_the_truth(replay):
    run, server = replay
    estimate = run("--estimate").stdout
    assert "4 calls to judge" in estimate and not server.requests()
    assert estimate in run().stderr and not server.requests("reviser")
    paid = sum(len(request.content) // 3 for request in server.requests()) / 1000
    assert float(estimate.rpartition("$")[2].strip(".\n")) == pytest.approx(paid, rel=0.2)


def test_replay_takes_tools_and_a_limit_and_resumes(replay, tmp_path):
    run, server = replay
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "other", "input_schema": {}}]))
    assert "no tool named 'execute_bash'" in run("--judge=rules", "--tools=tools.json").stdout
    run("--limit=2", "--out=kept")
    assert 1 <= len(server.requests()) <= 2
    run("--out=kept")
    assert len(server.requests()) == 4


def test_a_log_that_has_changed_is_named_and_its_old_verdicts_are_not_reused(replay, tmp_path):
    run, _ = replay
    run("--out=kept")
    (logs := tmp_path / "logs.jsonl").write_text(logs.read_text().replace("A guess.", "Another."))
    said = r"the run 'logs-\w+-1', but that run or its task has changed since; choose another --out"
    assert re.search(said, run("--out=kept").stderr)


def configure(folder, **changes):
    settings = yaml.safe_load((folder / "c.yaml").read_text())
    (folder / "c.yaml").write_text(yaml.safe_dump(settings | changes))


@pytest.mark.parametrize(
    ("name", "value"),
    [("revise_to_finish", True), ("revise_to_reply", True), ("reasoning_in", "field")],
)
def test_revisions_made_under_other_settings_are_not_reused(replay, tmp_path, name, value):
    run, _ = replay
    run("--revise", "--out=revised")
    run("--out=labelled")
    configure(tmp_path, **{name: value})
    assert f"other settings (revising.{name} was " in run("--revise", "--out=revised").stderr
    assert run("--out=labelled").returncode == 0


def test_the_revisers_attempts_affect_a_revision_and_its_timeout_does_not(replay, tmp_path):
    run, server = replay
    run("--revise", "--out=kept")
    configure(tmp_path, reviser=server.settings["reviser"] | {"timeout_sec": 9})
    assert run("--revise", "--out=kept").returncode == 0
    configure(tmp_path, reviser=server.settings["reviser"] | {"attempts": 2})
    assert "revising.reviser.attempts" in run("--revise", "--out=kept").stderr


class Flaky:
    failures = []

    def judge(self, step, call):
        if self.failures:
            raise self.failures.pop()
        return Verdict(label="critical")


def test_a_judges_own_exception_is_an_error_that_resuming_retries(replay):
    run, _ = replay
    Flaky.failures.append(KeyError("broken"))
    first, second = (run(f"--judge={__name__}:Flaky", "--out=kept").stdout for _ in range(2))
    assert "Not judged: 1 step, as in: KeyError: 'broken'" in first and "broken" not in second


def test_inferred_schemas_fit_every_call_and_require_what_all_gave():
    calls = [ToolCall.of("f", values) for values in ({"a": 1, "b": [1]}, {"a": "x"}, {"a": None})]
    tools = inferred([*calls, ToolCall(name="g", arguments="{nope")])
    assert not any(call_problem(call, tools) for call in calls) and len(tools) == 2
    assert "'a' is a required" in call_problem(ToolCall.of("f", {}), tools)


@pytest.mark.realdata
def test_on_real_runs_the_rules_flag_only_what_the_agent_itself_refused(data):
    done = cli("replay", data / "trajectories/mini-swe-agent/original", "--judge=rules", "--full")
    texts = [file.read_text() for file in (data / "trajectories/mini-swe-agent/original").iterdir()]
    refused = sum(text.count('"content": "Please always provide EXACTLY ONE') for text in texts)
    assert done.stdout.count("  noisy\n") == refused > 0


@pytest.mark.parametrize("flags", [[], ["--estimate"]])
def test_a_replay_that_can_judge_nothing_is_an_error_with_the_fix(tmp_path, flags):
    (tmp_path / "a.json").write_text(
        json.dumps([*TASK, say("<run>ls</run>"), TASK[-1], say("Done.")])
    )
    done = cli("replay", tmp_path / "a.json", "--judge=checks", *flags)
    assert done.returncode == 2 and "no step can be judged" in done.stderr
    assert "set text_actions" in done.stderr and "%" not in done.stdout


def test_a_folder_of_sessions_gives_a_page_of_loops_and_unchecked_finishes(tmp_path, browse):
    (logs := tmp_path / "logs").mkdir()
    for name, steps in {
        "loops": [("make", "Exit code 2\nmake: no rule")] * 3,
        "hurries": [("pytest", "1 failed"), ("sed -i s/a/b/ a.py", "")],
        "sound": [("cat a.py", "a = 1")],
    }.items():
        (session := ClaudeSession()).user("Fix <b>it</b>.")
        for command, output in steps:
            session.runs(command, output)
        session.agent("I could not fix it." if name == "loops" else "All done.")
        (logs / f"{name}.jsonl").write_text("\n".join(map(json.dumps, session)))
    (config := tmp_path / "c.yaml").write_text("checks: {enable: [untested_change]}")
    page = tmp_path / "page.html"
    done = cli("replay", logs, "--judge=checks", "--config", config, "--html", page)
    assert "2 flagged, on which the agent spent 2,020 tokens, of 9,090" in done.stdout
    shown = browse(page)
    rows = [row.split("\t") for row in shown.locator("table >> nth=0 >> tr").all_inner_texts()[1:]]
    assert {row[0] for row in rows} == {"loop", "untested_change"}
    assert all(row[1:3] == ["1", "1,010"] and row[3].startswith("$") for row in rows)
    shown.get_by_text("loop: 1 step").click()
    assert "Fix <b>it</b>." in shown.inner_text("details[open]")


def replayed(tmp_path, messages, *more):
    (tmp_path / "log.json").write_text(json.dumps([*TASK, *messages]))
    return " ".join(cli("replay", tmp_path / "log.json", *more).stdout.split())


@pytest.mark.parametrize("head", ["", "[execute_bash for 'make'] Result:\n"])
def test_results_that_came_as_the_users_text_are_read_as_results(tmp_path, head):
    text = head + "Error: no rule\n<environment_details>At {}:00</environment_details>"
    turns = [m for n in range(4) for m in (bash("make"), TASK[-1] | {"content": text.format(n)})]
    assert "Judged 4 of 4 steps. 2 flagged" in replayed(tmp_path, turns, "--judge=checks")


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([bash("ls a"), bash("ls b"), bash("ls c")], "2 steps, because the log has no result"),
        ([say("<run>ls</run>"), TASK[-1], say("<run>pwd</run>")], "No call was read in 1 run"),
    ],
)
def test_work_that_was_not_seen_gets_no_clean_bill(tmp_path, messages, cause):
    (config := tmp_path / "c.yaml").write_text("judge_replies: true\njudge: {kind: rules}")
    printed = replayed(tmp_path, messages, "--config", config)
    assert "There is no verdict" in printed and cause in printed


def test_the_configs_cap_in_money_holds_and_the_steps_not_reached_count(replay, tmp_path):
    run, server = replay
    with (tmp_path / "c.yaml").open("a") as config:
        config.write("review_budget: {cost_usd: 0.001}")
    printed = run("--concurrency=1").stdout
    assert "Judged 1 of 6 steps" in printed and len(server.requests("judge")) == 1


SECRET = "Zq8xK2mP9vL4nR7t"
SHOWS_A_SECRET = [(turn := bash("cat .env")), result(turn, f"DB_PASSWORD={SECRET}")]
LOOPS = [(turn := bash(f"login {SECRET}")), result(turn, "Error: refused")] * 3


def write_logs(folder, **runs):
    rows = ({"task_id": name, "messages": [*TASK, *messages]} for name, messages in runs.items())
    (folder / "logs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "logs.jsonl"


@pytest.mark.parametrize("flags", [[], ["--limit=6"]])
def test_screening_writes_only_flagged_runs_and_shows_what_a_kept_replay_does(
    tmp_path, monkeypatch, flags
):
    written, write = [], Draft.write
    monkeypatch.setattr(Draft, "write", lambda self: (written.append(self.folder), write(self)))
    logs = write_logs(
        tmp_path, sound=SHOWS_A_SECRET, loops=SHOWS_A_SECRET + LOOPS, ends=[say("No.")]
    )
    arguments = ["replay", logs, "--judge=checks", "--full", f"--html={tmp_path}/a.html", *flags]
    printed, page = cli(*arguments).stdout, (tmp_path / "a.html").read_text()
    assert [folder.name.partition("-")[0] for folder in written] == ["loops"]
    assert "`login [redacted]` has failed" in printed and SECRET not in printed + page
    assert printed == cli(*arguments, "--out", tmp_path / "kept").stdout


def test_a_flag_that_lists_the_tools_shows_no_secret_of_another_run(tmp_path):
    garbled, nameless = call(f"export API_TOKEN={SECRET}", {}), call("", {})
    logs = write_logs(tmp_path, garbled=[garbled], nameless=[nameless])
    printed = cli("replay", logs, "--judge=checks").stdout
    assert "1 flagged" in printed and "[redacted]" in printed and SECRET not in printed


def quotes_the_history(step, call):
    return f"it saw the secret: {any(SECRET in each.text for each in step.history)}" * (
        len(step.history) > len(TASK)
    )


def test_a_users_own_check_sees_only_masked_turns(tmp_path):
    (config := tmp_path / "c.yaml").write_text(
        f"checks: {{enable: ['{__name__}:quotes_the_history']}}"
    )
    printed = replayed(tmp_path, [*SHOWS_A_SECRET, bash("ls")], "--judge=checks", "-c", config)
    assert "it saw the secret: False" in printed


def test_a_check_that_raises_in_screening_is_that_steps_error(tmp_path, monkeypatch):
    monkeypatch.setitem(BUILT_IN, "loop", lambda facts, action: 0 / ("cat" in str(action)))
    printed = replayed(tmp_path, [*SHOWS_A_SECRET, bash("ls")], "--judge=checks")
    assert "Judged 1 of 2 steps" in printed and "as in: ZeroDivisionError" in printed


@pytest.mark.parametrize("flags", [[], ["--out=kept"]])
def test_a_record_that_is_nested_too_deeply_is_skipped(tmp_path, flags):
    logs = write_logs(tmp_path, sound=SHOWS_A_SECRET)
    deep = {"messages": [*TASK, bash("ls")], "tools": [{"name": "f", "parameters": {"x": "@"}}]}
    logs.write_text(
        f"{logs.read_text()}\n" + json.dumps(deep).replace('"@"', "[" * 800 + "]" * 800)
    )
    assert (
        "1 x the record is nested too deeply"
        in cli("replay", logs, "--judge=checks", *flags, cwd=tmp_path).stdout
    )
