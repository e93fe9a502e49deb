"""`export --for`. In `test_loaders.py`, the trainers' own loaders read these rows."""

import json
import random
import re
import shutil
import tracemalloc
from collections import Counter
from typing import Literal, NotRequired

import pyarrow
import pytest
from openai.types.chat import (
    ChatCompletionAssistantMessageParam,
    ChatCompletionFunctionToolParam,
    ChatCompletionMessageFunctionToolCallParam,
    ChatCompletionSystemMessageParam,
    ChatCompletionToolMessageParam,
    ChatCompletionUserMessageParam,
)
from pyarrow import parquet
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from editact.core.messages import Message, ToolSpec
from editact.core.protocols import Request
from editact.models.local.templating import for_template
from editact.models.text_actions import MISREAD, as_text
from editact.testing import call, say
from editact.training import trainer_rows
from editact.training.trainer_rows import TRAINERS
from tests.helpers import ROOT, TASK, TOOLS, bash, result, together, tool
from tests.scripted import cli
from tests.training.runs import eventful, kept, record, rewritten, rows_in


class FineTuningTurn(ChatCompletionAssistantMessageParam):
    weight: Literal[0, 1]
    tool_calls: NotRequired[list[ChatCompletionMessageFunctionToolCallParam]]  # Not lazily.


@with_config(ConfigDict(extra="forbid", strict=True))
class FineTuningRow(TypedDict):
    """`FineTuneChatRequestInput` in OpenAI's API description, from the SDK's own types."""

    messages: list[
        ChatCompletionSystemMessageParam
        | ChatCompletionUserMessageParam
        | ChatCompletionToolMessageParam
        | FineTuningTurn
    ]
    tools: NotRequired[list[ChatCompletionFunctionToolParam]]


OPENAI = TypeAdapter(FineTuningRow)


@pytest.fixture
def export_for(runs, tmp_path):
    """Export with the command, and return the rows and what it printed."""

    def run(trainer, *flags, source=runs, kind="rft"):
        out = tmp_path / f"rows{TRAINERS[trainer].suffix}"
        done = cli("export", source, f"--format={kind}", f"--for={trainer}", "--out", out, *flags)
        assert done.returncode == 0, done.stderr
        rows = parquet.read_table(out).to_pylist() if trainer == "verl" else rows_in(out)
        return rows, " ".join(done.stdout.split())

    return run


def with_loss(trainer, row, per_turn=False):
    """Return the turns of a row that its trainer learns, each as JSON."""
    if trainer == "trl":
        turns = row["completion"]
    elif trainer == "sharegpt":
        turns = row["conversations"][-1:] if per_turn else row["conversations"][1::2]
    else:
        turns = [m for m in row["messages"] if m["role"] == "assistant" and m.get("weight", 1)]
    return list(map(json.dumps, turns))


@pytest.mark.parametrize("flags", [(), ("--per-turn",)])
@pytest.mark.parametrize("trainer", TRAINERS)
def test_each_marked_turn_is_learned_once_with_its_reasoning(export_for, runs, trainer, flags):
    eventful(runs)
    rows, printed = export_for(trainer, *flags)
    own, revised, done, yes = (t for row in rows for t in with_loss(trainer, row, bool(flags)))
    assert "Own plan." in own and "Revised." in revised and "make" in revised
    assert "Done." in done and "It built." in yes
    assert "pwd" not in own + revised + done + yes and "WRONG" not in str(rows)
    assert "pwd" in str(rows[-1]) and "/home" in str(rows[-1])
    assert len(rows) == (4 if flags else {"trl": 4, "openai": 1}.get(trainer, 2))
    assert "loss: judged noisy, and not rewritten 1" in printed and "longest row" in printed


def test_openais_schema_takes_the_rows_and_not_the_plain_ones(export_for, export, runs):
    eventful(runs)
    (row,), printed = export_for("openai")
    OPENAI.validate_python(row)
    first, *results = row["messages"][2:5]
    assert [c["id"] for c in first["tool_calls"]] == [m["tool_call_id"] for m in results]
    assert [m["content"] for m in results] == ["listed", "planned"]
    assert json.loads(first["tool_calls"][0]["function"]["arguments"]) == {"command": "ls"}
    assert "no fewer than 10 rows" in printed
    (plain,), _ = export()
    for wrong in (plain, {"messages": plain["messages"]}, row | {"kind": "rft"}):
        with pytest.raises(ValidationError):
            OPENAI.validate_python(wrong)


def test_a_tool_name_that_openai_refuses_is_counted(export_for, runs):
    record(runs)
    record(runs, tools=[*TOOLS, tool("files.read")])
    rows, printed = export_for("openai")
    assert len(rows) == 1 and "OpenAI refuses the name of a tool 1" in printed


