"""Loading a transformers model in the dtype that this machine computes fastest."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers

from editact.core.errors import ModelError, describe
from editact.core.progress import report


def cpu_has_bf16() -> bool:
    """Without these instructions a CPU emulates bf16, which is many times slower than fp32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def load(name: str) -> tuple[Any, Any]:
    """Return the model and its tokenizer, downloading them if need be."""
    transformers.logging.set_verbosity_error()
    report(f"loading {name}")
    on_gpu = torch.cuda.is_available()
    in_bf16 = torch.cuda.is_bf16_supported() if on_gpu else cpu_has_bf16()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype="auto", use_kernels=False
        ).eval()
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot load {name}; check its name: {describe(error):.300}") from None
    model.requires_grad_(False)
    if not on_gpu and not in_bf16 and "fbgemm" in torch.backends.quantized.supported_engines:
        _pack_linear_layers(model)
    model.to("cuda" if on_gpu else "cpu", torch.bfloat16 if in_bf16 else torch.float32)
    return model, tokenizer


def _pack_linear_layers(model: Any) -> None:
    """Store weights in fp16 and compute in fp32.

    Decoding is bound by memory traffic, so this is about three times as fast as fp32. Unlike
    int8, it leaves the probabilities as they are, and the verdict is read from those.
    """
    if hasattr(torch.ops.quantized, "linear_prepack_fp16"):
        layers = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for done, _ in enumerate(pool.map(_pack, layers), start=1):
                report(f"preparing layer {done} of {len(layers)} for this CPU")


def _pack(layer: Any) -> None:
    ops = torch.ops.quantized
    bias = None if layer.bias is None else layer.bias.float()
    packed = ops.linear_prepack_fp16(layer.weight.float(), bias)
    layer.weight = torch.nn.Parameter(torch.empty(0), requires_grad=False)
    layer.forward = lambda inputs: ops.linear_dynamic_fp16(inputs, packed)
