"""Finding, pulling or building the image that a container starts from."""

import hashlib
import io
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from docker.errors import DockerException, ImageNotFound
from filelock import FileLock

from editact.core.errors import SandboxError
from editact.core.progress import log, report
from editact.io.files import cache_folder, shipped

REPOSITORY = "editact.local/sandbox"
_DEBIAN_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_NOT_NEEDED = ("./var/cache/apt/archives/*.deb", "./var/lib/apt/lists/*_*", "./usr/share/doc/*")


def default_image() -> str:
    """Name the default image. The tag follows its Dockerfile, so a changed one is built anew."""
    return f"{REPOSITORY}:{hashlib.sha256(_dockerfile().read_bytes()).hexdigest()[:12]}"


def ensure_image(client: Any, name: str | None) -> Any:
    """Return the named image, pulled if need be, or the default one, built if need be."""
    if image := _find(client, name or default_image()):
        return image
    if name:
        report(f"pulling {name}")
        try:
            return client.images.pull(name)
        except DockerException as error:
            cause = getattr(error, "explanation", error)
            problem = f"the image {name} is not here and cannot be pulled: {cause}"
            raise SandboxError(problem) from None
    report("waiting for the default image, which this or another process builds once")
    with FileLock(cache_folder() / "image.lock"):
        if not _find(client, default_image()):
            _build_default(client)
    return client.images.get(default_image())


def ensure_built(client: Any, name: str, context: Callable[[], bytes], timeout_sec: float) -> None:
    """Build an image from a tar archive with a Dockerfile, unless one of that name is here."""
    with FileLock(cache_folder() / f"{name.rpartition(':')[2]}.lock"):
        if _find(client, name):
            return
        archive = context()
        if REPOSITORY.encode() in archive:  # So that `FROM editact.local/sandbox` works.
            ensure_image(client, None).tag(REPOSITORY, "latest")
        deadline, last = time.monotonic() + timeout_sec, ""
        options = {"custom_context": True, "forcerm": True, "decode": True, "timeout": timeout_sec}
        for event in client.api.build(fileobj=io.BytesIO(archive), tag=name, **options):
            if "error" in event or time.monotonic() > deadline:
                cause = event.get("error", f"it took over {timeout_sec:g} s")
                raise SandboxError(f"its Dockerfile does not build: {cause} (after {last!r:.200})")
            last = event.get("stream", "").strip() or last
            report(f"building an image: {last}")


def _find(client: Any, name: str) -> Any:
    try:
        return client.images.get(name)
    except ImageNotFound:
        return None


def _dockerfile() -> Path:
    return shipped("sandboxes") / "default" / "Dockerfile"


def _build_default(client: Any) -> None:
    """Bootstrap from Debian's signed packages where we can; that needs no registry."""
    if os.geteuid() == 0 and _DEBIAN_KEYS.exists():
        try:
            with tempfile.TemporaryDirectory(prefix="editact-image-") as folder:
                return _bootstrap(client, Path(folder))
        except (SandboxError, OSError) as error:
            log.warning("%s; building from the Dockerfile instead", error)
    report("building the default image, once")
    try:
        client.images.build(path=str(_dockerfile().parent), tag=default_image(), forcerm=True)
    except DockerException as error:
        raise SandboxError(
            f"cannot build the default image ({error!s:.200}); with no registry, run once as root "
            "with debootstrap and debian-archive-keyring installed, or set sandbox.image"
        ) from None
    return None


def _bootstrap(client: Any, folder: Path) -> None:
    recipe = dict(re.findall(r'^ARG (\w+)="(.*)"$', _dockerfile().read_text(), re.MULTILINE))
    root, archive = folder / "root", folder / "root.tar"
    packages = f"--include={','.join(recipe['PACKAGES'].split())}"
    arguments = ["--variant=minbase", packages, recipe["RELEASE"], str(root)]
    _run([*_debootstrap(folder), *arguments], folder)
    left_out = [f"--exclude={pattern}" for pattern in _NOT_NEEDED]
    _run(["tar", "--one-file-system", *left_out, "-cf", str(archive), "-C", str(root), "."], folder)
    report("importing the default image")
    repository, _, tag = default_image().rpartition(":")
    client.api.import_image_from_file(str(archive), repository, tag, changes=["WORKDIR /workspace"])


def _debootstrap(folder: Path) -> list[str]:
    """Use the installed debootstrap, or unpack it into `folder`, leaving the system as it is."""
    if program := shutil.which("debootstrap"):
        return [program]
    (folder / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    _run([*apt, "update"], folder, must_pass=False)  # One dead third-party source fails it.
    _run([*apt, "download", "debootstrap"], folder)
    _run(["dpkg-deb", "--extract", str(next(folder.glob("debootstrap*.deb"))), "."], folder)
    scripts = f"DEBOOTSTRAP_DIR={folder}/usr/share/debootstrap"
    return ["env", scripts, f"{folder}/usr/sbin/debootstrap"]


def _run(command: list[str], folder: Path, must_pass: bool = True) -> None:
    line = ""
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        for line in process.stdout or ():
            report(f"building the default image, once: {line.strip().removeprefix('I: ')}")
    if process.returncode and must_pass:
        raise SandboxError(f"{Path(command[0]).name} failed: {line.strip()}")
