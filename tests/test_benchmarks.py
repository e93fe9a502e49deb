"""The benchmarks take too long to run here, so this checks that they still fit the package."""

import ast
import pkgutil
from pathlib import Path

import pytest

SCRIPTS = sorted(Path(__file__).parents[1].glob("benchmarks/*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_a_benchmark_has_a_description_and_imports_only_names_that_exist(script):
    tree = ast.parse(script.read_text())
    assert ast.get_docstring(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("editact", "judge_bench")):
            for imported in node.names:
                pkgutil.resolve_name(f"{node.module}.{imported.name}")
