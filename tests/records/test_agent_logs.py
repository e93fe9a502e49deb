"""Coding agents' and frameworks' own logs. `make agents` reads some that the programs wrote."""

import io
import json

import pytest

from editact.importers.log import ABANDONED, COPIED, FROM_THE_HARNESS
from editact.io.archives import zipfile, zstd
from editact.records import read_events, read_run
from editact.records.history import final_history, turns_in
from editact.testing import say
from tests.helpers import TASK
from tests.records import samples
from tests.records.conftest import last_outline, outline, said
from tests.records.samples import ClaudeSession, codex_event, codex_says, codex_tokens, item

LS = '{"command": "ls"}'
WHOLE = ["Fix it.", "I look.", "a.py", "Done."]


def as_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def tokens_of(run):
    turns = turns_in(read_events(run))
    return [getattr(t.event.decision.usage.get("actor"), "total_tokens", 0) for t in turns]


@pytest.fixture
def session():
    (session := ClaudeSession()).user("Fix it.")
    return session


def test_claude_codes_rewound_branch_is_left_out_and_counted(imported, session):
    fork = session.agent("Which?")
    session.user("The first.")
    session.runs("rm a", "")
    session.user("The second.", parentUuid=fork)
    session.agent("Done.")
    totals, (run,) = imported({"s.jsonl": as_lines(session)})
    assert last_outline(run) == ["Fix it.", "Which?", "The second.", "Done."]
    assert totals.left_out == {ABANDONED: 3}


def test_parallel_calls_are_one_turn_though_a_result_hangs_beside_the_branch(imported, session):
    first = session.calls("a", "c1", "m")
    second = session.calls("b", "c2", "m")
    session.gets("A", "c1", parentUuid=first)
    session.add(
        "attachment", attachment={}, rendered=[{"content": "A hook ran."}], parentUuid=second
    )
    session.gets("B", "c2")
    session.agent("Done.")
    totals, (run,) = imported({"s.jsonl": session})
    assert last_outline(run)[1:] == ['{"command": "a"} {"command": "b"}', "A", "B", "Done."]
    assert tokens_of(run) == [1010, 1010] and not totals.left_out
    roles = [message.role for message in list(turns_in(read_events(run)))[1].step.history]
    assert roles == ["user", "assistant", "tool", "tool", "system"]


def test_claude_codes_placeholder_is_not_the_models_text(imported, session):
    session.agent([{"type": "text", "text": "(no content)"}], "m")
    session.calls("ls", "c1", "m")
    session.gets("(no content)", "c1")
    session.agent("(no content)")
    totals, (run,) = imported({"s.jsonl": session})
    first, last = turns_in(read_events(run))
    assert (first.committed.text, len(first.committed.calls), last.committed.text) == ("", 1, "")
    assert last.step.history[-1].text == "(no content)"
    assert totals.left_out == {"placeholder for an empty text": 2}


def test_a_call_under_the_uuid_of_its_turns_text_is_kept_and_a_repeat_is_not(imported, session):
    text = session.agent("I look.", "m")
    session.calls("ls", "c1", "m", uuid=text, parentUuid=session[-1]["parentUuid"])
    session += session[-2:]
    session.gets("a.py", "c1")
    session.agent("Done.")
    totals, (run,) = imported({"s.jsonl": session})
    first, last = turns_in(read_events(run))
    assert (first.committed.text, len(first.committed.calls)) == ("I look.", 1)
    assert last.step.history[-1].text == "a.py"
    assert totals.left_out == {"line that was written twice": 2}


def test_turns_stay_apart_where_a_gateway_gives_them_one_id(imported, session):
    session.calls("ls", "c1", "same")
    session.gets("a.py", "c1")
    session.agent("Done.", "same")
    assert last_outline(imported({"s.jsonl": session})[1][0]) == ["Fix it.", LS, "a.py", "Done."]


@pytest.mark.parametrize("keeps", [False, True])
def test_after_a_compaction_a_step_has_the_history_that_the_model_saw(imported, session, keeps):
    session.runs("ls", "a.py")
    last = session.agent("Found.")
    kept = {"preservedSegment": {"headUuid": last}} if keeps else {}
    boundary = {"parentUuid": None, "logicalParentUuid": last, "compactMetadata": kept}
    session.add("system", subtype="compact_boundary", **boundary)
    session.user("Summary.", isCompactSummary=True)
    session.agent("Done.")
    _, (run,) = imported({"s.jsonl": session})
    assert [outline(turn.step.history) for turn in turns_in(read_events(run))] == [
        ["Fix it."],
        ["Fix it.", LS, "a.py"],
        ["Summary.", *["Found."] * keeps],
    ]


