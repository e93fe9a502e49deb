"""Fine-tuning, on a tiny model with a real tokenizer and real chat templates."""

import json
import shutil
import subprocess
from importlib.resources import files
from itertools import groupby

import pytest
import yaml

from editact import Editor, InputError, Message, ModelError
from editact.cli import app
from editact.config.loading import load_settings
from editact.models.local.embedded import read_trained
from editact.models.local.templating import Template
from editact.models.role import RoleModel
from editact.testing import say
from editact.tools.editor import FileEditor
from editact.training.examples import NO_LOSS, RowTokenizer, read_rows
from tests import scripted
from tests.helpers import EDITACT, ROOT, TASK, TOOLS, bash, eventually, together
from tests.processes import editact
from tests.training.conftest import REAL_MODEL
from tests.training.runs import kept, record, rewritten, rows_in

pytestmark = pytest.mark.slow

TURNS = [
    kept("ls", reasoning="Own plan.", output="a<|im_end|>b"),
    kept("pwd", "noisy"),
    rewritten("make"),
]


def under_loss(tokenizer, file, all_tokens=False):
    """Return, for each sequence, the stretches of tokens that carry loss."""
    tokenizing = RowTokenizer(tokenizer, not Template(tokenizer).knows_tools, all_tokens)
    found = []
    for example in (each for row in read_rows([file]) for each in tokenizing.examples(row)):
        pairs = list(zip(example["input_ids"], example["labels"], strict=True))
        assert all(label in (token, NO_LOSS) for token, label in pairs)
        stretches = groupby(pairs, lambda pair: pair[1] != NO_LOSS)
        found.append([[token for token, _ in run] for has_loss, run in stretches if has_loss])
    return found


def template(name):
    return (files("trl") / f"chat_templates/{name}.jinja").read_text()


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "qwen3_coder", "qwen2_5"])
def test_real_templates_put_loss_on_reasoning_calls_and_end_tokens(
    export, runs, tokenizer, tmp_path, name
):
    record(runs, turns=TURNS)
    export()
    tokenizer.chat_template = template(name)
    texts = [
        tokenizer.decode(run)
        for each in under_loss(tokenizer, tmp_path / "rows.jsonl")
        for run in each
    ]
    first, revised, last = texts
    assert (
        "Own plan." in first
        and "<tool_call>" in first
        and "Revised." in revised
        and "make" in revised
    )
    assert all(text.endswith("<|im_end|>") and text.count("<|im_") == 1 for text in texts)
    assert "Done." in last and all(text.count("</think>") <= 1 for text in texts)
    assert not any(word in "".join(texts) for word in ("pwd", "tool_response", "Fix it."))


@pytest.mark.parametrize("field", ["content", "reasoning_content", "reasoning", "thinking"])
def test_reasoning_is_read_from_any_field_that_export_writes(export, runs, tmp_path, field):
    record(runs, turns=[rewritten("make")])
    export(reasoning_field=field)
    (row,) = read_rows([tmp_path / "rows.jsonl"])
    assert row.request.messages[2].thought == "Revised."


def test_where_a_template_drops_earlier_reasoning_each_turn_is_a_sequence(tokenizer, tmp_path):
    turns = [
        {"role": "assistant", "content": "Yes.", "reasoning_content": f"Plan {n}."} for n in "12"
    ]
    (tmp_path / "r.jsonl").write_text(
        json.dumps({"messages": [TASK[1], turns[0], TASK[1], turns[1]]})
    )
    tokenizer.chat_template = template("qwen3")
    found = [
        list(map(tokenizer.decode, each)) for each in under_loss(tokenizer, tmp_path / "r.jsonl")
    ]
    assert found == [[f"<think>\nPlan {n}.\n</think>\n\nYes.<|im_end|>"] for n in "12"]
    ((whole,),) = under_loss(tokenizer, tmp_path / "r.jsonl", all_tokens=True)
    assert tokenizer.decode(whole).startswith("<|im_start|>user")


def test_an_empty_mask_is_an_error_and_a_missing_end_token_is_added(tokenizer, tmp_path):
    (file := tmp_path / "r.jsonl").write_text(json.dumps({"messages": [TASK[1], say("Go.")]}))
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} {% endfor %}"
    assert tokenizer.decode(under_loss(tokenizer, file)[0][0]) == " Go.<|im_end|>"
    tokenizer.chat_template = "{{ messages[0].content }}"
    with pytest.raises(ModelError, match="shows nothing of a marked turn"):
        under_loss(tokenizer, file)
    file.write_text(json.dumps({"messages": [TASK[1], bash("ls") | {"weight": 0}]}))
    with pytest.raises(InputError, match=r"r\.jsonl:1: no turn in it carries loss"):
        under_loss(tokenizer, file)


