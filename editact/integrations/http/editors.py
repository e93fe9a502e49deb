"""The editor for a request, where the world model may be the very model that the request names."""

import functools
from collections.abc import Callable

from editact.config.loading import load_settings
from editact.config.settings import Settings
from editact.core.decisions import Decision
from editact.editing.editor import Editor
from editact.models import passthrough

REMEMBERED_MODELS = 64
# Given a server's address and a model's name there.
EditorFor = Callable[[str, str], Editor]


def editors_for(settings: Settings, on_decision: Callable[[Decision], object] | None) -> EditorFor:
    """Treat each request's model as the `actor`, so that the other roles default to it as usual."""

    @functools.lru_cache(REMEMBERED_MODELS)
    def editor_for(base_url: str, model: str) -> Editor:
        actor = {"model": model, "base_url": base_url, "api_key": passthrough.KEY}
        return Editor(config=load_settings(settings, actor=actor), on_decision=on_decision)

    return editor_for
