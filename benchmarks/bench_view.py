"""How long `effect`, `show` and, in Chromium, `view` take on a real log, and on ten times as much.

Real runs of mini-swe-agent are reviewed in a rollout, with `careful` and ten rules. The logs are
copies of those conversations under new ids, with random outcomes.
"""

import json
import logging
import random
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice, pairwise
from pathlib import Path

import psutil
from bench_scale import ACTION, BASH, lines
from measure import TEN_RULES, heading, row, skip
from playwright.sync_api import sync_playwright

from editact import Editor, Message, Revision
from editact.records import record_outcome
from editact.records.index import INDEX_FILE
from editact.records.reader import runs_in
from editact.testing import call

CONVERSATIONS, ORIGINALS = (250, 2500), 50


def review_runs(log):
    """Each step is proposed as a native call after the real history, and ends as it did then."""
    editor = Editor(config="careful", reviser=Reviser(), rollout=0.5, rules=TEN_RULES, log=log)
    steps = 0
    for number, line in enumerate(islice(lines(), 0, 10 * ORIGINALS, 10)):
        messages = json.loads(line)["messages"]
        history = [Message.of(each["role"], each["content"]) for each in messages[:2]]
        for said, after in pairwise(messages):
            if said["role"] == "assistant" and (found := ACTION.match(said["content"])):
                turn = call("bash", {"command": found[2]}, found[1])
                editor.review(history, turn, [BASH], conversation_id=f"original-{number}")
                result = {"tool_call_id": turn["tool_calls"][0]["id"]}
                history += [Message.from_chat(turn), Message.of("tool", after["content"], **result)]
                steps += 1
    return runs_in(log), steps


def write_log(log, originals, conversations):
    chance = random.Random(0)
    for number in range(conversations):
        original = originals[number % ORIGINALS]
        run = shutil.copytree(original, log / f"{original.name}-{number}") / "run.json"
        run.write_text(json.dumps(json.loads(run.read_text()) | {"conversation_id": str(number)}))
        record_outcome(log, str(number), chance.random() < 0.5)


class Reviser:
    def revise(self, step):
        looking = Message.from_chat(call("bash", {"command": "ls"}, ""))
        return Revision(reasoning="I look first.", call=looking.calls[0])


def time_pages(page, log, paths):
    """Return each page's seconds by its name, and the server's memory."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "editact", "view", log, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[1]
            figures = {"the command, until it listens, s": time.perf_counter() - started}
            for name, path in paths.items():
                started = time.perf_counter()
                assert page.goto(url + path).ok and page.locator("a[href]").count()
                figures[f"{name}, s"] = time.perf_counter() - started
            memory = psutil.Process(server.pid).memory_info().rss / 2**20
            return figures | {"the server's memory, MB": memory}
        finally:
            page.goto("about:blank")
            server.terminate()


def time_command(name, command, log):
    """A small process starts it, since a child's peak memory counts its parent's."""
    timer = "import sys, measure; print(*measure.timed_process(sys.argv[1:]))"
    words = [sys.executable, "-c", timer, sys.executable, "-m", "editact", command, log]
    printed = subprocess.check_output(words, cwd=Path(__file__).parent)
    seconds, megabytes = map(float, printed.split())
    return {f"{name}, s": seconds, f"{name}, MB": megabytes}


def measure(page, originals, conversations):
    with tempfile.TemporaryDirectory() as log:
        write_log(Path(log), originals, conversations)
        figures = time_pages(page, log, {"the first page, with no index": ""})
        Path(log, INDEX_FILE).unlink()
        figures |= time_command("effect, with no index", "effect", log)
        pages = {"the first page": "", "the edits": "edits", "a search": "conversations?q=django"}
        pages["a conversation"] = f"conversation?run={originals[0].name}-0"
        figures |= time_pages(page, log, pages)
        return figures | time_command("effect", "effect", log) | time_command("show", "show", log)


if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
    skip("Chromium is not installed")
logging.disable(logging.WARNING)
with tempfile.TemporaryDirectory() as folder:
    originals, steps = review_runs(Path(folder))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        usual, large = (measure(page, originals, size) for size in CONVERSATIONS)
sizes = (f"{steps * size // ORIGINALS:,} decisions in {size:,}" for size in CONVERSATIONS)
heading(f"Logs of {' and of '.join(sizes)} conversations")
for name in usual:
    row(name, f"{usual[name]:.2f}, {large[name]:.2f}", f"{large[name] / usual[name]:.1f} times")
print("  Targets: a page in under 2 s, and at most 10 times.")
