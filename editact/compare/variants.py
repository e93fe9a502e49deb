"""The variants that a comparison runs: each is a strategy with its settings and agent."""

import functools
import io
import re
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from editact.batch.executors import Executor
from editact.compare.user_agent import UserAgent
from editact.config.fingerprints import fingerprint
from editact.config.loading import load_settings, overlaid
from editact.config.settings import Settings
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.editing.prompt_files import PromptFiles
from editact.io import archives
from editact.loop.models import AgentModels
from editact.loop.strategies import Strategy
from editact.tasks.files import Files
from editact.tools.search.corpus import read_corpus
from editact.tools.search.tools import Source

_BEST_OF_N = re.compile(r"best(?:[-_ ]?of)?[-_ @]?(\d{1,9})", re.IGNORECASE)


@dataclass
class Variant:
    """One strategy and its settings in a comparison. Picklable, for Ray workers."""

    name: str
    settings: Settings
    agent: UserAgent | None = None
    files: Files | None = None  # Set by `for_executor`.
    source: Source | None = None
    searches: bool = False
    _key: str = field(init=False, default_factory=lambda: uuid.uuid4().hex)

    @property
    def models(self) -> AgentModels:
        """The variant's models, made once in each process."""
        if self._key not in _models_by_key:
            _models_by_key[self._key] = AgentModels(
                self._local_settings(), source=self.source, searches=self.searches
            )
        return _models_by_key[self._key]

    @property
    def is_simulated(self) -> bool:
        return self.settings.simulation.domain is not None

    @functools.cached_property
    def fingerprint(self) -> Json:
        """The settings, code, models and prompts that its results depend on."""
        models, settings = self.models, self.models.settings
        groups = ["strategy", "loop"]
        groups += ["judge", "replies", "reviser", "rewrite_caps"] if models.review else []
        groups += ["selector"] if models.selector else []
        groups += ["random_gate"] if models.strategy.kind == "random-gate" else []
        values = fingerprint(settings, *groups)
        for role, model in models.by_role.items():
            values[role] = values.get(role, {}) | model.fingerprint
        for name, server in fingerprint(settings, "mcp")["mcp"].items():
            values[f"mcp.{name}"] = server
        if models.reader:
            corpus = settings.search.corpus and repr(models.source)
            values["search"] = fingerprint(settings, "search")["search"] | {"corpus": corpus}
        if models.review and settings.judge.path:
            values["learned"] = _copy_files(judge=settings.judge.path).digest
        prompts = [PromptFiles(settings.prompts).digest(*models.by_role)]
        prompts += [models.review.parts.prompt_hash] if models.review else []
        agent = self.agent.fingerprint if self.agent else models.actor.system().text
        return values | {"prompts": prompts, "agent": agent}

    def for_executor(self, executor: Executor) -> "Variant":
        """For other machines, return a copy with its own API keys, prompts and learned judge.

        Its searches run here, so that all strategies share one cache.
        """
        if executor.is_local:
            return self
        sections = {
            role: getattr(self.settings, role).model_copy(
                update=dict(model.endpoint) | {"api_key_env": None}
            )
            for role, model in self.models.by_role.items()
        }
        files = _copy_files(prompts=self.settings.prompts, judge=self.settings.judge.path)
        settings, source = self.settings.model_copy(update=sections), self.models.source
        return replace(self, settings=settings, files=files, source=executor.shared(source))

    def _local_settings(self) -> Settings:
        if self.files is None:
            return self.settings
        folder = _temporary_folder()
        archives.unpack(io.BytesIO(self.files.archive()), folder)
        return load_settings(
            self.settings,
            prompts=self.settings.prompts and folder / "prompts",
            judge={"path": self.settings.judge.path and folder / "judge"},
        )


_models_by_key: dict[str, AgentModels] = {}
_folders: list[tempfile.TemporaryDirectory[str]] = []


def strategy_in(text: str) -> Strategy:
    """Read the strategy of `editact@FILE`, or raise `InputError`. In `Best@3`, 3 is no file."""
    if found := _BEST_OF_N.fullmatch(text := text.strip()):
        meant = f"'best{found[1]}-step' or 'best{found[1]}-trajectory'"
        raise InputError(f"unknown strategy {text!r:.80}; did you mean {meant}?")
    return Strategy.named(text.partition("@")[0])


def read_variants(
    names: Sequence[str], settings: Settings, agent: UserAgent | None, searches: bool
) -> list[Variant]:
    """Parse names such as `editact`, or `editact@FILE` with a config that overrides settings."""
    variants: dict[str, Variant] = {}
    cached_corpus = functools.cache(read_corpus)
    for text in filter(None, map(str.strip, names)):
        strategy, _, config = text.partition("@")
        if strategy_in(text).kind == "lookahead" and agent:
            raise InputError(f"{strategy} needs EditAct's own tools, so --agent cannot run it")
        name = strategy.strip().lower() + (f"@{Path(config).stem}" if config else "")
        if name in variants:
            raise InputError(f"--strategies names {name} twice")
        merged = overlaid(settings, config) if config else settings
        update = {"strategy": strategy.strip().lower(), "mode": "edit", "log": None}
        corpus = cached_corpus(merged.search.corpus) if merged.search.corpus else None
        variants[name] = Variant(
            name, merged.model_copy(update=update), agent, None, corpus, searches
        )
    if not variants:
        raise InputError("--strategies names no strategy")
    if agent:
        agent.check([variant.models.actor.model.endpoint for variant in variants.values()])
    return list(variants.values())


def _temporary_folder() -> Path:
    """Make a folder that lasts as long as this process."""
    _folders.append(tempfile.TemporaryDirectory(prefix="editact-"))
    return Path(_folders[-1].name)


def _copy_files(**paths: Path | None) -> Files:
    folder, large = _temporary_folder(), shutil.ignore_patterns(".git", ".venv", "report.*")
    for name, path in paths.items():
        if path and path.is_dir():
            shutil.copytree(path, folder / name, ignore=large)
        elif path:
            shutil.copy(path, folder / name)
    return Files(folder)
