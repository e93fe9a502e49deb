"""Asking a model what an action will bring."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from editact.config.settings import Settings
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall, ToolSpec
from editact.core.protocols import Model, Request
from editact.editing.prompt_files import PromptFiles
from editact.models.role import RoleModel
from editact.tools.finish import Finish
from editact.world.domains import Domain, domain_of
from editact.world.turns import Exchange, action_text, as_data, prediction_text, read_prediction


class Briefing(NamedTuple):
    """What goes into the five parts of the system prompt."""

    domain: Domain
    tools: Sequence[ToolSpec]
    task: str
    state: str = ""
    instruction: str = ""
    facts: str = ""
    withhold: bool = False
    faults: bool = False

    def system(self, prompts: PromptFiles) -> Message:
        """Write the prompt. A demonstration is shown only for the very tool that it is of."""
        domain = self.domain
        ours = {tool.name for tool in domain.tools if tool in self.tools}
        state = self.state or (domain.state if ours else "It is known only from what follows.")
        text = prompts.render(
            "simulator.md",
            description=domain.description,
            tools=[_line(tool) for tool in self.tools if tool != Finish.spec],
            state=as_data(f"{state}\nThe agent was asked: {self.task}"),
            demonstrations=[
                (action_text(call), prediction_text(result))
                for call, result in domain.demonstrations
                if call.name in ours
            ],
            instruction=self.instruction,
            facts=self.facts,
            withhold=self.withhold,
            faults=self.faults,
        )
        return Message.of("system", text)


class Prediction(NamedTuple):
    """An observation. `notes` says what was amiss with it, or was done to it."""

    text: str
    notes: Json


class Predictor:
    """It keeps nothing of a run, so one serves many."""

    def __init__(self, settings: Settings, model: Model | None = None) -> None:
        self.model = RoleModel(settings, "simulator", model)
        self.prompts = PromptFiles(settings.prompts)
        # A fault in a user's prompt file shows now, and not as an observation.
        Briefing(domain_of(settings, ()), (), "").system(self.prompts)

    async def predict(
        self, briefing: Briefing, past: Sequence[Exchange], call: ToolCall, fault: str = ""
    ) -> Prediction:
        """Predict a call's result, or raise `ModelError`. An untagged or cut reply is noted."""
        system = briefing.system(self.prompts)
        asked = action_text(call, len(past) + 1) + f"\n**Fault:** {fault}" * bool(fault)
        history = [  # As a chat of calls and results, so that old results can be folded.
            message
            for earlier, result in past
            for message in (Message.of("assistant", "", [earlier]), Message.of("tool", result))
        ]

        def write(shown: list[Message]) -> Request:
            messages, first = [system], len(past) - len(shown) // 2 + 1
            for place, message in enumerate(shown):
                messages.append(
                    Message.of("user", action_text(message.calls[0], first + place // 2))
                    if message.calls
                    else Message.of("assistant", prediction_text(message.text))
                )
            return Request(messages=[*messages, Message.of("user", asked)])

        reply = await self.model.ask_about(history, write)
        text, tagged = read_prediction(reply.message.text)
        amiss = {"cut": True} if reply.cut else {} if tagged else {"untagged": True}
        return Prediction(text or "(no output)", amiss)


def _line(tool: ToolSpec) -> str:
    arguments = json.dumps(tool.parameters.get("properties", {}), ensure_ascii=False)
    return as_data(f"{tool.name}: {' '.join(tool.description.split())} {arguments}")
