"""Tokenizing rows to a file. A row that is too long or cannot be rendered is left out, not cut."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import datasets

from editact.core import jsonio
from editact.core.errors import InputError, ModelError
from editact.core.progress import log, show_status
from editact.reports.text import plural
from editact.trainers.examples import RowTokenizer, read_rows

NAMED_ROWS = 5


def tokenize_files(
    files: Sequence[Path], tokenizer: RowTokenizer, max_length: int, cache: Path
) -> Any:
    """Return a data set of the sequences that have at most `max_length` tokens."""
    problems, kept, limit = dict[str, str](), 0, f"{max_length:,} (train.max_length)"
    tokenizer.without_reasoning = 0
    with (file := cache.with_suffix(".jsonl")).open("wb") as tokens:
        for row in read_rows(files):
            show_status(f"tokenizing {row.location}")
            try:
                for example in tokenizer.examples(row):
                    if (length := len(example["input_ids"])) > max_length:
                        problems[row.location] = f"has {length:,} tokens, over {limit}"
                    else:
                        tokens.write(jsonio.encode(example) + b"\n")
                        kept += 1
            except ModelError as error:
                problems[row.location] = f"cannot be written: {error}"
    named = "; ".join(" ".join(each) for each in islice(problems.items(), NAMED_ROWS))
    if not kept:
        raise InputError(f"nothing is left to train on: {named or 'there is no row'}")
    if problems:
        log.warning("%s left out, whole or in part: %s", plural(len(problems), "row"), named)
    if lost := tokenizer.without_reasoning:
        hint = "train.actions: text keeps it"
        log.warning("the chat template drops the reasoning of %s; %s", plural(lost, "turn"), hint)
    return datasets.Dataset.from_json(str(file), cache_dir=str(cache))
