"""Models of how providers' caches count a request's tokens, from their published rules.

A token is taken to be 4 characters. Each class returns a request's prompt tokens, those read from
the cache, and those written to it.
"""

import functools
import json
from collections import deque
from importlib.metadata import distribution
from itertools import accumulate

import jinja2
import numpy as np

from editact import Message
from editact.models.local.templating import for_template

CHARACTERS_PER_TOKEN = 4
MIN_CACHED_TOKENS = 1024
_MARKS = ("cache_control", "prompt_cache_breakpoint")


def text_of(block):
    if isinstance(block, str):
        return block
    kept = (value for key, value in block.items() if key not in (*_MARKS, "type"))
    return "".join(each if isinstance(each, str) else json.dumps(each) for each in kept)


def blocks_in(content):
    return [{"text": content}] if isinstance(content, str) else content or []


class BreakpointCache:
    """Entries exist only where a request had a breakpoint, and are found only where one looks."""

    def __init__(self):
        self.entries = set()

    def count(self, texts, looked_at, written_at):
        ends = [size // CHARACTERS_PER_TOKEN for size in accumulate(map(len, texts))]
        prefixes = list(accumulate(texts, lambda before, text: hash((before, text)), initial=0))[1:]
        read = max((ends[n] for n in looked_at if prefixes[n] in self.entries), default=0)
        written_at = [n for n in written_at if ends[n] >= MIN_CACHED_TOKENS]
        self.entries.update(prefixes[n] for n in written_at)
        return ends[-1], read, max([read, *(ends[n] for n in written_at)]) - read


class Anthropic(BreakpointCache):
    """At most 4 breakpoints, each looking back 20 blocks. Some settings void cached messages."""

    def __call__(self, body):
        settings = json.dumps([body.get("tool_choice"), body.get("thinking")])
        blocks = [*body.get("tools", ()), *blocks_in(body.get("system")), {"text": settings}]
        blocks += [block for message in body["messages"] for block in blocks_in(message["content"])]
        marked = [n for n, block in enumerate(blocks) if "cache_control" in block]
        marked += [len(blocks) - 1] if "cache_control" in body else []
        assert len(marked) <= 4
        looked_at = {n for mark in marked for n in range(max(mark - 20, 0), mark + 1)}
        return self.count(list(map(text_of, blocks)), looked_at, marked)


class OpenAiBreakpoints(BreakpointCache):
    """GPT-5.6 and later. Unless the mode is explicit, the end of a message is a breakpoint too."""

    def __call__(self, body):
        blocks, ends = [*body.get("tools", ()), *blocks_in(body.get("instructions"))], []
        for item in body["input"]:
            blocks += blocks_in(item["content"]) if "content" in item else [item]
            ends.append(len(blocks) - 1)
        marked = [n for n, block in enumerate(blocks) if "prompt_cache_breakpoint" in block]
        if body.get("prompt_cache_options", {}).get("mode") == "explicit":
            return self.count(list(map(text_of, blocks)), marked[-80:], marked[-4:])
        looked_at = [*marked[-80:], *ends[-20:]]
        return self.count(list(map(text_of, blocks)), looked_at, [*marked[-3:], ends[-1]])


def once_a_request(render):
    """Several caches in a row are given the same request."""
    latest = [None, None]

    def remembered(body):
        if body is not latest[0]:
            latest[:] = body, render(body)
        return latest[1]

    return remembered


@once_a_request
def plain_prompt(body):
    return "".join(map(text_of, [*body.get("tools", ()), *body["messages"]]))


@once_a_request
def vllm_prompt(body):
    """Render a request with Qwen3.5's own chat template, which TRL ships."""
    messages = [for_template(Message.from_chat(message)) for message in body["messages"]]
    return _template().render(
        messages=messages, tools=body.get("tools"), add_generation_prompt=True
    )


def sglang_prompt(body):
    return vllm_prompt(body | {"tools": None} if body.get("tool_choice") == "none" else body)


@functools.cache
def _template():
    file = distribution("trl").locate_file("trl/chat_templates/qwen3_5_think.jinja")
    templates = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    templates.filters["tojson"] = json.dumps
    return templates.from_string(file.read_text())


class PrefixCache:
    """Any prefix that a recent prompt shares is read, in whole blocks."""

    def __init__(self, block_tokens, min_tokens=0, render=plain_prompt):
        self.block_tokens, self.min_tokens, self.render = block_tokens, min_tokens, render
        self.prompts = deque(maxlen=6)

    def __call__(self, body):
        prompt = np.frombuffer(self.render(body).encode("ascii", "replace"), np.uint8)
        shared = max((_shared_length(prompt, old) for old in self.prompts), default=0)
        self.prompts.append(prompt)
        read = shared // CHARACTERS_PER_TOKEN // self.block_tokens * self.block_tokens
        return len(prompt) // CHARACTERS_PER_TOKEN, read * (read >= self.min_tokens), 0


def _shared_length(first, second):
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length
