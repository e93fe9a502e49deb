import io
import subprocess
import tarfile

import pytest

from editact import SandboxError
from editact.io import archives
from editact.sandbox import open_sandbox
from editact.sandbox.workdir import apply_patch, copied_in


def contents(folder):
    files = (p for p in folder.rglob("*") if not p.is_dir() and ".git" not in p.parts)
    return {
        str(p.relative_to(folder)): str(p.readlink()) if p.is_symlink() else p.read_bytes()
        for p in files
    }


@pytest.fixture
def project(tmp_path):
    """A folder inside a repository, whose attributes would convert line ends."""
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    folder = tmp_path / "project"
    folder.mkdir()
    for name, data in {
        ".gitattributes": b"* text=auto eol=lf\n",
        ".gitignore": b"*.log\n",
        "crlf.txt": b"one\r\ntwo\r\n",
        "gone.txt": b"x",
        "old.log": b"a\n",
    }.items():
        (folder / name).write_bytes(data)
    return folder


@pytest.mark.parametrize("kind", ["docker", "bubblewrap", "local"])
def test_changes_come_back_as_a_patch_and_the_original_is_untouched(
    kind, project, tmp_path, caplog
):
    before = contents(project)
    with open_sandbox(kind=kind) as box, copied_in(project, box) as copy:
        assert copy.patch() == b""
        box.run(
            r"sed -i s/two/2/ crlf.txt; rm gone.txt; echo b >> old.log; echo c > new.log;"
            r"git init -q 'né w'; printf '\0\377' > 'né w/binary'; ln -s /etc/hostname link;"
            "echo ls > run.sh; chmod +x run.sh; mkdir __pycache__; touch __pycache__/a.pyc"
        )
        (tmp_path / "patch").write_bytes(copy.patch())
    assert contents(project) == before
    assert caplog.messages == ["not in the patch, as .gitignore lists them: new.log"]

    apply_patch(tmp_path / "patch", project)
    del before["gone.txt"]
    assert contents(project) == before | {
        "crlf.txt": b"one\r\n2\r\n",
        "old.log": b"a\nb\n",
        "né w/binary": b"\0\xff",
        "link": "/etc/hostname",
        "run.sh": b"ls\n",
    }
    assert (project / "run.sh").stat().st_mode & 0o100


def test_a_patch_that_no_longer_fits_changes_nothing(project, tmp_path):
    with open_sandbox(kind="local") as box, copied_in(project, box) as copy:
        box.run("echo new > a.txt; echo changed > gone.txt")
        (tmp_path / "patch").write_bytes(copy.patch())
    (project / "gone.txt").write_text("edited meanwhile")
    with pytest.raises(SandboxError, match="gone"):
        apply_patch(tmp_path / "patch", project)
    assert not (project / "a.txt").exists()


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    archive, inside = io.BytesIO(), tmp_path / "inside"
    inside.mkdir()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        link = tarfile.TarInfo("up")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        tar.addfile(link)
        for name in ("../escaped", str(tmp_path / "absolute"), "up/through", "a/.git/config"):
            tar.addfile(tarfile.TarInfo(name))
    archive.seek(0)
    archives.unpack(archive, inside)
    assert contents(tmp_path) == {"inside/up/through": b""}
    assert not (inside / "a").exists()


def test_odd_permissions_lose_no_work_and_private_files_stay_private(project, tmp_path):
    (project / "fixed/inner").mkdir(parents=True)
    (project / "fixed").chmod(0o555)
    (project / "gone.txt").chmod(0o600)
    with open_sandbox(kind="bubblewrap") as box, copied_in(project, box) as copy:
        box.run("echo y >> gone.txt; mkdir d; echo z > d/shut; chmod 000 d/shut d")
        (tmp_path / "patch").write_bytes(copy.patch())
    apply_patch(tmp_path / "patch", project)
    assert (project / "d/shut").read_text() == "z\n"
    assert (project / "gone.txt").stat().st_mode & 0o777 == 0o600
