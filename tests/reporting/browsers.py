"""Open a local page in Chromium, Firefox or WebKit. A test is skipped where its browser is absent.

Playwright drives only its own builds of Firefox and WebKit, so the system's are driven through their own protocols.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from html import escape

import httpx2
import pytest
from playwright.sync_api import sync_playwright

_TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS = 60, 0.05


def _find_executable(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[-1]} is not installed")


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _connect_with_retries(port):
    for _ in range(int(_TIMEOUT_SECONDS / _POLL_INTERVAL_SECONDS)):
        with suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), _TIMEOUT_SECONDS)
        time.sleep(_POLL_INTERVAL_SECONDS)
    raise TimeoutError(f"nothing listens on port {port}")


@contextmanager
def _run_process_group(*command):
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            if os.name == "posix":
                os.killpg(process.pid, signal.SIGTERM)
            else:
                process.terminate()


@contextmanager
def open_chromium_page():
    path = _find_executable(os.environ.get("ADWHY_BROWSER", ""), "chromium-browser", "google-chrome", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"]).new_page()


@contextmanager
def _open_chromium(_):
    with open_chromium_page() as page:
        yield page.goto, page.evaluate


@contextmanager
def _open_firefox(profile_directory):
    """Marionette's messages are JSON, each after its length and a colon."""
    port, path = _find_free_port(), _find_executable("firefox-esr", "firefox")
    # Without DNS and proxies, the background services of Firefox reach no other host.
    preferences = {"marionette.port": port, "network.dns.disabled": True, "network.proxy.type": 0}
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items())
    (profile_directory / "user.js").write_text("".join(lines))
    with (
        _run_process_group(path, "--headless", "--marionette", "--no-remote", "--profile", profile_directory),
        _connect_with_retries(port) as connection,
        connection.makefile("rb") as stream,
    ):

        def read_message():
            return json.loads(stream.read(int(b"".join(iter(lambda: stream.read(1) or b":", b":")))))

        def send_command(name, **parameters):
            body = json.dumps([0, 0, f"WebDriver:{name}", parameters])
            connection.sendall(f"{len(body)}:{body}".encode())
            *_, error, result = read_message()
            assert error is None
            return result.get("value")

        read_message()  # The handshake.
        send_command("NewSession")
        yield (
            lambda url: send_command("Navigate", url=url),
            lambda expression: send_command("ExecuteScript", script=f"return {expression}", args=[]),
        )


@contextmanager
def _open_webkit(_):
    port, paths = _find_free_port(), (_find_executable("xvfb-run"), _find_executable("WebKitWebDriver"))
    with (
        _run_process_group(paths[0], "--auto-servernum", paths[1], f"--port={port}"),
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=_TIMEOUT_SECONDS, trust_env=False) as client,
    ):

        def post_command(path, **parameters):
            return client.post(path, json=parameters).raise_for_status().json()["value"]

        _connect_with_retries(port).close()
        session_path = "/session/" + post_command("/session", capabilities={})["sessionId"]
        yield (
            lambda url: post_command(f"{session_path}/url", url=url),
            lambda expression: post_command(f"{session_path}/execute/sync", script=f"return {expression}", args=[]),
        )
        client.delete(session_path)


@contextmanager
def open_browser(engine, directory):
    """Yield `evaluate_page(page, width, script)`, where `script` is a JavaScript function of the page's document."""
    open_engine = {"chromium": _open_chromium, "firefox": _open_firefox, "webkit": _open_webkit}[engine]
    with open_engine(directory) as (navigate, evaluate):

        def evaluate_page(page, width, script):
            # A frame sets the width, since not every browser's window can be as narrow as a phone.
            path = directory / f"{abs(hash((page, width)))}.html"
            frame = f'<meta charset="utf-8"><iframe width="{width}" height="900" srcdoc="{escape(page)}"></iframe>'
            path.write_text(frame, encoding="utf-8")
            navigate(path.as_uri())
            return evaluate(f"({script})(document.querySelector('iframe').contentDocument)")

        yield evaluate_page
