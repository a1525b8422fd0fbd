"""The Data page's script, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from adwhy.interfaces.web.workspace import Workspace

EXPORT = b"Day,Ad ID,Seen,Presses\n2026-01-20,1,4321,765\n"


def choose_file(page, name, content):
    page.set_input_files("#file-input", {"name": name, "mimeType": "", "buffer": content})
    wait_until_idle(page)


def wait_until_idle(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


@pytest.fixture
def data_page(page, serve_workbench, tmp_path):
    with serve_workbench(tmp_path) as client:
        page.goto(str(client.base_url))
        choose_file(page, "ads.csv", EXPORT)
        yield page


def test_role_overrides_hold_while_a_refresh_is_delayed(data_page):
    held_routes = []
    data_page.route("**/?language=en", lambda route: held_routes.append(route), times=1)
    second_select = data_page.locator("[data-column=Presses]").element_handle()
    with data_page.expect_request("**/?language=en"):
        data_page.locator("[data-column=Seen]").select_option("impressions")
    second_select.select_option("clicks")
    data_page.get_by_label("Encoding").press_sequentially("utf")
    with data_page.expect_request("**/role?column=Presses*"):
        held_routes[0].continue_()
    assert second_select.evaluate("select => [select.isConnected, select.value]") == [True, "clicks"]
    expect(data_page.locator(".tiles")).to_contain_text("765")
    expect(data_page.locator(".tiles")).to_contain_text("4,321")
    expect(data_page.get_by_label("Encoding")).to_have_value("utf")


def test_rejected_target_shows_saved_value_and_starts_no_fit(data_page, tmp_path):
    def type_target(name, text):
        data_page.locator(name).select_text()
        data_page.keyboard.type(text)

    type_target("#target_cpa", "25")
    data_page.keyboard.press("Tab")
    for name, text, expected_value in [
        ("#target_cpa", "-5", "25"),
        ("#target_cpa", "1e", "25"),
        ("#target_roas", "1e", ""),
        ("#target_roas", "3", ""),
    ]:
        type_target(name, text)
        data_page.click("#fit", delay=50)
        wait_until_idle(data_page)
        expect(data_page.get_by_role("alert")).to_be_visible()
        assert data_page.locator(name).evaluate("input => [input.value, input.validity.badInput]") == [
            expected_value,
            False,
        ]
    assert data_page.locator("#fit-status").get_attribute("data-state") == "idle"
    assert (Workspace(tmp_path).read_config().target_cpa, Workspace(tmp_path).read_config().target_roas) == (25, None)


def test_duplicate_name_keeps_both_tables_and_asks_about_media(data_page, tmp_path):
    for headline in (b"Boots", b"Socks"):
        choose_file(data_page, "copy.csv", b"Ad ID,Headline\n1," + headline)
    expect(data_page.locator("#renamed")).to_contain_text("copy (2).csv")
    data_page.get_by_role("button", name="Remove copy.csv").dblclick(delay=100)
    expect(data_page.locator("#files b")).to_have_text(["ads.csv", "copy (2).csv"])

    choose_file(data_page, "a.png", b"first")
    for accept, expected_content in ((False, b"first"), (True, b"second")):
        data_page.once("dialog", lambda dialog, accept=accept: dialog.accept() if accept else dialog.dismiss())
        choose_file(data_page, "a.png", b"second")
        assert (tmp_path / "media" / "a.png").read_bytes() == expected_content


def test_stale_warning_is_visible_at_phone_width_after_restart(page, serve_workbench, workspace_directory):
    (workspace_directory / "exports" / "new.csv").write_bytes(
        (workspace_directory / "exports" / "ads.csv").read_bytes()
    )
    page.set_viewport_size({"width": 360, "height": 700})
    with serve_workbench(workspace_directory) as client:
        for path in ("", "report", "editor"):
            page.goto(f"{client.base_url}/{path}")
            expect(page.get_by_text("have changed since")).to_be_visible()
            expect(page.locator("#stale")).to_be_in_viewport()
