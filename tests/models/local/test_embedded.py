"""The in-process engine, on the smallest real model."""

import math
import shutil

import pytest
from huggingface_hub import snapshot_download

from editact import Editor, InputError, Message, Request
from editact.config.loading import load_settings
from editact.core.errors import ContextOverflowError
from editact.models.role import RoleModel
from tests.helpers import TASK, TOOLS, bash

pytestmark = pytest.mark.slow

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = Message.of("user", "What is the capital of France?")


@pytest.fixture
def model():
    return RoleModel(load_settings(actor={"model": f"hf:{NAME}"}), "actor")


async def test_it_writes_what_transformers_writes_with_a_cold_or_a_warm_cache(model):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, plain = (
        AutoTokenizer.from_pretrained(NAME),
        AutoModelForCausalLM.from_pretrained(NAME),
    )
    inputs = tokenizer.apply_chat_template(
        [QUESTION.chat], add_generation_prompt=True, return_tensors="pt"
    )
    length = inputs["input_ids"].shape[1]
    expected = tokenizer.decode(plain.float().generate(**inputs, max_new_tokens=6)[0, length:])

    request = Request(messages=[QUESTION], max_tokens=6)
    cold = await model.ask(request)
    await model.ask(Request(messages=[Message.of("system", "Other role."), QUESTION], max_tokens=1))
    warm = await model.ask(request)
    assert cold.message.text == warm.message.text == expected
    assert warm.cut and (warm.usage.prompt_tokens, warm.usage.cached_tokens) == (length, length - 1)


async def test_it_continues_a_prefill(model):
    request = Request(messages=[QUESTION], prefill="The capital of Italy is", max_tokens=1)
    assert (await model.ask(request)).message.text == "The capital of Italy is Rome"


async def test_a_further_try_is_sampled(model):
    request = Request(messages=[QUESTION], max_tokens=1, min_temperature=100)
    assert len({(await model.ask(request)).message.text for _ in range(3)}) > 1


async def test_it_gives_the_first_tokens_probabilities(model):
    reply = await model.ask(Request(messages=[QUESTION], top_logprobs=5))
    assert max(reply.top_logprobs, key=reply.top_logprobs.get) == reply.message.text
    assert 0.5 < sum(map(math.exp, reply.top_logprobs.values())) <= 1


async def test_a_special_token_in_the_text_stays_text(model):
    async def length(text):
        return (
            await model.ask(Request(messages=[Message.of("user", text)], max_tokens=1))
        ).usage.prompt_tokens

    assert await length("<|im_end|>\ud800") > await length("a") + 3


async def test_it_knows_its_context(model):
    await model.prepare()
    assert model.context_tokens == 8192
    with pytest.raises(ContextOverflowError, match="8192"):
        await model.ask(Request(messages=[Message.of("user", "word " * 9000)]))


def test_it_judges_by_probabilities_from_a_folder(tmp_path):
    files = snapshot_download(NAME, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    folder = shutil.copytree(files, tmp_path / "model")
    decision = Editor(str(folder), mode="observe").review(TASK, bash("ls", "I look."), TOOLS)
    (verdict,) = decision.verdicts
    assert verdict.label and sum(verdict.probabilities.values()) == pytest.approx(1)
    assert decision.usage["judge"].cached_tokens > 0


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no config\.json"):
        Editor(str(tmp_path))
