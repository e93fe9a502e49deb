"""The user's rules, applied to the facts. A step that breaks one never runs."""

import functools
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from pathspec import GitIgnoreSpec

from editact.config.sections.editing import Rule, condition
from editact.core.decisions import RULE, Verdict
from editact.core.jsonio import Json
from editact.core.progress import warn_once
from editact.core.schemas import find_tool
from editact.editing.checks import quoted, siblings_before
from editact.transcript import Action, Command, Facts, claims, shell
from editact.transcript.actions import names_tool
from editact.transcript.facts import SCRATCH, Said, took_place
from editact.transcript.paths import Paths
from editact.transcript.programs import bare_name, subcommand_of

FINISH = "finish"
# The tools by which Claude Code, Codex and LangChain's agents have a subagent work.
_DELEGATING = ("agent", "task", "workflow", "spawn_agent", "followup_task", "wait_agent")
_READING_SUBAGENTS = ("Explore", "Plan")
# How the same agents name a command that goes on in the background, and later tell of its end.
_JOB = re.compile(r'(?:"session_id": ?|(?<!Chunk )\bID:? )(\w+)')
_EXIT_STATUS = re.compile(r"(?:\(exit |exit_|exited with )code\W{1,3}?(-?\d+)")

# Takes a step's paths and one action, or None for a reply. Says what breaks the rule, if it is.
_Test = Callable[[Paths, Action | None], str | None]


class Rules:
    """Tests each action of a step against the rules, in their order."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._tests = [(rule, _test_of(rule)) for rule in rules]
        self._required = [_Pattern(text) for rule in rules for text in rule.must_pass]

    def __bool__(self) -> bool:
        return bool(self._tests)

    def verdicts(self, facts: Facts) -> dict[int | None, Verdict]:
        """Return a verdict for each call that breaks a rule, or under None for a turn of text."""
        paths, found = Paths(facts), dict[int | None, Verdict]()
        for position, action in enumerate(_proposed(facts)):
            if evidence := _broken(self._tests, paths, action):
                verdict = Verdict(label="noisy", check=RULE, reason=evidence)
                found.setdefault(position if facts.proposal.calls else None, verdict)
        return found

    def forbid(self, facts: Facts) -> bool:
        """Whether a step breaks a rule that holds whatever came before it."""
        paths, never = Paths(facts), [each for each in self._tests if not each[0].before]
        return any(_broken(never, paths, action) for action in _proposed(facts))

    def reminder(self, facts: Facts) -> str:
        """State the first rule that a step breaks, with no word of the step itself."""
        paths, actions = Paths(facts), _proposed(facts)
        for rule in (r for r, test in self._tests if any(test(paths, a) for a in actions)):
            if rule.before:
                return f"First {' and '.join(rule.must_pass)} has to pass. {rule.because}".strip()
            verb, things = ("change", rule.never_write) if rule.never_write else ("use", [])
            forbidden = " or ".join(things or rule.never_run or rule.never_call)
            return rule.because or f"I may not {verb} {forbidden}."
        return ""

    def require(self, action: Action) -> bool:
        """Whether an action does nothing but read and run what a rule says must pass.

        A rule may have come with a clone, so it cannot require what destroys.
        """
        if not action.commands or action.effect == "destroy":
            return False
        acting = (each for each in action.commands if each.effect != "read")
        return all(any(p.is_exactly(each) for p in self._required) for each in acting)


def _broken(tests: list[tuple[Rule, _Test]], paths: Paths, action: Action | None) -> str | None:
    for rule, test in tests:
        if action and action.script.is_too_large and not rule.never_call:
            return f"{quoted(action)} is too large to be checked against the rules"
        if evidence := test(paths, action):
            return f"{evidence}. {rule.because}" if rule.because else evidence
    return None


class _Pattern:
    """A program and words that its arguments include, or a tool's name."""

    def __init__(self, text: str) -> None:
        self.text, self._words = text, shlex.split(text)
        # A rule may name `uv run pytest`, of which the facts keep `pytest`.
        self._inner = (shell.parse(text).commands or (Command(self._words[0]),))[-1]

    def is_started_by(self, action: Action) -> bool:
        """Whether the action starts this program, also if only to start another."""
        program, *wanted = self._words
        started = (*action.commands, *action.script.launchers)
        return any(_fits(program, wanted, each) for each in started)

    def is_in(self, command: Command) -> bool:
        inner = self._inner
        only_asks = inner.runs_tests and not command.runs_tests  # As with `--help`.
        return not only_asks and _fits(inner.program, inner.arguments, command)

    def is_exactly(self, command: Command) -> bool:
        return (command.program, command.arguments) == (self._inner.program, self._inner.arguments)

    def names(self, action: Action) -> bool:
        return len(self._words) == 1 and names_tool(action.call.name, self.text)


