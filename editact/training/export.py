"""`editact export`: runs as training rows or as ATIF. All its files are written, or none."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, NamedTuple

from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.errors import InputError, failing_as, known
from editact.core.jsonio import Json
from editact.core.messages import BYTES_PER_TOKEN, REASONING_FIELDS
from editact.core.progress import log, show_status
from editact.importers import atif
from editact.importers.formats import found_at
from editact.io.extras import require
from editact.io.files import make_folder, replacing
from editact.io.json_files import write_json
from editact.io.secret_scan import Scrubber
from editact.records.labels import Labelled
from editact.records.reader import runs_at
from editact.records.side_files import read_branches
from editact.replay.past_runs import PastRun, sources_in
from editact.reports.tables import Table, markdown_page
from editact.training import selection
from editact.training.rows import Rows
from editact.training.selection import UNKNOWN_STRATEGY, Filters, RowKey, select_runs
from editact.training.trainer_rows import TRAINERS, TrainerRows
from editact.training.world_rows import WorldRows

KINDS = ("rft", "judge", "revision", "preference", "runs", "world", "atif")
HELD_OUT_SHARE = 0.2
# The kinds whose rows are about one step, and its proposal.
_OF_STEPS = {"judge", "revision", "preference"}
# The fields of a message in which chat templates look for its reasoning.
_TEMPLATE_FIELDS = ("content", *REASONING_FIELDS, "thinking")
_COMPRESSED = (".gz", ".zst", ".bz2", ".xz", ".zip")
_TABLES = (".parquet", ".pq", ".arrow", ".feather", ".csv", ".tsv", ".xlsx")


def check_target(inputs: Sequence[Path], out: Path, is_atif: bool, trainer: str | None) -> None:
    """Refuse a name that promises another format, a log that is being read, and a folder."""
    if not out.name:
        raise InputError("--out needs the name of a file")
    if trainer and out.suffix != (suffix := TRAINERS[trainer].suffix):
        raise InputError(f"{out}: --for {trainer} writes a {suffix} file; name one")
    if out.suffix.lower() in _COMPRESSED:
        raise InputError(f"{out}: an export is not compressed; name a .jsonl file")
    if out.suffix.lower() in _TABLES and not trainer:
        raise InputError(f"{out}: name a .jsonl file; only --for verl writes Parquet")
    others = (beside(out, "validation"), beside(out, "held-out"), beside(out, "card", ".md"))
    for file in (out,) if is_atif else (out, *others):
        if file.is_dir() and not is_atif:
            raise InputError(f"{file} is a folder; choose another --out")
        target = file.resolve()
        for path in inputs if file.is_file() else ():
            inside = target.is_relative_to(path.resolve())
            if runs_at(target) or (inside and target in map(Path.resolve, found_at(path).logs)):
                raise InputError(f"{file} is among the logs to read; choose another --out")


def beside(out: Path, part: str, suffix: str = "") -> Path:
    """Name a file that goes with an export, as `rows.validation.jsonl` does with `rows.jsonl`."""
    return out.with_name(f"{out.stem}.{part}{suffix or out.suffix}") if part else out


def json_line(row: Json) -> bytes:
    """Encode a row, with likely secrets redacted."""
    return jsonio.encode(Scrubber().scrubbed(row)) + b"\n"


@contextmanager
def writing(out: Path) -> Iterator[None]:
    with failing_as(InputError, f"{out}: cannot write it"):
        make_folder(out.parent)
        yield


def export_atif(folders: Sequence[Path], out: Path) -> None:
    """Write a `.json` of one run, a `.jsonl` of any number, or else a folder with a file a run."""
    trajectories, suffix = map(atif.written, folders), out.suffix.lower()
    if suffix == ".json" and len(folders) > 1:
        raise InputError(
            f"an ATIF file holds one run; for {len(folders)}, name a .jsonl or a folder"
        )
    with writing(out):
        if suffix in (".json", ".jsonl"):
            with replacing(out) as file:
                file.writelines(map(json_line, trajectories))
            return
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
            make_folder(draft := Path(scratch, "files"))
            for number, each in enumerate(trajectories, start=1):
                run = Scrubber().scrubbed(each)
                write_json(draft / f"{number}-{run['session_id']}.json", run)
            draft.rename(out)


class Options(NamedTuple):
    """How rows are made. `validation` is a share of the tasks, and `held_out` a count of rows."""

    per_turn: bool = False
    reasoning_field: str | None = None
    max_tokens: int | None = None
    balance: bool = False
    validation: float = 0
    held_out: int | None = None
    benchmark: bool = False
    trainer: str | None = None


def kinds_in(formats: str) -> list[str]:
    """Read `--format`. Training rows of several kinds may share a file."""
    named = (known("format", each.strip().lower(), KINDS) for each in formats.split(","))
    kinds = list(dict.fromkeys(named))
    for kind in {"atif", "preference"}.intersection(kinds) if len(kinds) > 1 else ():
        raise InputError(f"{kind} cannot share a file with another format")
    return kinds


def _trainer_rows(
    kinds: Sequence[str], settings: Settings, options: Options, dropped: Counter[str]
) -> TrainerRows | None:
    """Return the converter that `--for` names, if it can write what the other flags ask for."""
    if not options.trainer:
        return None
    kind, flag = TRAINERS[options.trainer], f"--for {options.trainer}"
    field, in_text = options.reasoning_field or "content", settings.train.actions == "text"
    if options.benchmark or options.held_out:
        raise InputError(f"{flag} writes rows to train on; export a benchmark without it")
    if "preference" in kinds and not kind.takes_pairs:
        raise InputError(f"{flag} has no form for preference pairs")
    if field != "content" and (in_text or not kind.takes_reasoning_field):
        cause = "train.actions: text" if in_text else flag
        raise InputError(f"with {cause}, reasoning survives only in content, not in {field}")
    if kind.suffix == ".parquet":
        require("parquet", flag, "pyarrow")
    return kind(options.per_turn, in_text, field, dropped)


class Export:
    """Writes training rows. They wait in a temporary file, so only their keys are in memory."""

    def __init__(
        self, kinds: Sequence[str], settings: Settings, filters: Filters, options: Options
    ) -> None:
        is_one_word = settings.profile in ("compact", "minimal")
        if options.held_out and ("judge" not in kinds or is_one_word):
            raise InputError("--held-out needs --format judge, and the shared or the aewm profile")
        if filters.unverified and {"rft", "revision"} & set(kinds):
            raise InputError("rft and revision take verified runs only; --format runs takes any")
        if options.benchmark and list(kinds) != ["world"]:
            raise InputError("--benchmark needs --format world, alone")
        if options.reasoning_field is not None:
            known("reasoning field", options.reasoning_field, _TEMPLATE_FIELDS)
        self._kinds, self._settings, self._options = kinds, settings, options
        unverified = filters.unverified or set(kinds) <= {"runs", "world"}
        by_proposals = bool(_OF_STEPS & set(kinds))
        self._filters = filters._replace(
            unverified=unverified, by_proposals=by_proposals, branched=set(kinds) <= _OF_STEPS
        )
        self._dropped = Counter[str]()
        self._trainer = _trainer_rows(kinds, settings, options, self._dropped)
        field = options.reasoning_field or ("content" if self._trainer else "reasoning_content")
        self._rows = Rows(settings, field, self._dropped)
        self._world = WorldRows(settings, self._dropped)
        self._written = Counter[tuple[str, str, str]]()
        self._read, self._kept, self._notes = 0, Counter[str](), list[str]()
        self._label_sources = Counter[str]()

    def write(self, folders: Sequence[Path], out: Path, notes: Sequence[str] = ()) -> None:
        """Write the rows, any validation and held-out rows, and the data card, with `notes`."""
        sources = select_runs(sources_in(folders, self._settings), self._filters, self._dropped)
        self._read, self._notes = len(folders), list(notes)
        if _OF_STEPS & set(self._kinds) and any(read_branches(each.folder) for each in sources):
            self._notes.append(
                "In branched runs, labels, revisions and pairs come from execution: "
                "both turns were played to the end."
            )
        elif "preference" in self._kinds:
            raise InputError(
                "no run has a measured step to make a pair of; run editact branch first"
            )
        self._kept.update(source.run.strategy or UNKNOWN_STRATEGY for source in sources)
        if len(self._kept) > 1:
            log.warning(
                "the rows mix the strategies %s; choose with --strategy", ", ".join(self._kept)
            )
        with writing(out), tempfile.TemporaryFile() as spool:
            keys, candidates = self._spool(sources, spool)
            spool.seek(0)
            self._write_files(out, zip(spool, keys, strict=True), self._choose(keys), candidates)

    def _write_files(
        self,
        out: Path,
        rows: Iterable[tuple[bytes, RowKey]],
        chosen: set[int],
        candidates: list[tuple[Json, Labelled]],
    ) -> None:
        trainer, longest, writers = self._trainer, 0, dict[str, Callable[[bytes], object]]()
        with ExitStack() as files:

            def put(line: bytes, split: str, kind: str, domain: str) -> None:
                if split not in writers:
                    file = files.enter_context(replacing(beside(out, split)))
                    writer = trainer.writer(file) if trainer else nullcontext(file.write)
                    writers[split] = files.enter_context(writer)
                writers[split](line)
                self._written[beside(out, split).name, kind, domain] += 1

            for number, (line, key) in enumerate(rows):
                if key.split or number in chosen:
                    put(line, key.split, key.kind, key.domain)
                    longest = max(longest, len(line) // BYTES_PER_TOKEN)
            for row in self._held_out(candidates):
                put(json_line(row), "held-out", "benchmark", row["domain"])
            others: dict[Path, bytes] = {}
            if trainer:
                advice = trainer.advice(out, len(chosen))
                self._notes.append(f"The longest row has about {longest:,} tokens. {advice}")
                splits = {beside(out, split): split in writers for split in ("", "validation")}
                others = trainer.index(splits, "preference" in self._kinds)
            others[beside(out, "card", ".md")] = markdown_page(out.name, self.about, self.tables)
            for path, data in others.items():
                files.enter_context(replacing(path)).write(data)
        for split in {"validation", "held-out"} - writers.keys():
            beside(out, split).unlink(missing_ok=True)  # An earlier one would overlap these rows.

    @property
    def about(self) -> list[str]:
        """The data card's opening paragraphs."""
        text = f"Runs kept: {self._kept.total():,} of {self._read:,}. Likely secrets are redacted."
        sources = "; ".join(f"{count:,} {name}" for name, count in self._label_sources.items())
        return [text + f" The judge's labels: {sources}." * bool(sources), *self._notes]

    @property
    def tables(self) -> list[Table]:
        """The rows in each file, and the count that each filter dropped."""
        rows = [(*key, count) for key, count in sorted(self._written.items())]
        dropped, strategies = list((+self._dropped).items()), self._kept.most_common()
        is_known = set(self._kept) != {UNKNOWN_STRATEGY}
        note = "A turn under `loss` stays in its row as context."
        return [
            Table("Rows", ["File", "Kind", "Domain", "Rows"], rows),
            Table("Dropped", ["Filter", "Count"], dropped or [("nothing", 0)], note),
            *[Table("Strategies", ["Strategy", "Runs"], strategies)] * is_known,
        ]

    def _spool(
        self, sources: Sequence[PastRun], spool: IO[bytes]
    ) -> tuple[list[RowKey], list[tuple[Json, Labelled]]]:
        """Write every row to `spool`. Returns their keys, and the candidates for `--held-out`."""
        keys, candidates = [], []
        share = self._options.validation or (HELD_OUT_SHARE if self._options.held_out else 0)
        validation = selection.validation_tasks(sources, share)
        for number, source in enumerate(sources, start=1):
            show_status(f"exporting run {number:,} of {len(sources):,}")
            split = "validation" if source.run.task_key in validation else ""
            for row, labelled in self._rows_of(source):
                for line in self._lines(row):
                    spool.write(line)
                    keys.append(RowKey(split, row["kind"], row["domain"], row.get("label", "")))
                    self._label_sources.update([labelled.origin] if labelled else [])
                    if labelled and split and self._options.held_out:
                        candidates.append((row, labelled))
        return keys, candidates

    def _lines(self, row: Json) -> Iterator[bytes]:
        """Encode a row, or a trainer's rows for it, without those over `--max-tokens`."""
        trainer, max_tokens = self._trainer, self._options.max_tokens
        for line in trainer.lines(Scrubber().scrubbed(row)) if trainer else [json_line(row)]:
            if max_tokens and len(line) // BYTES_PER_TOKEN > max_tokens:
                self._dropped[f"row: over {max_tokens:,} tokens, by estimate"] += 1
            else:
                yield line

    def _choose(self, keys: Sequence[RowKey]) -> set[int]:
        """Return the indexes of the training rows to keep."""
        train = {number: key for number, key in enumerate(keys) if not key.split}
        chosen = selection.balanced(train) if self._options.balance else set(train)
        self._dropped["row: left out for balance"] += len(train) - len(chosen)
        if not chosen:
            reasons = ", ".join(f"{n:,} x {why}" for why, n in (+self._dropped).items())
            raise InputError(f"there is no row to export ({reasons or 'no such turn in the runs'})")
        return chosen

    def _rows_of(self, source: PastRun) -> Iterator[tuple[Json, Labelled | None]]:
        per_turn = self._options.per_turn and not self._trainer  # It splits rows in its own way.
        for kind in self._kinds:
            if kind == "judge":
                yield from self._rows.judge_rows(source)
                continue
            if kind == "revision":
                rows = self._rows.reviser_rows(source)
            elif kind == "preference":
                rows = self._rows.preference_rows(source)
            elif kind == "world":
                rows = self._world.rows(source, self._options.benchmark, per_turn)
            else:
                rows = self._rows.actor_rows(source, kind, per_turn)
            yield from ((row, None) for row in rows)

    def _held_out(self, candidates: list[tuple[Json, Labelled]]) -> list[Json]:
        if not self._options.held_out:
            return []
        from editact.training.held_out import benchmark_rows

        return benchmark_rows(candidates, self._options.held_out, self._settings, self._dropped)
