"""Training rows: chats in which `weight` says which of the assistant's turns carry loss."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from editact.config.endpoints import named_world_model
from editact.config.settings import Settings
from editact.core.decisions import Revision, Step
from editact.core.folding import fold
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall, ToolSpec
from editact.core.protocols import Request
from editact.editing.compose import without_text_mark
from editact.editing.judges.checks import sound_label
from editact.editing.limits import RewriteLimits
from editact.editing.parts import PROFILES
from editact.editing.profiles.aewm import is_aewm
from editact.editing.profiles.base import Profile
from editact.editing.prompt_files import PromptFiles
from editact.editing.text_mode import TextMode
from editact.models.local.templating import for_template
from editact.models.role import DEFAULT_CONTEXT_TOKENS, HISTORY_SHARE
from editact.records.history import Turn, chains_in, turns_in
from editact.records.labels import Labelled, Origin, labelled
from editact.records.reader import read_events
from editact.records.side_files import Branch, Hindsight, read_branches, read_labels, read_marks
from editact.replay.past_runs import PastRun, inferred
from editact.transcript.results import has_failed

FORMAT_VERSION = 1

Labels = dict[int, Hindsight]


class Rows:
    """Makes a run's rows of each kind, and counts in `dropped` what it leaves out."""

    def __init__(self, settings: Settings, reasoning_field: str, dropped: Counter[str]) -> None:
        self._field, self._dropped = reasoning_field, dropped
        self._prompts, self._profiles = PromptFiles(settings.prompts), dict[int, Profile]()
        aewm = is_aewm(settings.judge.model or named_world_model(settings))
        self._profile_name = settings.profile.replace("auto", "aewm" if aewm else "shared")
        context = settings.judge.context_tokens or settings.world_model.context_tokens
        self._history_tokens = int((context or DEFAULT_CONTEXT_TOKENS) * HISTORY_SHARE)

    def actor_rows(self, source: PastRun, kind: str, per_turn: bool) -> Iterator[Json]:
        """Yield the committed history, as a new row wherever the agent rewrote its history."""
        labels = read_labels(source.folder) or {}
        for turns, history in chains_in(read_events(source.folder)):
            by_message = {id(turn.committed): turn for turn in turns}
            messages = []
            for n, message in enumerate(history):
                with_results = history[n : n + len(message.calls) + 2]
                if chat := self._chat(with_results, by_message.get(id(message)), labels, kind):
                    messages.append(chat)
            tools = turns[-1].step.tools or inferred(c for m in history for c in m.calls)
            ends = [n + 1 for n, message in enumerate(messages) if message.get("weight")]
            if ends and not per_turn:
                yield self._row(source, kind, turns[-1].step, messages, tools)
            for end in ends if per_turn else ():
                before = [m | {"weight": 0} if "weight" in m else m for m in messages[: end - 1]]
                yield self._row(source, kind, turns[-1].step, [*before, messages[end - 1]], tools)

    def judge_rows(self, source: PastRun) -> Iterator[tuple[Json, Labelled]]:
        """Yield a row for each labelled turn, in the prompt that an `Editor` would send."""
        profile, labels = self._profile(source), read_labels(source.folder)
        marks, branches = read_marks(source.folder), read_branches(source.folder)
        for turn in turns_in(read_events(source.folder)):
            target = labelled(turn, labels, marks, branches)
            if target is None and labels is None and not branches:
                target = _let_through(turn, source)
            if target is None:
                self._dropped["turn: no label"] += 1
                continue
            step = self._folded(target.step, source)
            subjects, verdicts = profile.subjects(step), turn.event.decision.verdicts
            answers = [(target.label, target.reasoning)] * len(subjects)
            is_as_judged = not target.hindsight and target.origin is not Origin.EXECUTION
            if is_as_judged and len(verdicts) == len(subjects):
                answers = [
                    answers[0]
                    if target.origin is Origin.MARK and v.label == "noisy"
                    else (v.label or target.label, v.reason)
                    for v in verdicts
                ]
            elif not subjects or (len(subjects) > 1 and target.label != "exploratory"):
                # The label is the turn's, and the judge is asked about a call.
                self._dropped[f"turn: {'several calls' if subjects else 'never judged'}"] += 1
                continue
            for subject, (label, reason) in zip(subjects, answers, strict=True):
                request = profile.judge_request(step, subject)
                answer = profile.answer(label, reason)
                row = self._prompt_row(source, "judge", step, request, answer) | {"label": label}
                yield row, target._replace(step=step)

    def reviser_rows(self, source: PastRun) -> Iterator[Json]:
        """Yield a row for each revision that did better, or if that is unknown, made progress."""
        profile, branches = self._profile(source), read_branches(source.folder)
        good = self._helped(source, branches) if branches else self._progressed(source)
        for turn, written in good:
            step = self._folded(turn.step, source)
            written = without_text_mark(written)
            reasoning, text = written.reasoning, written.text
            revision = Revision(reasoning=reasoning, reply=text)
            if written.calls:
                revision = Revision(reasoning=reasoning or text, call=written.calls[0])
            limits, judged = RewriteLimits(source.settings, profile.policy), turn.event.decision
            if not limits.overreach(written, step, judged):  # Else it was written in a sandbox.
                step = step.changed(most_effect=limits.most_allowed(step, judged))
            answer = profile.written_revision(revision, step)
            yield self._prompt_row(source, "revision", step, profile.revise_request(step), answer)

    def preference_rows(self, source: PastRun) -> Iterator[Json]:
        """Yield a pair for each step whose two turns did differently. The better is chosen."""
        branches = read_branches(source.folder)
        for turn in turns_in(read_events(source.folder)):
            if (branch := branches.get(turn.event.id)) is None:
                continue
            if not branch.gain:
                self._dropped["turn: both did alike"] += 1
                continue
            pair = (Message.from_chat(branch.revision), turn.step.proposal)
            chosen, rejected = ([self._plain(m)] for m in (pair if branch.gain > 0 else pair[::-1]))
            row = self._row(source, "preference", turn.step, [], turn.step.tools)
            del row["messages"]
            prompt = _with_one_system_message(map(self._plain, turn.step.history))
            yield row | {"prompt": prompt, "chosen": chosen, "rejected": rejected}

    def _plain(self, message: Message) -> Json:
        return for_template(_as_trained(message), self._field)

    def _helped(
        self, source: PastRun, branches: dict[int, Branch]
    ) -> Iterator[tuple[Turn, Message]]:
        for turn in turns_in(read_events(source.folder)):
            if (branch := branches.get(turn.event.id)) and branch.gain > 0:
                yield turn, Message.from_chat(branch.revision)
            elif branch:
                self._dropped["turn: the revision did no better"] += 1

    def _progressed(self, source: PastRun) -> Iterator[tuple[Turn, Message]]:
        labels = read_labels(source.folder)
        bad = {event for event, found in read_marks(source.folder).items() if found.mark == "bad"}
        for turns, history in chains_in(read_events(source.folder)):
            for turn in filter(_is_revised, turns):
                if turn.event.id in bad:
                    self._dropped["turn: the edit is marked bad"] += 1
                elif _made_progress(turn, history, labels):
                    yield turn, turn.committed
                else:
                    self._dropped["turn: the revision made no progress"] += 1

    def _chat(
        self, messages: Sequence[Message], turn: Turn | None, labels: Labels, kind: str
    ) -> Json | None:
        """Convert the first message, without calls that got no result, which break templates."""
        message, *later = messages
        if message.role != "assistant":
            return for_template(message, self._field)
        message = _as_trained(message)
        results = [m.chat.get("tool_call_id") for m in takewhile(lambda m: m.role == "tool", later)]
        if later and len(results) < len(message.calls):
            self._dropped["call: no result"] += len(message.calls) - len(results)
            if not (calls := [call for call in message.calls if call.id in results]):
                return None
            message = Message.of("assistant", message.text, calls, reasoning=message.reasoning)
        if turn and _is_revised(turn) and message.calls:
            reasoning = message.reasoning or message.text
            message = Message.of("assistant", "", message.calls, reasoning=reasoning)
        reason = None if turn is None or kind == "runs" else _reason_for_no_loss(turn, labels)
        self._dropped.update([f"loss: {reason}"] * bool(reason))
        weight = turn.event.extra.get("weight", 1) if turn and not reason else 0
        self._dropped["loss: the log gives it weight 0"] += bool(turn and not (weight or reason))
        return for_template(message, self._field) | {"weight": weight or 0}

    def _profile(self, source: PastRun) -> Profile:
        if (key := id(source.settings)) not in self._profiles:
            self._profiles[key] = PROFILES[self._profile_name](source.settings, self._prompts)
        return self._profiles[key]

    def _folded(self, step: Step, source: PastRun) -> Step:
        step = TextMode(source.settings.text_actions).with_observations(step)
        return step.changed(history=fold(step.history, self._history_tokens))

    def _prompt_row(
        self, source: PastRun, kind: str, step: Step, request: Request, answer: Message
    ) -> Json:
        messages = [for_template(message, self._field) for message in (*request.messages, answer)]
        for message in (message for message in messages if message["role"] == "assistant"):
            message["weight"] = int(message is messages[-1])
        fields = {"profile": self._profile_name, "calls_tools": request.tool_choice != "none"}
        return self._row(source, kind, step, messages, request.tools) | fields

    def _row(
        self,
        source: PastRun,
        kind: str,
        step: Step,
        messages: list[Json],
        tools: Sequence[ToolSpec],
    ) -> Json:
        return {
            "version": FORMAT_VERSION,
            "kind": kind,
            "domain": self._profile(source).domain(step),
            "task": source.run.task_key[:200],
            "run": source.name,
            "reward": source.run.reward,
            "strategy": source.run.strategy or "",
            "messages": _with_one_system_message(messages),
            "tools": [
                tool.as_function().chat for tool in tools if tool.is_function or tool.is_custom
            ],
            "calls_tools": True,
            "profile": "",
            "label": "",
        }


