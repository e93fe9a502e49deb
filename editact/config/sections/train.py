"""The settings of `editact train`."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from editact.config.sections.base import (
    Section,
)
from editact.core.jsonio import Json


class TrainSettings(Section):
    """Settings for training a model."""

    model: str = ""
    """The model to train: a name on Hugging Face, or a folder."""
    lora_rank: NonNegativeInt = 0
    """The rank of a LoRA adapter. 0 trains all weights."""
    epochs: PositiveFloat = 1
    """How many passes to make over the data."""
    max_steps: PositiveInt | None = None
    """The number of optimizer steps. It overrides `epochs`."""
    learning_rate: PositiveFloat | None = None
    """The learning rate. If unset, it is 2e-5 for SFT, 5e-6 for DPO and 1e-6 for GRPO, and ten
    times that with LoRA."""
    batch_size: PositiveInt = 4
    """The sequences (SFT), pairs (DPO) or groups (GRPO) in one optimizer step, on each device."""
    max_length: PositiveInt | None = None
    """The most tokens in a sequence. If unset, it is the model's context size."""
    save_steps: PositiveInt = 50
    """The number of steps between checkpoints."""
    loss: Literal["turns", "all"] = "turns"
    """Which tokens SFT trains on: the assistant `turns` whose `weight` is 1, or `all`."""
    actions: Literal["native", "text"] | None = None
    """Whether tool calls are written in the chat template's `native` form or as `text`. If unset,
    it is `native` where the template has tools."""
    group_size: Annotated[int, Field(ge=2)] = 8
    """How many samples GRPO compares for each prompt."""
    max_new_tokens: PositiveInt = 512
    """The most tokens that GRPO generates for one turn."""
    options: Json = {}
    """More keyword arguments for TRL's `SFTConfig`, `DPOConfig` or `GRPOConfig`. Those under
    `model_init_kwargs`, such as `attn_implementation`, are used to load the model."""
