import os

import keyring
import pytest
from mock_platforms import TOKEN, MockPlatforms

from adwhy.connectors import api_client


@pytest.fixture(scope="session")
def running_server():
    server = MockPlatforms()
    yield server
    server.close()


@pytest.fixture(autouse=True)
def keyring_secrets(monkeypatch):
    """Replace the system's keyring, and hide any real token in the environment."""
    secrets = {}
    monkeypatch.setattr(keyring, "get_password", lambda service, name: secrets.get((service, name)))
    for name in list(os.environ):
        if name.startswith(("ADWHY_META", "ADWHY_GOOGLE", "ADWHY_TIKTOK", "ADWHY_SQL")):
            monkeypatch.delenv(name)
    return secrets


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each sleep, none of which happens."""
    monkeypatch.setattr(api_client, "sleep", (seconds := []).append)
    return seconds


@pytest.fixture
def server(running_server, waits, monkeypatch, keyring_secrets):
    running_server.reset()
    for platform in ("META", "GOOGLE", "TIKTOK"):
        monkeypatch.setenv(f"ADWHY_{platform}_TOKEN", TOKEN)
    return running_server
