"""Write unfinished folders with whichever `editact` is importable, and resume them.

`written/7bd2265/` is this script's output on that release. At each release, add a folder beside
it and keep the old ones, which later releases must resume too:

    python tests/released/folders.py write tests/released/written/VERSION

With `PYTHONPATH` set to another checkout, that one writes. Each batch has two items. The first
mentions `FINISHED` and the second `UNFINISHED`, and the command is killed when it first asks a
model about the second.
"""

import contextlib
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from typer.testing import CliRunner

import editact
from editact.cli import app
from editact.testing import ScriptedServer, call, verdict

FINISHED, UNFINISHED = "walnut", "quince"
# These stand in the stored files for what differs between machines.
URL, PATH_DIGEST = "http://scripted-server/v1", "PATH_DIGEST"
RUNS = f"inputs/{FINISHED} inputs/{UNFINISHED}"
# Each batch's folder, and its command.
BATCHES = {
    "compare": "compare inputs/tasks.yaml --strategies react,editact,best2-step",
    "compare-questions": "compare inputs/questions.jsonl",
    "collect": "collect inputs/tasks.yaml --samples 1",
    "replay": f"replay {RUNS}",
    "replay-revise": f"replay {RUNS} --revise",
    "replay-chats": "replay inputs/chats.jsonl",
    "annotate": f"annotate {RUNS} --all-runs --votes 1",
    "bench-judge-steps": "bench judge inputs/chats.jsonl",
    "bench-judge-prompts": "bench judge inputs/judge_rows.jsonl",
    "bench-world-infer": "bench world infer --data-dir inputs/world_test.jsonl",
    "bench-world-judge": "bench world judge --predictions inputs/predictions.jsonl",
}
TOOLS = [{"type": "function", "function": {"name": "execute_bash", "parameters": {}}}]
WRONG, RIGHT = {"command": "touch WRONG"}, {"command": "touch done"}


def actor(request):
    offered = [tool["function"]["name"] for tool in request.body.get("tools", ())]
    if "execute_bash" in offered and request.body["messages"][-1]["role"] != "tool":
        return call("execute_bash", WRONG, "I will guess.")
    return call("finish", {"answer": "yes"})


def judge(request):
    label = "noisy" if b"WRONG" in request.content else "critical"
    return verdict(label, "It follows from the task. <aligned>yes</aligned>")


def grader(_):
    scores = dict.fromkeys(("format", "factuality", "consistency", "realism", "quality"), 5)
    grade = json.dumps({"strengths": [], "weaknesses": [], "scores": scores})
    return f"<final_evaluation>{grade}</final_evaluation>\n<correct>yes</correct>"


SCRIPTS = {
    "actor": actor,
    "judge": judge,
    "reviser": lambda _: call("execute_bash", RIGHT, "The task names the file."),
    "selector": lambda _: "<choice>1</choice>",
    "simulator": lambda _: "<predicted_observation>a.txt</predicted_observation>",
    "grader": grader,
}


def resume(written, folder, name):
    """Copy `written` to `folder`, resume one batch there in this process, and say what happened."""
    with ScriptedServer(**SCRIPTS) as server:
        shutil.copytree(written, folder)
        replace_in_files(folder, URL, server.url)
        replace_in_files(folder, PATH_DIGEST, path_digest(folder))
        with contextlib.chdir(folder):
            result = CliRunner().invoke(app, arguments(name))
    asked = b"".join(request.content for request in server.requests())
    return {
        "failure": result.exit_code and f"{result.exception!r}\n{result.output}",
        "asked_about": [word for word in (FINISHED, UNFINISHED) if word.encode() in asked],
    }


def review_in_log(server, log, history):
    """Review one more turn of the logged conversation."""
    editor = editact.Editor(log=log, **server.settings)
    return editor.review(history, call("execute_bash", WRONG), TOOLS, conversation_id="ticket")


def arguments(name):
    return [*shlex.split(BATCHES[name]), "--out", name, "--concurrency=1", "--config=config.yaml"]


