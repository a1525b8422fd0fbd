"""The Data page's routes: uploads, column roles, drafts and out-of-date warnings."""

import html
import http.client
import logging
import re
import time
from io import BytesIO

import polars as pl
import pytest
from PIL import Image

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.interfaces.web import worker
from adwhy.interfaces.web.fingerprint import is_output_stale
from adwhy.interfaces.web.workspace import Workspace, WorkspaceConfig
from adwhy.simulate import add_media

EXPORT = "Day,Ad ID,Impressions,Clicks,Presses,Orders\n2026-01-20,1,100,30,7,2\n2026-01-20,2,200,40,8,3\n"


def upload_file(client, name, content, **parameters):
    return client.put("/files", params={"name": name, **parameters}, content=content)


def set_role(client, column, role):
    client.put("/role", params={"column": column, "role": role}).raise_for_status()


def get_displayed_roles(client):
    """Return (header, role) for each row of the page's column tables."""
    return re.findall(r'data-column="([^"]*)".*?value="([^"]*)" selected', client.get("/").text)


def encode_image(color, image_format="PNG"):
    Image.new("RGB", (32, 32), color).save(buffer := BytesIO(), image_format)
    return buffer.getvalue()


@pytest.mark.parametrize(("header", "kind"), [("Ad ID,Headline", "creatives"), ("Audience,Headline", "drafts")])
def test_upload_keeps_every_table_with_the_same_name(empty_client, tmp_path, header, kind):
    contents = [f"{header}\n1,Version {number}\n" for number in range(11)]
    names = [upload_file(empty_client, "copy.csv", content).json()["name"] for content in contents]
    assert (
        names
        == ["copy.csv", *(f"copy ({number}).csv" for number in range(2, 12))]
        == Workspace(tmp_path).list_file_names(kind)
    )
    assert [(tmp_path / kind / name).read_text() for name in names] == contents
    assert upload_file(empty_client, "copy.csv", contents[1]).json()["name"] == "copy (2).csv"


def test_upload_tells_an_unmapped_export_from_a_sales_table(empty_client):
    tables = {"ads.csv": "Day,Ad ID,Seen\n2026-01-20,1,9\n", "sales.csv": "Day,Ad ID,Purchases\n2026-01-20,1,2\n"}
    assert [upload_file(empty_client, *table).json()["kind"] for table in tables.items()] == ["exports", "creatives"]


def test_upload_replaces_media_only_on_request(empty_client, tmp_path):
    red, blue = encode_image("red"), encode_image("blue")
    assert [upload_file(empty_client, "a.png", content).status_code for content in (red, red, blue)] == [200, 200, 409]
    assert (tmp_path / "media" / "a.png").read_bytes() == red
    upload_file(empty_client, "a.png", blue, overwrite=True).raise_for_status()
    assert (tmp_path / "media" / "a.png").read_bytes() == blue


def test_file_routes_leave_saved_drafts_intact(empty_client, tmp_path):
    workspace, name = Workspace(tmp_path), "from the editor.jsonl"
    workspace.write_saved_drafts([{"Headline": "Kept"}])
    assert upload_file(empty_client, name, '{"Headline": "Uploaded"}\n').json()["name"] == "from the editor (2).jsonl"
    empty_client.patch("/files", params={"kind": "drafts", "name": name, "to": "exports"})
    empty_client.delete("/files", params={"kind": "drafts", "name": name})
    assert workspace.read_saved_drafts() == [{"Headline": "Kept"}]


def test_upload_reads_jfif_as_image(empty_client):
    assert upload_file(empty_client, "a.JFIF", encode_image("red", "JPEG")).json()["kind"] == "media"
    upload_file(empty_client, "ads.csv", "Ad ID,Impressions,Clicks,Picture\n1,100,3,a.JFIF\n")
    assert ("Picture", "image") in get_displayed_roles(empty_client)