def random_chat(draw):
    """Make a chat with every oddity of imported logs. A turn's text is its number."""
    chat = TASK[: draw.randrange(3)]
    for n in range(draw.randrange(1, 8)):
        ids = [draw.choice(["", f"{n}a", f"{n}b"]) for _ in range(draw.choice([0, 0, 1, 3]))]
        calls = [
            {"id": id, "type": "function", "function": {"name": "f", "arguments": {"id": id}}}
            for id in ids
        ]
        turn = {"role": "assistant", "content": f"<{n}>", "weight": draw.choice([0, 1, 1, 0.5])}
        chat.append(turn | ({"tool_calls": calls} if calls else {}))
        answered = draw.sample([*ids, "stray"], draw.randrange(len(ids) + 2))
        chat += [{"role": "tool", "tool_call_id": id, "content": id} for id in answered]
        chat += [{"role": "user", "content": "On."}] * draw.choice([0, 0, 1, 2])
    return chat


@pytest.mark.parametrize("per_turn", [False, True])
@pytest.mark.parametrize("trainer", TRAINERS)
def test_any_chat_gives_well_formed_rows_with_loss_on_its_marked_turns(trainer, per_turn):
    for seed in range(200):
        chat = random_chat(random.Random(seed))
        before = json.dumps(chat)
        converter = TRAINERS[trainer](per_turn, False, "content", Counter())
        rows = list(map(json.loads, converter.lines({"messages": chat, "tools": TOOLS})))
        learned = "".join(turn for row in rows for turn in with_loss(trainer, row, per_turn))
        assert re.findall(r"<\d>", learned) == [m["content"] for m in chat[1:] if m.get("weight")]
        assert json.dumps(chat) == before
        for row in rows if trainer == "sharegpt" else ():
            roles = " ".join(message["from"] for message in row["conversations"]) + " "
            assert re.fullmatch("((human|observation) (gpt|function_call) )+", roles)
            assert {"from": "human", "value": ""} not in row["conversations"][1:]
        for row in rows if trainer == "openai" else ():
            *history, last = OPENAI.validate_python(row)["messages"]
            calls = {c["id"]: c["function"] for m in history for c in m.get("tool_calls", ())}
            results = [m for m in history if m["role"] == "tool"]
            assert list(calls) == [m["tool_call_id"] for m in results] and last["weight"] == 1
            for answer in results:
                asked = json.loads(calls[answer["tool_call_id"]]["arguments"])["id"]
                assert answer["content"] in (asked, "")


WITH_FINISH = [*TOOLS, tool("finish")]


def converted(trainer, row, per_turn=False, in_text=True):
    """Return a trainer's rows for one of ours, and what was counted."""
    row = {name: [plain(m) for m in chat] for name, chat in row.items()} | {"tools": WITH_FINISH}
    converter = TRAINERS[trainer](per_turn, in_text, "content", dropped := Counter())
    return list(map(json.loads, converter.lines(row))), +dropped


def plain(chat):
    weight = {"weight": chat["weight"]} if "weight" in chat else {}
    return for_template(Message.from_chat(chat), "content") | weight


@pytest.mark.parametrize(
    ("turn", "text"),
    [
        (call("finish", {"message": "It works."}, "So."), "Answer: It works."),
        (call("finish", {"answer": 42}, "So."), "Answer: 42"),
        (call("finish", {}, "So."), "Answer: "),
        (call("execute_bash", {"command": "ls\n", "timeout": None}, "So."), "```bash\nls\n\n```"),
        (call("lookup", {"code": "a\n```\nb"}, "So."), '````lookup\n{"code": "a\\n```\\nb"}\n````'),
    ],
)
def test_as_text_a_turn_that_reads_back_carries_loss(turn, text):
    (row,), dropped = converted("trl", {"messages": [*TASK, turn | {"weight": 1}]})
    assert row["completion"][0]["content"] == f"Thought: So.\n{text}" and not dropped


MISREAD_TURNS = [
    call("finish", {"message": "ODD.", "task_completed": "no"}),
    call("finish", {"success": True}, "ODD."),
    call("execute_bash", {"command": "ODD", "is_input": "true"}),
    bash("ls", "ODD:\n```python\nx = 1\n```"),
    bash("ls", "ODD:\n```bash\nls\n```"),
    bash("ls", "I look.", reasoning="ODD.\nAnswer: 3"),
    together(bash("ODD"), bash("pwd")),
    say("ODD:\n```\nrm a\n```"),
]


