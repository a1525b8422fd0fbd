"""The server: the JSON API, request limits, the origin check, path confinement and the fit's life cycle."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import adwhy
from adwhy.interfaces.web import data_page
from adwhy.interfaces.web.app import create_listening_socket
from adwhy.interfaces.web.media_store import MediaStore
from adwhy.interfaces.web.workspace import Workspace

DRAFT = {
    "Headline": "Affordable boots on sale",
    "Description": "Shop now.",
    "Audience": "Students",
    "Genre": "Footwear",
}


def request_prediction(client):
    return client.post("/api/predict", json={"rows": [DRAFT]}).raise_for_status().json()


def upload_file(client, name, content):
    return client.put("/files", params={"name": name}, content=content)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.name != "fit.log"}


def test_api_results_equal_command_results(client, workspace_directory, run_cli, tmp_path):
    rows = [DRAFT, DRAFT | {"Headline": "Standard 靴 🎁", "Audience": None}]
    pl.DataFrame(rows).write_csv(drafts := tmp_path / "drafts.csv")
    expected = adwhy.load(workspace_directory / "model").predict(drafts).drop(*DRAFT).to_dicts()
    assert client.post("/api/predict", json={"rows": rows}).json()["rows"] == list(map(pytest.approx, expected))
    run_cli(
        "explain",
        workspace_directory / "model",
        drafts,
        "--outcome",
        "cvr",
        "--out",
        output_path := tmp_path / "out.jsonl",
    )
    explained_rows = client.post("/api/explain", json={"rows": rows, "outcome": "cvr"}).json()["rows"]
    assert explained_rows == list(map(json.loads, output_path.read_text().splitlines()))
    assert client.get("/api/model").json()["columns"]["text"] == ["Headline", "Description"]
    documented_paths = set(client.get("/api/openapi.json").json()["paths"])
    assert documented_paths == {"/api/model", "/api/predict", "/api/explain", "/api/edits"}


def test_api_rejects_bad_request_with_its_cause(client):
    for body, status, cause in [
        ({"rows": []}, 422, "rows"),
        ({"rows": [DRAFT] * 1001}, 422, "at most 1000"),
        ({"rows": [DRAFT | {"Headline": "a" * 2001}]}, 422, "at most 2000"),
        ({"rows": [DRAFT | {"Headline": ["a"]}]}, 422, "Headline"),
        ({"rows": [DRAFT | {"Headline": "\ud800"}]}, 422, "Headline"),
        ({"rows": [DRAFT | {"Headline": "a " * 999}]}, 400, "too much text"),
        ({"rows": [{"Headline": "Boots"}]}, 400, "no column 'Description'"),
        ({"rows": [DRAFT | {"headline": "Boots"}]}, 400, "no column 'headline'"),
        ({"rows": [DRAFT], "outcome": "profit"}, 400, "does not predict 'profit'"),
    ]:
        response = client.post("/api/explain", content=json.dumps(body), headers={"Content-Type": "application/json"})
        assert (response.status_code, cause in response.json()["error"]) == (status, True), cause
    assert "no column 'headline'" in client.post("/api/edits", json={"headline": "Boots"}).json()["error"]


def test_api_serves_concurrent_clients_independently(client):
    def request_explained_number(number):
        rows = [DRAFT | {"Headline": f"Boots {number} 無料のブーツ"}]
        return client.post("/api/explain", json={"rows": rows}).raise_for_status().json()["rows"][0]["parts"][1]["text"]

    with ThreadPoolExecutor(20) as executor:
        assert list(executor.map(request_explained_number, range(20))) == list(map(str, range(20)))


def test_server_rejects_foreign_host_and_origin(client, workspace_directory):
    port, initial_files = client.base_url.port, read_files(workspace_directory)
    for headers in [
        {"Host": f"ads.example:{port}"},
        {"Host": f"127.0.0.1.example:{port}"},
        {"Host": "127.0.0.1"},
        {"Origin": "https://ads.example"},
        {"Origin": "http://127.0.0.1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ]:
        assert client.get("/report.html", headers=headers).status_code == 403
        assert client.delete("/files?kind=exports", headers=headers).status_code == 403
    assert read_files(workspace_directory) == initial_files
    local_headers = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert (
        "default-src 'self'"
        in client.get("/", headers=local_headers).raise_for_status().headers["Content-Security-Policy"]
    )


def test_server_binds_loopback_and_reports_used_port(run_cli, tmp_path):
    with create_listening_socket(0) as listening_socket:
        host, port = listening_socket.getsockname()
        exit_code, _, error = run_cli("serve", "--port", port, "--folder", tmp_path / "new")
    assert (host, exit_code, "Choose another --port" in error, list(tmp_path.iterdir())) == ("127.0.0.1", 2, True, [])


def test_serve_rejects_directory_with_user_files(run_cli, workspace_directory, tmp_path):
    (tmp_path / "model").mkdir()
    assert "could be lost" in run_cli("serve", "--port", 0, "--folder", tmp_path)[2]
    assert "holds your own files" in run_cli("serve", "--port", 0, "--demo", "--folder", workspace_directory)[2]


def test_server_limits_request_size(serve_workbench, tmp_path):
    with serve_workbench(tmp_path) as client:
        initial_files = read_files(tmp_path)
        assert client.post("/api/predict", content=b" " * 5 * 2**20).status_code == 413
        assert upload_file(client, "long.mp4", bytes(5 * 2**20)).status_code == 200
        client.delete("/files?kind=media")
        connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port)
        connection.request("PUT", "/files?name=a.csv", headers={"Content-Length": data_page.MAX_UPLOAD_BYTES + 1})
        assert connection.getresponse().status == 413
        connection.close()
    assert read_files(tmp_path) == initial_files


def test_file_routes_stay_inside_workspace(client, workspace_directory, tmp_path):
    (outside_path := tmp_path / "private.csv").write_text("private")
    (workspace_directory / "exports" / "link").symlink_to(tmp_path)
    for name in (
        "../../private.csv",
        str(outside_path),
        "..\\..\\private.csv",
        "a/../../../private.csv",
        "a\0.csv",
        "x" * 300,
    ):
        assert upload_file(client, name, b"Clicks\n1").status_code == 400
    for name in ("../../private.csv", str(outside_path), "link/private.csv", "../choices.json"):
        assert client.delete("/files", params={"kind": "exports", "name": name}).status_code == 400
        assert client.patch("/files", params={"kind": "exports", "name": name, "to": "drafts"}).status_code == 400
    assert client.delete("/files", params={"kind": "..", "name": "private.csv"}).status_code == 422
    assert client.patch("/choices", json={"mapping": str(outside_path)}).status_code == 400
    assert client.get("/static/%2e%2e/app.py").status_code == 404
    assert outside_path.read_text() == "private"


def test_table_resolves_only_uploaded_media(serve_workbench, tmp_path):
    Image.new("RGB", (9, 9)).save(outside_path := tmp_path / "private.png")
    cells = ["art\\A.png", str(outside_path), "../../private.png", "x/1.png", "y/1.png", "x/2.png", "y/2.png"]
    export = pl.DataFrame({"Ad ID": range(7), "Impressions": 9, "Clicks": 1, "Picture": cells})
    with serve_workbench(root := tmp_path / "workbench") as client:
        for name in ("a.png", "1.png", "shoot/x/2.png", "shoot/y/2.png"):
            upload_file(client, name, outside_path.read_bytes())
        upload_file(client, "ads.csv", export.write_csv())
        assert "named but not uploaded: 4," in client.get("/").text
    expected_names = ["a.png", None, None, None, None, "shoot/x/2.png", "shoot/y/2.png"]
    assert Workspace(root).read_exports().resolve_paths("Picture").to_list() == [
        name and str(root / "media" / name) for name in expected_names
    ]


@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", "a.png", "~", "C:"])).map("".join))
def test_media_store_resolves_any_name_to_upload_or_none(tmp_path_factory, name):
    media_directory = tmp_path_factory.getbasetemp()
    assert MediaStore(media_directory, ["a/a.png"]).find_path(name) in (None, str(media_directory / "a" / "a.png"))


def test_uploads_are_classified_and_never_replace_exports(serve_workbench, tmp_path):
    export_template = "Day,Ad ID,Impressions,Clicks,Views\n2026-01-{},1,100,3,50\n"
    with serve_workbench(tmp_path) as client:
        for name, content, expected_location in [
            ("ads.csv", export_template.format(20), ("exports", "ads.csv")),
            ("ads.csv", export_template.format(20), ("exports", "ads.csv")),
            ("ads.csv", export_template.format(27), ("exports", "ads (2).csv")),
            ("copy.csv", "Ad ID,Headline\n1,Hello\n", ("creatives", "copy.csv")),
            ("ideas.csv", "Headline\nHello\n", ("drafts", "ideas.csv")),
        ]:
            assert tuple(upload_file(client, name, content).json().values()) == expected_location
        assert "<dd>200</dd>" in client.get("/").text
        client.put("/role", params={"column": "Views", "role": "impressions"}).raise_for_status()
        assert client.put("/role", params={"column": "Day", "role": "clicks"}).status_code == 400
        client.put("/role", params={"column": "Headline", "role": ""}).raise_for_status()
        assert "<dd>100</dd>" in client.get("/").text
        assert client.post("/api/predict", json={"rows": [DRAFT]}).status_code == 409
    assert "Headline" not in Workspace(tmp_path).read_exports().cells
    assert (
        adwhy.inspect(tmp_path / "exports" / "ads.csv", mapping=tmp_path / "mapping.toml").totals["impressions"] == 50
    )


def test_model_survives_canceled_fit_failed_fit_and_restart(serve_workbench, workspace_directory):
    with serve_workbench(workspace_directory) as client:
        client.put("/editor/kept", json=DRAFT).raise_for_status()
        client.patch("/choices", json={"target_cpa": None, "target_roas": 2}).raise_for_status()
        prediction, initial_files = request_prediction(client), read_files(workspace_directory)
        assert [client.post("/fit").status_code for _ in range(2)] == [202, 409]
        client.delete("/fit")
        assert client.get("/fit").json()["state"] == "cancelled"
        client.post("/fit")
        while (fit := client.get("/fit").json())["state"] == "running":
            assert request_prediction(client) == prediction
            time.sleep(1)
        assert (fit["state"], "no revenue column" in fit["message"]) == ("failed", True)
        assert "The earlier model stays in use" in client.get("/").text
    assert read_files(workspace_directory) == initial_files
    with serve_workbench(workspace_directory.rename(workspace_directory.with_name("moved"))) as client:
        assert request_prediction(client) == prediction
        assert "Affordable" in client.get("/editor/kept").json()["html"]
        assert "have changed since" in client.get("/report").text