def _test_of(rule: Rule) -> _Test:
    if rule.never_write:
        return functools.partial(_writes, rule, GitIgnoreSpec.from_lines(rule.never_write))
    if rule.never_run:
        return functools.partial(_runs, list(map(_Pattern, rule.never_run)))
    if rule.never_call:
        return functools.partial(_calls, rule)
    before, required = (list(map(_Pattern, each)) for each in (rule.before, rule.must_pass))
    return functools.partial(_comes_early, before, required)


def _writes(rule: Rule, spec: GitIgnoreSpec, paths: Paths, action: Action | None) -> str | None:
    if not (action and action.writes):
        return None
    paths = paths.seen_from(rule.anchor)
    for path, readings, is_removed in paths.written(action):
        reaches = any(spec.match_file(each) or _is_folder_in(spec, each) for each in readings)
        if not (reaches or (is_removed and any(_holds(each, rule) for each in readings))):
            continue
        seen = readings[0] if len(readings) == 1 else path
        if not rule.when or _is_so(
            rule.when, {"path": seen, "existed": paths.existed(action, path)}
        ):
            writer = quoted(action.command or action.call.name)
            return f"{writer} changes {quoted(path)}, which a rule forbids"
    return None


def _is_folder_in(spec: GitIgnoreSpec, path: str) -> bool:
    return "." not in path.rpartition("/")[2] and spec.match_file(f"{path}/")


def _holds(folder: str, rule: Rule) -> bool:
    """Whether a folder or a wildcard takes in a place that one of the rule's patterns names."""
    wildcards = [] if folder == "." else folder.split("/")
    for pattern in (each for each in rule.never_write if not each.startswith("!")):
        fixed = list(
            takewhile(lambda part: not re.search(r"[*?[]", part), pattern.strip("/").split("/"))
        )
        if len(wildcards) <= len(fixed) and all(map(fnmatchcase, fixed, wildcards)):
            return True
    return False


def _runs(patterns: list[_Pattern], paths: Paths, action: Action | None) -> str | None:
    for pattern in patterns if action and action.commands else ():
        if action and pattern.is_started_by(action):
            return f"{quoted(action)} runs {quoted(pattern.text)}, which a rule forbids"
    return None


def _calls(rule: Rule, paths: Paths, action: Action | None) -> str | None:
    if not (action and any(names_tool(action.call.name, each) for each in rule.never_call)):
        return None
    if not rule.when:
        return f"a rule forbids calling {quoted(action.call.name)}"
    _warn_of_unknown_arguments(rule.when, action, paths.facts)
    if action.call.values is not None and not _is_so(rule.when, action.call.values):
        return None
    return f"a rule forbids calling {quoted(action.call.name)} when {quoted(rule.when)}"


def _is_so(when: str, values: Json) -> bool:
    """A condition on a value that is absent is false. One that cannot be worked out holds."""
    program, given = condition(when), {k: v for k, v in values.items() if v is not None}
    try:
        return bool(program.execute({k: given[k] for k in program.variables() if k in given}))
    except KeyError:
        return False
    except RuntimeError:
        return given.keys() >= set(program.variables())
    except (TypeError, ValueError, ArithmeticError, LookupError):
        return True


def _warn_of_unknown_arguments(when: str, action: Action, facts: Facts) -> None:
    tool = find_tool(action.call.name, facts.tools)
    declared = tool and tool.parameters.get("properties")
    if declared and declared.keys().isdisjoint(condition(when).variables()):
        warn_once(f"the rule's condition `{when}` names no argument of {action.call.name!r:.60}")


def _proposed(facts: Facts) -> list[Action | None]:
    """Return the step's actions, or one None for a turn of text, which may be a finish."""
    return list(facts.proposed) or [None]


def _comes_early(
    before: list[_Pattern], required: list[_Pattern], paths: Paths, action: Action | None
) -> str | None:
    facts = paths.facts
    for gate in before:
        first: list[Command] = []
        if gate.text == FINISH:
            is_due = _finishes_work(facts, action, required)
        elif action and gate.names(action):
            is_due = True
        else:
            commands = action.commands if action else ()
            place = next((n for n, each in enumerate(commands) if gate.is_in(each)), None)
            is_due, first = place is not None, list(commands[:place])
        for each in required if is_due else ():
            if not _has_passed(each, first, facts, action):
                what = "finishing" if gate.text == FINISH else quoted(gate.text)
                needed = f"{quoted(each.text)} to pass after the last change"
                return f"a rule requires {needed}, before {what}"
    return None


