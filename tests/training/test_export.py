import json
import os
import subprocess
import sys
import tracemalloc
from collections import Counter

import pytest

from editact import Decision, Editor, InputError, Message, Revision, Step, ToolCall
from editact.config.loading import load_settings
from editact.editing import compose
from editact.importers.files import import_logs
from editact.records import read_run
from editact.records.reader import runs_in
from editact.testing import call, say
from tests.helpers import ROOT, TASK, TOOLS, bash, result, tool
from tests.records.samples import ClaudeSession
from tests.scripted import cli
from tests.training.runs import kept, record, rewritten, rows_in

KEY = "sk-" + "a1" * 20
MIXED = [kept("ls", reasoning="Own plan."), rewritten("make"), kept("pwd", "noisy")]


def turns_of(row):
    return [m for m in row["messages"] if m["role"] == "assistant"]


def test_a_row_holds_the_committed_turns_and_says_which_carry_loss(export, runs, tmp_path):
    record(runs, turns=[*MIXED, kept("env", output=f"KEY={KEY}")])
    (row,), dropped = export()
    assert [(m.get("reasoning_content"), m["content"], m["weight"]) for m in turns_of(row)] == [
        ("Own plan.", "I run ls.", 1),
        ("Revised.", "", 1),
        (None, "I run pwd.", 0),
        (None, "I run env.", 1),
        (None, "Done.", 1),
    ]
    assert turns_of(row)[1]["tool_calls"][0]["function"]["arguments"] == {"command": "make"}
    assert row["tools"] == TOOLS and "WRONG" not in str(row) and KEY not in str(row)
    assert dropped == {"loss: judged noisy, and not rewritten": "1"}
    assert (
        "| loss: judged noisy, and not rewritten | 1 |" in (tmp_path / "rows.card.md").read_text()
    )


def test_the_mark_of_a_rewrite_is_not_trained_on(export, runs):
    decision, output = kept("ls")
    record(runs, turns=[(decision.changed(message=bash("ls", "I\u2060 look.")), output)])
    assert turns_of(export()[0][0])[0]["content"] == "I look."


ACTION = "THOUGHT: Look.\n```bash\nls\n```"


@pytest.mark.parametrize(
    ("revision", "reasoning", "content"),
    [
        (Revision(reasoning="", reply=ACTION), None, ACTION),
        (Revision(reasoning="Why.", reply=ACTION), "Why.", ACTION),
        (Revision(reasoning="Why.", call=ToolCall(name="look")), "Why.", ""),
    ],
)
@pytest.mark.parametrize("intervention", ["rewrite", "none"])
def test_a_revisions_words_are_in_its_row_once(
    export, runs, revision, reasoning, content, intervention
):
    proposal = say("WRONG", reasoning_content="WRONG")
    step = Step(history=[], proposal=Message.from_chat(proposal))
    turn = compose.with_text_mark(compose.rewritten(revision, step, load_settings()))
    decision = Decision(message=turn, proposal=proposal, intervention=intervention)
    record(runs, turns=[(decision, "ok" if revision.call else None)])
    written = turns_of(export()[0][0])[0]
    assert (written.get("reasoning_content"), written["content"]) == (reasoning, content)
    joined = turns_of(export(reasoning_field="content")[0][0])[0]["content"]
    assert joined == "\n\n".join(filter(None, (reasoning, content)))


def test_one_row_a_turn_and_another_reasoning_field(export, runs):
    record(runs, turns=MIXED)
    rows, _ = export(per_turn=True, reasoning_field="reasoning")
    assert [[m["weight"] for m in turns_of(row)] for row in rows] == [[1], [0, 1], [0, 0, 0, 1]]
    assert rows[1]["messages"][-1]["reasoning"] == "Revised."
    assert (
        turns_of(export(reasoning_field="content")[0][0])[0]["content"] == "Own plan.\n\nI run ls."
    )


def test_each_filter_is_counted(export, runs, tmp_path):
    for reward in (0, 0.9, None):
        record(runs, reward=reward)
    record(runs, strategy="hint")
    record(runs, "Rename draft.md to   final.md.")
    record(runs, "secret-7")
    record(runs, "listed")
    record(runs, "Long.", [kept("cat", output="x" * 9000)])
    for command in "aabc":
        record(runs, "Same.", [kept(command)])
    (tmp_path / "ids.txt").write_text("\ufefflisted\r\n")
    exclude = ["starter", "secret-*", str(tmp_path / "ids.txt")]
    rows, dropped = export(exclude=exclude, max_per_task=2, max_tokens=2000)
    assert [turns_of(row)[0]["content"] for row in rows] == ["I run a.", "I run b."]
    assert dropped == {
        "run: did not pass": "2",
        "run: no reward is known": "1",
        "run: an ablation": "1",
        "run: in a test set": "3",
        "run: a duplicate": "1",
        "run: over the cap for its task": "1",
        "row: over 2,000 tokens, by estimate": "1",
    }
    assert len(export(ablations=True, limit=7)[0]) == 7 and len(export("runs")[0]) == 10
    with pytest.raises(InputError, match="no task has such an id"):
        export(exclude=["startr"])


