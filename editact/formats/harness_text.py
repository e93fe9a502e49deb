"""Text that a coding agent's own program sends in the user's role."""

import re

from editact.core.jsonio import Json

_FROM_THE_HARNESS = re.compile(
    r"\s*(?:<(system-reminder|environment_context|user_instructions|turn_aborted"
    r"|session_context|user_shell_command|subagent_notification|skill|recommended_plugins)>.*</\1>\s*"
    r"|# AGENTS\.md instructions\b.*)",
    re.DOTALL,
)


def with_harness_text_apart(messages: list[Json]) -> list[Json]:
    """Move such text to system messages, so that it is taken for neither a task nor a new one."""
    apart = []
    for message in messages:
        parts = message["content"] if message["role"] == "user" else []
        notes = [part for part in parts if _FROM_THE_HARNESS.fullmatch(part.get("text", ""))]
        said = [part for part in parts if part not in notes]
        apart += [{"role": "system", "content": notes}] if notes else []
        apart += [message] if not notes else [message | {"content": said}] if said else []
    return apart
