"""The label of a turn that is known not to be noisy."""

from typing import Literal

from editact.config.settings import Settings
from editact.core.decisions import Step
from editact.editing.checks.context import contexts_of
from editact.editing.policy import Policy


def sound_label(step: Step, settings: Settings) -> Literal["critical", "exploratory"]:
    """It is exploratory if it only reads, and otherwise critical."""
    contexts = contexts_of(step, None, settings, Policy(settings))
    only_reads = all(each.action and each.only_reads(each.action) for each in contexts)
    return "exploratory" if only_reads else "critical"
