import gc
import logging
import os
import re
import shutil
import signal
import socket
import threading
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import settings

from editact.config.loading import load_settings
from editact.integrations.http.proxy.app import App
from editact.integrations.http.proxy.server import serving
from editact.testing import ScriptedServer
from tests.services import web_service

os.environ["OMP_NUM_THREADS"] = "1"  # The test processes share the cores.
# A background job ignores SIGINT, and so would each process that a test starts and interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(50_000)  # With every library imported, each collection is slow.
# An SDK's async client closes itself when it is collected, in whichever test is then running.
logging.getLogger("asyncio").addFilter(lambda each: "AsyncClient.aclose" not in each.getMessage())
settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")

DATA = Path(__file__).parents[2] / "shared" / "data"
BROWSERS = ("google-chrome", "chromium", "chromium-browser")
NOT_QUICK = ("slow", "manual", "realserver", "soak", "vllm")
# One worker builds the sandbox's image while the others run long files that do not need it.
# The other long files follow, so that none comes last.
FIRST = (
    *("test_repositories", "test_sft", "test_grpo", "test_official_mode", "test_on_ray"),
    *("test_embedded", "test_dpo", "test_importers", "test_protocols", "test_proxy"),
    *("test_harbor", "test_generator", "test_programs", "test_verifying", "test_install"),
    *("test_other_harnesses", "test_strategies", "test_tau_bench", "test_view", "test_mcp"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browse" in item.fixturenames or re.search(r"[\[-]docker[\]-]", item.name):
            item.add_marker("slow")
    places = {name: place for place, name in enumerate(FIRST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(FIRST)))


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path, request):
    """No test sees the developer's models or keys, or writes to their data folder.

    A test that `make quick` runs finds no Docker engine, so its default sandbox is bubblewrap.
    It also trusts no certificate, which saves each new HTTP client the time to read them all.
    """
    if not any(map(request.node.get_closest_marker, NOT_QUICK)):
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    for name in os.environ:
        if name.startswith(
            ("OPENAI_", "ANTHROPIC_", "ACTOR_", "WM_", "EDITACT_", "LANGSMITH_", "OTEL_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setattr("editact.io.secret_scan._masks", {})
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data-home"))


@pytest.fixture
def serve():
    """Start scripted servers that stop with the test."""
    with ExitStack() as stack:
        yield lambda **scripts: stack.enter_context(ScriptedServer(**scripts))


@pytest.fixture
def service():
    """Start web services that stop with the test."""
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(web_service(answer))


@pytest.fixture
def dead_url():
    """An address that we hold, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


@pytest.fixture
def data():
    if not DATA.is_dir():
        pytest.skip("the folder ../shared/data is absent")
    return DATA


@pytest.fixture
def proxy(monkeypatch):
    """Start proxies in this process, each on a real socket. Returns a base URL."""
    monkeypatch.setattr("editact.integrations.http.proxy.server.SHUTDOWN_GRACE_SEC", 1)
    with ExitStack() as running:

        def start(upstream, config=None, token="", **settings):
            app = App(getattr(upstream, "url", upstream), load_settings(config, **settings), token)
            listener = socket.create_server(("127.0.0.1", 0))
            running.enter_context(serving(app, listener))
            return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"

        yield start


@pytest.fixture
def gate():
    """What a scripted model waits for, to be slow for exactly as long as the test wants."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def browse():
    """Open a file or an address in Chromium. It must raise no error, and load nothing foreign."""
    from playwright.sync_api import sync_playwright

    def is_own(request):
        port = urlsplit(request.url).port
        return request.is_navigation_request() or (port and port == urlsplit(page.url).port)

    seen = []
    with sync_playwright() as playwright:
        program = next(filter(None, map(shutil.which, BROWSERS)), None)
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.on("console", lambda message: seen.append(message.text))
        page.on("pageerror", seen.append)
        page.on("request", lambda r: is_own(r) or seen.append(r.url))
        yield lambda path: page.goto(path if isinstance(path, str) else path.as_uri()) and page
    assert not seen