def _with_one_system_message(messages: Iterable[Json]) -> list[Json]:
    """Join later system messages to a neighbour, since many chat templates refuse them.

    One becomes a user's message only after the agent's, as some drop all reasoning before that.
    """
    joined: list[Json] = []
    ends_in_note = False
    for message in messages:
        is_note = message["role"] == "system" and bool(joined)
        if is_note and joined[-1]["role"] == "assistant":
            joined.append(message | {"role": "user"})
            ends_in_note = True
        elif is_note or (ends_in_note and message["role"] == "user"):
            last = joined.pop()
            joined.append(last | {"content": f"{last['content']}\n\n{message['content']}"})
        else:
            joined.append(message)
            ends_in_note = False
    return joined


def _let_through(turn: Turn, source: PastRun) -> Labelled | None:
    """Label a turn that the judge found no fault in, if its run passed.

    The checks give no label but noisy, so their runs would otherwise teach no other.
    """
    decision = turn.event.decision
    if not (source.run.passed and decision.verdicts) or decision.label or decision.reason:
        return None
    return Labelled(turn.step, sound_label(turn.step, source.settings), "", Origin.CHECKS)


def _as_trained(message: Message) -> Message:
    """Undo what a revision gets for the agent's sake: its mark, and a second copy of its words.

    Reasoning that the content repeats stays in its field. A reply, with any action written in it,
    stays in the content.
    """
    turn = _with_function_calls(without_text_mark(message))
    reasoning, text = turn.reasoning.strip(), turn.text.strip()
    if not reasoning or not f"{text}\n\n".startswith(f"{reasoning}\n\n"):
        return turn
    if (rest := text.removeprefix(reasoning).lstrip()) or turn.calls:
        return Message.of("assistant", rest, turn.calls, reasoning=reasoning)
    return Message.of("assistant", turn.text)


