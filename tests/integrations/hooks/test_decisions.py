"""What the hook answers, for the histories and settings that it can meet."""

import json
import threading

import pytest

from editact.config.project import session_settings
from editact.core.progress import warn_once
from editact.importers import claude_code
from editact.integrations.hooks import history
from editact.integrations.hooks.proxied import FOLDER_VARIABLE, mark_reviewed
from editact.records.reader import runs_in
from editact.transcript import Facts
from editact.transcript.speakers import with_harness_text_apart
from tests.integrations.hooks.sessions import FAILURE, RULES, Agent
from tests.scripted import cli

CLAIM, COMMIT, PASSED = "All tests pass.", "git commit -m done", "3 passed in 0.1s"


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "LATE_SEC", 0.02)
    warn_once.cache_clear()
    agents = []
    yield lambda *settings: agents.append(Agent(tmp_path, *settings)) or agents[-1]
    for each in agents:
        each.close()


@pytest.fixture
def agent(start):
    return start()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(history, "WAIT_SEC", 0.02)


def test_a_rule_denies_with_its_evidence_however_often_the_agent_tries(agent):
    for _ in range(10):
        assert "`npm install` runs `npm`, which a rule forbids. Use pnpm" in agent.call(
            "npm install"
        )
    assert agent.call("pnpm install") == "" and not agent.shown


def test_a_path_is_read_from_the_folder_that_the_event_names(agent):
    assert agent.call("touch 1.sql") == ""
    agent.fields["cwd"] += "/migrations"
    assert "changes `2.sql`" in agent.call("touch 2.sql")


def test_a_denied_call_counts_neither_as_a_change_nor_as_a_run(agent):
    assert agent.call("pytest && npm install", PASSED) and agent.call(COMMIT)
    agent.call("pytest", PASSED)
    assert agent.call("touch migrations/1.sql") and agent.call(COMMIT) == ""


def test_a_check_denies_a_call_once_and_the_closing_line_says_so(agent):
    denials = [agent.call("cat missing", FAILURE) for _ in range(7)]
    assert [n for n, each in enumerate(denials) if each] == [2] and "twice" in denials[2]
    assert agent.stop("The file is missing.") == ""
    (line,) = agent.shown
    assert line.startswith("editact: 8 turns, ") and "1 denied (`cat missing` has failed" in line
    assert "but the agent insisted" in line
    agent.stop("It still is.")
    assert agent.shown == [line]


def test_the_caps_on_rewrites_bound_a_check_that_would_deny_every_call(agent, monkeypatch):
    (agent.folder / "mine.py").write_text("def always(step, call):\n    return 'It is wrong.'")
    (agent.folder / "own.yaml").write_text("checks: {enable: mine.py:always}")
    monkeypatch.setenv("EDITACT_CONFIG", str(agent.folder / "own.yaml"))
    assert [n for n in range(12) if agent.call(f"cat {n}")] == [0, 1, 2, 4, 5, 6]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_false_claim_is_sent_back_once(agent, restarts):
    assert "no test has been run" in agent.stop(CLAIM) and not agent.shown
    if restarts:
        agent.restart()
    assert agent.stop(CLAIM, is_again=True) == ""
    assert "but it had been sent back once" in agent.shown[0]
    assert agent.stop(CLAIM)


def test_another_hooks_block_does_not_use_up_the_one_return(agent):
    assert agent.stop("I have looked.") == "" and agent.stop(CLAIM, is_again=True)


def test_a_rule_before_finish_sends_the_agent_back_once(start):
    agent = start("rules: [{before: finish, must_pass: pytest}]")
    agent.call("touch a.py")
    assert "requires `pytest` to pass" in agent.stop("Done.")
    assert agent.stop("Done.", is_again=True) == "" and "let through" in agent.shown[0]


def test_what_codex_adds_for_a_hook_is_not_taken_for_the_users_words():
    text = '<hook_prompt hook_run_id="stop:4:/a/hooks.json">EditAct: go on</hook_prompt>'
    said = {"role": "user", "content": [{"type": "text", "text": text}]}
    assert [each["role"] for each in with_harness_text_apart([said])] == ["system"]


def test_a_denial_waits_for_a_result_that_is_written_late(agent, monkeypatch):
    monkeypatch.setattr(history, "LATE_SEC", 60)
    agent.write("assistant", test := agent.propose("pytest"))
    agent.ask(test)
    commit = agent.propose(COMMIT)
    late = threading.Timer(
        0.1, lambda: (agent.finish(test, PASSED), agent.write("assistant", commit))
    )
    late.start()
    assert agent.ask(commit) == "" and not agent.shown
    late.join()


