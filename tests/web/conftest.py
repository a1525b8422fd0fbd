"""A server workbench, and a headless Chromium page."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from adwhy.core.model_config import ModelConfig
from adwhy.interfaces.web.app import create_app, create_listening_socket, create_server
from adwhy.interfaces.web.state import WorkbenchState
from adwhy.interfaces.web.workspace import Workspace

FAST_MODEL_CONFIG = ModelConfig.from_options(encoder="gru", epochs=1)
DISABLED_BROWSER_FEATURES = ("gpu", "background-networking", "component-update", "sync", "quic")
LOCAL_URL_PREFIXES = ("http://127.0.0.1:", "data:", "file:")

expect.set_options(timeout=60_000)


@contextmanager
def _serve_workbench(directory):
    workspace = Workspace(directory)
    with workspace.hold_lock(), create_listening_socket(0) as listening_socket:
        workspace.initialize_directory()
        server = create_server(create_app(WorkbenchState(workspace, FAST_MODEL_CONFIG)))
        base_url = f"http://127.0.0.1:{listening_socket.getsockname()[1]}"
        thread = Thread(target=server.run, args=([listening_socket],))
        thread.start()
        try:
            with httpx2.Client(base_url=base_url, timeout=300, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def serve_workbench():
    """A context manager that runs the real server on a directory and yields an HTTP client."""
    return _serve_workbench


@pytest.fixture
def workspace_directory(fitted_workbench_directory, tmp_path):
    return shutil.copytree(fitted_workbench_directory, tmp_path / "workbench")


@pytest.fixture
def client(workspace_directory):
    with _serve_workbench(workspace_directory) as client:
        yield client


@pytest.fixture
def empty_client(tmp_path):
    with _serve_workbench(tmp_path) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        names = (os.environ.get("ADWHY_BROWSER", ""), "chromium", "chromium-browser", "google-chrome")
        executable_path = next(filter(None, map(shutil.which, names)), playwright.chromium.executable_path)
        if not Path(executable_path).exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(
                "the browser tests did not run: no Chromium was found. "
                "Run `playwright install chromium`, or name one in ADWHY_BROWSER"
            )
        yield playwright.chromium.launch(
            executable_path=executable_path, args=[f"--disable-{feature}" for feature in DISABLED_BROWSER_FEATURES]
        )


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, on executed user markup, or on a request to another host."""
    page, violations = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: violations.append(error))
    page.on("request", lambda request: request.url.startswith(LOCAL_URL_PREFIXES) or violations.append(request))
    yield page
    assert (violations, [frame.evaluate("window.ran") for frame in page.frames]) == ([], [None] * len(page.frames))
    page.close()
