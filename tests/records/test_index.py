"""The index follows the records, and `prune` bounds them."""

import json
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from editact.records import index, read_run, record_outcome
from editact.records.index import INDEX_FILE, read_index
from editact.records.reader import runs_in
from tests.helpers import TOOLS, bash, result
from tests.rollout.traffic import WRONG, edited, editor_at, names, talk
from tests.scripted import cli

DAY_SEC = 24 * 3600


@pytest.fixture
def log(tmp_path):
    edited(editor_at(tmp_path / "log", rollout=0.5), names(6))
    record_outcome(tmp_path / "log", "ticket-0", 1)
    return tmp_path / "log"


def ids_in(log):
    return sorted({run.conversation_id for run in read_index(log).runs})


def from_a_later_release(file):
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    "damage",
    [lambda file: file.unlink(), lambda file: file.write_bytes(b"x" * 9999), from_a_later_release],
)
def test_the_index_is_rebuilt_from_the_records(log, damage):
    before = read_index(log)
    damage(log / INDEX_FILE)
    assert read_index(log) == before and len(before.runs) == 6 and len(before.outcomes) == 1


def test_only_what_changed_is_read_again(log, monkeypatch):
    read_index(log)
    read, rows_of_run = [], index.rows_of_run
    monkeypatch.setattr(index, "rows_of_run", lambda run: read.append(run) or rows_of_run(run))
    shutil.rmtree(runs_in(log)[0])
    talk(editor_at(log), "ticket-5", [bash("ls")])
    contents = read_index(log)
    assert len(read) == 1 and sorted(run.steps for run in contents.runs) == [1, 1, 1, 1, 2]


def test_readers_at_the_same_time_double_nothing(log):
    with ThreadPoolExecutor(6) as pool:
        assert {len(each.runs) for each in pool.map(read_index, [log] * 6)} == {6}


def test_a_damaged_run_is_left_out_and_named(log):
    (runs_in(log)[0] / "events.jsonl").write_text("not JSON\n{}\n")
    (warning,) = json.loads(cli("effect", log, "--json").stdout)["warnings"]
    assert "1 of the records cannot be read" in warning and len(read_index(log).runs) == 5


def test_show_finds_a_conversation_by_its_id(log):
    assert "ticket-3 in " in cli("show", log).stdout
    (line,) = cli("show", log, "--conversation", "ticket-0", "--json").stdout.splitlines()
    assert (json.loads(line)["conversation_id"], json.loads(line)["reward"]) == ("ticket-0", 1)
    assert json.loads(cli("show", log, "--json").stdout)["labels"] == {"noisy": 6, "unjudged": 0}
    assert "no conversation has the id 'x'" in cli("show", log, "--conversation", "x").stderr


def test_prune_moves_idle_conversations_with_their_outcomes(log, tmp_path, monkeypatch):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3 * DAY_SEC)
    assert "Deleted 0 conversations" in cli("prune", log, "--days", 4).stdout
    printed = cli("prune", log, "--days", 2, "--to", archive := tmp_path / "old").stdout
    assert "Moved 6 conversations" in printed and ids_in(archive) == names(6)
    assert read_run(runs_in(archive)[0]).reward == 1
    assert not [file for file in log.rglob("*.json*") if file.is_file()]


def test_prune_takes_the_idlest_first_and_a_live_conversation_keeps_its_arm(log):
    editor = editor_at(log, rollout=0.5)
    before = edited(editor, names(6)[::-1])
    size = sum(file.stat().st_size for run in runs_in(log) for file in run.iterdir())
    cli("prune", log, "--megabytes", size / 1e6 * 0.4)
    assert ids_in(log) == names(2)
    assert edited(editor_at(log, rollout=1), names(6)) == before
    history = [{"role": "user", "content": "Fix it."}, WRONG, result(WRONG, "a")]
    editor.review(history, bash("ls"), TOOLS, conversation_id="ticket-5")
    assert ids_in(log) == names(6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [((), "give --days, --megabytes or both"), (("--days", 0, "--to", "old"), "lies in the log")],
)
def test_prune_refuses_bad_input_and_takes_nothing(log, flags, cause):
    assert cause in cli("prune", ".", *flags, cwd=log).stderr and ids_in(log) == names(6)


def test_prune_never_deletes_runs_that_are_not_a_logs(log):
    file = runs_in(log)[0] / "run.json"
    file.write_text(file.read_text().replace('"logged"', '"finished"'))
    assert "not a decision log" in cli("prune", log, "--days", 0).stderr and len(ids_in(log)) == 6