def test_a_call_that_passes_is_answered_before_its_turn_is_written(agent):
    use = agent.propose("ls")
    event = {"tool_name": "Bash", "tool_input": use["input"], "tool_use_id": use["id"]}
    event |= {"hook_event_name": "PreToolUse", **agent.fields}
    agent.loop.run(agent.session.answer(event, lambda _: agent.write("assistant", use)))
    agent.finish(use)
    agent.stop("Nothing is there.")
    assert not agent.shown


def test_a_rule_holds_through_a_turn_that_is_not_written_and_the_agent_can_stop(
    agent, impatient, monkeypatch
):
    monkeypatch.setattr(history, "LONGEST_TURN_SEC", 0)
    commands = ("pytest", COMMIT, COMMIT, "npm install", "npm install")
    assert [bool(agent.ask(agent.propose(c))) for c in commands] == [False, True, True, True, True]
    assert agent.stop("I may not commit.") == ""


def test_a_call_is_judged_after_the_calls_beside_it_and_without_those_that_follow(agent, impatient):
    agent.call("pytest", PASSED)
    turn = [agent.propose(each) for each in (COMMIT, "touch a.py", f"{COMMIT}2", "npm install")]
    for use in turn:
        agent.write("assistant", use, requestId="r")
    assert [bool(agent.ask(use)) for use in turn] == [False, False, True, True]


@pytest.mark.parametrize("path", [None, "absent.jsonl", "editact.yaml", "."])
def test_with_no_transcript_rules_hold_no_check_guesses_and_the_user_is_told(
    agent, impatient, path
):
    agent.fields["transcript_path"] = path and str(agent.folder / path)
    assert agent.call("npm install") and agent.call("npm install")
    assert "make the same call again" in agent.call(COMMIT) and agent.call(COMMIT) == ""
    assert agent.stop(CLAIM) == ""
    assert "the checks cannot see what was done" in agent.shown[0] and len(agent.shown) == 2


def test_a_transcript_may_lose_lines_or_hold_a_torn_one(agent):
    before = agent.file.read_bytes()
    agent.call("pytest", PASSED)
    assert agent.call(COMMIT) == ""
    agent.file.write_bytes(before + b'{"type": "assis\n[1]\n\xff\n')
    assert "Do not work round this" in agent.call(COMMIT) and not agent.shown


def test_only_the_end_of_a_transcript_is_read_again_and_a_rewind_is_still_seen(agent, monkeypatch):
    def read(record):
        sizes.append(len(record["events"]))
        return real(record)

    real, sizes = claude_code.read, []
    monkeypatch.setattr(claude_code, "read", read)
    monkeypatch.setattr(history, "REREAD_LINES", 4)
    agent.call("pytest", PASSED)
    assert not any(agent.call(f"{COMMIT}{number}") for number in range(8)) and max(sizes) == 6
    monkeypatch.setattr(history, "REREAD_LINES", 6)
    agent.write("user", {"type": "text", "text": "Go on."}, parentUuid="18")
    assert not agent.call(COMMIT) and max(sizes) < 10
    agent.write("user", {"type": "text", "text": "Start again."}, parentUuid="0")
    assert agent.call(COMMIT)


def test_a_rollback_of_codexs_that_reaches_past_the_end_is_seen(tmp_path, monkeypatch):
    def write(*payloads, kind="response_item"):
        with file.open("a") as opened:
            opened.writelines(f"{json.dumps({'type': kind, 'payload': p})}\n" for p in payloads)
        event = {"turn_id": "t", "transcript_path": str(file)}
        return [message.text for message in transcript.read_ahead(event).history]

    def prompt(text):
        return {"type": "message", "role": "user", "content": text}

    monkeypatch.setattr(history, "REREAD_LINES", 4)
    file, transcript = tmp_path / "rollout.jsonl", history.Transcript()
    write(prompt("One."))
    for call in ({"call_id": str(number)} for number in range(5)):
        made = call | {"type": "function_call", "name": "shell", "arguments": "{}"}
        write(made, call | {"type": "function_call_output", "output": "done"})
    write({"type": "thread_rolled_back", "num_turns": 1}, kind="event_msg")
    assert write(prompt("Two.")) == ["Two."]


def test_a_subagent_with_no_transcript_and_no_call_is_not_judged(agent):
    fields = {"agent_id": "a", "agent_transcript_path": str(agent.folder / "absent.jsonl")}
    assert agent.send("SubagentStop", last_assistant_message=CLAIM, **fields) == {}
    assert not runs_in(agent.log)


