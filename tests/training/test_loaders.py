"""`export --for`, read by each trainer's own loader, down to the tokens that carry loss."""

import json
import re
import shutil
import subprocess
from importlib.resources import files

import jinja2
import pytest

from editact import Decision
from editact.models.local.templating import Template
from editact.testing import call
from tests.helpers import ROOT
from tests.scripted import cli
from tests.training.conftest import REAL_MODEL
from tests.training.loaders import stretches
from tests.training.runs import eventful, record, rows_in

LS = '<tool_call>\n{"name": "execute_bash", "arguments": {"command": "ls"}}\n</tool_call>'
PLAN = (
    '<tool_call>\n{"name": "plan", "arguments": {"when": {"at": [12, "é</tool_call>"]}}}\n'
    "</tool_call>"
)
MAKE = LS.replace('"ls"', '"make"')
# What a Qwen model should learn to write. The noisy `pwd` and the rejected `WRONG` are not in it.
TURNS = [f"Own plan.\n\nI look.\n{LS}\n{PLAN}", f"Revised.\n{MAKE}", "Done.", "It built.\n\nYes."]
THOUGHTS = [
    f"<think>\nOwn plan.\n</think>\n\nI look.\n{LS}\n{PLAN}",
    f"<think>\nRevised.\n</think>\n\n{MAKE}",
    "<think>\n\n</think>\n\nDone.",
    "<think>\nIt built.\n</think>\n\nYes.",
]
LONG = 8192


@pytest.fixture
def exported(runs, tmp_path):
    eventful(runs)

    def run(trainer, *flags, source=runs, kind="rft"):
        out = tmp_path / ("rows.parquet" if trainer == "verl" else "rows.jsonl")
        done = cli("export", source, f"--format={kind}", f"--for={trainer}", "--out", out, *flags)
        assert done.returncode == 0, done.stderr
        return out

    return run


@pytest.fixture
def forks(tmp_path):
    return shutil.copytree(ROOT / "tests/released/written/f3199b9/finished/fork", tmp_path / "fork")


def template(name):
    return (files("trl") / f"chat_templates/{name}.jinja").read_text()


def learned(sequences):
    """Return the stretches with loss, each of which must end its turn."""
    texts = [text.rstrip("\n") for each in sequences for text, has_loss in each if has_loss]
    assert all(text.endswith("<|im_end|>") for text in texts)
    return [text.removesuffix("<|im_end|>") for text in texts]


def text_of(sequence):
    return "".join(text for text, _ in sequence)


def trl_dataset(kind, file, tiny, tokenizer):
    import datasets
    import trl

    rows = datasets.Dataset.from_json(str(file), cache_dir=str(file.parent / "cache"))
    assert list(rows) == rows_in(file)
    settings = getattr(trl, f"{kind}Config")(str(file.parent), max_length=LONG, use_cpu=True)
    trainer = getattr(trl, f"{kind}Trainer")
    return trainer(
        tiny, args=settings, train_dataset=rows, processing_class=tokenizer
    ).train_dataset


def in_trl(file, tiny, tokenizer):
    return [
        stretches(tokenizer, row["input_ids"], [label != -100 for label in row["labels"]])
        for row in trl_dataset("SFT", file, tiny, tokenizer)
    ]


def in_peer(name, file, *settings):
    program = [ROOT / f".venv/{name}/bin/python", ROOT / "tests/training/loaders.py"]
    command = [*program, name, file, REAL_MODEL, *map(json.dumps, settings)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "field", "wanted"),
    [("qwen2_5", "content", TURNS), ("qwen3", "reasoning_content", THOUGHTS)],
)
def test_trl_learns_the_marked_turns_with_their_reasoning(
    exported, tiny, tokenizer, name, field, wanted
):
    tokenizer.chat_template = template(name)
    sequences = in_trl(exported("trl", f"--reasoning-field={field}"), tiny, tokenizer)
    assert learned(sequences) == wanted
    assert '"pwd"' in text_of(sequences[1]) and '{"name": "plan", "desc' in text_of(sequences[1])


@pytest.mark.slow
def test_trls_rows_load_unchanged_though_the_first_all_look_alike(exported, tmp_path):
    import datasets

    def timed(*commands, **arguments):
        turns = (call("execute_bash", {"command": each} | arguments) for each in commands)
        return [(Decision(message=turn, proposal=turn), "ok") for turn in turns]

    record(runs := tmp_path / "alike", turns=timed("a", "b", "c", timeout=1) + timed("d"))
    file = exported("trl", source=runs)
    start = sum(map(len, file.read_bytes().splitlines()[:2]))
    rows = datasets.Dataset.from_json(str(file), cache_dir=str(tmp_path), chunksize=start)
    assert list(rows) == rows_in(file)


