"""One session's hook events: each becomes a step, and the review's decision becomes the answer.

No answer ever grants a permission. A step that may go ahead gets no decision at all.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from editact.config.endpoints import is_embedded
from editact.config.loading import load_settings, underlaid
from editact.config.project import session_settings
from editact.config.sections.editing import CheckSettings, JudgeSettings, ReviewBudget, Rule
from editact.config.settings import Settings
from editact.core.concurrency import in_thread
from editact.core.decisions import Decision, Revision, Step, Verdict
from editact.core.errors import EditActError, InputError, describe
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.progress import log, warn_once
from editact.core.text import clip
from editact.editing.arms import ReviewPlan
from editact.editing.compose import with_text_mark
from editact.editing.editor import Editor, approved
from editact.editing.judges.kinds import WITH_A_MODEL, asks_model, stages_of
from editact.integrations.hooks.entries import PROBE, PROMPT
from editact.integrations.hooks.history import Transcript, has_transcript, preset_of
from editact.integrations.hooks.proxied import rules_left_by_exec
from editact.integrations.tally import Tally
from editact.io.redaction import redact
from editact.io.secret_scan import scrub
from editact.records.log import DecisionLog
from editact.reports.text import plural, printable
from editact.transcript import Action, Facts, shell

CANNOT_REWRITE = "a hook cannot rewrite"
# Every denial opens with this, by which it is later known in the history.
DENIED = "EditAct: tool call denied."
INSISTED, SENT_BACK = "the agent insisted", "it had been sent back once"
# Both agents cut a hook's text at about 10,000 characters.
MAX_EVIDENCE_BYTES = 4000
COMMANDS_AT_A_TIME = 20

Reply = Callable[[Json], None]


@dataclass
class _Agent:
    """The session's own agent, or a subagent.

    Attributes:
        may_be_sent_back: Whether it may have been since it first tried to stop. A server that has
            just started cannot know.
    """

    transcript: Transcript = field(default_factory=Transcript)
    judging: asyncio.Lock = field(default_factory=asyncio.Lock)
    logs: dict[Path, DecisionLog] = field(default_factory=dict)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    may_be_sent_back: bool = True

    async def judge(self, event: Json, plan: ReviewPlan) -> tuple[Step, Decision, str]:
        """Answer an event. Its turn is awaited only where that may change the answer."""
        transcript, settings = self.transcript, plan.reviewer.settings
        step = transcript.step(event, settings)
        if not (step.proposal.calls or event.get("stop_hook_active")):
            self.may_be_sent_back = False
        decided = None
        if transcript.is_written or not (transcript.problem or _needs_its_turn(plan, step)):
            decided = await self._decide(plan, step)
        is_doubtful = decided and decided[1] and not _is_forbidden(plan, step)
        if not decided or (is_doubtful and not transcript.is_written):
            await transcript.wait(event)
            decided = await self._decide(plan, step := transcript.step(event, settings))
        if transcript.problem and not event.get("agent_id"):
            warn_once(f"the checks cannot see what was done, as {transcript.problem}")
        decision, denial = decided
        self.may_be_sent_back |= bool(denial) and not step.proposal.calls
        transcript.remember(step, denial)
        return step, decision, denial

    async def _decide(self, plan: ReviewPlan, step: Step) -> tuple[Decision, str]:
        """Deny what the review holds or would have rewritten, unless that could go on for ever.

        Returns:
            The decision, and what the agent is told if it is a denial.
        """
        decision = await plan.review(step.changed(unrevisable=CANNOT_REWRITE))
        is_held = decision.intervention == "hold"
        if not (is_held or decision.reason == CANNOT_REWRITE):
            return decision, ""
        if self.may_be_sent_back and not step.proposal.calls:
            return approved(decision, SENT_BACK), ""
        # With no transcript, it can never be known that a rule's tests have passed.
        is_final = _is_forbidden(plan, step) or (is_held and not self.transcript.problem)
        if not is_final and _was_denied(plan, step):
            return approved(decision, INSISTED), ""
        limits = plan.reviewer.limits
        if not is_held and (reason := limits.reason_to_keep(_marked(step), decision)):
            return approved(decision, reason), ""
        decision = decision.changed(intervention="hold", reason=CANNOT_REWRITE)
        return decision, _denial(decision, is_final)

    async def write(
        self, folder: Path, event: Json, step: Step, decision: Decision, settings: Settings
    ) -> None:
        """Log a decision, in this agent's own run."""
        session = decision.conversation_id

        def write(step: Step, decision: Decision) -> None:
            if folder not in self.logs:
                key = f"{session} {event.get('agent_id')}"
                self.logs[folder] = DecisionLog.resuming(folder, key, settings)
            entry = self.logs[folder].reserve(step, decision.message, session, settings)
            self.logs[folder].write(entry, decision)

        async with self.writing:
            step = await self.transcript.as_written(step, event, settings)
            # Even a denied turn stays in the agent's history.
            decision = decision.changed(proposal=step.proposal.chat, message=step.proposal.chat)
            # The first of a resumed session takes seconds, for which no later event should wait.
            await in_thread(write, step, decision)

    async def parse_commands(self, step: Step, settings: Settings) -> None:
        """A command that is parsed while the agent works delays no later answer."""
        for number, action in enumerate(Facts.of(step, settings).latest_first(), 1):
            if self.transcript.is_closed:
                return
            if isinstance(action, Action):
                _ = action.script
            if number % COMMANDS_AT_A_TIME == 0:
                await asyncio.sleep(0)


