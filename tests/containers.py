"""Finding the Docker containers that a test's processes started."""

import docker


def containers_of(*pids):
    found = docker.from_env().containers.list(all=True, sparse=True)
    return [c for c in found if c.attrs["Labels"].get("editact.process") in map(str, pids)]