@pytest.mark.parametrize("turn", MISREAD_TURNS)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_as_text_a_turn_that_would_be_misread_is_only_context(trainer, turn):
    results = [result({"tool_calls": [each]}, "ok") for each in turn.get("tool_calls", ())]
    chat = [*TASK, turn | {"weight": 1}, *results, TASK[1], bash("make") | {"weight": 1}]
    (row,), dropped = converted(trainer, {"messages": chat})
    (learned,) = with_loss(trainer, row)
    assert "make" in learned and "ODD" in str(row) and dropped[f"loss: {MISREAD}"] == 1


def test_as_text_a_pair_that_would_be_misread_is_left_out():
    good, odd = [bash("ls")], MISREAD_TURNS[2:3]
    for chosen, rejected in ((good, odd), (odd, good)):
        pair = {"prompt": TASK, "chosen": chosen, "rejected": rejected}
        assert converted("trl", pair) == ([], {f"pair: {MISREAD}": 1})
        assert converted("trl", pair, in_text=False)[0]


@pytest.mark.parametrize("per_turn", [False, True])
@pytest.mark.parametrize("trainer", TRAINERS)
def test_as_text_the_example_is_context_as_at_run_time_or_else_left_out(trainer, per_turn):
    (row,), dropped = converted(
        trainer, {"messages": [*TASK, bash("ls") | {"weight": 1}]}, per_turn
    )
    chat = row.get("prompt") or row.get("messages") or row["conversations"]
    texts = [m.get("content") or m["value"] for m in chat if m.get("role") != "system"]
    assert len(with_loss(trainer, row, per_turn)) == 1
    if trainer == "verl" or (trainer == "sharegpt" and not per_turn):
        assert texts[0] == TASK[1]["content"] and "teal" not in str(row)
        assert dropped == {"example: left out, so that it carries no loss": 1}
    else:
        tools = tuple(map(ToolSpec.from_chat, WITH_FINISH))
        sent = as_text(Request(messages=list(map(Message.from_chat, TASK)), tools=tools))
        assert texts[:7] == [message.text for message in sent.messages[1:]] and not dropped


def test_sharegpt_invents_no_message_between_two_turns():
    first, second, third = (say(text) | {"weight": 1} for text in "ABC")
    chat = [*TASK, first, second, {"role": "user", "content": "On."}, third]
    task, quoted = TASK[1]["content"], f"User: {TASK[1]['content']}\n\nAssistant: A"

    def values(row, per_turn=False):
        rows, dropped = converted("sharegpt", row, per_turn, in_text=False)
        return [[m["value"] for m in each["conversations"]] for each in rows], dropped.total()

    whole = [quoted, "B", "On.", "C"]
    assert values({"messages": chat}) == ([[task, "A"], whole], 1)
    assert values({"messages": chat}, per_turn=True) == ([[task, "A"], whole[:2], whole], 2)
    assert values({"prompt": chat[:3], "chosen": [second], "rejected": [third]}) == ([[quoted]], 1)
    assert values({"messages": [TASK[0], first]}) == ([["", "A"]], 1)


def test_what_is_left_out_or_moved_is_counted():
    said = [("assistant", "Hello."), ("tool", "?"), ("assistant", ""), ("assistant", "Yes.")]
    chat = [
        {"role": role, "content": text}
        | ({"tool_call_id": ""} if role == "tool" else {"weight": 1})
        for role, text in said
    ]
    chat.append({"role": "assistant", "content": "No.", "weight": 0})
    converter = TRAINERS["sharegpt"](False, False, "content", dropped := Counter())
    (row,) = map(json.loads, converter.lines({"messages": chat, "tools": []}))
    assert [m["value"] for m in row["conversations"]] == ["Assistant: Hello.\n\nUser: ?", "Yes."]
    assert +dropped == {
        "loss: nothing comes before it": 1,
        "result: no call, so it is the user's text": 1,
        "turn: it is empty": 1,
        "turn: no later one carries loss": 1,
        "history: quoted in a row's first message": 1,
    }


@pytest.mark.parametrize("trainer", TRAINERS)
def test_secrets_are_masked_and_text_is_valid_unicode(export_for, runs, trainer):
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    record(runs, turns=[kept(f"echo {secret}", output="a\ud83db\u2028c"), rewritten("ls")])
    text = json.dumps(export_for(trainer)[0], ensure_ascii=False)
    assert secret not in text and "a?b\u2028c" in text


def test_a_long_run_keeps_its_early_turns_under_max_tokens(export_for, runs):
    record(runs, turns=[kept("ls"), kept("cat big", output="x " * 9000)])
    rows, printed = export_for("trl", "--max-tokens=2000")
    assert len(rows) == 2 and "over 2,000 tokens, by estimate 1" in printed


