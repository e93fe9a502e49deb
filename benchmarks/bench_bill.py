"""What reviews add to an agent's bill, with real runs and models of the providers' caches.

It takes mini-swe-agent's `runs.jsonl.gz`, and optionally how many runs to use. Each step goes
through the code of `wrap` and the proxy, with no socket. No model is called: the agent's replies
are the logged ones, and the judge always says "critical" in 60 tokens.
"""

import asyncio
import logging
import re
import sys
from collections import Counter
from itertools import islice

from billing import (
    CHARACTERS_PER_TOKEN,
    Anthropic,
    OpenAiBreakpoints,
    PrefixCache,
    sglang_prompt,
    vllm_prompt,
)
from measure import heading, real_runs, row

from editact import Message, ToolCall, Usage
from editact.apis.anthropic.convert import to_anthropic
from editact.apis.responses.convert import to_responses
from editact.config.loading import load_settings
from editact.config.prices import priced
from editact.config.sections.models import Endpoint
from editact.core import jsonio
from editact.editing.borrowing import editors_for
from editact.integrations.http.exchange import Exchange
from editact.integrations.http.routes import api_for
from editact.io.json_files import read_records
from editact.models.passthrough import CallerConnection
from editact.tools.shell import ExecuteBash

URL, TOOL = "http://127.0.0.1:9/v1", ExecuteBash.spec
ACTION = re.compile(r"(?s)```bash[ \t]*\n(.*?)\n```")
FINISH = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
VERDICT = Message.of("assistant", "It follows. " * 17 + "<action_type>critical</action_type>")
REVISION = Message.of(
    "assistant", "I look again. " * 40, [ToolCall.of(TOOL.name, {"command": "git status"}, "r")]
)
# The caches behind each route and model. The local servers are priced as the hosted model.
PROVIDERS = {
    ("/messages", "claude-sonnet-5"): {"Anthropic": Anthropic},
    ("/responses", "gpt-6.1-sol"): {"OpenAI, breakpoints": OpenAiBreakpoints},
    ("/chat/completions", "gpt-5.4"): {
        "OpenAI, automatic": lambda: PrefixCache(128, 1024),
        "vLLM, Qwen3.5": lambda: PrefixCache(528, 0, vllm_prompt),
        "SGLang, Qwen3.5": lambda: PrefixCache(1, 0, sglang_prompt),
    },
}
SETTINGS = {
    "the agent's request, extended": {},
    "a transcript": {"profile": "shared"},
    "careful": {"config": "careful"},
    "thorough": {"config": "thorough", "text_actions": {"finish": FINISH}},
}


def with_native_calls(run):
    messages = []
    for number, chat in enumerate(run["messages"]):
        role, text = chat["role"], chat["content"]
        if role == "assistant" and len(actions := ACTION.findall(text)) == 1:
            call = ToolCall.of(TOOL.name, {"command": actions[0]}, f"call_{number}")
            messages.append(Message.of(role, ACTION.sub("", text).strip(), [call]))
        elif messages and messages[-1].calls:
            messages.append(Message.of("tool", text, tool_call_id=messages[-1].calls[0].id))
        else:
            messages.append(Message.of(role, text))
    return messages


def request_for(route, history):
    """Write the request of an agent that uses its provider's cache."""
    system, *turns = history
    if route == "/messages":
        tools = [{"name": TOOL.name, "description": TOOL.description}]
        tools[0]["input_schema"] = TOOL.parameters
        messages = [turn.derive(to_anthropic) for turn in turns]
        cached = {"cache_control": {"type": "ephemeral"}, "max_tokens": 8192}
        return {"system": system.text, "tools": tools, "messages": messages, **cached}
    if route == "/responses":
        tools = [{"type": "function", **TOOL.chat["function"]}]
        items = [item for turn in turns for item in turn.derive(to_responses)]
        return {"instructions": system.text, "tools": tools, "input": items, "store": False}
    return {"tools": [TOOL.chat], "messages": [message.chat for message in history]}


def reply_with(route, turn):
    if route == "/messages":
        return to_anthropic(turn)
    if route == "/responses":
        said = {"type": "message", "role": "assistant", "content": [{"text": turn.text}]}
        return {"output": [said, *(i for i in to_responses(turn) if "call_id" in i)]}
    return {"choices": [{"message": turn.chat}]}


class Bill:
    """What an agent and its reviews pay together, at each provider that takes the same requests."""

    def __init__(self, route, model, providers, config=None, **settings):
        self.route, self.providers = route, providers
        self.endpoint, self.dollars = Endpoint(model=model, base_url=URL), Counter()
        self.editor_for = editors_for(load_settings(config, **settings))

    def empty_caches(self):
        self.caches = {name: new_cache() for name, new_cache in self.providers.items()}

    def charge(self, body, turn):
        size = len(turn.text) + sum(len(call.arguments) for call in turn.calls)
        for name, cache in self.caches.items():
            prompt, read, written = cache(body)
            usage = Usage(
                prompt_tokens=prompt,
                cached_tokens=read,
                cache_write_tokens=written,
                completion_tokens=size // CHARACTERS_PER_TOKEN,
            )
            self.dollars[name] += priced(usage, self.endpoint).cost_usd

    async def review(self, body, reply):
        api, connection = api_for("POST", self.route), CallerConnection(self.post, {})
        exchange = Exchange(api, body, URL, self.editor_for, connection, None)
        await exchange.finish(reply)
        (decision,) = exchange.decisions
        assert "failed:" not in decision.reason, decision.reason

    async def post(self, _model, _route, body):
        turn = REVISION if b"<your_role>reviser" in body else VERDICT
        self.charge(jsonio.decode(body), turn)
        return 200, {}, jsonio.encode(reply_with(self.route, turn))


async def print_bills(runs, route, model, providers):
    # A review can warm the cache for the agent, so the baseline has caches of its own.
    alone = Bill(route, model, providers)
    reviewed = {name: Bill(route, model, providers, **each) for name, each in SETTINGS.items()}
    bills = [alone, *reviewed.values()]
    for messages in runs:
        for bill in bills:
            bill.empty_caches()
        for number in (n for n, message in enumerate(messages) if message.role == "assistant"):
            request, turn = (
                {"model": model} | request_for(route, messages[:number]),
                messages[number],
            )
            for bill in bills:
                bill.charge(request, turn)
            body, reply = jsonio.encode(request), jsonio.encode(reply_with(route, turn))
            for bill in reviewed.values():
                await bill.review(body, reply)
    for provider, dollars in alone.dollars.items():
        for name, bill in reviewed.items():
            ratio = bill.dollars[provider] / dollars
            row(f"{provider}: {name}", f"{ratio:.2f}", f"the agent alone: ${dollars:,.2f}")


file = real_runs()
count = int(sys.argv[2]) if sys.argv[2:] else None
runs = [with_native_calls(run) for _, run in islice(read_records(file), count)]
logging.disable(logging.WARNING)
steps = sum(message.role == "assistant" for run in runs for message in run)
heading(f"The whole bill, relative to the agent's alone, over {len(runs)} runs and {steps:,} steps")
for (route, model), providers in PROVIDERS.items():
    asyncio.run(print_bills(runs, route, model, providers))