def test_the_harnesss_lines_are_neither_the_task_nor_turns(imported):
    session = ClaudeSession()
    session.user("<local-command-caveat>Ignore these.</local-command-caveat>", isMeta=True)
    session.user("<command-name>/model</command-name>")
    session.user("<local-command-stdout>Set.</local-command-stdout>")
    session.user("<command-name>/review</command-name><command-args>a.py</command-args>")
    session.user("Review the file that is named.", isMeta=True)
    session.runs("ls", "a.py")
    session.add("attachment", attachment={"type": "queued_command", "prompt": "Hurry."})
    notice = {"type": "queued_command", "commandMode": "task-notification", "prompt": "It ended."}
    session.add("attachment", attachment=notice)
    session.agent("API Error: 529", model="<synthetic>")
    session.user("[Request interrupted by user]")
    session.agent("Done.")
    totals, (run,) = imported({"s.jsonl": session})
    assert last_outline(run) == ["/review a.py", LS, "a.py", "Hurry.", "Done."]
    assert totals.left_out == {FROM_THE_HARNESS: 4} and read_run(run).task == "/review a.py"
    assert read_run(run).settings["actor"] == {"model": "claude-sonnet-5"}


@pytest.mark.parametrize("has_own_file", [False, True])
def test_a_subagent_is_a_run_of_its_own_with_no_reward(imported, session, has_own_file):
    helper = ClaudeSession()
    helper.user("Look around.", isSidechain=True, uuid="h1")
    helper.agent("Looked.", isSidechain=True, uuid="h2")
    session.agent("Done.")
    files = {"s.jsonl": session, "agent-1.jsonl": helper, "agent-1.meta.json": {"a": 1}}
    files = files if has_own_file else {"s.jsonl": [session[0], *helper, session[1]]}
    totals, runs = imported(files | {"reward.json": {"reward": 1}})
    found = {run.task: (run.answer, run.reward) for run in map(read_run, runs)}
    assert found == {"Fix it.": ("Done.", 1), "Look around.": ("Looked.", None)}
    assert not totals.skipped


def test_codexs_rollback_compaction_and_tokens(imported):
    lines = [*samples.CODEX, codex_tokens(1, 50), codex_tokens(1, 50)]
    lines += [
        codex_says("user", "Undo me."),
        codex_says("assistant", "Undone."),
        codex_tokens(2, 60),
    ]
    lines += [codex_event("thread_rolled_back", num_turns=1), codex_says("user", "More.")]
    lines += [codex_says("assistant", "So far, so good."), codex_tokens(3, 70)]
    history = [codex_says("user", words)["payload"] for words in ("More.", "Summary.")]
    compacted = {"message": "Summary: So far, so good.", "replacement_history": history}
    lines += [{"type": "compacted", "payload": compacted}, item("web_search_call")]
    lines += [item("custom_tool_call", call_id="c2", name="apply_patch", input="*** Begin")]
    lines += [item("custom_tool_call_output", call_id="c2", output="ok"), codex_tokens(4, 80)]
    totals, (run,) = imported({"r.jsonl.zst": zstd.compress(as_lines(lines))})
    assert [outline(turn.step.history) for turn in turns_in(read_events(run))][1:] == [
        WHOLE[:3],
        ["More.", "Summary."],
    ]
    assert last_outline(run)[2:] == ["*** Begin", "ok"] and tokens_of(run) == [0, 50, 80]
    assert totals.left_out.items() >= {ABANDONED: 2, "item of the type web_search_call": 1}.items()


def test_a_summary_that_codex_writes_before_a_prompt_is_not_part_of_the_last_turn(imported):
    lines = [*samples.CODEX, codex_event("task_started"), codex_says("assistant", "So far.")]
    lines += [{"type": "compacted", "payload": {"message": "So far."}}]
    _, (run,) = imported({"r.jsonl": as_lines(lines)})
    assert [turn.committed.text for turn in turns_in(read_events(run))] == ["I look.", "Done."]