def _finishes_work(facts: Facts, action: Action | None, required: list[_Pattern]) -> bool:
    """Whether it ends work that changed a file, other than to ask or to report a failure."""
    if (answer := facts.answer(action)) is None or not any(map(_changes_files, facts.actions)):
        return False
    tried = any(_outcome(p, each, facts) is False for each in facts.recent for p in required)
    return not (claims.only_stops(answer) or (tried and claims.admits_failure(answer)))


def _has_passed(
    required: _Pattern, first: list[Command], facts: Facts, action: Action | None
) -> bool:
    """`first` are the commands before the gated one, which count if it runs only after success."""
    for command in reversed(first):
        if required.is_in(command):
            return command.sets_status
        if _lasting(command.writes):
            return False
    if any(_changes_files(each) or _delegates(each) for each in siblings_before(facts, action)):
        return False
    for earlier in facts.latest_first():
        if isinstance(earlier, Said):  # A subagent in the background works until it reports.
            if _is_report(earlier) and any(map(_delegates, facts.actions)):
                return False
        elif (passed := _outcome(required, earlier, facts)) is not None:
            return passed
        elif _changes_files(earlier) or _delegates(earlier):
            return False
    return False


def _outcome(required: _Pattern, action: Action, facts: Facts) -> bool | None:
    """Whether an action passed this, and changed nothing after. None if it did not run it."""
    runs = [n for n, each in enumerate(action.commands) if required.is_in(each)]
    if not (runs or required.names(action)) or not ((result := action.result) and result.ran):
        return None
    if not runs:
        return result.outcome != "failed"
    command, later = action.commands[runs[-1]], action.commands[runs[-1] + 1 :]
    if any(_lasting(each.writes) for each in later):
        return False
    if result.goes_on:
        return command.sets_status and _later_status(action, result.text, facts) == "0"
    if command.runs_tests and result.tests in ("ok", "failed"):
        return result.tests == "ok"
    return (command.sets_status or result.reports_no_issues) and result.outcome != "failed"


def _later_status(started: Action, told: str, facts: Facts) -> str | None:
    """Return a background command's exit status, from a later poll or from a notice of its end."""
    for each in reversed(list(takewhile(lambda e: e is not started, facts.latest_first()))):
        if not (job := _JOB.search(told)):
            break
        if isinstance(each, Said):
            notice = each.text.partition(f"<task-id>{job[1]}<")[2].partition("<task-id>")[0]
            if status := _EXIT_STATUS.search(notice):
                return status[1]
        elif each.result and re.search(rf"_id\W{{1,6}}{job[1]}\b", each.call.arguments):
            if status := _EXIT_STATUS.search(told := each.result.text):
                return status[1]
            told += f"\n{job[0]}"
    return None


def _is_report(said: Said) -> bool:
    is_notice = said.speaker == "report" or "<task-notification>" in said.text
    return is_notice and "<summary>Background command" not in said.text


def _changes_files(action: Action) -> bool:
    if action.call.name == "write_stdin" and not (action.call.values or {}).get("chars"):
        return False  # It is how Codex polls a command.
    is_own_tool = action.kind in ("edit", "other") and action.effect in ("write", "destroy")
    return bool(is_own_tool or _lasting(action.writes)) and took_place(action)


def _delegates(action: Action) -> bool:
    """Whether a subagent may have written, which this history would not show."""
    return (
        action.call.name.lower() in _DELEGATING
        and (action.call.values or {}).get("subagent_type") not in _READING_SUBAGENTS
        and action.outcome != "denied"
    )


def _lasting(paths: Iterable[str]) -> bool:
    return not all(map(SCRATCH.match, paths))


def _fits(program: str, wanted: Sequence[str], command: Command) -> bool:
    """Options of one letter fit in any grouping, and git's subcommand only in its own place."""
    if bare_name(command.program) != bare_name(program):
        return False
    if program == "git" and wanted and wanted[0][:1] != "-" and wanted[0] != subcommand_of(command):
        return False
    given = {part for each in command.arguments for part in (each, each.partition("=")[0])}
    letters = {c for each in command.arguments if re.fullmatch(r"-[a-zA-Z]+", each) for c in each}
    return all(w in given or (re.fullmatch(r"-[a-zA-Z]+", w) and set(w) <= letters) for w in wanted)