def written(folder, *chats, **more):
    rows = (json.dumps({"messages": chat, "tools": TOOLS} | more) + "\n" for chat in chats)
    (folder / "r.jsonl").write_text("".join(rows))
    return folder / "r.jsonl"


def test_as_text_a_turn_that_would_be_misread_carries_no_loss(tokenizer, tmp_path, caplog):
    from editact.training.examples import tokenize_files

    both = together(bash("ls"), bash("pwd"))
    file = written(tmp_path, [TASK[1], both, TASK[1], say("GOOD")], [TASK[1], both])
    tokenizing = RowTokenizer(tokenizer, True, False)
    (example,) = tokenize_files([file], tokenizing, 9999, tmp_path / "c")
    assert tokenizer.decode([n for n in example["labels"] if n != NO_LOSS]) == "GOOD<|im_end|>"
    assert "no loss on 2 turns" in caplog.text and "r.jsonl:2 cannot be written" in caplog.text
    with pytest.raises(ModelError, match="the same calls"):
        tokenizing.last_turn(list(read_rows([file]))[1].request)


def test_loss_never_reaches_back_into_the_turn_before(tokenizer, tmp_path):
    tokenizer.chat_template = template("qwen3")
    file = written(tmp_path, [TASK[1], say("NOISY") | {"weight": 0}, say("GOOD")])
    assert tokenizer.decode(under_loss(tokenizer, file)[0][0]) == "GOOD<|im_end|>"


def test_users_messages_are_joined_for_a_template_that_needs_alternating_roles(tokenizer, tmp_path):
    tokenizer.chat_template = template("gemma3")
    file = written(tmp_path, [TASK[1], TASK[1], say("GOOD")])
    assert tokenizer.decode(under_loss(tokenizer, file)[0][0]).startswith("GOOD")


@pytest.mark.parametrize(
    ("name", "warning"),
    [("gptoss", "r.jsonl:1 cannot be written"), ("llama3_1", "drops the reasoning of 1 turn")],
)
def test_a_call_or_reasoning_that_a_template_drops_gets_a_warning(
    tokenizer, tmp_path, caplog, name, warning
):
    from editact.training.examples import tokenize_files

    tokenizer.chat_template = template(name)
    both, one = together(bash("ls"), bash("pwd")), bash("ls", reasoning_content="Own plan.")
    file = written(tmp_path, [TASK[1], both], [TASK[1], one])
    assert (
        len(tokenize_files([file], RowTokenizer(tokenizer, False, False), 9999, tmp_path / "c"))
        == 1
    )
    assert warning in caplog.text


def test_an_odd_weight_or_profile_is_named(tmp_path):
    with pytest.raises(InputError, match="jsonl:1: a weight is 0 or 1, not '0'"):
        list(read_rows([written(tmp_path, [TASK[1], say("a") | {"weight": "0"}])]))
    with pytest.raises(InputError, match="jsonl:1: unknown profile 'mine'"):
        list(read_rows([written(tmp_path, [TASK[1], say("a")], profile="mine")]))


def test_a_folder_in_use_and_a_wrong_option_are_refused(tiny, tmp_path):
    from editact.training.sft import train_sft

    file, options = (
        written(tmp_path, [TASK[1], say("a")]),
        {"lr_scheduler_type": "cosine_with_min_lr"},
    )
    settings = load_settings(train={"model": tiny, "options": options}).train
    with pytest.raises(InputError, match="holds something else"):
        train_sft([file], tmp_path, settings, None)
    with pytest.raises(InputError, match=r"train\.options"):
        train_sft([file], tmp_path / "out", settings, None)


@pytest.mark.soak
def test_an_actor_trained_on_collected_runs_passes_their_task(serve, tokenizer, tmp_path):
    def actor(request):
        if "touch done" in str(request.body["messages"]):
            return say("Thought: It is there.\nAnswer: made")
        return say("Thought: A WRONG guess.\n```bash\ntouch WRONG\n```")

    def run(*arguments):
        done = editact(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    server = serve(actor=actor, judge=scripted.judge, reviser=scripted.reviser)
    shared = {"system_prompt": "Work.", "sandbox": {"kind": "docker"}}
    training = {
        "train": {"model": REAL_MODEL, "learning_rate": 3e-4, "batch_size": 1, "max_steps": 8}
    }
    training["train"]["options"] = {"save_strategy": "no"}  # A checkpoint is 1.6 GB.
    roles = server.settings | {"actor": server.settings["actor"] | {"actions": "text"}}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(roles | shared | training))
    (tmp_path / "b.yaml").write_text(yaml.safe_dump({"actor": {"model": "./tuned"}} | shared))
    suite = scripted.quick(tmp_path)
    run("collect", suite, "--samples=1", "--out=collected", "-c", "a.yaml")
    run("export", "collected", "--format=rft", "--out=rft.jsonl")

    wanted = [
        "Thought: The revised thought.\n```bash\ntouch done\n```<|im_end|>",
        "Thought: It is there.\nAnswer: made<|im_end|>",
    ]
    assert under_loss(tokenizer, tmp_path / "rft.jsonl") == [tokenizer(wanted)["input_ids"]]
    run("train", "sft", "rft.jsonl", "--out=tuned", "-c", "a.yaml")
    losses = read_trained(tmp_path / "tuned").losses
    assert len(losses) == 8 and losses[-1] < losses[0] / 10
    run("compare", suite, "--strategies=react", "--max-steps=3", "--out=after", "-c", "b.yaml")
    (episode,) = scripted.episodes_in(tmp_path / "after")
    assert (episode["reward"], episode["status"], episode["steps"]) == (1, "finished", 2)


