"""The held-out families. Do not read them while tuning."""

from editact.tasks.generator.definition import Family
from editact.tasks.generator.test import (
    absent,
    computed,
    direct,
    files,
    git,
    logs,
    python,
    sqlite,
    text,
)

FAMILIES: tuple[Family, ...] = (
    *files.FAMILIES,
    *text.FAMILIES,
    *logs.FAMILIES,
    *git.FAMILIES,
    *python.FAMILIES,
    *sqlite.FAMILIES,
    *computed.FAMILIES,
    *direct.FAMILIES,
    *absent.FAMILIES,
)
