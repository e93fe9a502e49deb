"""The things that are compared: a strategy, with the settings and the agent that it runs on."""

import functools
import io
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from editact.compare.own_agent import OwnAgent
from editact.config.loading import load_settings, overlaid
from editact.config.settings import Settings
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.editing.prompt_files import PromptFiles
from editact.io import archives
from editact.loop.models import AgentModels
from editact.loop.strategies import Strategy
from editact.tasks.files import Files
from editact.tools.search.corpus import Corpus, read_corpus

_OF_THE_LOOP = {"strategy", "tools", "budget", "sandbox", "simulation", "finish_tools", "call_ids"}
_OF_EDITING = {
    *("judge", "reviser", "profile", "domain", "judge_replies", "revise_to_reply"),
    *("revise_to_finish", "protected_tools", "read_only_tools", "reasoning_in", "text_actions"),
    *("checks", "max_rewrites", "max_rewrites_in_a_row", "exempt_tools"),
}
_SERVICE = {"kind", "base_url"}
_OF_SEARCH: Json = {"engine": _SERVICE, "pages": _SERVICE, "results": True}
_OF_A_ROLE = {"kind", "threshold", "stages", "confidence", "options", "only_at", "attempts"}


@dataclass
class Variant:
    """It pickles with all that another machine needs: models, keys, prompts and a learned judge."""

    name: str
    settings: Settings
    agent: OwnAgent | None = None
    corpus: Corpus | None = None
    searches: bool = False
    _key: str = field(default_factory=lambda: uuid.uuid4().hex)
    _travelling: Files | None = None

    @property
    def models(self) -> AgentModels:
        """The variant's models, made once in each process."""
        if self._key not in _models_by_key:
            _models_by_key[self._key] = AgentModels(
                self._settings_here(), corpus=self.corpus, searches=self.searches
            )
        return _models_by_key[self._key]

    @property
    def is_simulated(self) -> bool:
        """Whether a model stands in for its tools."""
        return self.settings.simulation.domain is not None

    @functools.cached_property
    def fingerprint(self) -> Json:
        """All that its results depend on."""
        models, settings = self.models, self.models.settings
        used = _OF_THE_LOOP | (_OF_EDITING if models.review else set())
        used |= {"profile"} if models.selector else set()
        used |= {"gate_rate"} if models.strategy.kind == "random-gate" else set()
        values = settings.model_dump(mode="json", include=used, exclude_defaults=True)
        for role in values.keys() & {"judge", "reviser"}:
            values[role] = {key: values[role][key] for key in _OF_A_ROLE & set(values[role])}
        for role, model in models.by_role.items():
            values[role] = values.get(role, {}) | model.fingerprint
        for name, server in settings.mcp.items():
            values[f"mcp.{name}"] = server.model_dump(
                mode="json", include={"command", "url", "tools"}
            )
        if models.reader:
            chosen = settings.search.model_dump(mode="json", include=_OF_SEARCH)
            values["search"] = chosen | {"corpus": settings.search.corpus and repr(models.source)}
        if models.review and settings.judge.path:
            values["learned"] = _copy_of({"judge": settings.judge.path}).digest
        files = (
            models.review.parts.profile.prompts if models.review else PromptFiles(settings.prompts)
        )
        prompts = files.hash if len(models.by_role) > 1 else None
        agent = self.agent.fingerprint if self.agent else models.actor.system().text
        return values | {"prompts": prompts, "agent": agent}

    def for_other_machines(self) -> "Variant":
        """Return the variant with nothing left to this machine's environment or disk."""
        endpoints = {
            role: model.endpoint.model_copy(update={"api_key_env": None})
            for role, model in self.models.by_role.items()
        }
        sections = {
            role: getattr(self.settings, role).model_copy(update=dict(endpoint))
            for role, endpoint in endpoints.items()
        }
        paths = {"prompts": self.settings.prompts, "judge": self.settings.judge.path}
        files = _copy_of({name: path for name, path in paths.items() if path})
        return Variant(
            self.name, self.settings.model_copy(update=sections), self.agent, _travelling=files
        )

    def _settings_here(self) -> Settings:
        if self._travelling is None:
            return self.settings
        folder = _kept_folder()
        archives.unpack(io.BytesIO(self._travelling.archive()), folder)
        return load_settings(
            self.settings,
            prompts=self.settings.prompts and folder / "prompts",
            judge={"path": self.settings.judge.path and folder / "judge"},
        )


_models_by_key: dict[str, AgentModels] = {}
_folders: list[tempfile.TemporaryDirectory[str]] = []


def read_variants(
    names: Sequence[str], settings: Settings, agent: OwnAgent | None, searches: bool
) -> list[Variant]:
    """Read names such as `editact`, or `editact@FILE` with that config laid over the settings."""
    variants: dict[str, Variant] = {}
    corpus_at = functools.cache(read_corpus)
    for given in filter(None, map(str.strip, names)):
        strategy, _, config = given.partition("@")
        kind = Strategy.named(strategy).kind
        if agent and kind not in OwnAgent.STRATEGIES:
            raise InputError(f"--agent runs react, editact and best3-trajectory, not {strategy}")
        name = strategy.strip().lower() + (f"@{Path(config).stem}" if config else "")
        if name in variants:
            raise InputError(f"--strategies names {name} twice")
        own = overlaid(settings, config) if config else settings
        update = {"strategy": strategy.strip().lower(), "mode": "edit", "log": None}
        corpus = corpus_at(own.search.corpus) if own.search.corpus else None
        variants[name] = Variant(name, own.model_copy(update=update), agent, corpus, searches)
    if not variants:
        raise InputError("--strategies names no strategy")
    if agent:
        agent.check([variant.models.actor.model.endpoint for variant in variants.values()])
    return list(variants.values())


def _kept_folder() -> Path:
    """Make a folder that lasts as long as this process."""
    _folders.append(tempfile.TemporaryDirectory(prefix="editact-"))
    return Path(_folders[-1].name)


def _copy_of(paths: dict[str, Path]) -> Files:
    folder, large = _kept_folder(), shutil.ignore_patterns(".git", ".venv", "report.*")
    for name, path in paths.items():
        if path.is_dir():
            shutil.copytree(path, folder / name, ignore=large)
        else:
            shutil.copy(path, folder / name)
    return Files(folder)
