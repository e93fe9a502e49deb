"""A benchmark of one's own: agreed labels, sampled for diversity, and reviewed by a model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from editact.core.concurrency import run_sync
from editact.core.decisions import LABELS
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.progress import show_status
from editact.data.annotator import Annotator
from editact.data.selection import in_turns
from editact.records.labels import Labelled

AGREEING_VOTES = 3


class Candidate(NamedTuple):
    """A judge's row, and the step that it is about."""

    row: Json
    found: Labelled


def benchmark_rows(
    candidates: Sequence[Candidate], count: int, annotator: Annotator, dropped: Counter[str]
) -> list[Json]:
    """Return up to `count` rows in the benchmark's format, even over domains and labels."""
    agreed = [each for each in candidates if _is_agreed(each.found)]
    dropped["held-out: the votes did not all agree"] += len(candidates) - len(agreed)
    if not agreed:
        raise InputError(
            f"--held-out needs turns on which {AGREEING_VOTES} votes agree, among the held-back "
            "tasks; run `editact annotate` first"
        )
    strata = defaultdict(list)
    for number, each in enumerate(agreed):
        strata[each.row["domain"], each.found.label].append(number)
    run_sync(annotator.model.prepare())
    kept: list[Json] = []
    for number in in_turns([_farthest_first(members, agreed) for members in strata.values()]):
        row, found = agreed[number]
        show_status(f"reviewing the held-out set, {len(kept)} of {count}")
        if not run_sync(annotator.keeps(found.step, found.label)):
            dropped["held-out: refused in review"] += 1
            continue
        kept.append(_in_benchmark_format(row, number))
        if len(kept) == count:
            break
    return _with_core(kept)


def _is_agreed(found: Labelled) -> bool:
    votes = found.hindsight.votes if found.hindsight else ()
    return len(votes) >= AGREEING_VOTES and len(set(votes)) == 1


def _farthest_first(members: list[int], candidates: Sequence[Candidate]) -> Iterator[int]:
    """Yield next the one whose words are least like those of any before it."""
    turns = ((candidates[n].row["task"], candidates[n].found.step.proposal) for n in members)
    texts = [f"{task} {turn.thought} {[c.arguments for c in turn.calls]}" for task, turn in turns]
    vectors = HashingVectorizer(alternate_sign=False).transform(texts)
    likeness = np.zeros(len(members))
    for _ in members:
        place = int(likeness.argmin())
        yield members[place]
        likeness = np.maximum(likeness, (vectors @ vectors[place].T).toarray().ravel())
        likeness[place] = np.inf


def _in_benchmark_format(row: Json, number: int) -> Json:
    return {
        "sample_id": f"{row['run']}:{number}",
        "domain": row["domain"],
        "source_benchmark": "model-labelled",
        "messages": row["messages"][:-1],
        "gold_action_type": row["label"],
    }


def _with_core(rows: list[Json]) -> list[Json]:
    """The balanced core holds, in each domain, as many rows of each label as of the rarest."""
    counts, seen = (
        Counter((row["domain"], row["gold_action_type"]) for row in rows),
        Counter[object](),
    )
    for row in rows:
        seen[stratum := (row["domain"], row["gold_action_type"])] += 1
        row["balanced_core"] = seen[stratum] <= min(counts[row["domain"], each] for each in LABELS)
    return rows