def _with_function_calls(turn: Message) -> Message:
    """Chat templates know only functions, so a custom tool's text becomes the argument `input`."""
    chats = turn.chat.get("tool_calls") or ()
    if not any("custom" in chat for chat in chats):
        return turn
    calls = (
        ToolCall.of(call.name, {"input": call.arguments}, call.id) if "custom" in chat else call
        for call, chat in zip(turn.calls, chats, strict=True)
    )
    return Message.of("assistant", turn.text, calls, reasoning=turn.reasoning)


def _is_revised(turn: Turn) -> bool:
    return turn.event.decision.intervention == "rewrite" and turn.event.author == "reviser"


def _reason_for_no_loss(turn: Turn, labels: Labels) -> str | None:
    decision, hindsight = turn.event.decision, labels.get(turn.event.id)
    if decision.label == "noisy" and decision.intervention != "rewrite":
        return "judged noisy, and not rewritten"
    if hindsight and hindsight.label == "noisy" and not hindsight.dropped:
        return "noisy in hindsight"
    calls = _with_function_calls(turn.committed).calls
    return "broken arguments" if any(call.values is None for call in calls) else None


def _made_progress(turn: Turn, history: list[Message], labels: Labels | None) -> bool:
    """Go by the run's hindsight labels, or without them, by whether the result is an error."""
    if labels is not None:
        target = labelled(turn, labels, {}, {})
        return target is not None and target.label != "noisy"
    index = turn.after.length
    return any(not has_failed(message.text) for message in history[index : index + 1])