class _Silent:
    """Stands in for the reviser, which is never asked, and for a judge where only rules apply."""

    def judge(self, step: Step, call: int | None) -> Verdict:
        return Verdict(label=None)

    def revise(self, step: Step) -> Revision:
        raise EditActError(CANNOT_REWRITE)


class Session(logging.Handler):
    """Answers events. As a log handler it keeps warnings, which go out with the next answer."""

    def __init__(self, folder: Path, config: str | None) -> None:
        super().__init__(logging.WARNING)
        self._folder, self._config = folder, config
        self._agents = defaultdict[object, _Agent](_Agent)
        self._settings: Settings | None = None
        self._editor: tuple[object, Editor] | None = None
        self._tally = Tally(held="denied")
        # Each notice, and whether it is still to be shown.
        self._notices: dict[str, bool] = {}
        log.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.module != "review":  # The closing line tells of those.
            self.tell(record.getMessage())

    def tell(self, notice: str) -> None:
        """Have the agent show the user a line, once for each of the user's prompts."""
        self._notices.setdefault(printable(" ".join(notice.split())), True)

    def warm_up(self) -> None:
        """Load what the first step would wait for, while the agent's model is still writing."""
        self._editor_for({})
        shell.parse("true")
        scrub("A word such as this-one-with-1-digit loads the detectors of secrets.")

    async def answer(self, event: Json, send: Reply) -> None:
        """Send one answer, whatever fails. The log is written after it."""
        is_sent = False

        def reply(answer: Json) -> None:
            nonlocal is_sent
            is_sent = True
            ends = event["hook_event_name"] == "Stop" and not answer
            is_unseen = event.get("agent_id") or event["hook_event_name"] == PROMPT
            send(answer | ({} if is_unseen else self._for_the_user(ends)))

        try:
            await self._answer(event, reply)
        except Exception as error:
            lost = "a decision is missing from the log" if is_sent else "a step went unchecked"
            self.tell(f"{lost}: {describe(error)}")
        if not is_sent:
            reply({})

    async def _answer(self, event: Json, reply: Reply) -> None:
        editor, name, who = self._editor_for(event), event["hook_event_name"], event.get("agent_id")
        if name == PROBE:
            return reply({"rules": len(editor.settings.rules), "mode": editor.settings.mode})
        is_behind_exec = isinstance(editor.reviewer.parts.judge, _Silent)
        # Claude Code also asks for suggestions and the like through subagents, with no transcript.
        is_aside = name == "SubagentStop" and not (who in self._agents or has_transcript(event))
        if is_aside or (is_behind_exec and not editor.settings.rules):
            return None
        agent = self._agents[who]
        if name == PROMPT:
            return await agent.parse_commands(agent.transcript.read_ahead(event), editor.settings)
        plan = editor.arms.assign(str(event.get("session_id")), ())
        async with agent.judging:
            step, decision, denial = await agent.judge(event, plan)
        self._tally.add(decision)
        if decision.unjudged:
            self._tally.add_unjudged(decision.unjudged)
        reply(_denying(denial, name) if denial else {})
        if (folder := self._settings and self._settings.log) and (denial or not is_behind_exec):
            variant = editor.arms.settings_of(plan.assignment)
            await agent.write(folder, event, step, decision, variant)
        if name == "SubagentStop" and not denial:
            self._agents.pop(who, None)
        return await agent.parse_commands(step, editor.settings)

    def close(self) -> None:
        """Have what is still to be logged wait for no transcript."""
        for agent in self._agents.values():
            agent.transcript.is_closed = True
        super().close()

    def _for_the_user(self, ends: bool) -> Json:
        """Return the new notices and, when the agent's work ends, the line on what was caught."""
        lines = [notice for notice, is_new in self._notices.items() if is_new]
        self._notices = {} if ends else dict.fromkeys(self._notices, False)
        if ends:
            tally, self._tally = self._tally, Tally(held="denied")
            lines += [str(tally)] * tally.has_news
        return {"systemMessage": "\n".join(f"editact: {line}" for line in lines)} if lines else {}

    def _editor_for(self, event: Json) -> Editor:
        """Read the settings anew, so that a change holds from the next step."""
        before = self._settings
        try:
            self._settings = session_settings(self._config, self._folder)
        except (EditActError, OSError) as error:
            stand = "the last good settings stand" if before else "no rule is enforced"
            self.tell(f"until this is put right, {stand}: {describe(error)}")
        settings = self._settings or Settings()
        if gone := sum(rule not in settings.rules for rule in (before.rules if before else ())):
            self.tell(f"the settings have changed, and no longer hold {plural(gone, 'rule')}")
        left = rules_left_by_exec(str(event.get("session_id")), preset_of(event), settings.rules)
        key = (settings, preset_of(event), left)
        if not self._editor or self._editor[0] != key:
            self._editor = (key, _editor(*key))
        return self._editor[1]