def test_the_split_is_by_task_and_a_stale_one_is_removed(export, runs, tmp_path):
    for number in range(20):
        record(runs, f"Task {number % 10}.")
    train, _ = export(validation=0.3)
    apart = rows_in(tmp_path / "rows.validation.jsonl")
    assert len(train) + len(apart) == 20 and 2 <= len(apart) <= 10
    assert export(
        validation=0.3,
        exclude=[row["task"] for row in train[1:10] if row["task"] != train[0]["task"]],
    )
    assert rows_in(tmp_path / "rows.validation.jsonl") == apart
    assert not {row["task"] for row in train} & {row["task"] for row in apart}
    export()
    assert not (tmp_path / "rows.validation.jsonl").exists()


def test_an_export_is_whole_or_absent(export, runs, tmp_path, monkeypatch):
    record(runs, reward=0)
    with pytest.raises(InputError, match=r"no row to export \(1 x run: did not pass"):
        export()
    assert sorted(os.listdir(tmp_path)) == ["runs"]  # noqa: PTH208
    record(runs)
    before, _ = export()
    record(runs)
    monkeypatch.setattr("editact.reports.tables.Table.markdown", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        export()
    assert rows_in(tmp_path / "rows.jsonl") == before and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    "text",
    [
        "AWS_SECRET_ACCESS_KEY=wJalr/SECRET+1",
        'export WM_API_KEY="0123SECRET"',
        "postgres://me:SECRET@db/app",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nb3Bl\nSECRET==\n-----END OPENSSH PRIVATE KEY-----",
        "a\\nsk-SECRET" + "a1" * 20,
    ],
)
def test_secrets_that_this_machine_never_knew_are_redacted(export, runs, text):
    code = "API_KEY=os.environ['X'] at http://db:5432/a@b"
    record(runs, turns=[kept("env", output=text), kept("cat", output=code)])
    row = str(export()[0]).replace("AWS_SECRET", "")
    assert "SECRET" not in row and "[redacted]" in row and code in row


def test_numbered_tasks_are_the_same_in_every_file(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    for trial in "ab":
        chats = ({"task_id": n, "reward": 1, "messages": [*TASK, say(trial)]} for n in range(3))
        (logs / f"{trial}.jsonl").write_text("\n".join(map(json.dumps, chats)))
    (tmp_path / "ids.txt").write_text("0 1")
    (tmp_path / "none.txt").write_text("7")
    flags = ["--format=rft", "--exclude=ids.txt", "--exclude=none.txt", "--out=r.jsonl"]
    assert "no run has an id from none.txt" in cli("export", logs, *flags, cwd=tmp_path).stderr
    assert [row["task"] for row in rows_in(tmp_path / "r.jsonl")] == ["2", "2"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("logs --format=runs --out=logs/a.jsonl", "among the logs to read"),
        ("logs/a.jsonl --format=atif --out=logs/a.jsonl", "among the logs to read"),
        ("logs --format=runs --out=logs", "is a folder"),
        ("logs --format=atif --limit=1 --out=b.jsonl", "takes no filter"),
    ],
)
def test_an_export_that_would_do_harm_is_refused(tmp_path, flags, cause):
    (tmp_path / "logs").mkdir()
    (log := tmp_path / "logs/a.jsonl").write_text(text := json.dumps([*TASK, say("a")]))
    assert cause in cli("export", *flags.split(), cwd=tmp_path).stderr
    assert log.read_text() == text and len(list(tmp_path.rglob("*"))) == 2


def test_runs_and_logs_are_found_together_at_any_depth(tmp_path):
    damaged = record(tmp_path / "all/one/deep") / "events.jsonl"
    (tmp_path / "all/chat.jsonl").write_text(json.dumps([*TASK, say("a")]))
    command = ("export", "all", "--format=runs", "--out=r.jsonl")
    done = cli(*command, cwd=tmp_path)
    assert "2 of 2" in done.stdout and not done.stderr
    damaged.write_text(damaged.read_text().partition("\n")[2])
    assert "run000/events.jsonl:1: event" in cli(*command, cwd=tmp_path).stderr