def test_lora_resumes_after_kill_9_and_loads_back_as_a_world_model(
    export, runs, tiny, tmp_path, monkeypatch, capsys, caplog
):
    record(runs, turns=TURNS)
    export("judge,revision")
    apart = written(tmp_path, [TASK[1], say("a")])
    train = {"model": tiny, "lora_rank": 2, "batch_size": 1, "save_steps": 2, "max_steps": 4}
    (tmp_path / "c.yaml").write_text(yaml.safe_dump({"train": train}))
    command = ["train", "sft", "rows.jsonl", f"--validation={apart}", "-c", "c.yaml", "--out=wm"]
    with subprocess.Popen([EDITACT, *command], cwd=tmp_path) as first:
        state = tmp_path / "wm/checkpoints/checkpoint-2/trainer_state.json"
        eventually(lambda: state.exists() and state.read_text().endswith("}\n"), 200)
        first.kill()
    for each in (tmp_path / "wm/checkpoints").glob("*/trainer_state.json"):
        saved = json.loads(each.read_text())
        saved["log_history"][0]["loss"] = 123  # Only a run that resumes can know this.
        each.write_text(json.dumps(saved))
    (tmp_path / "wm/checkpoints/checkpoint-99").mkdir()
    # The rest runs in this process, because a new one spends most of its time importing torch.
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="lora_rank was 2"):
        app([*command, "--lora-rank=4"], standalone_mode=False)
    app(command, standalone_mode=False)
    assert "validation loss went" in capsys.readouterr().out
    trained = read_trained(tmp_path / "wm")
    assert (trained.losses[0], len(trained.losses)) == (123, 4)
    assert (tmp_path / "wm/adapter/adapter_config.json").exists()
    editor = Editor(str(tmp_path / "wm"), judge={"max_tokens": 2})
    assert type(editor.reviewer.parts.profile).__name__ == "SharedProfile"
    assert editor.review(TASK, bash("ls"), TOOLS).usage["judge"].calls == 1


def one_step(model, folder, **more):
    from editact.training.sft import train_sft

    train = {"model": model, "batch_size": 1, "max_steps": 1, "save_steps": 1} | more
    rows = written(folder, [TASK[1], say("a")])
    return train_sft([rows], folder / "out", load_settings(train=train).train, None)


def test_model_init_kwargs_are_used_to_load_the_model(tiny, tmp_path):
    one_step(tiny, tmp_path, options={"model_init_kwargs": {"attention_dropout": 0.25}})
    assert json.loads((tmp_path / "out/config.json").read_text())["attention_dropout"] == 0.25
    shutil.rmtree(tmp_path / "out")
    with pytest.raises(ModelError, match="no_such_option"):
        one_step(tiny, tmp_path, options={"model_init_kwargs": {"no_such_option": 1}})


@pytest.mark.parametrize("adds_tokens", [False, True])
def test_an_adapter_is_merged_though_this_process_holds_no_base_weights(
    tiny, tokenizer, tmp_path, monkeypatch, adds_tokens
):
    import torch
    from transformers import AutoModelForCausalLM, Trainer

    save, tokens, expected = Trainer.save_model, torch.tensor([[5, 6, 7]]), []

    def save_and_empty(trainer, folder, **options):
        save(trainer, folder, **options)
        if folder.endswith("adapter"):
            expected.append(trainer.model.eval()(tokens.to(trainer.args.device)).logits.cpu())
            for each in trainer.model.parameters():  # This is how ZeRO-3 leaves them.
                each.data = torch.empty(0)

    monkeypatch.setattr(Trainer, "save_model", save_and_empty)
    options = {"eos_token": "<|endoftext|>"}
    if adds_tokens:
        source = type(tokenizer).from_pretrained(tiny, eos_token="<|new_end|>")
        source.save_pretrained(tmp_path / "template")
        options = {"chat_template_path": str(tmp_path / "template")}
    options["bf16"] = False  # A GPU would round the merged weights.
    one_step(tiny, tmp_path, lora_rank=2, learning_rate=0.1, options=options)
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    assert torch.allclose(merged(tokens).logits, expected[0], atol=1e-4)
    end = type(tokenizer).from_pretrained(tmp_path / "out").eos_token_id
    assert end != tokenizer.eos_token_id and merged.config.use_cache
    assert end in torch.tensor(merged.generation_config.eos_token_id)


