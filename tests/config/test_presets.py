"""The presets agree with the services and the published settings that they are for."""

import re
from inspect import getmodule, getsource
from typing import get_args

import pytest
from openai.resources.chat import Completions
from openai.types import ChatModel

from editact.config.loading import load_settings, preset_values
from tests.helpers import ROOT


@pytest.mark.parametrize("role", ["actor", "world_model"])
def test_the_hosted_models_are_ones_that_the_sdk_lists_and_does_not_deprecate(role):
    model, source = preset_values("hosted")[role]["model"], getsource(getmodule(Completions))
    deprecated = re.search(r"Deprecated values:(.*?)\n\n +\w+: ", source, re.DOTALL)[1]
    assert '"gpt-5"' in deprecated
    assert model in get_args(ChatModel) and f'"{model}"' not in deprecated


@pytest.mark.parametrize("name", ["doc2repo", "nl2repo", "swe-bench-pro"])
def test_a_repository_benchmarks_actor_has_the_authors_output_limit(name):
    assert load_settings(name).actor.max_tokens == 32768


def test_the_override_in_doc2repos_comment_lifts_the_required_call(tmp_path):
    (override,) = re.findall(r"`(reviser: .*)`", (ROOT / "configs/doc2repo.yaml").read_text())
    (file := tmp_path / "own.yaml").write_text(f"extends: doc2repo\n{override}")
    assert load_settings(file).reviser.extra_body == {"tool_choice": "auto"}