def test_codexs_first_format_has_bare_items(imported):
    items = [line["payload"] for line in samples.CODEX if line["type"] == "response_item"]
    lines = [{"id": "s", "timestamp": "now"}, {"record_type": "state"}, *items]
    assert last_outline(imported({"r.jsonl": as_lines(lines)})[1][0]) == WHOLE


def test_gemini_clis_lines_are_changes(imported):
    asked, looked, done = samples.GEMINI_MESSAGES
    lines = [samples.GEMINI_HEADER, asked, looked | {"toolCalls": []}, {"$set": {"summary": "s"}}]
    lines += [looked | {"tokens": {"input": 7, "output": 2, "thoughts": 1}}]
    lines += [{"id": "r", "type": "user", "content": [samples.RESPONSE]}]
    lines += [{"id": "x", "type": "user", "content": "Undo me."}, done | {"id": "y"}]
    lines += [{"$rewindTo": "x"}, {"id": "i", "type": "info", "content": "Rewound."}, done]
    summary = {"id": "s", "type": "user", "content": "Summary."}
    lines += [{"$set": {"messages": [summary, done]}}, done | {"id": "4", "content": "Again."}]
    totals, (run,) = imported({"session-1.jsonl": as_lines(lines)})
    histories = [outline(turn.step.history) for turn in turns_in(read_events(run))]
    assert histories == [WHOLE[:1], WHOLE[:3], ["Summary.", "Done."]]
    assert tokens_of(run) == [10, 0, 0] and totals.left_out[ABANDONED] == 2


def test_cursors_transcript_has_calls_and_no_results(imported):
    totals, (run,) = imported({"t.jsonl": as_lines(samples.CURSOR)})
    assert last_outline(run) == ["Fix it.", LS, "Done."] and said(run)[1][3][0].id
    assert totals.presets == {"cursor": 1}


def test_an_openhands_folder_is_one_run_on_its_live_branch(imported):
    events = [
        samples.sdk_says("1", "user", "Fix it."),
        samples.sdk_says("x", "assistant", "Abandoned."),
        samples.sdk_acts("2", "c1", parent_id="1"),
        samples.sdk_acts("3", "c2"),
        samples.sdk_observes("4", "c1", "no", is_error=True, exit_code=2),
        {
            "id": "5",
            "kind": "AgentErrorEvent",
            "source": "agent",
            "tool_call_id": "c2",
            "error": "Bad.",
        },
        {"id": "6", "kind": "Condensation", "source": "environment", "summary": "Summary."}
        | {"forgotten_event_ids": list("2345"), "summary_offset": 1},
        samples.sdk_says("7", "assistant", "Done."),
    ]
    files = {f"c/events/event-{n:05}-{each['id']}.json": each for n, each in enumerate(events)}
    totals, (run,) = imported(files | {"c/base_state.json": {"agent": {"llm": {"model": "m"}}}})
    assert last_outline(run) == ["Fix it.", "Summary.", "Done."]
    results = [e.message["content"] for e in read_events(run) if e.author == "tool"]
    assert results[0].endswith("no\n[Command finished with exit code 2]") and results[1] == "Bad."
    assert (totals.steps, totals.skipped, totals.left_out) == (2, 0, {ABANDONED: 1})


def test_an_inspect_archive_has_a_run_for_each_epoch_with_its_score(imported):
    scores = [{"a": "C"}, {"a": "I"}, {"a": "P"}, {"a": 1, "b": "C"}, {"a": "C", "b": "I"}]
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps({"eval": {"task": "fix"}}))
        for epoch, given in enumerate(scores):
            scored = {"scores": {name: {"value": value} for name, value in given.items()}}
            archive.writestr(
                f"samples/1_epoch_{epoch}.json", json.dumps(samples.INSPECT_SAMPLE | scored)
            )
    totals, runs = imported({"a.eval": packed.getvalue(), "cut.eval": packed.getvalue()[:99]})
    assert [read_run(run).reward for run in runs] == [1, 0, 0.5, 1, None]
    assert {read_run(run).task_key for run in runs} == {"fix/1"} and last_outline(runs[0]) == WHOLE
    assert totals.skipped == 1 and totals.left_out == {
        "sample's reward, as its scorers disagree": 1
    }