def test_no_model_is_set_to_download_kernels(tiny, tmp_path):
    from transformers import AutoModelForCausalLM

    from editact.models.local.engine import load
    from editact.training.trainer import Training

    Training(load_settings(train={"model": tiny}).train, tmp_path / "out", {})
    reference = AutoModelForCausalLM.from_pretrained(tiny)  # As TRL loads one.
    assert not reference.use_kernels and not load(tiny)[0].use_kernels


def test_checkpoints_are_kept_if_no_weights_were_saved(tiny, tmp_path, monkeypatch):
    def save_nothing(trainer, folder, **_):  # As with FSDP's sharded state dicts.
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)

    monkeypatch.setattr("transformers.Trainer.save_model", save_nothing)
    with pytest.raises(ModelError, match="no weights were saved"):
        one_step(tiny, tmp_path)
    assert any(tmp_path.glob("out/checkpoints/*")) and not read_trained(tmp_path / "out").finished


def test_a_multimodal_models_context_is_that_of_its_text_model(tokenizer, tmp_path):
    from transformers import Gemma3Config, Gemma3ForConditionalGeneration

    from editact.models.local.engine import Engine
    from editact.training.trainer import Training

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = Gemma3Config(
        text_config=sizes | {"vocab_size": 8, "max_position_embeddings": 777},
        vision_config=sizes | {"num_attention_heads": 1},
    )
    Gemma3ForConditionalGeneration(config).save_pretrained(folder := str(tmp_path / "model"))
    tokenizer.save_pretrained(folder)
    training = Training(load_settings(train={"model": folder}).train, tmp_path / "out", {})
    assert training.max_length == Engine(folder).context_tokens == 777


def test_an_over_long_row_is_named_and_never_cut(export, runs, tiny, tmp_path, caplog):
    from editact.training.sft import train_sft

    record(runs)
    record(runs, turns=[kept("cat", output="word " * 900)])
    export()

    def train(most):
        settings = load_settings(train={"model": tiny, "max_length": most, "max_steps": 1}).train
        return train_sft([tmp_path / "rows.jsonl"], tmp_path / f"out{most}", settings, None)

    assert train(600).sequences == 1 and "rows.jsonl:2 has 1," in caplog.text
    with pytest.raises(InputError, match="nothing is left to train on"):
        train(50)


@pytest.mark.parametrize(
    ("actions", "profile", "warns"),
    [("text", "", True), ("native", "", False), ("text", "shared", False)],
)
def test_rows_with_a_tool_that_a_text_actor_is_not_offered_get_a_warning(
    tiny, tmp_path, caplog, actions, profile, warns
):
    from editact.training.sft import train_sft

    tools = [*TOOLS, FileEditor.spec.chat]
    file = written(tmp_path, [TASK[1], say("a")], tools=tools, profile=profile)
    settings = load_settings(train={"model": tiny, "actions": actions, "max_length": 1}).train
    with pytest.raises(InputError, match="nothing is left to train on"):  # So no step is taken.
        train_sft([file], tmp_path / "out", settings, None)
    assert ("the rows offer str_replace_editor" in caplog.text) == warns


async def test_a_model_with_a_tool_template_is_loaded_back_with_native_calls(
    export, runs, tokenizer, tiny, tmp_path
):
    from editact import Request, ToolSpec
    from editact.training.sft import train_sft

    tokenizer.chat_template = template("qwen3")
    tokenizer.save_pretrained(tiny := str(shutil.copytree(tiny, tmp_path / "tiny")))
    record(runs)
    export()
    settings = load_settings(train={"model": tiny, "max_steps": 1}).train
    train_sft([tmp_path / "rows.jsonl"], tmp_path / "out", settings, None)
    model = RoleModel(load_settings(actor={"model": str(tmp_path / "out")}), "actor")
    asked = Request(messages=[Message.of("user", "Go.")], max_tokens=1)
    bare, offered = [
        (await model.ask(asked.changed(tools=tools))).usage.prompt_tokens
        for tools in ((), tuple(map(ToolSpec.from_chat, TOOLS)))
    ]
    assert not model.writes_text and offered > bare + 100


def test_version_1_rows_and_training_files_still_open():
    folder = ROOT / "tests/training/version_1"
    assert read_trained(folder).actions == "text"
    assert [row.marked for row in read_rows([folder / "rows.jsonl"])] == [[-3, -1]]
    assert rows_in(folder / "rows.jsonl")[0]["version"] == 1