def path_digest(folder):
    """An imported run's name holds a digest of its log's absolute path."""
    return hashlib.sha256(bytes((folder / "inputs/chats.jsonl").resolve())).hexdigest()[:10]


def replace_in_files(folder, old, new):
    for file in folder.rglob("*.*"):
        if file.is_file() and old in (text := file.read_text()):
            file.write_text(text.replace(old, new))


def write(folder):
    """Run each command until its first request about the second item, and kill it there."""
    process = kill_at = None

    def killing(script):
        def answer(request):
            if kill_at and kill_at.encode() in request.content:
                process.kill()
                process.wait()
            return script(request)

        return answer

    def run(*words, until=None):
        nonlocal process, kill_at
        variables = {"PYTHONPATH": str(Path(editact.__file__).parents[1]), "TMPDIR": scratch}
        command, kill_at = [sys.executable, "-m", "editact", *words], until
        process = subprocess.Popen(command, cwd=folder, env=os.environ | variables)
        assert process.wait() == (-9 if until else 0), words

    scripts = {name: killing(script) for name, script in SCRIPTS.items()}
    with ScriptedServer(**scripts) as server, tempfile.TemporaryDirectory() as scratch:
        write_inputs(folder, server.settings | {"sandbox": {"kind": "local"}})
        config = "--config=config.yaml"
        for word in (FINISHED, UNFINISHED):
            run("run", task(word), f"--out=inputs/{word}", config)
        run("run", task(FINISHED), "--out=run", config, until="tool_call_id")
        run(*shlex.split(BATCHES["bench-world-infer"]), "--out", scratch, config)
        shutil.copy(Path(scratch, "predictions.jsonl"), folder / "inputs")
        for name in BATCHES:
            run(*arguments(name), until=UNFINISHED)
        with contextlib.chdir(folder):
            review_in_log(server, "log", [{"role": "user", "content": task(FINISHED)}])
    for lock in folder.rglob("*.lock"):
        lock.unlink()
    replace_in_files(folder, server.url, URL)
    replace_in_files(folder, path_digest(folder), PATH_DIGEST)


def task(word):
    return f"Make the file done, for the {word}."


def write_inputs(folder, settings):
    def rows(word):
        question = {"role": "user", "content": task(word)}
        turn = call("execute_bash", WRONG)
        result = {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": "ok"}
        return {
            "questions.jsonl": {
                "id": word,
                "question": f"Is a {word} edible?",
                "answer": "yes",
                "answer_type": "Single Answer",
                "context": [["Food", ["It is edible."]]],
            },
            "chats.jsonl": {
                "messages": [question, turn, result],
                "tools": TOOLS,
                "step_labels": {"1": -1},
            },
            "judge_rows.jsonl": {
                "sample_id": word,
                "domain": "terminal",
                "source_benchmark": "own",
                "messages": [{"role": "system", "content": "Judge."}, question],
                "gold_action_type": "critical",
            },
            "world_test.jsonl": {"task": "terminal", "prompt": f"ls {word}", "response": "a.txt"},
        }

    words, inputs = (FINISHED, UNFINISHED), folder / "inputs"
    inputs.mkdir(parents=True)
    for name in rows(FINISHED):
        (inputs / name).write_text("".join(json.dumps(rows(word)[name]) + "\n" for word in words))
    checked = {"files": {"a.txt": "a"}, "setup": "true", "check": "test -f done"}
    tasks = [{"id": w, "instruction": task(w), "solution": "touch done"} | checked for w in words]
    (inputs / "tasks.yaml").write_text(yaml.safe_dump({"tasks": json.loads(json.dumps(tasks))}))
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder]:
            write(Path(folder).resolve())
        case ["resume", written, folder, *names]:
            outcomes = {name: resume(written, Path(folder, name), name) for name in names}
            print(json.dumps({"package": editact.__file__, "outcomes": outcomes}))
        case _:
            sys.exit("usage: folders.py write FOLDER | resume WRITTEN FOLDER BATCH...")
