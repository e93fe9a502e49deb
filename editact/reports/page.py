"""HTML pages. All text is escaped, and a saved page may load nothing and run no script."""

import functools
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from editact.core.errors import InputError
from editact.io.files import replacing
from editact.reports import charts
from editact.reports.text import plural, printable

TEMPLATES = Path(__file__).with_name("templates")


def write_page(path: Path, template: Path, **values: Any) -> None:
    """Fill in a template, which may extend `page.html` and import `charts.html`."""
    pieces = _templates(template.parent).get_template(template.name).generate(values)
    try:
        with replacing(path) as file:
            file.writelines(piece.encode() for piece in pieces)
    except OSError as error:
        raise InputError(f"{path}: cannot write the page: {error.strerror}") from None


def page_text(template: Path, **values: Any) -> str:
    """Fill in a template as `write_page` does, for a server to send."""
    return _templates(template.parent).get_template(template.name).render(values)


@functools.cache
def _templates(folder: Path) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        finalize=_make_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"Axis": charts.Axis, "with_label_places": charts.with_label_places}
    templates.filters |= {"plural": plural}
    return templates


def _make_printable(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
