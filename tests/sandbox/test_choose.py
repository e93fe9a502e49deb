import pytest

from editact import InputError, SandboxError
from editact.sandbox import open_sandbox
from editact.sandbox.choose import KINDS
from editact.sandbox.local import LocalSandbox


@pytest.fixture(autouse=True)
def no_docker(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")


def test_auto_falls_back_to_bubblewrap_and_never_to_local(monkeypatch, tmp_path):
    with open_sandbox() as box:
        assert box.kind == "bubblewrap"
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match=r"no Docker engine answers.*apt install bubblewrap"):
        open_sandbox().__enter__()


def test_an_unknown_kind_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'docker'"):
        open_sandbox(kind="doker").__enter__()


def test_a_kind_that_is_added_to_the_table_is_found_by_name_and_by_auto(monkeypatch):
    class ToySandbox(LocalSandbox):
        kind, isolated, runs_images = "toy", True, True

    monkeypatch.setitem(KINDS, ToySandbox.kind, ToySandbox)
    for settings in ({"kind": "Toy"}, {"image": "which-bubblewrap-cannot-run"}):
        with open_sandbox(**settings) as box:
            assert (box.kind, box.run("echo hi").output) == ("toy", "hi\n")
    with pytest.raises(InputError, match="did you mean 'toy'"):
        open_sandbox(kind="toys").__enter__()