def test_a_call_with_no_result_is_left_out(export, runs):
    record(runs, turns=[kept("lost", output=None), kept("ls")])
    (row,), dropped = export()
    assert "lost" not in str(row) and dropped == {"call: no result": "1"}


def test_a_compacted_history_gives_a_row_for_each_stretch(export, runs):
    editor, first = Editor(judge={"kind": "rules"}, mode="observe", log=runs), bash("ls")
    editor.review(TASK, first, TOOLS, conversation_id="c")
    editor.review([*TASK, first, result(first, "a")], bash("pwd"), TOOLS, conversation_id="c")
    editor.review(
        [TASK[0], {"role": "user", "content": "Summary."}], say("Done."), TOOLS, conversation_id="c"
    )
    rows, _ = export("runs")
    assert [(row["messages"][1]["content"], len(turns_of(row))) for row in rows] == [
        ("Fix it.", 2),
        ("Summary.", 1),
    ]


@pytest.mark.parametrize("profile", ["shared", "aewm", "compact", "minimal"])
def test_the_world_models_rows_are_exactly_what_an_editor_sends_and_reads(
    export, runs, serve, profile
):
    decision, _ = turn = rewritten("make")
    record(runs, turns=[turn])
    (judged, revised), _ = export("judge,revision", settings={"profile": profile})

    def reply(row):
        return Message.from_chat(row["messages"][-1]).chat | {"weight": None}

    calibration = ["critical"] * 6 * (profile == "compact")
    server = serve(judge=[*calibration, reply(judged)], reviser=[reply(revised)])
    made = Editor(**server.settings, profile=profile).review(TASK, decision.proposal, TOOLS)
    assert (made.label, Message.from_chat(made.message).thought) == ("noisy", "Revised.")
    assert (
        Message.from_chat(made.message)
        .calls[0]
        .same_as(Message.from_chat(decision.message).calls[0])
    )
    for row, request in zip((judged, revised), server.requests()[-2:], strict=True):
        asked = [(m["role"], m["content"]) for m in row["messages"][:-1]]
        is_begun = profile == "minimal" and row is revised
        sent = request.body["messages"][: -1 if is_begun else None]
        assert asked == [(m["role"], m["content"]) for m in sent]
        assert row["tools"] == request.body.get("tools", [])
        assert [m["weight"] for m in turns_of(row)][-2:] in ([1], [0, 1])


def test_the_minimal_profile_has_no_examples_and_revises_in_the_agents_own_conversation(
    export, runs
):
    record(runs, turns=[kept("ls"), rewritten("make")])
    (whole, _, judged, revised), _ = export("rft,judge,revision", settings={"profile": "minimal"})
    assert [message["role"] for message in judged["messages"]] == ["system", "user", "assistant"]
    history = [message["content"] for message in revised["messages"][:-1]]
    assert history == [message["content"] for message in whole["messages"][:4]]


def test_a_turn_that_the_checks_let_through_is_not_noisy_if_its_run_passed(export, runs, tmp_path):
    turns = [kept("ls", None), rewritten("make"), kept("rm old", None)]
    record(runs, turns=turns)
    record(runs, "Another task.", turns, reward=0)
    rows, _ = export("judge", unverified=True)
    labels = [(row["reward"], row["label"]) for row in rows]
    assert labels == [(1, "exploratory"), (1, "noisy"), (1, "critical"), (0, "noisy")]
    assert "2 from the checks; 2 model-labelled" in (tmp_path / "rows.card.md").read_text()


def test_a_revision_is_kept_only_where_it_led_to_progress(export, runs):
    record(runs, turns=[rewritten("make", "Error: no rule"), rewritten("ls")])
    record(runs, turns=[rewritten("pwd")], reward=0)
    (row,), dropped = export("revision")
    assert row["messages"][-1]["tool_calls"][0]["function"]["arguments"] == {"command": "ls"}
    assert dropped == {"run: did not pass": "1", "turn: the revision made no progress": "1"}


def test_balance_evens_out_kinds_domains_and_labels(export, runs):
    for domain, count in (("swe", 5), ("terminal", 8)):
        for number in range(count):
            turns = [kept(f"a{number}"), kept("b"), kept("c"), rewritten("d")]
            record(runs, f"{domain} {number}", turns, domain=domain)
    rows, _ = export("judge,revision", balance=True)
    assert set(Counter((row["kind"], row["domain"]) for row in rows).values()) == {5}
    rows, _ = export("judge", balance=True)
    assert list(Counter((row["label"], row["domain"]) for row in rows).values()) == [5] * 4