@pytest.mark.parametrize("trainer", TRAINERS)
def test_split_rows_do_not_wait_in_memory(tmp_path, trainer, monkeypatch):
    monkeypatch.setattr(trainer_rows, "ROW_GROUP_BYTES", 100_000)
    step = [{"role": "user", "content": "word " * 1000}, say("Yes.") | {"weight": 1}]
    converter = TRAINERS[trainer](True, False, "content", Counter())
    parquet.write_table(pyarrow.Table.from_pylist([{"a": 1}]), out := tmp_path / "rows")  # Imports.
    tracemalloc.start()
    with out.open("wb") as file, converter.writer(file) as write:
        for line in converter.lines({"messages": step * 100, "tools": []}):
            write(line)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    rows = parquet.read_table(out).to_pylist() if trainer == "verl" else rows_in(out)
    assert len(rows) == 100 and peak < len(str(rows)) / 5


def test_llamafactorys_index_keeps_other_data_sets(export_for, runs, tmp_path):
    for task in "ab":
        record(runs, task)
    (index := tmp_path / "dataset_info.json").write_text('\ufeff{"own": {"a": 1}}\r\n', "utf-8")
    export_for("sharegpt", "--validation=0.5")
    entries = json.loads(index.read_text())
    assert entries["rows.validation"]["file_name"] == "rows.validation.jsonl"
    export_for("sharegpt")
    assert json.loads(index.read_text()) == {"own": {"a": 1}, "rows": entries["rows"]}

    index.write_text("[]")
    done = cli("export", runs, "--format=rft", "--for=sharegpt", "--out", tmp_path / "new.jsonl")
    assert "dataset_info.json:1: LLaMA-Factory's list" in done.stderr
    assert index.read_text() == "[]" and not list(tmp_path.glob("new*"))


@pytest.mark.parametrize("trainer", TRAINERS)
def test_the_other_formats_of_chats_work_too(export_for, runs, trainer):
    eventful(runs)
    for kind, word in (("runs", "pwd"), ("judge", "noisy"), ("world", "built")):
        rows, _ = export_for(trainer, kind=kind)
        assert word in "".join(turn for row in rows for turn in with_loss(trainer, row))
    (row,), _ = export_for(trainer, kind="revision")
    (turn,) = with_loss(trainer, row)
    assert "Revised." in turn and "make" in turn


@pytest.mark.parametrize(
    ("trainer", "better", "worse"),
    [
        ("trl", "chosen", "rejected"),
        ("sharegpt", "chosen", "rejected"),
        ("openai", "preferred_output", "non_preferred_output"),
    ],
)
def test_pairs_take_each_trainers_form(export_for, tmp_path, trainer, better, worse):
    forks = shutil.copytree(ROOT / "tests/released/written/f3199b9/finished/fork", tmp_path / "f")
    (row, _), _ = export_for(trainer, source=forks, kind="preference")
    assert "The task names the file." in str(row.pop(better)) and "WRONG" in str(row.pop(worse))
    assert "Make the file done" in str(row) and "touch" not in str(row)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--format=rft --out=x.parquet", "only --for verl writes Parquet"),
        ("--format=atif --out=x.CSV", "name a .jsonl file"),
        ("--format=rft --out=x.jsonl.zst", "not compressed"),
        ("--format=rft --for=trl --out=x.parquet", "--for trl writes a .jsonl file"),
        ("--format=rft --for=verl --out=x.jsonl", "--for verl writes a .parquet file"),
        ("--format=rft --for=vrl --out=x.jsonl", "unknown trainer 'vrl'"),
        ("--format=atif --for=trl --out=x.jsonl", "ATIF holds runs"),
        ("--format=preference --for=verl --out=x.parquet", "no form for preference pairs"),
        ("--format=world --benchmark --for=trl --out=x.jsonl", "export a benchmark without it"),
        ("--format=rft --for=openai --reasoning-field=thinking --out=x.jsonl", "only in content"),
        ("--format=rft --reasoning-field=weight --out=x.jsonl", "unknown reasoning field 'weight'"),
        ("--format=rft --reasoning-field= --out=x.jsonl", "unknown reasoning field ''"),
        ("--format=rft --for=trl --reasoning-field=foo --out=x.jsonl", "choose from content, reas"),
    ],
)
def test_what_cannot_be_written_as_asked_is_refused(runs, tmp_path, flags, cause):
    record(runs)
    done = cli("export", runs, *flags.split(), cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr and not list(tmp_path.glob("x*"))
