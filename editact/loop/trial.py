"""`reviser.try_first`: running a revision in the sandbox before it is committed."""

from editact.core.decisions import FailedTry, Step
from editact.core.errors import SandboxError
from editact.core.messages import Message
from editact.core.schemas import find_tool
from editact.editing.checks import quoted
from editact.editing.review import Review
from editact.loop.toolbox import Toolbox
from editact.transcript import Action
from editact.transcript.actions import is_reading_query
from editact.transcript.programs import Command, words
from editact.transcript.results import Result

# They write nothing, but leave the shell in another state. An assignment has no program.
_CHANGE_THE_SHELL = words("cd pushd popd set exit read wait") | {""}


class SandboxTrial:
    """The tries at one step. Only a revision that leaves no trace is run, since it may be dropped.

    Attributes:
        failed: The revisions that ran and failed.
        results: The result of the one that passed, so that it does not run again.
    """

    def __init__(self, toolbox: Toolbox, review: Review) -> None:
        self._toolbox, self._settings, self._policy = toolbox, review.settings, review.policy
        self.failed: list[FailedTry] = []
        self.results: list[str] = []

    async def problem(self, revised: Step) -> str | None:
        """Run the step's one call if it only reads, and say how it failed, if it did."""
        if len(actions := self._policy.facts(revised).proposed) != 1:
            return None
        action, tool = actions[0], find_tool(actions[0].call.name, revised.tools)
        if not (tool and tool.sandboxed and _leaves_no_trace(action)):
            return None
        turn = self._toolbox.run_turn(revised.proposal, revised.history, (), None)
        try:
            [(call, ran)] = [each async for each in turn]
        except SandboxError:  # It is no fault of the reviser's, and the loop will meet it again.
            return None
        result = Result(Message.from_chat(ran.message(call)), action.commands)
        # That nothing is there may be the truth, so the last try may show it.
        may_be_blank = revised.attempt == self._settings.reviser.attempts - 1
        if error := result.error or ("" if result.output or may_be_blank else "no output"):
            self.failed.append(FailedTry(action=str(action), error=error))
            return f"{quoted(action)} failed with {quoted(error)}"
        self.results = [ran.text]
        return None


def _leaves_no_trace(action: Action) -> bool:
    if not action.commands:
        return action.effect == "read"
    return not action.in_background and all(map(_only_looks, action.commands))


def _only_looks(command: Command) -> bool:
    reads = command.effect == "read" and command.program not in _CHANGE_THE_SHELL
    return reads or is_reading_query(command)
