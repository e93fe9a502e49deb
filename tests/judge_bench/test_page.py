import pytest

from editact.testing import verdict
from tests.judge_bench.rows import row, write

HOSTILE = "<img src=x onerror=alert(1)></pre>|\x1b[2J"


@pytest.mark.slow
def test_the_page_plots_lists_the_worst_first_and_shows_text_as_text(bench, browse, tmp_path):
    rows = [
        row(0, "noisy", reply=verdict("critical")),
        row(1, "exploratory", reply=verdict("noisy")),
        row(HOSTILE, "critical", reply=verdict("noisy", HOSTILE)),
        row(3),
    ]
    rows[2]["messages"][1]["content"] = f"asked|{verdict('noisy', HOSTILE)}"
    data = write(tmp_path / "d.jsonl", rows)
    other = write(tmp_path / "<b>|x.jsonl", [{"sample_id": "s0", "content": "noisy"}])
    bench(data, against=[other])
    page = browse(tmp_path / "out/report.html")
    worst = [each.partition(":")[0] for each in page.locator("summary").all_inner_texts()]
    assert worst == ["s" + HOSTILE.replace("\x1b", r"\x1b"), "s1", "s0"]
    assert page.locator("img, b").count() == 0 and page.locator("svg circle").count() == 7
    assert "AEWM, on the official set" in page.locator("svg").text_content()
    assert r"| \<b\>\|x |" in (tmp_path / "out/report.md").read_text()