CALL = json.dumps({"name": "execute_bash", "arguments": samples.ARGUMENTS})


@pytest.mark.parametrize(
    ("turn", "results"),
    [
        (("function_call", f"[{CALL}, {CALL}]"), ("observation", '["A", "B"]')),
        (
            ("gpt", f"<tool_call>\n{CALL}\n</tool_call>\n<tool_call>\n{CALL}\n</tool_call>"),
            ("tool", "<tool_response>\nA\n</tool_response>\n<tool_response>B</tool_response>"),
        ),
    ],
    ids=["llama-factory", "hermes"],
)
def test_sharegpts_calls_are_paired_with_their_results(imported, turn, results):
    row = samples.sharegpt(("human", "Fix it."), turn, results, (" GPT", "Done."))
    _, (run,) = imported({"a.json": [row]})
    assert last_outline(run) == ["Fix it.", f"{LS} {LS}", "A", "B", "Done."]
    assert [call.id for call in said(run)[1][3]] == [each[4] for each in said(run)[2:4]]


@pytest.mark.parametrize(
    ("action", "preset"),
    [
        ("```bash\nls\n```", "mini-swe-agent"),
        ("<function=bash>\n<parameter=command>ls</parameter>\n</function>", "xml-functions"),
        ("<code>\nprint(1)\n</code>", "smolagents"),
        ("a.py\n<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE", "aider"),
        ("<command>ls</command>", "swe-agent"),
        ("No action.", None),
    ],
)
def test_text_actions_are_recognised_by_the_presets(imported, action, preset):
    totals, _ = imported({"a.json": [*TASK, say(action), TASK[-1], say("```bash\nls\n```")]})
    assert list(totals.presets) == [preset] * bool(preset)


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"role": "assistant", "text": "Hi."}, 'no "content", only role, text; put its text there'),
        (
            {"role": "assistant", "content": ""},
            'all its turns are empty; put their text in "content"',
        ),
        (
            {"role": "assistant", "content": "Hi.", "weight": "some"},
            "weight must be true, false or",
        ),
    ],
)
def test_a_run_that_would_be_misread_is_refused_once_a_file(imported, caplog, turn, cause):
    totals, runs = imported({"a.jsonl": as_lines([{"messages": [*TASK, turn]}] * 30)})
    (warning,) = caplog.messages
    assert not runs and totals.skipped == 30 and cause in warning and "29 more" in warning


def test_nan_is_null_and_a_new_type_of_line_is_named(imported):
    log = samples.INSPECT | {"results": {"stderr": float("nan")}}
    totals, _ = imported(
        {"a.json": log, "b.json": [*samples.CODEX, {"type": "new", "payload": {}}]}
    )
    assert totals.runs == 2 and totals.left_out["line of the type new"] == 1


def test_a_picture_is_counted_as_left_out(imported):
    asked = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    totals, _ = imported({"a.json": [asked, say("A cat.")]})
    assert totals.lines[-1] == "Left out of the runs: 1 x part of a message of the type image_url."


@pytest.mark.parametrize(
    ("beside", "reward", "warning"),
    [
        ({"report.json": {"ids_resolved": ["t"], "resolved": 1}}, 1, ""),
        ({"r.csv": b"instance_id;reward\nt;0,5\n"}, 0.5, ""),
        ({"r.csv": b"instance_id,resolved\nt,passed\n"}, 1, ""),
        ({"r.csv": b"instance_id,resolved\nt,WAHR\n"}, None, "the resolved 'WAHR' is no number"),
        ({"results.json": b'{"a":1}\n{"a":2}\n'}, None, "results.json: not valid JSON"),
        ({"notes.csv": b"instance_id,note\nt,caf\xe9\n"}, None, "notes.csv:2: not UTF-8"),
    ],
)
def test_a_file_beside_the_logs_never_stops_them(
    imported, tmp_path, caplog, beside, reward, warning
):
    log = {"logs/a.json": {"instance_id": "t", "messages": [*TASK, say("Done.")]}}
    _, (run,) = imported(beside | log, tmp_path / "in/logs")
    assert read_run(run).reward == reward
    assert warning in caplog.text and len(caplog.messages) == bool(warning)


