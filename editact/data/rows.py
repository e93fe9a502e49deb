"""Training rows: chats in which `weight` says which of the assistant's turns carry loss."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

from editact.config.endpoints import named_world_model
from editact.config.settings import Settings
from editact.core.decisions import Revision, Step
from editact.core.folding import fold
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolSpec
from editact.core.protocols import Request
from editact.data.sources import Source
from editact.data.tool_schemas import inferred
from editact.editing.judges.actions import looks_failed
from editact.editing.parts import PROFILES
from editact.editing.policy import Policy
from editact.editing.profiles.aewm import is_aewm
from editact.editing.profiles.base import Profile
from editact.editing.prompt_files import PromptFiles
from editact.models.local.templating import for_template
from editact.models.role import DEFAULT_CONTEXT_TOKENS, HISTORY_SHARE
from editact.records.history import Turn, chains_in
from editact.records.labels import Hindsight, Labelled, labelled, read_labels
from editact.records.reader import read_events

FORMAT_VERSION = 1


class Rows:
    """Makes a run's rows of each kind, and counts in `dropped` what it leaves out."""

    def __init__(self, settings: Settings, reasoning_field: str, dropped: Counter[str]) -> None:
        self._field, self._dropped = reasoning_field, dropped
        self._prompts, self._profiles = PromptFiles(settings.prompts), dict[int, Profile]()
        world = (settings.judge, settings.world_model)
        aewm = is_aewm(settings.judge.model or named_world_model(settings))
        self._profile_name = settings.profile.replace("auto", "aewm" if aewm else "shared")
        context = next(
            filter(None, (each.context_tokens for each in world)), DEFAULT_CONTEXT_TOKENS
        )
        self._room = int(context * HISTORY_SHARE)

    def of_the_actor(self, source: Source, kind: str, per_turn: bool) -> Iterator[Json]:
        """Yield the committed history, once for each stretch that the agent did not rewrite."""
        labels = read_labels(source.folder) or {}
        for turns, history in chains_in(read_events(source.folder)):
            by_message = {id(turn.committed): turn for turn in turns}
            chats = [
                self._chat(history[n:], by_message.get(id(message)), labels, kind)
                for n, message in enumerate(history)
            ]
            messages = [chat for chat in chats if chat]
            tools = turns[-1].step.tools or inferred(c for m in history for c in m.calls)
            ends = [n + 1 for n, message in enumerate(messages) if message.get("weight")]
            for end in ends if per_turn else ends and [len(messages)]:
                before = [m | {"weight": 0} if "weight" in m else m for m in messages[: end - 1]]
                shown = [*before, messages[end - 1]] if per_turn else messages
                yield self._row(source, kind, turns[-1].step, shown, tools)

    def of_the_judge(self, source: Source) -> Iterator[tuple[Json, Labelled]]:
        """Yield a row for each labelled turn, in the prompt that an `Editor` would send."""
        profile, labels = self._profile(source), read_labels(source.folder)
        for turn in (turn for turns, _ in chains_in(read_events(source.folder)) for turn in turns):
            if (found := labelled(turn, labels)) is None:
                self._dropped["turn: no label"] += 1
                continue
            step = self._as_shown(found.step, source)
            subjects, own = profile.subjects(step), turn.event.decision.verdicts
            answers = [(found.label, found.reasoning)] * len(subjects)
            if found.hindsight is None and len(own) == len(subjects):
                answers = [(verdict.label or found.label, verdict.reason) for verdict in own]
            elif not subjects or (len(subjects) > 1 and found.label != "exploratory"):
                # The label is the turn's, and the judge is asked about a call.
                self._dropped[f"turn: {'several calls' if subjects else 'never judged'}"] += 1
                continue
            for subject, (label, reason) in zip(subjects, answers, strict=True):
                asked, answer = profile.judge_request(step, subject), profile.answer(label, reason)
                row = self._asked(source, "judge", step, asked, answer) | {"label": label}
                yield row, found._replace(step=step)

    def of_the_reviser(self, source: Source) -> Iterator[Json]:
        """Yield a row for each revision that led to progress."""
        profile, labels = self._profile(source), read_labels(source.folder)
        for turns, history in chains_in(read_events(source.folder)):
            for turn in filter(_is_revised, turns):
                if not _made_progress(turn, history, labels):
                    self._dropped["turn: the revision made no progress"] += 1
                    continue
                step, ours = self._as_shown(turn.step, source), turn.committed
                revision = Revision(reasoning=ours.reasoning, reply=ours.text)
                if ours.calls:
                    revision = Revision(reasoning=ours.reasoning or ours.text, call=ours.calls[0])
                answer = profile.written_revision(revision, step)
                yield self._asked(source, "revision", step, profile.revise_request(step), answer)

    def _chat(
        self, onward: Sequence[Message], turn: Turn | None, labels: dict[int, Hindsight], kind: str
    ) -> Json | None:
        """Write the first of these messages. A call that got no result would break any template."""
        message, *later = onward[: len(onward[0].calls) + 2]
        if message.role != "assistant":
            return for_template(message, self._field)
        results = [m.chat.get("tool_call_id") for m in takewhile(lambda m: m.role == "tool", later)]
        if later and len(results) < len(message.calls):
            self._dropped["call: no result"] += len(message.calls) - len(results)
            if not (calls := [call for call in message.calls if call.id in results]):
                return None
            message = Message.of("assistant", message.text, calls, reasoning=message.reasoning)
        if turn and _is_revised(turn) and message.calls:
            message = Message.of(
                "assistant", "", message.calls, reasoning=message.reasoning or message.text
            )
        fault = None if turn is None or kind == "runs" else _no_loss_because(turn, labels)
        self._dropped.update([f"loss: {fault}"] * bool(fault))
        return for_template(message, self._field) | {"weight": int(bool(turn) and not fault)}

    def _profile(self, source: Source) -> Profile:
        if (key := id(source.settings)) not in self._profiles:
            self._profiles[key] = PROFILES[self._profile_name](source.settings, self._prompts)
        return self._profiles[key]

    def _as_shown(self, step: Step, source: Source) -> Step:
        step = Policy(source.settings).text.with_observations(step)
        return step.changed(history=fold(step.history, self._room))

    def _asked(
        self, source: Source, kind: str, step: Step, asked: Request, answer: Message
    ) -> Json:
        messages = [for_template(message, self._field) for message in (*asked.messages, answer)]
        for message in (message for message in messages if message["role"] == "assistant"):
            message["weight"] = int(message is messages[-1])
        about = {"profile": self._profile_name, "calls_tools": asked.tool_choice != "none"}
        return self._row(source, kind, step, messages, asked.tools) | about

    def _row(
        self, source: Source, kind: str, step: Step, messages: list[Json], tools: Sequence[ToolSpec]
    ) -> Json:
        return {
            "version": FORMAT_VERSION,
            "kind": kind,
            "domain": self._profile(source).domain(step),
            "task": source.run.task_key[:200],
            "run": source.name,
            "messages": messages,
            "tools": [tool.chat for tool in tools if tool.is_function],
            "calls_tools": True,
            "profile": "",
            "label": "",
        }


def _is_revised(turn: Turn) -> bool:
    return turn.event.decision.intervention == "rewrite" and turn.event.author == "reviser"


def _no_loss_because(turn: Turn, labels: dict[int, Hindsight]) -> str | None:
    decision, hindsight = turn.event.decision, labels.get(turn.event.id)
    if decision.label == "noisy" and decision.intervention != "rewrite":
        return "judged noisy, and not rewritten"
    if hindsight and hindsight.label == "noisy" and not hindsight.dropped:
        return "noisy in hindsight"
    return "broken arguments" if any(c.values is None for c in turn.committed.calls) else None


def _made_progress(turn: Turn, history: list[Message], labels: dict[int, Hindsight] | None) -> bool:
    """Hindsight says so if the run has it. Otherwise the result must not look like an error."""
    if labels is not None:
        found = labelled(turn, labels)
        return found is not None and found.label != "noisy"
    place = len(turn.step.history) + 1
    return any(not looks_failed(message.text) for message in history[place : place + 1])
