"""`editact annotate`: a batch of hindsight labels, written beside copies of the runs."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from editact.batch.journal import open_journal
from editact.batch.runner import Limits, run_batch
from editact.config.settings import Settings
from editact.core.concurrency import run_sync
from editact.core.digests import digest_of
from editact.core.errors import ContextOverflowError, InputError, ModelError, describe
from editact.core.progress import show_status
from editact.core.usage import Usage, metered
from editact.data.annotator import FILTERS, PROMPTS, Annotator, Past
from editact.data.sources import Source, TurnResult, estimate, sources_in
from editact.editing.policy import Policy
from editact.records.history import final_history, turns_in
from editact.records.labels import Hindsight, write_labels
from editact.records.reader import read_events
from editact.reports.text import plural


class Annotation(TurnResult):
    """A line of `annotations.jsonl`. Its turn is the id of an event."""

    found: Hindsight | None = None


def annotate(
    folders: Sequence[Path],
    out: Path,
    settings: Settings,
    limits: Limits,
    votes: int,
    all_runs: bool,
) -> Iterator[str]:
    """Label the turns of the verified runs, or of all. Yields the lines to show, as they come."""
    sources = [each for each in sources_in(folders, settings) if all_runs or each.run.passed]
    if not sources:
        raise InputError("no run has passed a verifier; --all-runs labels the others too")
    annotator = Annotator(settings, votes)
    limits = limits.suited_to({"judge": annotator.model.endpoint})
    given = {
        "model": annotator.model.fingerprint,
        "votes": votes,
        "prompts": digest_of(*(prompt.text for prompt in PROMPTS.values())),
        "runs": {source.name: source.digest for source in sources},
    }
    with open_journal(out / "annotations.jsonl", Annotation, given) as journal:
        show_status("checking the model")
        run_sync(annotator.model.prepare())
        sizes = {name: annotator.tokens_for(job[1]) for name, job in _jobs(sources)}
        waiting = [size for name, size in sizes.items() if name not in journal.done]
        yield estimate(len(waiting) * (votes + 1), sum(waiting), annotator.model.endpoint)

        async def work(job: tuple[str, Past]) -> Annotation:
            made = Annotation(run=job[0], turn=job[1].event)
            with metered() as usage:
                try:
                    made = made.changed(found=await annotator.label(job[1]))
                except ModelError as error:
                    too_long = isinstance(error, ContextOverflowError)
                    made = made.changed(error=describe(error), own_fault=too_long)
            return made.changed(usage=usage.get("judge", Usage()))

        if stopped := run_sync(run_batch(_jobs(sources), sizes, work, journal, limits)):
            yield f"Stopped early, since {stopped}. The same command resumes."
        made = [each for each in journal if each.key in sizes]
        settled = {each.key for each in made if each.found or each.own_fault}
        unfinished = {key.rpartition(":")[0] for key in sizes.keys() - settled}
        yield from _saved(made, sources, unfinished, out)


def _jobs(sources: Sequence[Source]) -> Iterator[tuple[str, tuple[str, Past]]]:
    for source in sources:
        events, text = list(read_events(source.folder)), Policy(source.settings).text
        last = final_history(events)
        for turn in turns_in(events):
            step, place = turn.as_it_ran, len(turn.step.history)
            # After the agent compacted its history, an earlier turn's results are out of reach.
            on_the_path = [m.chat for m in last[place : place + 1]] == [turn.committed.chat]
            whole = text.with_observations(step.changed(history=last)).history
            later = whole[place + 1 :] if on_the_path else []
            past = Past(turn.event.id, text.with_observations(step), later, source.settings)
            yield f"{source.name}:{turn.event.id}", (source.name, past)


def _saved(
    made: Sequence[Annotation], sources: Sequence[Source], unfinished: set[str], out: Path
) -> Iterator[str]:
    """A run gets its labels only when it has them all, since a gap would read as a dropped turn."""
    errors = [each.error for each in made if each.error]
    if errors and len(errors) == len(made):
        raise ModelError(f"no turn could be labelled. The first error: {errors[0]}")
    by_run: dict[str, list[Hindsight]] = defaultdict(list)
    for each in sorted(made, key=lambda each: each.turn):
        by_run[each.run] += [each.found] if each.found else []
    for source in sources:
        if (copy := out / "runs" / source.name).resolve() != source.folder.resolve():
            shutil.copytree(source.folder, copy, dirs_exist_ok=True)
        if source.name not in unfinished:
            write_labels(copy, by_run[source.name])
    found = [each.found for each in made if each.found]
    kept = Counter(each.label for each in found if not each.dropped)
    dropped = Counter(each.dropped for each in found)
    shares = ", ".join(f"{count:,} {label}" for label, count in kept.most_common())
    counts = f"{plural(kept.total(), 'turn')} of {plural(len(sources), 'run')}"
    yield f"{counts} model-labelled: {shares or 'none'}."
    yield from (f"Dropped for {name}: {dropped[name]:,}" for name in FILTERS)
    if unfinished:
        yield f"Unfinished, and so saved without labels: {plural(len(unfinished), 'run')}."
    if errors:
        yield f"{plural(len(errors), 'error')}, tried again on resuming. The first: {errors[0]}"
