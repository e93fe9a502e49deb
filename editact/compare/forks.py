"""Which strategies of a comparison fork from which."""

from collections.abc import Collection, Sequence
from pathlib import Path

from editact.batch.journal import changes
from editact.compare.variants import Variant
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.loop.strategies import Strategy

_SHARED_SETTINGS = {
    *("system_prompt", "tools", "budget", "sandbox", "simulation", "search", "mcp"),
    *("finish_tools", "call_ids"),
}
_SHARED_ROLES = ("actor", "reader", "simulator")


def with_react(names: Sequence[str]) -> list[str]:
    """Put `react` first, if a strategy that judges would have no ReAct to fork from."""
    given = [Strategy.named(name.partition("@")[0]) for name in names if name.strip()]
    lacks = any(s.judges for s in given) and not any(s.kind == "react" for s in given)
    return ["react"] * lacks + list(names)


def bases_of(variants: Sequence[Variant]) -> dict[str, str]:
    """Name the ReAct strategy that each one that judges forks from. ReAct is its own base.

    Raises:
        InputError: If one cannot share a run with any of them.
    """
    if any(variant.agent for variant in variants):
        raise InputError(
            "--fork cannot continue your own agent from the middle of a run, since its state is "
            "in its own code; drop --fork or --agent"
        )
    reacts = [variant for variant in variants if variant.models.strategy.kind == "react"]
    bases = {variant.name: variant.name for variant in reacts}
    for variant in (variant for variant in variants if variant.models.strategy.judges):
        twin = "react" + "".join(variant.name.partition("@")[1:])
        found = {
            react.name: next(changes(_shared_by(react), _shared_by(variant)), None)
            for react in sorted(reacts, key=lambda each: (each.name != twin, each.name != "react"))
        }
        if not (fitting := [name for name, change in found.items() if change is None]):
            name, change = next(iter(found.items()))
            raise InputError(
                f"{variant.name} cannot fork from {name}, which has {change}; "
                "add react under the same config, or drop --fork"
            )
        bases[variant.name] = fitting[0]
    return bases


def _shared_by(variant: Variant) -> Json:
    """All that a run depends on until its first changed turn."""
    models = variant.models.by_role
    values = variant.settings.model_dump(mode="json", include=_SHARED_SETTINGS)
    values |= {role: models[role].fingerprint for role in _SHARED_ROLES if role in models}
    has_prompts = "reader" in models or "simulator" in models
    return values | {"prompts": str(variant.settings.prompts) if has_prompts else None}


def fingerprints(variants: Sequence[Variant], bases: dict[str, str]) -> Json:
    """Return all that each strategy's results depend on, with what it forks from."""
    return {
        variant.name: variant.fingerprint
        | ({"fork": bases[variant.name]} if variant.name in bases else {})
        for variant in variants
    }


def refuse_mixing(folder: Path, stored: Json, asked: Json, done: Collection[str]) -> None:
    """Raise `InputError` if a strategy would have both forked and unforked episodes.

    Args:
        folder: The comparison's folder.
        stored: The fingerprints that it holds.
        asked: Those of this command.
        done: The strategies with a finished episode.
    """
    for name in (name for name in asked if name in done and name in stored):
        if "fork" in stored[name] and "fork" not in asked[name]:
            raise InputError(
                f"{folder} holds {name} run with --fork; add --fork, or choose another --out"
            )
        if "fork" in asked[name] and "fork" not in stored[name]:
            raise InputError(
                f"{folder} holds {name} run without --fork; drop --fork, or choose another --out"
            )
