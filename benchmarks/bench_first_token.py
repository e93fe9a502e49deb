"""How much later a live stream's first words come than with no EditAct, under `careful`.

The model answers at once, so none of EditAct's work hides behind it. Each history holds a corrected
turn, which is the slow case: the request is written anew. Bodies are encoded beforehand, since the
SDK's own work on a long history would drown the difference.
"""

import json
import random
import statistics
import time

import httpx2
import openai
from instant import THOUGHT, instant_server, request_in
from measure import heading, proxy, row

from editact import Message, wrap
from editact.apis import APIS
from editact.apis.corrections import correction
from editact.testing import call

ROUNDS, TARGET_MS = 60, 10
# Each step is about 580 tokens, at 4 bytes each.
STEPS = {"3,000": 5, "30,000": 52, "200,000": 345}
OUTPUT = 'if a < b:\n    print("line")\n' * 48


def request(name, steps):
    history = [Message.of("user", "Read.")]
    for part in range(steps):
        text = f"No.{correction('No.', before_text=True)}{THOUGHT}" if part == 1 else THOUGHT
        turn = Message.from_chat(call("read", {"part": part}, text))
        history += [turn, Message.of("tool", OUTPUT, tool_call_id=turn.calls[0].id)]
    fields = request_in(name, "read", history)
    return json.dumps({"model": "actor", **fields, "stream": True}).encode()


def first_words_ms(client, route, body):
    """One SDK serves for all three APIs, since `wrap` works below it."""
    started, first = time.perf_counter(), None
    reply = client.post(route, cast_to=httpx2.Response, content=body, stream=True)
    for chunk in reply.iter_bytes():
        first = first or (b"I will read" in chunk and time.perf_counter())
    return 1000 * (first - started)


def added_ms(clients, route, body):
    times, chance = [[] for _ in clients], random.Random(0)
    for _ in range(ROUNDS):
        for client, samples in chance.sample(list(zip(clients, times, strict=True)), len(times)):
            samples.append(first_words_ms(client, route, body))
    direct, *others = map(statistics.median, times)
    return [median - direct for median in others]


def main():
    heading("The first words of a live stream, beyond their time with no EditAct")
    with instant_server() as server:
        for name, api in APIS.items():
            url = server.replace("/v1", f"/{name}/v1")
            with proxy(url, url, "--config=careful") as proxied:
                direct, served = (openai.OpenAI(base_url=u, api_key="k") for u in (url, proxied))
                clients = direct, wrap(direct, config="careful"), served
                for tokens, steps in STEPS.items():
                    added = added_ms(clients, api.route, request(name, steps))
                    for way, ms in zip(("wrap", "the proxy"), added, strict=True):
                        label = f"{name}, {tokens} tokens, {way}"
                        row(label, f"{ms:.1f} ms", f"at most {TARGET_MS}")


if __name__ == "__main__":
    main()