def test_a_broken_config_stops_nothing_and_is_named_at_every_prompt(start):
    agent = start("rules: [never_rum: npm]")
    for prompts in (1, 2):
        assert agent.call("npm install") == agent.stop("Done.") == ""
        assert len(agent.shown) == prompts
    assert "no rule is enforced" in agent.shown[0] and "editact.yaml:1" in agent.shown[0]


def test_a_config_that_breaks_or_goes_during_a_session_takes_no_rule_silently(agent):
    agent.call("ls")
    (agent.folder / "editact.yaml").write_text("rules: [")
    assert agent.call("npm install") and "the last good settings stand" in agent.shown[0]
    (agent.folder / "editact.yaml").unlink()
    assert agent.call("npm ci") == "" and "no longer hold 3 rules" in agent.shown[1]


@pytest.mark.parametrize(
    "named",
    [
        "extends: thorough",
        "log: /proc/log",
        "checks: {enable: absent.py:check}",
        "{extends: thorough, world_model: {model: m, api_key_env: ABSENT}}",
    ],
)
def test_a_part_that_cannot_be_had_leaves_the_rules_and_the_checks(agent, monkeypatch, named):
    (agent.folder / "own.yaml").write_text(named)
    monkeypatch.setenv("EDITACT_CONFIG", str(agent.folder / "own.yaml"))
    assert agent.call("npm install") and agent.stop(CLAIM)
    assert "only the rules and the built-in checks apply" in agent.shown[0]


def test_a_crash_lets_the_step_go_and_says_so(agent, monkeypatch):
    monkeypatch.setattr(Facts, "action", lambda *_: 1 / 0)
    assert agent.call("npm install") == ""
    assert agent.shown == ["editact: a step went unchecked: ZeroDivisionError: division by zero"]


def test_under_thorough_a_model_that_quotes_denies_a_write_once(start, serve, monkeypatch):
    flag = "<quote>Leave README.md alone.</quote> It is changed.\n<action_type>noisy</action_type>"
    server = serve(judge=lambda _: flag)
    monkeypatch.setenv("WM_BASE_URL", server.url)
    monkeypatch.setenv("WM_MODEL", "judge")
    agent = start(f"extends: thorough\n{RULES}")
    assert agent.call("ls") == "" and agent.call("npm install") and not server.requests()
    assert "Leave README.md alone" in agent.call("touch README.md")
    assert agent.call("touch README.md") == "" and not agent.shown


def test_a_model_that_is_down_stops_nothing_but_the_rules_do(
    start, dead_url, monkeypatch, tmp_path
):
    (tmp_path / "own.yaml").write_text(
        f"world_model: {{model: m, base_url: {dead_url}, retries: 0}}"
    )
    monkeypatch.setenv("EDITACT_CONFIG", str(tmp_path / "own.yaml"))
    agent = start(f"extends: thorough\n{RULES}")
    assert agent.call("touch a") == "" and agent.call("npm install") and agent.stop("Done.") == ""
    assert "2 not judged (" in agent.shown[-1] and "the judge failed" in agent.shown[-1]


def test_in_observe_mode_nothing_is_denied(start):
    agent = start(f"mode: observe\n{RULES}")
    assert (
        agent.call("npm install") == agent.stop(CLAIM) == "" and "2 let through" in agent.shown[0]
    )


def test_behind_exec_only_the_rules_that_it_lacks_are_tested(agent, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    settings = session_settings(None, tmp_path)
    mark_reviewed(tmp_path, "s", settings.model_copy(update={"rules": settings.rules[:2]}))
    assert agent.call("npm install") == agent.stop(CLAIM) == "" and agent.call(COMMIT)
    assert sum(each.type == "decision" for each in agent.events) == 1
    agent.fields["session_id"] = "nested"
    assert agent.call("npm install")


def test_the_log_holds_each_message_once_across_restarts_and_show_reads_it(agent):
    for number in range(12):
        agent.call("npm install" if number == 5 else f"cat {number}", f"text {number}")
        if number % 4 == 1:
            agent.restart()
    kinds = [each.type for each in agent.events]
    assert kinds == ["message", "tools", "decision", *["message", "decision"] * 11]
    assert [each.parent for each in agent.events] == [None, *range(1, len(kinds))]
    shown = " ".join(cli("show", agent.log).stdout.split())
    assert 'denied Bash {"command": "npm install"}' in shown and "Use pnpm" in shown


def test_a_log_that_ends_in_half_a_line_is_left_as_it_is(agent):
    agent.call("ls")
    with (runs_in(agent.log)[0] / "events.jsonl").open("a") as file:
        file.write('{"id": 4')
    agent.restart()
    agent.call("pwd")
    assert len(runs_in(agent.log)) == 2 and cli("show", agent.log).returncode == 0
