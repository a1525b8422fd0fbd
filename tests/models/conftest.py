import pytest
from stored_models import configure_backbones


@pytest.fixture(scope="module")
def stored_backbones(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        configure_backbones(monkeypatch, tmp_path_factory.mktemp("hub"))
        yield
