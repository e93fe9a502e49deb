"""Finding a suite by its name or path, and telling its format."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from editact.core.errors import InputError, describe, suggest
from editact.core.files import exists, expanded, shipped
from editact.core.jsonio import Json
from editact.core.stored import located, lowered, read_records
from editact.core.tables import read_table
from editact.core.yamlio import read_yaml
from editact.editing.policy import matches
from editact.evaluation.suites import (
    agentbench,
    doc2repo,
    fiction,
    harbor,
    nl2repo,
    questions,
    quick,
    small,
    swe_bench,
    swe_bench_pro,
)
from editact.evaluation.task import AnyTask, Broken, Task

SHIPPED = ("starter", "starter-search", "starter-swe", "fiction", *small.NAMES)
MAX_DEPTH = 4
_YAML, _JSON, _TABLE = (".yaml", ".yml"), (".json", ".jsonl"), (".csv", ".tsv")
# Each benchmark's rows are known by any of these columns. The first that fits is taken.
_REPOSITORIES = (
    ({"repo_document_content", "test_suite", "image_url"}, doc2repo.read_task),
    ({"start_instruction", "verify_cmd", "evaluation_image"}, nl2repo.read_task),
    ({"before_repo_set_cmd", "dockerhub_tag"}, swe_bench_pro.read_task),
    ({"problem_statement", "fail_to_pass"}, swe_bench.read_task),
)
_COLUMNS = {*questions.QUESTION_COLUMNS, *(name for marks, _ in _REPOSITORIES for name in marks)}
_HEADER = rf'(?:^|[,;\t])[" ]{{0,9}}(?:{"|".join(_COLUMNS)})[" ]{{0,9}}(?:[,;\t]|$)'


def read_suite(name: str, patterns: Sequence[str] = ()) -> list[AnyTask | Broken]:
    """Read a suite's tasks, or only those whose ids fit a shell-style pattern."""
    found = _named(name)
    if not found:
        raise InputError(f"{name}: there is no task in it")
    ids = Counter(task.id for task in found)
    if twice := [each for each, count in ids.items() if count > 1]:
        raise InputError(f"{name}: two tasks have the id {twice[0]!r}")
    for pattern in patterns:
        if not any(matches(each, (pattern,)) for each in ids):
            raise InputError(f"no task is named {pattern!r}; {suggest(pattern, ids):.300}")
    return [task for task in found if not patterns or matches(task.id, tuple(patterns))]


def is_suite(name: str) -> bool:
    """Whether a name is that of a file, a folder or a suite of ours."""
    generated = small.is_named(name) or bool(fiction.NAME.fullmatch(name))
    return generated or name.lower() in SHIPPED or exists(expanded(name))


def _named(name: str) -> Sequence[AnyTask | Broken]:
    if not is_suite(name):
        raise InputError(f"{name}: no such file, folder or suite; {suggest(name, SHIPPED)}")
    if not exists(path := expanded(name)):
        if small.is_named(name):
            return small.read_tasks(name)
        if invented := fiction.NAME.fullmatch(name):
            return fiction.questions(int(invented[1] or 0))
        path = shipped("sandboxes") / name.lower()
    return list(_in_folder(path, path) if path.is_dir() else _in_file(path, _stem(path)))


def _in_folder(folder: Path, root: Path) -> Iterator[AnyTask | Broken]:
    """Harbor's tasks are folders, and files beside those are not suites."""
    inside = folder.relative_to(root)
    if _is_harbor_task(folder):
        name = inside.as_posix() if inside.parts else folder.resolve().name
        try:
            yield harbor.read_task(folder, name)
        except (InputError, OSError) as error:
            yield Broken(name, describe(error))
        return
    entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    only_folders = any(map(_is_harbor_task, entries))
    for entry in entries:
        if entry.is_dir() and len(inside.parts) < MAX_DEPTH:
            yield from _in_folder(entry, root)
        elif not only_folders and _suffix(entry) in (*_YAML, *_JSON):
            yield from _in_file(entry, (inside / _stem(entry)).as_posix())


def _in_file(file: Path, stem: str) -> Iterator[AnyTask | Broken]:
    asked = questions.QuestionFile(file)
    for number, (line, record) in enumerate(_entries(file)):
        name = f"{stem}-{number}"
        try:
            with located(file, line):
                if not isinstance(record, dict):
                    raise ValueError(
                        "a task must be a group of keys, such as instruction and check"
                    )
                task: AnyTask
                fields = lowered(record)
                if read_row := _reader_of_rows(fields):
                    name = str(fields.get("instance_id") or name)
                    if read_row is doc2repo.read_task and doc2repo.is_another_kind(fields):
                        continue
                    task = read_row({k: v for k, v in fields.items() if v not in (None, "")}, file)
                elif questions.is_question(fields):
                    task = asked.read(fields, name)
                elif "evaluation" in fields:
                    task = agentbench.read_task(fields, name, file)
                else:
                    name = str(fields.get("id") or name)
                    task = quick.read_task(fields, name)
        except InputError as error:
            yield Broken(name, str(error))
        else:
            yield task


def _entries(file: Path) -> Iterator[tuple[int, Any]]:
    if _suffix(file) in _YAML:
        values, lines = read_yaml(file, list_key="tasks")
        if values.keys() - {"tasks"} or not isinstance(values.get("tasks", []), list):
            raise InputError(f"{file}:1: a suite is a list of tasks, bare or under `tasks`")
        yield from ((lines["tasks", n], task) for n, task in enumerate(values.get("tasks", ())))
        return
    if _suffix(file) in _TABLE:
        has_header = next(read_table(file, _HEADER), None) is not None
        # With none that is known, the first line is taken, so that the error can show it.
        for line, row in read_table(file, _HEADER if has_header else ""):
            if not _reader_of_rows(names := [name.strip().lower() for name in row]):
                with located(file, 1):
                    questions.check_columns(names)
            yield line, row
        return
    for line, record in read_records(file):
        listed = record["tasks"] if isinstance(record.get("tasks"), list) else [record]
        yield from ((line, task) for task in listed)


def _reader_of_rows(names: Collection[str]) -> Callable[[Json, Path], Task] | None:
    return next((read for marks, read in _REPOSITORIES if not marks.isdisjoint(names)), None)


def _is_harbor_task(path: Path) -> bool:
    return any((path / mark).is_file() for mark in (*harbor.MARKS, "tests/test.sh"))


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _stem(file: Path) -> str:
    return file.name.partition(".")[0]
