"""Training sequences on disk. A row that cannot be used is named and left out, and never cut."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import datasets

from editact.core import jsonio
from editact.core.errors import InputError, ModelError
from editact.core.jsonio import Json
from editact.core.progress import show_status
from editact.reports.text import plural
from editact.trainers.examples import Tokenizing, read_rows

log = logging.getLogger("editact")

NAMED_ROWS = 5


def tokenized(files: Sequence[Path], tokenizing: Tokenizing, most: int, cache: Path) -> Any:
    """Return a data set of the sequences that have at most `most` tokens."""
    faults, kept = dict[str, str](), 0
    tokenizing.without_reasoning = 0
    with (file := cache.with_suffix(".jsonl")).open("wb") as tokens:
        for row in read_rows(files):
            show_status(f"tokenizing {row.place}")
            try:
                for example in tokenizing.examples(row):
                    if (length := len(example["input_ids"])) > most:
                        faults[row.place] = (
                            f"has {length:,} tokens, over {most:,} (train.max_length)"
                        )
                    else:
                        tokens.write(jsonio.encode(example) + b"\n")
                        kept += 1
            except ModelError as error:
                faults[row.place] = f"cannot be written: {error}"
    named = "; ".join(" ".join(each) for each in islice(faults.items(), NAMED_ROWS))
    if not kept:
        raise InputError(f"nothing is left to train on: {named or 'there is no row'}")
    if faults:
        log.warning("%s left out, whole or in part: %s", plural(len(faults), "row"), named)
    if lost := tokenizing.without_reasoning:
        hint = "train.actions: text keeps it"
        log.warning("the chat template drops the reasoning of %s; %s", plural(lost, "turn"), hint)

    def stored() -> Iterator[Json]:
        with file.open("rb") as lines:
            yield from map(jsonio.decode, lines)

    return datasets.Dataset.from_generator(stored, cache_dir=str(cache))
