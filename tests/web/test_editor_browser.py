"""The copy editor's ad set control, Undo and Remove, in headless Chromium."""

import json

import polars as pl
from playwright.sync_api import expect
from writing_stubs import StubGenerator, replace_downloads

import adwhy
from adwhy.interfaces.web.workspace import Workspace

DRAFT = {"Headline": "Standard boots", "Description": "Shop now.", "Audience": "Students", "Genre": "Footwear"}


def open_editor(page, client):
    page.goto(f"{client.base_url}/editor")
    for column in ("Audience", "Genre"):
        page.get_by_label(column).select_option(DRAFT[column])
    for column in ("Headline", "Description"):
        page.get_by_label(column).fill(DRAFT[column])


def test_ad_set_choice_matches_predict_and_is_saved(page, client, workspace_directory):
    model = adwhy.load(workspace_directory / "model")
    group_cells = client.get("/api/model").json()["contexts"][-1]
    account_rate, ad_set_rate = (
        f"{model.predict(pl.DataFrame([row]))['ctr'][0]:.2%}" for row in (DRAFT, DRAFT | group_cells)
    )
    assert account_rate != ad_set_rate

    open_editor(page, client)
    expect(page.locator("#rate")).to_have_text(account_rate)
    (select := page.get_by_label("Ad set name")).select_option(label=" · ".join(reversed(group_cells.values())))
    expect(page.locator("#rate")).to_have_text(ad_set_rate)
    expect(page.locator("#scored-group")).to_contain_text(group_cells["Ad set name"])

    page.click("#save-draft")
    expect(page.locator("#saved-drafts")).to_contain_text(group_cells["Ad set name"])
    assert Workspace(workspace_directory).read_saved_drafts() == [DRAFT | group_cells]
    select.select_option("")
    expect(page.locator("#rate")).to_have_text(account_rate)
    page.click("[data-open]")
    page.reload()
    expect(page.locator("#rate")).to_have_text(ad_set_rate)
    assert json.loads(select.input_value()) == group_cells


def test_undo_keeps_later_typing_and_choices(page, client):
    open_editor(page, client)
    page.click("#edits:not([inert]) [data-text='Affordable boots']")
    page.keyboard.press("End")
    page.keyboard.type(" for winter")
    page.get_by_label("Description").fill("Typed later.")
    page.get_by_label("Genre").select_option("Outdoor")
    page.click("#undo")

    expect(page.get_by_label("Headline")).to_have_value("Standard boots for winter")
    expect(page.get_by_label("Description")).to_have_value("Typed later.")
    expect(page.get_by_label("Genre")).to_have_value("Outdoor")

    page.click("#edits:not([inert]) [data-text='Affordable boots for winter']")
    page.get_by_label("Headline").fill("Rewritten")
    page.click("#undo")
    expect(page.get_by_role("alert")).to_contain_text("cannot be undone")
    expect(page.get_by_label("Headline")).to_have_value("Rewritten")


def test_double_click_removes_one_draft_and_undo_restores_it(page, client, workspace_directory):
    drafts = [DRAFT | {"Headline": f"Standard boots {index}"} for index in range(3)]
    Workspace(workspace_directory).write_saved_drafts(drafts)
    open_editor(page, client)
    # The score and the suggested edits arrive later, and would move the button from under the pointer.
    page.wait_for_selector("#edits:not([inert]) [data-text='Affordable boots']")
    remove_buttons = page.locator("[data-remove-draft]")
    remove_buttons.first.hover()

    # The second click lands after the next card has moved under the pointer.
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(remove_buttons).to_have_count(2)
    page.get_by_role("button", name="Undo remove").click()

    expect(page.locator("#restore")).to_be_hidden()
    expect(remove_buttons).to_have_count(3)
    assert sorted(Workspace(workspace_directory).read_saved_drafts(), key=lambda draft: draft["Headline"]) == drafts


def test_rewrites_apply_and_findings_follow_the_platform(page, client, monkeypatch, tiny_text_backbone, markup_payload):
    replace_downloads(monkeypatch, tiny_text_backbone, StubGenerator())
    open_editor(page, client)
    page.get_by_label("Description").fill(markup_payload * 2)
    page.select_option("#platform", "google")
    expect(page.locator("#findings [data-verdict=too_long]")).to_contain_text("Description")

    page.click("#rewrite")
    text = (rewrite := page.locator("#rewrites .edit").first).get_attribute("data-text")
    rewrite.click()
    expect(page.get_by_label("Headline")).to_have_value(text)
    page.click("#undo")
    expect(page.get_by_label("Headline")).to_have_value(DRAFT["Headline"])
    page.get_by_label("Headline").fill("Another text")
    expect(page.locator("#rewrites")).to_have_attribute("inert", "")
