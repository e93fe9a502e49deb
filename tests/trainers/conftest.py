import copy

import pytest

from tests.data.conftest import export, runs

__all__ = ["export", "runs"]

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def _shared_tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(REAL_MODEL)


@pytest.fixture
def tokenizer(_shared_tokenizer):
    """The real model's tokenizer. A test may set its chat template."""
    return copy.copy(_shared_tokenizer)


@pytest.fixture(scope="session")
def tiny(_shared_tokenizer, tmp_path_factory):
    """A model with the real one's architecture and tokenizer, but a few random weights."""
    from transformers import LlamaConfig, LlamaForCausalLM, set_seed

    config = LlamaConfig(
        vocab_size=len(_shared_tokenizer),
        eos_token_id=_shared_tokenizer.eos_token_id,
        max_position_embeddings=4096,
        num_hidden_layers=1,
        num_attention_heads=2,
        hidden_size=16,
        intermediate_size=16,
    )
    set_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder := tmp_path_factory.mktemp("tiny"))
    _shared_tokenizer.save_pretrained(folder)
    return str(folder)
