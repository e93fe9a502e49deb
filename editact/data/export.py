"""`editact export`: runs as training rows. All its files are written, or none."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.errors import InputError, suggest
from editact.core.jsonio import Json
from editact.core.messages import BYTES_PER_TOKEN
from editact.core.progress import show_status
from editact.data.rows import Rows
from editact.data.selection import Filters, balanced, held_back, selected
from editact.data.sources import Source, sources_in
from editact.data.targets import beside, writing
from editact.data.world_rows import WorldRows
from editact.io.files import replacing
from editact.io.redaction import redact_all, scrub
from editact.records.labels import Labelled
from editact.reports.tables import Table

KINDS = ("rft", "judge", "revision", "runs", "world")
HELD_OUT_SHARE = 0.2


class Options(NamedTuple):
    """How rows are made. `validation` is a share of the tasks, and `held_out` a count of rows."""

    per_turn: bool = False
    reasoning_field: str = "reasoning_content"
    max_tokens: int | None = None
    balance: bool = False
    validation: float = 0
    held_out: int | None = None
    benchmark: bool = False


def kinds_in(formats: str) -> list[str]:
    """Read `--format`. Training rows of several kinds may share a file."""
    kinds = list(dict.fromkeys(each.strip().lower() for each in formats.split(",")))
    for kind in kinds:
        if kind not in (*KINDS, "atif"):
            raise InputError(f"unknown format {kind!r}; {suggest(kind, (*KINDS, 'atif'))}")
    if "atif" in kinds and len(kinds) > 1:
        raise InputError("atif cannot share a file with another format")
    return kinds


class Export:
    """Rows wait in a temporary file, so that balancing needs only their keys in memory."""

    def __init__(
        self, kinds: Sequence[str], settings: Settings, filters: Filters, options: Options
    ) -> None:
        if options.held_out and ("judge" not in kinds or settings.profile == "compact"):
            raise InputError("--held-out needs --format judge, and the shared or the aewm profile")
        if filters.unverified and {"rft", "revision"} & set(kinds):
            raise InputError("rft and revision take verified runs only; --format runs takes any")
        if options.benchmark and list(kinds) != ["world"]:
            raise InputError("--benchmark needs --format world, alone")
        self._kinds, self._settings, self._options = kinds, settings, options
        self._filters = filters._replace(
            unverified=filters.unverified or set(kinds) <= {"runs", "world"}
        )
        self._dropped = Counter[str]()
        self._rows = Rows(settings, options.reasoning_field, self._dropped)
        self._world = WorldRows(settings, self._dropped)
        self._written = Counter[tuple[str, str, str]]()
        self._read = self._kept = 0

    def write(self, folders: Sequence[Path], out: Path) -> None:
        """Write the rows, and beside them any validation and held-out rows, and the data card."""
        options, self._read = self._options, len(folders)
        sources = sources_in(folders, self._settings)
        sources = selected(sources, self._filters, self._dropped)
        self._kept = len(sources)
        apart = (
            held_back(sources, options.validation or HELD_OUT_SHARE * bool(options.held_out))
            if sources
            else set()
        )
        with writing(out), tempfile.TemporaryFile() as spool, ExitStack() as files:
            strata, candidates = self._spooled(sources, apart, spool)
            train = [n for n, (split, _) in enumerate(strata) if not split]
            chosen = (
                balanced([strata[n][1] for n in train]) if options.balance else range(len(train))
            )
            self._dropped["row: left out for balance"] += len(train) - len(chosen)
            if not chosen:
                reasons = ", ".join(f"{n:,} x {why}" for why, n in (+self._dropped).items())
                raise InputError(
                    f"there is no row to export ({reasons or 'no such turn in the runs'})"
                )
            wanted, opened = {train[n] for n in chosen}, dict[str, IO[bytes]]()

            def put(split: str, line: bytes, kind: str, domain: str) -> None:
                if (path := beside(out, split)).name not in opened:
                    opened[path.name] = files.enter_context(replacing(path))
                opened[path.name].write(line)
                self._written[path.name, kind, domain] += 1

            spool.seek(0)
            for number, (line, (split, key)) in enumerate(zip(spool, strata, strict=True)):
                if split or number in wanted:
                    put(split, line, *key[:2])
            for row in self._held_out(candidates):
                put(
                    "held-out",
                    jsonio.encode(redact_all(row, scrub)) + b"\n",
                    "benchmark",
                    row["domain"],
                )
            card = "\n\n".join([f"# {out.name}", self.about, *(t.markdown() for t in self.tables)])
            files.enter_context(replacing(beside(out, "card", ".md"))).write(f"{card}\n".encode())
        for split in ("validation", "held-out"):  # An earlier export's would overlap with this one.
            if beside(out, split).name not in opened:
                beside(out, split).unlink(missing_ok=True)

    @property
    def about(self) -> str:
        """What the rows are."""
        text = f"Runs kept: {self._kept:,} of {self._read:,}. Likely secrets are redacted."
        return text + " The judge's labels are model-labelled." * ("judge" in self._kinds)

    @property
    def tables(self) -> list[Table]:
        """The rows in each file, and the count that each filter dropped."""
        rows = [[*key, f"{count:,}"] for key, count in sorted(self._written.items())]
        dropped = [[reason, f"{count:,}"] for reason, count in self._dropped.items() if count]
        note = "A turn under `loss` stays in its row as context."
        return [
            Table("Rows", ["File", "Kind", "Domain", "Rows"], rows),
            Table("Dropped", ["Filter", "Count"], dropped or [["nothing", "0"]], note),
        ]

    def _spooled(
        self, sources: Sequence[Source], apart: set[str], spool: IO[bytes]
    ) -> tuple[list[tuple[str, tuple[str, str, str]]], list[tuple[Json, Labelled]]]:
        strata, candidates, most = [], [], self._options.max_tokens
        for number, source in enumerate(sources):
            show_status(f"exporting run {number + 1:,} of {len(sources):,}")
            split = "validation" * (source.run.task_key in apart)
            for row, found in self._rows_of(source):
                line = jsonio.encode(redact_all(row, scrub)) + b"\n"
                if most and len(line) // BYTES_PER_TOKEN > most:
                    self._dropped[f"row: over {most:,} tokens, by estimate"] += 1
                    continue
                spool.write(line)
                strata.append((split, (row["kind"], row["domain"], row.get("label", ""))))
                candidates += [(row, found)] if found and split and self._options.held_out else []
        return strata, candidates

    def _rows_of(self, source: Source) -> Iterator[tuple[Json, Labelled | None]]:
        for kind in self._kinds:
            if kind == "judge":
                yield from self._rows.of_the_judge(source)
            elif kind == "revision":
                yield from ((row, None) for row in self._rows.of_the_reviser(source))
            elif kind == "world":
                rows = self._world.of(source, self._options.benchmark, self._options.per_turn)
                yield from ((row, None) for row in rows)
            else:
                rows = self._rows.of_the_actor(source, kind, self._options.per_turn)
                yield from ((row, None) for row in rows)

    def _held_out(self, candidates: list[tuple[Json, Labelled]]) -> list[Json]:
        if not self._options.held_out:
            return []
        from editact.data.annotator import Annotator
        from editact.data.held_out import Candidate, benchmark_rows

        given = [Candidate(*each) for each in candidates]
        return benchmark_rows(
            given, self._options.held_out, Annotator(self._settings), self._dropped
        )
