import io
import os
import subprocess
import sys
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor

import docker
import pytest

from editact import SandboxError
from editact.sandbox import open_sandbox
from editact.sandbox.docker import HOST_LABEL, PROCESS_LABEL, _this_host
from editact.sandbox.images import default_image, ensure_image
from tests.helpers import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    client = docker.from_env(timeout=300)
    ensure_image(client, None)
    return client


@pytest.fixture
def image_with(client):
    made = []

    def build(lines):
        made.append(f"editact.local/test:{uuid.uuid4().hex}")
        dockerfile = io.BytesIO(f"FROM {default_image()}\n{lines}".encode())
        client.images.build(fileobj=dockerfile, tag=made[-1], forcerm=True)
        return made[-1]

    yield build
    for name in made:
        client.images.remove(name, force=True)


def exists(client, container_id):
    return bool(client.api.containers(all=True, filters={"id": container_id}))


def test_a_container_has_limits_and_leaves_nothing(client):
    with open_sandbox(kind="docker", memory_mb=256, cpus=0.5, processes=64) as box:
        limits = client.api.inspect_container(box.container.id)["HostConfig"]
    assert (limits["Memory"], limits["CpuQuota"], limits["PidsLimit"]) == (256 * 2**20, 50_000, 64)
    assert limits["NetworkMode"] == "none" and limits["Init"] and not limits["Binds"]
    assert not exists(client, box.container.id)


def test_a_container_and_its_volume_go_away_after_kill_9(client, image_with):
    program = (
        "from editact.sandbox import open_sandbox\n"
        f"with open_sandbox(kind='docker', image={image_with('VOLUME /data')!r}) as box:\n"
        "    print(box.container.id, flush=True)\n"
        "    box.run('sleep 999', 999)\n"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True
    ) as owner:
        container_id = owner.stdout.readline().strip()
        (mount,) = client.api.inspect_container(container_id)["Mounts"]
        owner.kill()
    eventually(lambda: not exists(client, container_id))
    assert mount["Name"] not in [volume.name for volume in client.volumes.list()]


def test_a_start_sweeps_only_the_containers_of_our_dead_processes(client):
    with subprocess.Popen(["true"]) as ended:
        pass
    labels = {
        "dead": {HOST_LABEL: _this_host(), PROCESS_LABEL: str(ended.pid)},
        "alive": {HOST_LABEL: _this_host(), PROCESS_LABEL: str(os.getpid())},
        "other host": {HOST_LABEL: "elsewhere/1", PROCESS_LABEL: str(ended.pid)},
        "not ours": {},
    }
    made = {
        name: client.api.create_container(default_image(), "true", labels=value)["Id"]
        for name, value in labels.items()
    }
    with open_sandbox(kind="docker"):
        left = [name for name, container_id in made.items() if exists(client, container_id)]
    for name in left:
        client.api.remove_container(made[name])
    assert left == ["alive", "other host", "not ours"]


def test_an_image_with_no_bash_and_an_entrypoint_works(image_with):
    image = image_with('RUN rm /usr/bin/bash\nENTRYPOINT ["false"]\nWORKDIR /app')
    with open_sandbox(kind="docker", image=image) as box:
        assert (
            box.run("pwd; cd /tmp; export A=1; echo ${BASH_VERSION-none}").output == "/app\nnone\n"
        )
        assert box.run("sleep 99; echo no", 0.3).timed_out
        assert box.run("echo 'open").exit_code == 2
        assert box.run("pwd; echo $A").output == "/tmp\n1\n"


def test_an_image_with_no_shell_is_named(client):
    empty = io.BytesIO()
    with tarfile.open(fileobj=empty, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("nothing"))
    tag = uuid.uuid4().hex
    client.api.import_image_from_data(empty.getvalue(), "editact.local/test", tag)
    try:
        with pytest.raises(SandboxError, match="/bin/sh"):
            open_sandbox(kind="docker", image=f"editact.local/test:{tag}").__enter__()
    finally:
        client.images.remove(f"editact.local/test:{tag}", force=True)


def test_an_images_own_user_owns_the_copy(image_with, tmp_path):
    (tmp_path / "file").write_text("a\n")
    with open_sandbox(kind="docker", image=image_with("USER 1234:1234")) as box:
        box.copy_in(tmp_path)
        assert box.run("echo b >> file; touch new; stat -c %u file new").output == "1234\n1234\n"


def test_more_sandboxes_than_the_sdks_pool_run_at_once_and_never_time_out():
    def work(number):
        with open_sandbox(kind="docker") as box:
            return box.run(f"sleep 1; echo {number}").output, box._socket.gettimeout()

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(work, range(12))) == [(f"{n}\n", None) for n in range(12)]


def test_a_command_that_uses_up_the_processes_is_stopped():
    with open_sandbox(kind="docker", processes=32) as box:
        assert box.run("while true; do sleep 999 & done", 1).timed_out
        assert box.run("pgrep -c sleep").output == "0\n"


def test_a_killed_container_is_an_error():
    with open_sandbox(kind="docker") as box:
        box.container.kill()
        with pytest.raises(SandboxError, match="stopped"):
            box.run("true")


def test_a_missing_image_is_named(dead_url):
    image = f"{dead_url.split('/')[2]}/missing:1"
    with pytest.raises(SandboxError, match="missing:1 is not here"):
        open_sandbox(kind="docker", image=image).__enter__()


def test_closing_a_sandbox_closes_its_connection_to_the_engine():
    with open_sandbox(kind="docker") as box:
        assert box._socket.fileno() >= 0
    eventually(lambda: box._socket.fileno() == -1)