@pytest.mark.soak
def test_in_trl_every_template_with_tools_suits_the_default_rows_or_text(
    exported, tiny, tokenizer, tmp_path
):
    def suits(file, name, wanted=("Own plan.", "Revised.", "Done.", "It built.")):
        tokenizer.chat_template = template(name)
        try:
            sequences = in_trl(file, tiny, tokenizer)
        except jinja2.TemplateError:
            return False
        texts = ["".join(text for text, has_loss in each if has_loss) for each in sequences]
        has_all = all(word in text for word, text in zip(wanted, texts, strict=True))
        return has_all and not re.search("pwd|/home|listed|Fix it|Sure", "".join(texts))

    def knows_tools(name):
        tokenizer.chat_template = template(name)
        return Template(tokenizer).knows_tools

    shipped = sorted(file.stem for file in (files("trl") / "chat_templates").glob("*.jinja"))
    names = [name for name in shipped if "training" not in name and knows_tools(name)]
    file = exported("trl")
    unsuited = [name for name in names if not suits(file, name)]
    assert unsuited == ["gptoss", "llama3_1", "llama3_2", "muse_glimmer", "muse_glimmer_v2"]
    assert len(names) == 72
    (config := tmp_path / "text.yaml").write_text("train: {actions: text}")
    file = exported("trl", "--config", config)
    without_parallel_calls = ("Revised.", "Done.", "It built.")
    assert all(suits(file, name, without_parallel_calls) for name in unsuited)


@pytest.mark.soak
def test_in_trl_a_template_with_no_tools_learns_calls_as_text(exported, tiny, tokenizer, tmp_path):
    (config := tmp_path / "text.yaml").write_text("train: {actions: text}")
    texts = learned(in_trl(exported("trl", "--config", config), tiny, tokenizer))
    assert texts == ["Thought: Revised.\n```bash\nmake\n```", *TURNS[2:]]


@pytest.mark.soak
def test_trl_reads_pairs(exported, forks, tiny, tokenizer):
    tokenizer.chat_template = template("qwen2_5")
    row, _ = trl_dataset("DPO", exported("trl", source=forks, kind="preference"), tiny, tokenizer)
    chosen, rejected = (tokenizer.decode(row[f"{side}_ids"]) for side in ("chosen", "rejected"))
    assert chosen.startswith("The task names the file.\n<tool_call>") and "touch WRONG" in rejected


@pytest.mark.soak
def test_llamafactory_learns_the_marked_turns_under_its_default_settings(exported):
    names = ("qwen", "qwen3", "llama3", "default")
    settings = ({"template": name, "cutoff_len": LONG} for name in names)
    qwen, qwen3, *others = in_peer("llamafactory", exported("sharegpt"), *settings)
    assert learned(qwen) == TURNS
    assert learned(qwen3) == [f"<think>\n\n</think>\n\n{turn}" for turn in TURNS]
    for sequences in others:
        texts = [text for each in sequences for text, has_loss in each if has_loss]
        assert len(texts) == 4 and "Revised." in texts[1] and "pwd" not in "".join(texts)
    assert '"pwd"' in text_of(qwen[1]) and "/home" in text_of(qwen[1])


@pytest.mark.soak
def test_llamafactory_learns_thoughts_from_a_row_for_each_turn(exported):
    file = exported("sharegpt", "--per-turn", "--reasoning-field=reasoning_content")
    settings = {"template": "qwen3", "cutoff_len": LONG, "mask_history": True}
    (sequences,) = in_peer("llamafactory", file, settings)
    assert learned(sequences) == THOUGHTS
    results = (
        "<tool_response>\nlisted\n</tool_response>\n<tool_response>\nplanned\n</tool_response>"
    )
    assert results in text_of(sequences[1]) and "Assistant:" not in text_of(sequences[1])


@pytest.mark.soak
def test_llamafactory_reads_pairs(exported, forks):
    file = exported("sharegpt", source=forks, kind="preference")
    (sequences,) = in_peer("llamafactory", file, {"template": "qwen", "stage": "rm"})
    chosen, rejected, *_ = learned(sequences)
    assert chosen.startswith("The task names the file.\n<tool_call>") and "touch WRONG" in rejected


@pytest.mark.soak
def test_verl_learns_the_marked_turns_as_qwens_template_writes_them(exported, tokenizer):
    thinking = {"template": template("qwen3"), "ignore_input_ids_mismatch": True}
    settings = ({}, {"template": template("qwen2_5")}, thinking)
    found = in_peer("verl", exported("verl"), *(each | {"max_length": LONG} for each in settings))
    assert [learned(sequences) for sequences in found] == [TURNS] * 3
    assert '"pwd"' in text_of(found[1][1]) and "/home" in text_of(found[1][1])

    tokenizer.chat_template, row = template("qwen2_5"), rows_in(exported("trl"))[0]
    chat, tools = row["prompt"] + row["completion"], json.loads(row["tools"])
    assert text_of(found[1][0]) == tokenizer.apply_chat_template(chat, tools, tokenize=False)