@pytest.mark.parametrize("declared", [False, True], ids=["inferred", "json-feature"])
@pytest.mark.slow
def test_rows_load_unchanged_with_datasets(export, runs, tmp_path, declared):
    import datasets

    for value in ("noon", 12, {"deep": [1, "é/\u2028"]}, None):
        turn = call("plan", {"when": value}, "Go.")
        decision = kept("x")[0].changed(message=turn, proposal=turn)
        record(
            runs, turns=[(decision, "ok"), rewritten("ls")], tools=[*TOOLS, tool("plan", when={})]
        )
    rows, _ = export("rft,judge,revision")
    nested = dict.fromkeys(("messages", "tools"), datasets.List(datasets.Json()))
    kinds = {str: "string", int: "int64", bool: "bool", float: "float64"}
    plain = {k: datasets.Value(kinds[type(v)]) for k, v in rows[0].items() if k not in nested}
    features = datasets.Features(plain | nested) if declared else None
    file, cache = str(tmp_path / "rows.jsonl"), str(tmp_path / "cache")
    assert list(datasets.Dataset.from_json(file, features=features, cache_dir=cache)) == rows


@pytest.fixture(scope="module")
def harbors_validator(tmp_path_factory):
    """Harbor as a whole needs Python 3.12. Its validator needs only pydantic."""
    folder, uv = tmp_path_factory.mktemp("harbor"), [sys.executable, "-m", "uv", "pip", "install"]
    options = ["--quiet", "--no-deps", "--python-version=3.12", "--target", folder]
    subprocess.run([*uv, *options, "harbor==0.26.0"], check=True)
    program = (
        "import sys; from harbor.utils.trajectory_validator import TrajectoryValidator as V\n"
        "print([v.errors for file in sys.argv[1:] if not (v := V()).validate(file)])"
    )
    environment = os.environ | {"PYTHONPATH": str(folder)}

    def errors_in(files):
        command = [sys.executable, "-c", program, *files]
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

    return errors_in


def test_atif_passes_harbors_validator_and_comes_back_the_same(
    export, runs, tmp_path, harbors_validator
):
    record(runs, turns=MIXED)
    assert cli("export", runs, "--format=atif", "--out", tmp_path / "a.json").returncode == 0
    assert harbors_validator([tmp_path / "a.json"]) == "[]\n"
    import_logs([tmp_path / "a.json"], tmp_path / "back")
    (back,) = runs_in(tmp_path / "back")
    assert (read_run(back).reward, read_run(back).rewrites) == (1, 1)
    assert export(source=back)[0][0]["messages"] == export()[0][0]["messages"]
    damaged = json.loads((tmp_path / "a.json").read_text()) | {"unknown": 1}
    (tmp_path / "a.json").write_text(json.dumps(damaged))
    assert "unknown" in harbors_validator([tmp_path / "a.json"])


@pytest.mark.realdata
def test_real_logs_export_as_valid_atif(data, tmp_path, harbors_validator):
    folders = [f for f in (data / "trajectories").iterdir() if f.name != "mini-swe-agent"]
    sources = [
        *folders,
        data / "trajectories/mini-swe-agent/original",
        ROOT / "tests/records/version_1",
    ]
    cli("export", *sources, "--format=atif", "--out", tmp_path / "all")
    files = list((tmp_path / "all").iterdir())
    assert len(files) == 268 and harbors_validator(files) == "[]\n"


def test_a_row_has_a_system_message_only_at_its_start_and_loses_no_note(export, runs, tmp_path):
    (session := ClaudeSession()).user("Fix it.")
    session.runs("ls", "a.py")
    session.user("First note.", isMeta=True)
    session.agent("Which?")
    session.user("Second note.", isMeta=True)
    session.user("Both.")
    session.agent("Done.")
    (tmp_path / "s.json").write_text(json.dumps(session))
    import_logs([tmp_path / "s.json"], runs)
    (row,), _ = export("runs")
    assert [(m["role"], m["content"]) for m in row["messages"] if m["role"] != "assistant"] == [
        ("user", "Fix it."),
        ("tool", "a.py\n\nFirst note."),
        ("user", "Second note.\n\nBoth."),
    ]


def test_memory_grows_no_faster_than_a_conversation(export, tmp_path):
    def peak(steps):
        calls = [bash(f"cat {n}") for n in range(steps)]
        turns = [message for turn in calls for message in (turn, result(turn, "x"))]
        (log := tmp_path / "log.json").write_text(json.dumps([*TASK, *turns, say("Done.")]))
        import_logs([log], tmp_path / str(steps))
        tracemalloc.start()
        try:
            export("runs", source=tmp_path / str(steps))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(2000) < 5 * peak(500)
