"""The world model's uncached prompt tokens, with real runs and a model of a prefix cache.

It takes mini-swe-agent's `runs.jsonl.gz`. The verdicts are drawn at random, and no model is called.
"""

import asyncio
import logging
import random
from collections import deque

import numpy as np
from huggingface_hub import hf_hub_download
from measure import heading, real_runs, row
from tokenizers import Tokenizer

from editact import Completion, Editor, Message, Step
from editact.io.json_files import read_records

BLOCK_TOKENS, NOISY_SHARE = 16, 0.3

runs = real_runs()
tokenizer = Tokenizer.from_file(
    hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
)
logging.disable(logging.WARNING)


class PrefixCache:
    """Stands where the model would. A prompt pays for all after the whole blocks that it shares."""

    def __init__(self):
        self.prompts = deque(maxlen=12)
        self.total = self.uncached = 0
        self.replies = []

    async def complete(self, request):
        text = "".join(f"<|im_start|>{m.role}\n{m.text}<|im_end|>\n" for m in request.messages)
        self.read(f"{text}<|im_start|>assistant\n".encode(errors="replace").decode())
        return Completion(message=Message.of("assistant", self.replies.pop(0)))

    def read(self, text):
        letters = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        matches = ((shared_length(letters, old), ends) for old, ends in self.prompts)
        shared, known = max(matches, key=lambda each: each[0], default=(0, np.zeros(0, int)))
        # Only the new part is tokenized, from the start of the line on which it begins.
        kept = known[: np.searchsorted(known, text.rfind("\n", 0, shared), "right")]
        start = int(kept[-1]) if len(kept) else 0
        ends = np.append(kept, [start + end for _, end in tokenizer.encode(text[start:]).offsets])
        cached = min(int(np.searchsorted(ends, shared, "right")), len(ends) - 1)
        self.prompts.append((letters, ends))
        self.total += len(ends)
        self.uncached += len(ends) - cached // BLOCK_TOKENS * BLOCK_TOKENS


def shared_length(first, second):
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length


async def replay():
    caches = {"shared": PrefixCache(), "aewm": PrefixCache()}
    settings = {"config": "mini-swe-agent", "world_model": {"context_tokens": 262_144}}
    editors = {name: Editor(cache, profile=name, **settings) for name, cache in caches.items()}
    chance, floor, steps, count = random.Random(0), 0, 0, 0
    for _, run in read_records(runs):
        messages = [Message.of(m["role"], m["content"]) for m in run["messages"]]
        turns = [n for n, message in enumerate(messages) if message.role == "assistant"]
        for n in turns:
            # The logged turn stands for the revision, and another of the run for what it replaced.
            noisy = chance.random() < NOISY_SHARE
            step = Step(
                history=messages[:n], proposal=messages[chance.choice(turns) if noisy else n]
            )
            for name, editor in editors.items():
                label = f"<action_type>{'noisy' if noisy else 'critical'}</action_type>"
                caches[name].replies = [label, messages[n].text]
                decision = await editor.decide(step, editor.arms.assign(None, []))
                is_revised = noisy and decision.intervention != "none"  # A limit may keep it.
                assert len(caches[name].replies) == 1 - is_revised
        texts = (m.text.encode(errors="replace").decode() for m in messages[: turns[-1] + 1])
        floor += sum(map(len, tokenizer.encode_batch_fast(list(texts))))
        steps, count = steps + len(turns), count + 1
    return caches["shared"], caches["aewm"], floor, steps, count


ours, theirs, floor, steps, count = asyncio.run(replay())
heading(f"Uncached world-model prompt tokens, over {count} runs and {steps:,} steps")
row("the floor: each history token once", f"{floor:,}")
row("aewm", f"{theirs.uncached:,}", f"of {theirs.total:,} sent")
row("shared", f"{ours.uncached:,}", f"of {ours.total:,} sent")
row("shared, against aewm", f"{ours.uncached / theirs.uncached:.2f}", "target: at most 0.55")
row("shared, against the floor", f"{ours.uncached / floor:.2f}", "target: at most 1.4")
