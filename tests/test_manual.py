"""The manual's commands as written, page by page, from an installed wheel: `make manual`.

One scripted model plays every role, so this proves the commands and says nothing of quality.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import yaml
from openai import OpenAI

from editact.config.settings import Settings
from editact.records.reader import runs_in
from editact.tasks.suites.find import read_suite
from editact.testing import call, say, verdict
from editact.view.source import mark_edit
from tests import scripted
from tests.helpers import ROOT, TASK, TOOLS, bash, prompt_of, refusal, result
from tests.judge_bench import rows
from tests.pages import PAGES, commands_on, save_files
from tests.rollout.traffic import editor_at, talk
from tests.training.runs import kept, record
from tests.world.scripted import graded, predicted

pytestmark = [pytest.mark.manual, pytest.mark.timeout(3600)]

UV = Path(sys.executable).with_name("uv")
LOCAL_URL = r"http://localhost:\d+/v1"
# What these commands need is not here. Each has tests of its own.
NOT_HERE = {
    r"^editact exec": "a coding agent",
    r"--config aewm-(vllm|rft)": "a GPU",
    r"benchmarks/(smol|outside)\.yaml": "llama.cpp's server",
    r"judge_predictions\.json": "AgentProcessBench's data",
}
SOLUTIONS = {task.instruction: task.solution.script.code for task in read_suite("starter")}
SMALL = {
    "train": {"batch_size": 1, "group_size": 2, "max_new_tokens": 16, "max_steps": 2},
    "budget": {"seconds": 10},
}


def model(request):
    if not (messages := request.body.get("messages")):
        return refusal("messages is required")
    prompt = prompt_of(request)
    for sign, reply in {
        "<keep>": "<keep>yes</keep>",
        "<aligned>": verdict("critical", "<aligned>yes</aligned>"),
        "<final_evaluation>": graded(4),
        "<predicted_observation>": predicted("port 7"),
        "<candidate ": "<choice>1</choice>",
        "<your_role>reviser": bash("ls", "I look first."),
        "<your_role>judge": scripted.judge(request),
    }.items():
        if sign in prompt:
            return reply
    tools = [tool["function"] for tool in request.body.get("tools", ())]
    if not tools:
        return verdict("critical", "It is needed.")
    done = sum(message["role"] == "tool" for message in messages)
    if tools[0]["name"] == "search_api" and not done:
        return call("search_api", {"query": "town"}, "I search first.")
    if "command" not in tools[0]["parameters"].get("properties", {}) or done > 1:
        return say(messages[-1]["content"])
    task = next(message["content"] for message in messages if message["role"] == "user")
    command = SOLUTIONS.get(task, "touch done") if done else "ls # WRONG"
    return call(tools[0]["name"], {"command": command}, "I go on.")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([UV, "build", "-q", "--wheel", "--out-dir", folder, ROOT], check=True)
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, folder / "env"], check=True)
    wheel = f"{next(folder.glob('*.whl'))}[search,train]"
    pins = ["--constraints", ROOT / "constraints.txt", "--compile-bytecode"]
    subprocess.run([UV, "pip", "install", "-q", "-p", folder / "env", *pins, wheel], check=True)
    return folder / "env/bin"


def make_the_users_files(folder, page_text):
    """Those that the page names, and does not make itself."""
    chat = {"messages": [*TASK, turn := bash("ls # WRONG"), result(turn, "a"), say("Done.")]}
    for name in ("yesterday.jsonl", "logs/a.jsonl", "jobs/a.jsonl", ".claude/projects/a.jsonl"):
        rows.write(folder / name, [chat])
    rows.write(folder / "labelled-runs.jsonl", rows.labelled_runs(6))
    refund = call("refund", {"amount": 900})
    keyed = {"messages": [*TASK, refund, result(refund, "ok")], "reward": 0, "expected_actions": []}
    rows.write(folder / "tau2-results.json", [keyed])
    (folder / "rules.yaml").write_text("rules: [{never_run: ls}]")
    rows.write(folder / "RUC-AIBOX/AEWM-Action-Judge-Bench/rows.jsonl", rows.even_rows(9))
    turn = {"task": "terminal", "prompt": "ls", "response": "a"}
    rows.write(folder / "AgentWorldBench/terminal_test.jsonl", [turn])
    (theirs := folder / "Qwen-AgentWorld/prompts/terminal").mkdir(parents=True)
    (theirs / "judge_system_prompt.txt").write_text("End with <final_evaluation>.")
    scripted.harbor(folder).rename(folder / "terminal-bench-2")
    scripted.quick(folder).rename(folder / "my-tasks.yaml")
    for name in ("collected", "decisions"):
        if not re.search(rf"(?m)^(?!editact exec).*--(out|log) {name}\b", page_text):
            (folder / name).mkdir()
            for number in range(8):
                turns = [kept("ls", output="a.txt"), kept(f"cat {number}", "noisy", "one")]
                record(folder / name, f"Task {number}.", turns)
    if "--marked" in page_text:
        earlier = set(runs_in(folder / "decisions"))
        talk(editor_at(folder / "decisions"), "ticket-7")
        (run,) = set(runs_in(folder / "decisions")) - earlier
        mark_edit(run, 3, "good", Settings())


def ask_through_the_proxy(command, **options):
    command = f"exec {command} --port 0"
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as proxy:
        try:
            lines = iter(proxy.stderr.readline, "")
            url = next(line for line in lines if line.startswith("Serving")).split()[1]
            client = OpenAI(base_url=url, api_key="none")
            client.chat.completions.create(model="my-model", messages=TASK, tools=TOOLS)
        finally:
            proxy.terminate()


def open_the_page(command, **options):
    with subprocess.Popen(f"exec {command} --port 0", stdout=subprocess.PIPE, **options) as view:
        try:
            url = view.stdout.readline().split()[1]
            for path in ("", "edits", "view.js"):
                httpx2.get(url + path, timeout=60).raise_for_status()
        finally:
            view.terminate()


@pytest.mark.parametrize("page", [*filter(commands_on, PAGES)], ids=lambda page: page.stem)
def test_a_pages_commands_work_in_order(page, installed, serve, tmp_path):
    server = serve(**dict.fromkeys(("my-model", "gpt-5.2"), model))
    (folder := tmp_path / "work").mkdir()
    make_the_users_files(folder, page.read_text())
    save_files(page, folder)
    for config in folder.glob("*.yaml"):
        config.write_text(re.sub(LOCAL_URL, server.url, config.read_text()))
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(SMALL))
    variables = {"PATH": f"{installed}:{os.environ['PATH']}", "ACTOR_BASE_URL": server.url}
    variables |= {"ACTOR_MODEL": "my-model", "EDITACT_CONFIG": str(tmp_path / "small.yaml")}
    options = {"shell": True, "text": True, "cwd": folder, "env": os.environ | variables}
    for written in commands_on(page):
        if lack := next((v for k, v in NOT_HERE.items() if re.search(k, written)), None):
            print(f"not run, for lack of {lack}: {written}")
            continue
        command = re.sub(LOCAL_URL, server.url, written).replace(" ~/", " ")
        if command.startswith("editact view"):
            open_the_page(command, **options)
            continue
        if "editact serve" in command:
            ask_through_the_proxy(command, **options)
            assert list((folder / "decisions").iterdir())
            continue
        done = subprocess.run(command, capture_output=True, **options)
        print(f"$ {written}\n{done.stdout[-600:]}")
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr[-2000:]
        for summary in folder.glob("*/summary.json"):
            strategies = json.loads(summary.read_text())["strategies"]
            assert not any(each["errors"] for each in strategies.values())