def _editor(settings: Settings, preset: str, left_by_exec: tuple[Rule, ...] | None) -> Editor:
    """Make an editor that never revises. A part that cannot be had takes no rule with it."""
    settings = underlaid(underlaid(settings, preset), "careful")
    settings = load_settings(settings, on_error="fallback", observe_revisions=False)
    if left_by_exec is not None:
        only_rules = Settings(rules=left_by_exec, mode=settings.mode)
        return Editor(config=only_rules, judge=_Silent(), reviser=_Silent())
    try:
        if set(stages_of(settings.judge)) & set(WITH_A_MODEL) and is_embedded(settings, "judge"):
            raise InputError("the judge has no model; set WM_BASE_URL, WM_MODEL and WM_API_KEY")
        return Editor(config=settings, reviser=_Silent())
    except Exception as error:
        warn_once(f"only the rules and the built-in checks apply: {describe(error)}")
    plain = {"judge": JudgeSettings(kind="checks"), "variants": {}, "guard": False, "log": None}
    plain |= {"checks": CheckSettings(), "prompts": None, "review_budget": ReviewBudget()}
    return Editor(config=settings.model_copy(update=plain), reviser=_Silent())


def _needs_its_turn(plan: ReviewPlan, step: Step) -> bool:
    """Whether a model will read the turn's words, or a check the result of the same call."""
    facts = plan.reviewer.policy.facts(step)
    repeats = any(not each.result and each.same_as(facts.proposed[0]) for each in facts.recent)
    return repeats or (not plan.is_quick and asks_model(step, 0, plan.reviewer.parts.profile))


def _was_denied(plan: ReviewPlan, step: Step) -> bool:
    """Whether EditAct has lately denied this very call."""
    facts = plan.reviewer.policy.facts(step)
    same = (each for each in facts.recent if any(map(each.same_as, facts.proposed)))
    return any(each.result and DENIED in each.result.text for each in same)


def _marked(step: Step) -> Step:
    """Mark the denied turns as rewrites, so that the caps on rewrites count them."""
    history = [
        Message.from_chat(with_text_mark(turn.chat)) if turn.calls and DENIED in then.text else turn
        for turn, then in pairwise([*step.history, step.proposal])
    ]
    return step.changed(history=history)


def _is_forbidden(plan: ReviewPlan, step: Step) -> bool:
    """Whether a step is held whatever came before it."""
    policy = plan.reviewer.policy
    return policy.protects(step) or policy.rules.forbid(policy.facts(step))


def _denial(decision: Decision, is_final: bool) -> str:
    """Write what the agent is told: the evidence, and what it can do."""
    flags = (each.reason or each.check for each in decision.verdicts if each.label == "noisy")
    evidence = clip(redact(" ".join(flags)), MAX_EVIDENCE_BYTES).rstrip(".") or "It is noisy"
    if not decision.proposal.get("tool_calls"):
        return f"EditAct: {evidence}. Do what is missing, or say plainly how things stand."
    if not is_final:
        return f"{DENIED} {evidence}. If you still need it, make the same call again."
    return f"{DENIED} {evidence}. Do not work round this. If you cannot comply, tell the user."


def _denying(text: str, name: str) -> Json:
    if name != "PreToolUse":
        return {"decision": "block", "reason": text}
    denial = {"permissionDecision": "deny", "permissionDecisionReason": text}
    return {"hookSpecificOutput": {"hookEventName": name} | denial}
