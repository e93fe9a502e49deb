"""The revisers: a model writes new reasoning and one call, or completes a prefilled turn.

A small model makes little of being told what went wrong. So its turn is prefilled, in the actor's
own prompt: a thought that states the evidence, then the opening of an action for it to complete.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from editact.core.decisions import Revision, Step
from editact.core.errors import UnusableReplyError
from editact.core.messages import Message, ToolCall
from editact.core.protocols import RETRY_TEMPERATURE, Request
from editact.core.schemas import call_problem, find_tool, unwrapped
from editact.editing.checks import error_of, wording
from editact.editing.profiles.base import Profile
from editact.editing.profiles.compact import CompactProfile, agents_request
from editact.editing.prompt_files import OPENING
from editact.models import text_actions
from editact.models.repair import hermes_opening, recover_calls
from editact.models.role import RoleModel
from editact.models.server import RefusedError
from editact.transcript import Action, Facts


class LlmReviser:
    """Asks a model for a revision. If the reply has several calls, it takes the first."""

    def __init__(self, model: RoleModel, profile: Profile) -> None:
        self._model, self._profile, self._policy = model, profile, profile.policy

    async def revise(self, step: Step) -> Revision:
        """Write the turn that the actor should have taken."""
        return self.read(await ask_for_turn(self._model, step, self._profile.revise_request), step)

    def read(self, turn: Message, step: Step) -> Revision:
        """Read the model's reply."""
        revision = self._profile.read_revision(turn, step)
        if revision.call is None:
            return revision
        return revision.changed(call=unwrapped(revision.call, step.tools))


async def ask_for_turn(model: RoleModel, step: Step, write: Callable[[Step], Request]) -> Message:
    """Send the request that `write` makes from the step, with its history folded to fit.

    A retry is sampled, so that it can differ.

    Raises:
        UnusableReplyError: If the reply hit the token cap.
    """

    def request_for(shown: list[Message]) -> Request:
        request = write(step.changed(history=shown))
        return request.changed(min_temperature=RETRY_TEMPERATURE) if step.attempt else request

    completion = await model.ask_about(step.history, request_for)
    if completion.cut:
        raise UnusableReplyError("its reply was cut at the token cap; raise reviser.max_tokens")
    return completion.message


