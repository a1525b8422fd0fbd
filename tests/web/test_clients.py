"""`serve --clients` gives each client its own workbench on its store."""

from contextlib import ExitStack
from functools import partial
from threading import Thread

import httpx2
import pytest
from daily_rows import make_ad

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.interfaces.cli.serve_clients import open_client_workbenches
from adwhy.interfaces.web.app import create_listening_socket, create_server
from adwhy.interfaces.web.fingerprint import compute_fingerprint
from adwhy.interfaces.web.state import WorkbenchState
from adwhy.interfaces.web.workspace import Workspace

CLIENTS = """
clients.alpha = { title = "Alpha <b>", target_cpa = { "" = 30, Spring = 12 } }
clients.beta = { title = "Beta" }
clients.typo = { titel = "Typo" }
"""


@pytest.fixture
def base_url(tmp_path):
    (tmp_path / "clients.toml").write_text(CLIENTS, encoding="utf-8")
    adwhy.add(make_ad("ALPHAWORD", range(8)), store=tmp_path / "stores" / "alpha")
    with create_listening_socket(0) as main_socket, ExitStack() as stack:
        port, create_state = main_socket.getsockname()[1], partial(WorkbenchState, model_config=ModelConfig())
        app, client_sockets = open_client_workbenches(tmp_path / "clients.toml", port, create_state, stack)
        server = create_server(app)
        thread = Thread(target=server.run, args=([main_socket, *client_sockets],))
        thread.start()
        yield f"http://127.0.0.1:{port}"
        server.should_exit = True
        thread.join()


def test_each_client_has_its_own_store_uploads_and_targets(base_url, tmp_path):
    alpha_workspace = Workspace(tmp_path / "stores" / "alpha" / "workbench")
    with httpx2.Client(follow_redirects=True, trust_env=False, timeout=120) as client:
        portfolio_page = client.get(base_url).text
        assert "Alpha &lt;b&gt;" in portfolio_page
        assert "Typo" not in portfolio_page
        assert client.get(f"{base_url}/clients/typo/").status_code == 404
        alpha_url, beta_url = (client.get(f"{base_url}/clients/{name}/").url for name in ("alpha", "beta"))
        fingerprint = compute_fingerprint(alpha_workspace, "report")

        client.put(beta_url.join("/files?name=week.csv"), content=make_ad("BETAWORD", range(8)).write_csv())
        client.post(beta_url.join("/store")).raise_for_status()
        for url, expected in ((alpha_url, (True, False)), (beta_url, (False, True))):
            page = client.get(url.join("/week.html")).text
            assert ("ALPHAWORD" in page, "BETAWORD" in page) == expected

    assert adwhy.inspect(tmp_path / "stores" / "beta").totals["spend"] == 400
    assert not list((tmp_path / "stores" / "beta" / "workbench" / "exports").iterdir())
    assert alpha_workspace.read_config().to_decision_config().target_cpa == {"": 30, "Spring": 12}
    assert compute_fingerprint(alpha_workspace, "report") == fingerprint  # Saved advice is no new data.
    adwhy.add(make_ad("ALPHAWORD", [8]), store=tmp_path / "stores" / "alpha")
    assert compute_fingerprint(alpha_workspace, "report") != fingerprint


@pytest.mark.parametrize("arguments", [("--store", "."), ("--clients", "clients.toml", "--demo")])
def test_serve_rejects_unusable_sources(arguments, run_cli):
    assert run_cli("serve", "--port", "0", *arguments)[0] == 2