def test_upload_rejects_media_of_the_wrong_kind_by_name(empty_client, tmp_path_factory, tmp_path):
    directory = tmp_path_factory.mktemp("media")
    add_media(adwhy.simulate_account(ads=24, days=14, drafts=1), directory, images=0, videos=0.1)
    video, image = next(directory.rglob("*.mp4")).read_bytes(), encode_image("red")
    for name, content, slot in [
        ("clip.mp4", video, "image"),
        ("renamed.png", video, "image"),
        ("still.png", image, "video"),
        ("truncated.mp4", video[: len(video) // 2], "video"),
    ]:
        response = upload_file(empty_client, name, content, sketch=True, slot=slot)
        assert response.status_code == 400
        assert re.match(f"{name} cannot be read as an? {slot}\\.", response.json()["error"])
    assert Workspace(tmp_path).list_file_names("media") == []
    assert upload_file(empty_client, "clip.mp4", video, sketch=True, slot="video").status_code == 200
    assert upload_file(empty_client, "still.png", image, sketch=True, slot="image").status_code == 200


def test_interrupted_upload_logs_one_line_and_saves_nothing(serve_workbench, tmp_path, caplog):
    with serve_workbench(tmp_path) as client:
        logging.getLogger("uvicorn").addHandler(caplog.handler)
        paths_before = set(tmp_path.iterdir())
        connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port)
        connection.request("PUT", "/files?name=ads.csv", EXPORT, headers={"Content-Length": 10_000})
        connection.close()
        deadline = time.monotonic() + 10
        while not caplog.records and time.monotonic() < deadline:
            time.sleep(0.01)
        assert set(tmp_path.iterdir()) == paths_before
    logging.getLogger("uvicorn").removeHandler(caplog.handler)
    assert [(record.getMessage(), record.exc_info) for record in caplog.records] == [
        ("The upload of ads.csv was interrupted, and nothing was saved.", None)
    ]


def test_role_overrides_hold_in_different_exports(empty_client):
    upload_file(empty_client, "a.csv", "Day,Ad ID,Seen,Clicks\n2026-01-20,1,100,3\n")
    upload_file(empty_client, "b.csv", "Day,Ad ID,Shown,Clicks\n2026-01-21,1,23,3\n")
    set_role(empty_client, "Seen", "impressions")
    set_role(empty_client, "Shown", "impressions")
    assert {("Seen", "impressions"), ("Shown", "impressions")} <= set(get_displayed_roles(empty_client))
    assert "<dd>123</dd>" in empty_client.get("/").text


def test_displaced_override_does_not_return_to_its_detected_role(empty_client):
    upload_file(empty_client, "ads.csv", EXPORT)
    headers = [header for header, _ in get_displayed_roles(empty_client)]
    set_role(empty_client, "Clicks", "conversions")
    set_role(empty_client, "Orders", "conversions")
    expected_roles = ["date", "ad_id", "impressions", "", "", "conversions"]
    assert get_displayed_roles(empty_client) == list(zip(headers, expected_roles, strict=True))


def test_inactive_override_is_kept_with_a_note(empty_client):
    upload_file(empty_client, "ads.csv", EXPORT)
    set_role(empty_client, "Presses", "field")
    assert "cannot use this column" not in empty_client.get("/").text
    set_role(empty_client, "Clicks", "field")
    assert {("Presses", "field"), ("Clicks", "field")} <= set(get_displayed_roles(empty_client))
    assert empty_client.get("/").text.count("cannot use this column") == 1


def test_unused_column_is_not_parsed(empty_client):
    upload_file(empty_client, "ads.csv", "Day,Ad ID,Impressions,Clicks\nsoon,1,4321,3\n")
    assert "<dd>4,321</dd>" not in empty_client.get("/").text
    set_role(empty_client, "Day", "")
    assert "<dd>4,321</dd>" in empty_client.get("/").text


def test_joined_table_columns_can_be_mapped(empty_client, tmp_path):
    upload_file(empty_client, "ads.csv", EXPORT)
    kind, name = upload_file(empty_client, "copy.csv", "Ref,Wording\n1,Warm boots\n2,Dry socks\n").json().values()
    empty_client.patch("/files", params={"kind": kind, "name": name, "to": "creatives"})
    assert get_displayed_roles(empty_client)[-2:] == [("Ref", ""), ("Wording", "")]
    set_role(empty_client, "Wording", "text")  # Accepted although the join still fails.
    set_role(empty_client, "Ref", "ad_id")
    assert get_displayed_roles(empty_client)[-2:] == [("Ref", "ad_id"), ("Wording", "text")]
    assert "cannot use this column" not in empty_client.get("/").text
    assert Workspace(tmp_path).read_exports().cells["Wording"].to_list() == ["Warm boots", "Dry socks"]


def test_report_survives_unusable_drafts_and_lists_saved_drafts(tmp_path):
    account = adwhy.simulate_account(ads=96, days=7, seed=3)
    workspace = Workspace(tmp_path)
    workspace.initialize_directory()
    workspace.write_config(WorkspaceConfig(columns={"Price": "field"}))
    price = (pl.col("Ad ID").rank("dense") + 0.5).alias("Price")
    for name, content in {
        "exports/ads.csv": account.daily.with_columns(price).write_csv(),
        "drafts/partial.csv": "Headline\nPartial boots\n",
        "drafts/unrelated.csv": "Idea\nUnrelated boots\n",
        "drafts/invalid.csv": "Headline,Description,Price\nInvalid boots,Shop now.,cheap\n",
        "drafts/empty.csv": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    # These predate the export's Description column, and outnumber the drafts that a report lists by rank.
    workspace.write_saved_drafts(
        [{"Headline": f"Kept{letter} boots", "Old column": "x"} for letter in "ABCDEFGHIJKLMN"]
    )

    worker.build_outputs(workspace, tmp_path, ModelConfig.from_options(encoder="gru", epochs=1))

    report = html.unescape(re.sub(r"<[^>]*>", "", (tmp_path / "report" / "en.html").read_text()))
    assert "The drafts in partial.csv lack 'Description'" in report
    assert all(f"The drafts in {name}.csv are not ranked" in report for name in ("unrelated", "invalid", "empty"))
    assert len(set(re.findall(r"Kept[A-N] boots", report))) == 14
    assert "cannot score" not in report
    assert (tmp_path / "model" / "model.json").exists()


def test_model_stays_stale_after_report_only_fit_and_restart(serve_workbench, workspace_directory):
    warning = "The model is out of date"
    with serve_workbench(workspace_directory) as client:
        assert all(warning not in client.get(path).text for path in ("/", "/editor", "/api"))
    (workspace_directory / "exports" / "ads.csv").write_text(EXPORT)
    Workspace(workspace_directory).write_config(WorkspaceConfig())
    worker.build_outputs(
        Workspace(workspace_directory), workspace_directory, ModelConfig.from_options(encoder="gru", epochs=1)
    )
    with serve_workbench(workspace_directory) as client:
        assert all(warning in client.get(path).text for path in ("/", "/editor", "/api"))
        assert "have changed since" not in client.get("/report").text


def test_prior_is_chosen_by_name_and_never_by_path(client, workspace_directory):
    response = client.patch("/choices", json={"prior": str(workspace_directory / "model")})
    assert "is not available to start from" in response.text
    assert not is_output_stale(Workspace(workspace_directory), "model")

    client.patch("/choices", json={"prior": "pretrained"}).raise_for_status()
    assert '<option value="pretrained" selected>' in client.get("/").text
    assert is_output_stale(Workspace(workspace_directory), "model")