class PrefillReviser(LlmReviser):
    """Asks as an `LlmReviser` does if the turn is not to be prefilled, or cannot be."""

    _profile: CompactProfile

    async def revise(self, step: Step) -> Revision:
        """Write the turn that the actor should have taken."""
        if not self._profile.begins_revision(step):
            return await super().revise(step)
        facts = self._policy.facts(step)
        rule, command = self._policy.rules.reminder(facts), wording.quoted_command(facts)
        if not (begun := self._begun(step, facts, self._thought(step, facts, rule, command))):
            return await super().revise(step)
        prefill = begun if rule else begun + _command_begun(command, facts, begun)
        history = _before_dead_ends(facts) if step.attempt and not rule else step.history

        def request(shown: Step) -> Request:
            return agents_request(shown).changed(prefill=prefill)

        try:
            turn = await ask_for_turn(self._model, step.changed(history=history), request)
        except RefusedError as error:
            if error.status not in (400, 422):
                raise
            return await super().revise(step)  # Some servers take no prefill.
        opening = begun.rpartition("\n")[2]
        if any(opening in action for action in self._policy.text.actions(turn.text)):
            # The server ignored the prefill, and wrote a whole turn after it.
            turn = Message.of("assistant", turn.text.removeprefix(prefill), turn.calls)
        return self.read(turn, step)

    def _begun(self, step: Step, facts: Facts, thought_before: Callable[..., str]) -> str:
        """Begin the turn in the format of its actions.

        Returns "" if that is not known, or if the output that the thought quotes opens an action.
        """
        if not step.functions:
            opening, rest = self._policy.text.example_action(step)
            text = opening and thought_before(call=opening)
            actions = self._policy.text.actions
            example = f"{text.removesuffix(opening)}{opening}{rest}"
            return text if actions(example) == actions(opening + rest) else ""
        if self._model.writes_text:
            return thought_before(call=text_actions.call_opening(step.functions))
        text = thought_before(call=hermes_opening(facts.shell)).removeprefix("Thought: ")
        if find_tool(text_actions.FINISH, step.tools):
            text = re.sub(r"Answer:\Z", hermes_opening(text_actions.FINISH), text)
        thought = text.partition("\n<tool_call>")[0]
        return "" if recover_calls(thought, step.tools)[1] else text

    def _thought(self, step: Step, facts: Facts, rule: str, command: str) -> Callable[..., str]:
        """Return a function that writes the thought, up to the opening given as `call`."""
        task, failure, first = facts.task, _latest_failure(facts), next(iter(facts.proposed), None)
        check = next(iter(step.failed_checks), None)
        missing = re.search(r"([^\s'\"]+)['\"]?: (?:\[Errno 2\] )?No such file", failure)
        return partial(
            self._profile.prompts.render,
            OPENING,
            check=check.name if check else "",
            evidence=check.evidence if check else "",
            rule=rule,
            attempt=step.attempt,
            task=wording.gist_of(task),
            has_shell=facts.has_shell,
            has_acted=bool(facts.recent),
            failure=failure.rpartition("line 1: ")[2][:160],
            empty=_repeats_a_blank(facts, first),
            command=command,
            is_question=wording.is_question(task),
            missing=bool(missing),
            missing_is_in_task=bool(missing and missing[1] in task),
            unchanged=wording.is_unchanged(facts, first),
            unused=wording.unused_names(facts, first),
            may_finish=self._may_finish(step, facts),
        )

    def _may_finish(self, step: Step, facts: Facts) -> bool:
        """Whether the revision may be the answer: a call to `finish`, or else a plain reply."""
        if find_tool(text_actions.FINISH, step.tools):
            return not self._policy.may_not_end_with(text_actions.FINISH)
        return self._policy.limits(step)["may_reply"] and facts.answer(None) is not None


def _command_begun(command: str, facts: Facts, begun: str) -> str:
    """Go on with the command that the task quotes, if the turn so far opens a shell's call."""
    if not command:
        return ""
    if begun.endswith("```bash"):
        return f"\n{command}"
    call = ToolCall.of(facts.shell, {"command": command})
    if begun.endswith(hermes_opening(facts.shell)) and not call_problem(call, facts.tools):
        return " " + json.dumps(call.values, ensure_ascii=False).removesuffix('"}')
    return ""


def _latest_failure(facts: Facts) -> str:
    """Return the latest action's error, skipping reads that returned nothing."""
    telling = (e for e in facts.recent if e.effect != "read" or not e.result or e.result.output)
    return next(map(error_of, telling), "")


def _is_blank(facts: Facts, action: Action) -> bool:
    """Whether it was to answer a question, and printed nothing. A write is silent when it works."""
    may_look = action.effect in ("read", "unknown") and wording.is_question(facts.task)
    return may_look and action.result is not None and not action.result.output


def _repeats_a_blank(facts: Facts, proposed: Action | None) -> bool:
    """Whether the step rests on a blank result: that of the same call, or else the latest."""
    same = (each for each in facts.recent if proposed and each.same_as(proposed))
    earlier = next(same, None) or next(iter(facts.recent), None)
    return earlier is not None and _is_blank(facts, earlier)


def _before_dead_ends(facts: Facts) -> list[Message]:
    """Leave out the latest turns that led nowhere, which a small model would only copy."""
    dead = takewhile(lambda each: error_of(each) or _is_blank(facts, each), facts.recent)
    turns = {id(each.turn) for each in dead}
    return list(takewhile(lambda message: id(message) not in turns, facts.history))
