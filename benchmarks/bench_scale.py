"""Each interface on real runs of mini-swe-agent, at one size and at ten times that.

The commands get 50 runs and 500. A long conversation is those runs' steps in a row, as native
calls. `bench_hook.py` has the hook, and `bench_view.py` has `view` and `effect`.

Given the file of runs and then another release's `editact` program, it only sets the two releases'
commands side by side.
"""

import gzip
import json
import re
import statistics
import sys
import tempfile
import time
from itertools import islice, pairwise, product
from pathlib import Path
from urllib.request import urlopen

from measure import heading, proxy, real_runs, row, timed_process, with_rules

FILE = real_runs()
STEPS, CALLS = (1000, 10_000), 9
WAYS = [
    ("no EditAct", "chat"),
    *product(("wrap", "proxy"), ("chat", "messages", "responses")),
    ("middleware", "chat"),
]
BASH = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}
ACTION = re.compile(r"(?s)(.*)```bash\n(.*?)\n```")
COMMANDS = {
    "replay": "replay {logs} --judge=checks",
    "import": "import {logs} --out={out}/runs",
    "export": "export {out}/runs --format=runs --all-runs --out={out}/rows.jsonl",
    "show": "show {out}/runs",
}


def lines():
    with gzip.open(FILE, "rt") as file:
        yield from file


def conversation(steps):
    messages = (message for line in lines() for message in json.loads(line)["messages"])
    turns = (pair for pair in pairwise(messages) if pair[0]["role"] == "assistant")
    acting = ((found, after) for turn, after in turns if (found := ACTION.match(turn["content"])))
    yield {"role": "user", "content": "Fix each of the faults."}
    for number, (found, result) in enumerate(islice(acting, steps)):
        function = {"name": "bash", "arguments": json.dumps({"command": found[2]})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        yield {"role": "assistant", "content": found[1], "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": result["content"]}


def compare(name, small, large):
    """Print two pairs of seconds and megabytes."""
    times = f"{small[0]:.4f} s, {large[0]:.4f} s: {large[0] / small[0]:.1f} times"
    row(f"{name:<20}{times}", f"{small[1]:.0f} MB, {large[1]:.0f} MB", "target: at most 10 times")


def time_each(texts, program=(sys.executable, "-m", "editact")):
    """Return each command's seconds and megabytes on these logs."""
    with tempfile.TemporaryDirectory() as out:
        with (logs := Path(out, "logs.jsonl")).open("w") as file:
            file.writelines(texts)
        commands = (each.format(logs=logs, out=out).split() for each in COMMANDS.values())
        return [timed_process([*program, *words]) for words in commands]


def time_commands(write, sizes):
    for name, *pair in zip(COMMANDS, *(time_each(write(size)) for size in sizes), strict=True):
        compare(name, *pair)


def against(program):
    heading(f"All the runs, with {program} and with this release")
    times = time_each(lines(), [program]), time_each(lines())
    for name, (before, _), (now, _) in zip(COMMANDS, *times, strict=True):
        row(f"{name:<12}{before:.2f} s, {now:.2f} s", f"{before / now:.1f} times as quick")


def one_long_run(steps):
    """It is written in pieces, since a child's peak memory counts its parent's."""
    yield '{"messages": ['
    for number, message in enumerate(conversation(steps)):
        yield "," * bool(number) + json.dumps(message)
    yield "]}\n"


def seconds_a_call(ask, histories):
    """Return the median time of all calls but the first, which has the whole history to read."""
    samples = []
    for history in histories:
        started = time.perf_counter()
        ask(history)
        samples.append(time.perf_counter() - started)
    return statistics.median(samples[1:])


def time_calls(way, api, steps, url, config):
    """Print the seconds that a call takes. The SDK's own work on the history is left out."""
    import httpx2
    import openai
    from instant import TURNS, request_in

    from editact import Editor, Message, wrap
    from editact.apis import APIS

    client, whole = openai.OpenAI(base_url=url, api_key="k"), list(conversation(steps))
    turn = TURNS["bash"]
    # The agent sends back each turn that it got. A real step follows, so that none is a repeat.
    for place in range(-4 * CALLS, 0, 4):
        whole[place], result = turn, whole[place + 1]
        result["tool_call_id"] = turn["tool_calls"][0]["id"]
        result["content"] += str(place)  # Or two equal results would make a loop.
    ends = range(len(whole) - 4 * CALLS, len(whole) + 1, 4)
    if way == "middleware":
        from langchain.agents.middleware import ModelRequest, ModelResponse
        from langchain_core.messages import convert_to_messages
        from langchain_openai import ChatOpenAI

        from editact.integrations.langchain import EditActMiddleware

        model = ChatOpenAI(model="actor", base_url=url, api_key="k")
        editor = Editor("actor", base_url=url, api_key="k", config=config)
        middleware, whole = EditActMiddleware(editor), convert_to_messages(whole)
        reply = ModelResponse(whole[-4:-3])
        requests = (ModelRequest(model=model, messages=whole[:end], tools=[BASH]) for end in ends)
        print(seconds_a_call(lambda r: middleware.wrap_model_call(r, lambda _: reply), requests))
        return
    client = wrap(client, config=config) if way == "wrap" else client
    whole = list(map(Message.from_chat, whole))
    bodies = ({"model": "actor", **request_in(api, "bash", whole[:end])} for end in ends)

    def ask(body):
        client.post(APIS[api].route, cast_to=httpx2.Response, content=body)

    print(seconds_a_call(ask, (json.dumps(body).encode() for body in bodies)))


def calls_in_a_process(way, api, steps, server):
    upstream = server.replace("/v1", f"/bash-{api}/v1")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as printed:
        config = with_rules(folder)
        with proxy(upstream, upstream, f"--config={config}") as proxied:
            url = proxied if way == "proxy" else upstream
            command = [sys.executable, __file__, FILE, way, api, str(steps), url, config]
            _, megabytes = timed_process(command, stdout=printed)
            if way == "proxy":
                with urlopen(proxied.replace("/v1", "/metrics")) as page:
                    used = re.search(rb"\nprocess_resident_memory_bytes (\S+)", page.read())
                megabytes = float(used[1]) / 2**20
        printed.seek(0)
        return float(printed.read()), megabytes


def main():
    heading("A tenth of the runs, and all of them")
    time_commands(lambda every: islice(lines(), 0, None, every), (10, 1))
    heading("One run of 1,000 steps, and of 10,000")
    time_commands(one_long_run, STEPS)
    heading("A call after 1,000 steps and after 10,000, with careful, ten rules and a log")
    from instant import instant_server

    with instant_server() as server:
        for way, api in WAYS:
            times = (calls_in_a_process(way, api, steps, server) for steps in STEPS)
            compare(f"{way}, {api}", *times)


if __name__ == "__main__":
    match sys.argv[2:]:
        case [way, api, steps, url, config]:
            time_calls(way, api, int(steps), url, config)
        case [program]:
            against(program)
        case _:
            main()
