import pytest

from editact.config.loading import load_settings
from editact.data.export import Export, Options, kinds_in
from editact.data.selection import Filters
from editact.records.reader import runs_at
from tests.data.runs import rows_in


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def export(runs, tmp_path):
    """Export, and return the rows with what each filter dropped."""

    def run(formats="rft", source=runs, settings=None, **options):
        filters = Filters(**{k: options.pop(k) for k in Filters._fields if k in options})
        made = Export(
            kinds_in(formats), load_settings(**settings or {}), filters, Options(**options)
        )
        made.write(runs_at(source), tmp_path / "rows.jsonl")
        return rows_in(tmp_path / "rows.jsonl"), dict(made.tables[1].rows)

    return run
