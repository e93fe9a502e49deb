"""The tasks of one file, each row told by its keys from those of the other formats."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.io.json_files import located, lowered, read_records
from editact.io.tables import read_table
from editact.io.yaml_files import read_yaml
from editact.tasks.suites import (
    agentbench,
    doc2repo,
    nl2repo,
    nl2sh_alfa,
    questions,
    quick,
    spider,
    spider_release,
    swe_bench,
    swe_bench_pro,
)
from editact.tasks.task import AnyTask, Broken, Skipped, Task

log = logging.getLogger("editact")

_Reader = Callable[[Json, str], Task | Skipped]
_YAML, _JSON, _TABLE = (".yaml", ".yml"), (".json", ".jsonl"), (".csv", ".tsv")
# Each benchmark's rows are known by any of these columns. The first that fits is taken.
_REPOSITORIES = (
    ({"repo_document_content", "test_suite", "image_url"}, doc2repo.read_task),
    ({"start_instruction", "verify_cmd", "evaluation_image"}, nl2repo.read_task),
    ({"before_repo_set_cmd", "dockerhub_tag"}, swe_bench_pro.read_task),
    ({"problem_statement", "fail_to_pass"}, swe_bench.read_task),
)
# Rows with all of these keys hold data for the tasks of another file.
_COMPANION_KEYS = (spider.DATABASE_KEYS, nl2sh_alfa.TREE_KEYS)
_COLUMNS = {*questions.QUESTION_COLUMNS, *(name for marks, _ in _REPOSITORIES for name in marks)}
_HEADER = rf'(?:^|[,;\t])[" ]{{0,9}}(?:{"|".join(_COLUMNS)})[" ]{{0,9}}(?:[,;\t]|$)'


def read_file(file: Path, stem: str) -> Iterator[AnyTask | Broken]:
    """Yield a file's tasks, and warn once for each reason that rows were skipped for.

    Args:
        file: A YAML, JSON, JSONL, CSV or TSV file, perhaps gzipped.
        stem: A row with no id gets `STEM-N`, counted from 0.

    Raises:
        InputError: If the file cannot be parsed. A faulty row is yielded as `Broken`.
    """
    rows, skipped, total = _Rows(file), Counter[str](), 0
    for total, (line, record) in enumerate(_entries(file), start=1):
        task = rows.read(record, line, f"{stem}-{total - 1}")
        if isinstance(task, Skipped):
            skipped[task.reason] += 1
        elif task is not None:
            yield task
    for reason, count in skipped.most_common():
        log.warning("%s: skipped %d of %d rows, where %s", file, count, total, reason)


def holds_tasks(file: Path) -> bool:
    """Return whether a file that was found in a folder is read. A table never is."""
    return _suffix(file) in (*_YAML, *_JSON)


class _Rows:
    """Reads one file's rows, which may share a corpus, databases or file systems."""

    def __init__(self, file: Path) -> None:
        self._file, self._questions = file, questions.QuestionFile(file)
        self._with_data: tuple[tuple[Callable[[Json], bool], _Reader], ...] = (
            (spider.is_task, spider.SpiderFile(file).read),
            (spider_release.is_task, spider_release.ReleaseFile(file).read),
            (nl2sh_alfa.is_task, nl2sh_alfa.AlfaFile(file).read),
        )

    def read(self, record: Any, line: int, name: str) -> AnyTask | Broken | Skipped | None:
        """Return None for a row that is no task. `name` is for one with no id of its own."""
        try:
            with located(self._file, line):
                if not isinstance(record, dict):
                    raise ValueError(
                        "a task must be a group of keys, such as instruction and check"
                    )
                fields = lowered(record)
                if any(keys <= fields.keys() for keys in _COMPANION_KEYS):
                    return None
                for is_task, read in self._with_data:
                    if is_task(fields):
                        name = str(fields.get("id") or name).strip()
                        return read(fields, name)
                if read_row := _reader_of_rows(fields):
                    name = str(fields.get("instance_id") or name)
                    if read_row is doc2repo.read_task and doc2repo.is_another_kind(fields):
                        return Skipped("the task is one of BeyondSWE's other than Doc2Repo")
                    given = {key: value for key, value in fields.items() if value not in (None, "")}
                    return read_row(given, self._file)
                if questions.is_question(fields):
                    return self._questions.read(fields, name)
                if "evaluation" in fields:
                    return agentbench.read_task(fields, name, self._file)
                name = str(fields.get("id") or name)
                return quick.read_task(fields, name)
        except InputError as error:
            return Broken(name, str(error))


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


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix
