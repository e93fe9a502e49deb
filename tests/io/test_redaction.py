import pytest

from editact.io.redaction import redact


@pytest.mark.parametrize(
    "key", ["sk-proj-" + "aB3" * 9 + "_x-y", "ghp_" + "a" * 36, "AKIA" + "A" * 16]
)
def test_a_well_known_kind_of_key_is_masked(key):
    assert redact(f"KEY={key} next") == "KEY=[redacted] next"


def test_words_that_only_start_like_a_key_are_kept():
    assert "redacted" not in redact("the branch sk-learn-compatible-estimator-api")