def test_a_log_may_have_the_name_of_a_runs_file(imported, tmp_path):
    for name in ("run.json", "events.jsonl"):
        totals, _ = imported(
            {f"{name}.d/{name}": [*TASK, say("Done.")]}, tmp_path / f"in/{name}.d/{name}"
        )
        assert totals.runs == 1


def marks_of(run, key):
    return [m.chat[key] for m in final_history(read_events(run)) if key in m.chat]


def test_a_results_own_error_flag_is_kept(imported):
    codex = [*samples.CODEX]
    for name, code in (("x1", 1), ("x2", 0)):
        codex += [item("function_call", call_id=name, name="shell", arguments="{}")]
        codex += [codex_event("exec_command_end", call_id=name, exit_code=code)]
        codex += [item("function_call_output", call_id=name, output="")]
    chat = [{"role": "assistant", "content": "Hi."}]
    chat += [{"role": "tool", "content": "No.", "status": "error"}]
    chat += [{"role": "tool", "content": "", "is_error": False}, {"role": "tool", "content": ""}]
    _, runs = imported({"a.jsonl": as_lines(codex), "b.jsonl": as_lines([{"messages": chat}])})
    assert [marks_of(run, "is_error") for run in runs] == [[True, False]] * 2


def test_what_the_user_did_not_write_says_where_it_is_from(imported, session):
    last = session.agent("Found.")
    session.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=last)
    session.user("Summary.", isCompactSummary=True)
    session.user("<task-notification><result>It is in a.py.</result></task-notification>")
    session.agent("Done.")
    meta = {"type": "session_meta", "payload": {"history_base": {"thread_id": "t"}}}
    _, runs = imported({"a.jsonl": as_lines(session), "b.jsonl": as_lines([meta, *samples.CODEX])})
    assert [marks_of(run, "origin") for run in runs] == [["compaction", "subagent"], ["compaction"]]
    assert [read_run(run).task for run in runs] == ["Fix it."] * 2


def claude_fork(has_new_ids):
    (parent := ClaudeSession()).user("Fix it.")
    parent.runs("ls", "a.py")
    parent.agent("Done.")
    (fork := ClaudeSession(parent)).user("Again.")
    fork.agent("Done.")
    for n, line in enumerate(fork if has_new_ids else ()):
        ids = {"uuid": f"new{n}", "parentUuid": f"new{n - 1}" if n else None}
        fork[n] = line | ids | {"forkedFrom": {"messageUuid": line["uuid"]}}
    return parent, fork


def codex_fork():
    parent = [{"type": "session_meta", "payload": {"id": "a"}}, *samples.CODEX[1:]]
    meta = {"type": "session_meta", "payload": {"id": "b", "forked_from_id": "a"}}
    more = [codex_says("user", "Again."), codex_says("assistant", "Done.")]
    return parent, [meta, *samples.CODEX[1:], *more]


def gemini_fork():
    parent = [samples.GEMINI_HEADER, *samples.GEMINI_MESSAGES]
    more = [{"id": kind, "type": kind, "content": "Done."} for kind in ("user", "gemini")]
    return parent, parent + more


def sdk_fork():
    more = [samples.sdk_says(role, role, "Done.") for role in ("user", "assistant")]
    return samples.OPENHANDS_SDK, samples.OPENHANDS_SDK + more


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("is_together", [True, False])
@pytest.mark.parametrize(
    "logs", [claude_fork(False), claude_fork(True), codex_fork(), gemini_fork(), sdk_fork()]
)
def test_the_steps_that_a_fork_copied_count_once(imported, tmp_path, logs, order, is_together):
    files = {f"{name}.jsonl": as_lines(lines) for name, lines in zip(order, logs, strict=True)}
    paths = [tmp_path / "in" / name for name in sorted(files)]
    for some in [paths] * 2 if is_together else [paths[:1], paths[1:]]:
        totals, runs = imported(files, *some)
    assert sum(read_run(run).steps for run in runs) == 3 and totals.left_out[COPIED] == 2
    assert max(len(last_outline(run)) for run in runs) == 6


def test_sessions_that_only_look_alike_both_count(imported):
    metas = ({"type": "session_meta", "payload": {"id": name}} for name in "ab")
    files = {f"{n}.jsonl": as_lines([meta, *samples.CODEX[1:]]) for n, meta in enumerate(metas)}
    assert imported(files)[0].steps == 4
