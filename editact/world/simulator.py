"""`Simulator`: an environment with `reset` and `step`, for RL trainers."""

from collections.abc import Iterable, Mapping
from typing import Any

from editact.config.loading import Config, load_settings
from editact.core.concurrency import run_sync
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.matching import matched
from editact.core.messages import ToolCall, ToolSpec, as_dict
from editact.core.schemas import REJECTED, runnable
from editact.tools.finish import Finish
from editact.world.control import Scene, World
from editact.world.predictor import Predictor
from editact.world.turns import Exchange


class Simulator:
    """Plays one episode at a time. Its methods return what Gymnasium's do.

    `tools` are OpenAI tool definitions, which replace the domain's. Any setting is a keyword.
    """

    def __init__(
        self,
        domain: str | None = None,
        *,
        tools: Iterable[Any] = (),
        config: Config = None,
        **settings: Any,
    ) -> None:
        loaded = load_settings(load_settings(config, **settings), simulation={"domain": domain})
        if loaded.simulation.domain is None:
            raise InputError('name the domain, as in Simulator("terminal")')
        self.world, self._steps = World(loaded.simulation, Predictor(loaded)), loaded.budget.steps
        own = tuple(map(ToolSpec.from_chat, tools)) or self.world.domain.tools
        self._tools = (*(tool for tool in own if tool.name != Finish.spec.name), Finish.spec)
        self._scene, self._past, self._left = Scene(), list[Exchange](), 0

    @property
    def tools(self) -> list[Json]:
        """The action space, as OpenAI tool definitions. `finish` ends the episode."""
        return [tool.chat for tool in self._tools]

    def reset(
        self,
        task: str | None = None,
        *,
        state: str = "",
        answer: object = None,
        seed: int = 0,
    ) -> tuple[str, Json]:
        """Begin an episode, by default on the domain's example. Returns the task, and an info."""
        given = answer if isinstance(answer, list | tuple) else [answer]
        answers = [str(each) for each in given if each is not None]
        task = task or self.world.domain.task
        self._scene = Scene(task, self._tools, state, answers=answers, seed=seed)
        self._past, self._left = [], self._steps
        return task, {"simulated": True}

    def step(self, action: Any) -> tuple[str, float, bool, bool, Json]:
        """Do what `astep` does, blocking."""
        return run_sync(self.astep(action))

    async def astep(self, action: Any) -> tuple[str, float, bool, bool, Json]:
        """Take a tool call. Returns observation, reward, terminated, truncated and info.

        The reward is 0 until `finish`, and then the word F1 of its answer against `reset`'s.
        """
        if not self._left:
            raise InputError("no episode is under way; call reset()")
        call, problem = runnable(_as_call(action), self._tools)
        if problem:
            text, notes = REJECTED.format(problem), {"invalid": True}
        elif call.name == Finish.spec.name:
            self._left, answer = 0, await Finish().run(call.values or {})
            reward = matched(answer, self._scene.answers)["f1"] if self._scene.answers else 0.0
            return answer, float(reward), True, False, {"simulated": True}
        else:
            text, notes = await self.world.observe(self._scene, self._past, call)
            self._past.append(Exchange(call, text))
        self._left -= 1
        return text, 0.0, False, not self._left, {"simulated": True} | notes


def _as_call(action: Any) -> ToolCall:
    if isinstance(action, ToolCall):
        return action
    try:
        chat: Mapping[str, Any] = as_dict(action)
        return ToolCall.from_chat(chat)
    except (AttributeError, TypeError, ValueError):
        shape = '{"name": ..., "arguments": {...}}'
        raise InputError(f"an action is a tool call, as in {shape}, not {action!r:.80}") from None
