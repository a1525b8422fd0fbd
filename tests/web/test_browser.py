"""The pages, in headless Chromium."""

import csv
import re
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.interfaces.web import worker
from adwhy.interfaces.web.workspace import Workspace
from adwhy.simulate import add_media


def locate_highlights(page, css_class):
    return page.locator(f".highlights mark.{css_class}")


def fill_draft(page, headline, description="Shop now."):
    page.get_by_label("Headline").fill(headline)
    page.get_by_label("Description").fill(description)


def press_tab_until_focused(page, selector):
    page.wait_for_selector(selector, state="attached")
    for _ in range(40):
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {selector}")


def test_japanese_workflow_runs_from_upload_to_ime_input(page, serve_workbench, tmp_path):
    daily = adwhy.simulate_account(ads=288, days=28, language="ja", seed=3).daily
    export = daily.group_by(daily.columns[1:8], maintain_order=True).agg(pl.col(daily.columns[8:]).sum())
    content = export.rename({"見出し": "キャッチ"}).write_csv().encode("cp932")
    with serve_workbench(tmp_path) as client:
        page.goto(str(client.base_url))
        page.get_by_role("link", name="日本語").click()
        page.wait_for_url("**/?language=ja")
        page.set_input_files("#file-input", {"name": "広告.csv", "mimeType": "text/csv", "buffer": content})
        expect(page.locator("#inspection")).to_contain_text(f"{export['インプレッション'].sum():,}")
        expect(page.get_by_label("キャッチ の種類")).to_have_value("")
        page.get_by_label("キャッチ の種類").select_option(label="広告文")
        page.get_by_role("button", name="学習してレポートを作成").click()
        expect(page.locator("#step-progress")).to_be_visible()
        page.get_by_role("link", name="レポートを見る").click(timeout=600_000)
        expect(page.frame_locator("iframe").locator("#works")).to_contain_text("格安")

        page.get_by_role("link", name="広告文エディタ").click()
        page.get_by_label("オーディエンス").select_option("学生")
        page.get_by_label("ジャンル").select_option("")
        page.get_by_label("説明文").fill("")
        (textarea := page.get_by_label("キャッチ")).fill("")
        expect(page.locator("#evaluation")).to_contain_text("入力すると")
        posted_texts = []
        page.on(
            "request",
            lambda request: "editor/score" in request.url and posted_texts.append(request.post_data_json["キャッチ"]),
        )
        cdp_session = page.context.new_cdp_session(page)
        for composition in ("ふ", "ふつう", "ふつうの", "普通の"):
            cdp_session.send("Input.imeSetComposition", {"text": composition, "selectionStart": 1, "selectionEnd": 1})
            expect(textarea).to_have_value(composition)
        cdp_session.send("Input.insertText", {"text": "普通の"})
        expect(page.locator("#rate")).to_be_visible()
        cdp_session.send("Input.imeSetComposition", {"text": "ぶーつ", "selectionStart": 3, "selectionEnd": 3})
        cdp_session.send("Input.insertText", {"text": "ブーツが登場"})
        expect(page.locator(".edit", has_text="格安のブーツが登場")).to_be_visible()
        assert posted_texts == ["普通の", "普通のブーツが登場"]
        expect(locate_highlights(page, "hurts")).to_have_text(["普通"])

        page.locator(".edit", has_text="格安のブーツが登場").click()
        expect(textarea).to_have_value("格安のブーツが登場")
        expect(locate_highlights(page, "helps")).to_have_text(["格安"])


def test_highlights_follow_audience_and_align_with_text(page, client):
    page.goto(f"{client.base_url}/editor")
    page.get_by_label("Audience").select_option("Students")
    fill_draft(page, text := "🎁🎁 𠮷 Meet our stylish boots\n" + "and then some more " * 9)
    expect(locate_highlights(page, "helps")).to_have_text(["stylish"])
    page.get_by_label("Audience").select_option("Retirees")
    expect(locate_highlights(page, "hurts")).to_have_text(["stylish"])
    assert page.locator(".highlights").first.text_content() == text
    assert page.get_by_label("Headline").evaluate(
        "textarea => textarea.scrollHeight === textarea.previousSibling.offsetHeight"
    )
    styles = page.locator("#draft .note mark").evaluate_all(
        "marks => marks.map(mark => getComputedStyle(mark).borderBottomStyle)"
    )
    assert styles == ["solid", "dashed"]


def test_editor_opens_with_pretrained_model_and_no_data(
    page, serve_workbench, tmp_path, tiny_text_backbone, monkeypatch
):
    daily = adwhy.simulate_account(ads=200, days=14, seed=3).daily
    headlines = daily.group_by("Ad set name", "Headline", maintain_order=True).agg(pl.sum("Impressions", "Link clicks"))
    model = adwhy.fit(headlines, text="Headline", within="Ad set name", encoder=tiny_text_backbone)
    model.save(tmp_path / "pretrained")
    monkeypatch.setattr("adwhy.interfaces.web.state.PRETRAINED_MODEL_DIRECTORY", tmp_path / "pretrained")
    (tmp_path / "workbench").mkdir()
    with serve_workbench(tmp_path / "workbench") as client:
        page.goto(f"{client.base_url}/editor")
        page.get_by_role("button", name="Open with the pretrained model").click()
        expect(page.locator("#draft")).to_contain_text("editorial and native-ad headlines only")
        page.get_by_label("Headline").fill(headline := "Standard boots")
        expected_rate = model.predict(pl.DataFrame({"Headline": [headline]}))["ctr"][0]
        expect(page.locator("#rate")).to_have_text(f"{expected_rate:.2%}")
        expect(page.locator("#lift")).to_contain_text("against an average headline")
        expect(page.locator(".highlights mark", has_text="Standard")).to_be_visible()
        page.click("#save-draft")
        expect(page.locator("#saved-drafts .card")).to_contain_text([headline])
        assert client.get("/api").is_success


def test_editor_is_operable_by_keyboard(page, client):
    page.goto(str(client.base_url))
    press_tab_until_focused(page, "a[href='/editor']")
    page.keyboard.press("Enter")
    for column, keys in {
        "Audience": "Stu",
        "Genre": "Any",
        "Headline": "Standard boots",
        "Description": "Look",
    }.items():
        press_tab_until_focused(page, f"[data-cell={column}]")
        if column in ("Headline", "Description"):
            page.keyboard.press("ControlOrMeta+A")
        page.keyboard.type(keys)
    press_tab_until_focused(page, "#edits:not([inert]) [data-text='Affordable boots']")
    initial_rate = page.inner_text("#rate")
    page.keyboard.press("Enter")
    expect(locate_highlights(page, "helps")).to_have_text(["Affordable"])
    assert float(page.inner_text("#rate")[:-1]) > 1.5 * float(initial_rate[:-1])
    press_tab_until_focused(page, "#save-draft")
    page.keyboard.press("Space")
    expect(page.locator("#saved-drafts .card")).to_contain_text(["Current best", "Affordable boots"])
    press_tab_until_focused(page, "[data-remove-draft]")
    page.keyboard.press("Enter")
    expect(page.locator("#saved-drafts .card")).to_have_count(0)


def test_data_page_is_operable_by_keyboard(page, serve_workbench, tmp_path, monkeypatch):
    # A fit of so small a file could end before it is canceled.
    (tmp_path / "endless.py").write_text("import time; time.sleep(300)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(worker, "__name__", "endless")
    page.on("filechooser", lambda _: None)  # Chromium is told to intercept it only a while after the first listener.
    with serve_workbench(tmp_path) as client:
        page.goto(str(client.base_url))
        press_tab_until_focused(page, "#file-input")
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Space")
        content = b"Ad ID,Views,Clicks,Day\n1,4321,3,2026-01-20\n"
        chooser.value.set_files({"name": "ads.csv", "mimeType": "text/csv", "buffer": content})
        press_tab_until_focused(page, "[data-column=Views]")
        role_requests = []
        page.on("request", lambda request: request.method == "PUT" and role_requests.append(request.url))
        for key in (*["ArrowDown"] * 6, "Enter"):
            page.keyboard.press(key)
        expect(page.locator(".tiles")).to_contain_text("4,321")
        expect(page.locator("[data-column=Views]")).to_be_focused()
        assert len(role_requests) == 1
        press_tab_until_focused(page, "#fit")
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Cancel")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#fit-status")).to_contain_text("Canceled.")


def test_editor_accepts_image_and_video(page, serve_workbench, tiny_vision_backbone, tmp_path):
    (workspace := Workspace(tmp_path)).initialize_directory()
    account = add_media(adwhy.simulate_account(ads=24, days=14, drafts=1), tmp_path / "media", images=1, videos=0.2)
    (tmp_path / "exports").mkdir()
    account.daily.drop("Day").write_csv(tmp_path / "exports" / "ads.csv")
    worker.build_outputs(
        workspace,
        tmp_path,
        ModelConfig.from_options(encoder="gru", media_encoder=str(tiny_vision_backbone), frames=4, epochs=1),
    )
    image, video = (account.ad_truth[column].drop_nulls()[0] for column in ("Image", "Video"))
    with serve_workbench(tmp_path) as client:
        page.goto(f"{client.base_url}/editor")
        page.get_by_label("Choose an image").set_input_files({"name": "a.png", "mimeType": "", "buffer": b"no"})
        expect(page.get_by_role("alert")).to_contain_text("a.png cannot be read")
        page.get_by_label("Choose an image").set_input_files(image)
        expect(page.locator("#evaluation .heat img")).to_be_visible()
        page.get_by_label("Choose a video").set_input_files(video)
        expect(page.locator("#evaluation .film figure")).to_have_count(4)
        rate = page.inner_text("#rate")
        for label, path in (("Choose an image", video), ("Choose a video", image)):
            page.get_by_label(label).set_input_files(path)
            expect(page.get_by_role("alert")).to_contain_text(f"{Path(path).name} cannot be read")
            expect(page.locator("#evaluation:not([inert]) #rate")).to_have_text(rate)
        page.click("#save-draft")
        expect(page.locator("#saved-drafts .card:not(.reference-ad) img")).to_have_count(2)
        page.get_by_role("group", name="Image").get_by_role("button", name="Remove").click()
        expect(page.locator("#evaluation .heat")).to_have_count(0)


def test_markup_in_user_text_is_escaped(page, client, markup_payload):
    page.goto(f"{client.base_url}/editor")
    page.get_by_label("Audience").select_option(markup_payload)
    fill_draft(page, f"Standard and washable boots {markup_payload}", "</textarea>" + markup_payload)
    expect(locate_highlights(page, "helps").filter(has_text="washable")).to_be_visible()
    page.click("#save-draft")
    expect(page.locator("#saved-drafts .card").last).to_contain_text(f"Standard and washable boots {markup_payload}")
    expect(page.locator("#edits")).to_contain_text(markup_payload)
    assert page.evaluate("[window.ran, document.querySelector('main script, main img')]") == [None, None]

    page.get_by_role("link", name="Data").click()
    page.wait_for_url(f"{client.base_url}/")
    name = "<img src=x onerror=window.ran=1>"
    drop_script = """names => {
        const dataTransfer = new DataTransfer();
        for (const name of names) dataTransfer.items.add(new File(["Headline\\nHello"], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop_script, [f"{name}.csv", f"{name}.exe"])
    expect(page.locator("#files")).to_contain_text(f"{name}.csv")
    expect(page.get_by_role("alert")).to_contain_text(f"{name}.exe is not a table")
    assert page.evaluate("[window.ran, document.querySelector('main script, main img')]") == [None, None]

    page.get_by_role("link", name="Report", exact=True).click()
    report = page.frame_locator("iframe")
    for selector in ("h1", "#running", "#works", "#drafts", "#tests"):
        expect(report.locator(selector)).to_contain_text(markup_payload[:20])
    expect(report.locator("script, img")).to_have_count(0)


def test_saved_report_filters_and_downloads_csv_offline(page, fitted_workbench_directory):
    page.goto((fitted_workbench_directory / "report" / "en.html").as_uri())
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        ads = [ad for ad in csv.DictReader(file) if ad["action"]]  # An ad that is already off has no action.
    amounts_at_risk = [float(ad["money_at_risk"]) for ad in ads]
    assert amounts_at_risk == sorted(amounts_at_risk, reverse=True)
    expect(page.locator("#running [data-action]").first).to_contain_text(ads[0]["name"])
    page.get_by_role("radio").first.press("ArrowRight")
    stopped_ad_patterns = [re.compile(re.escape(ad["name"])) for ad in ads if ad["action"] == "stop"]
    assert stopped_ad_patterns
    expect(page.locator("#running [data-action]:visible")).to_have_text(stopped_ad_patterns)


def test_pages_fit_phone_width_and_label_every_control(page, client):
    unlabeled_controls_script = """() => [...document.querySelectorAll("input, select, textarea, button, a")]
        .filter(node => node.type !== "hidden")
        .filter(node => !(node.labels?.length || node.ariaLabel || node.matches("a, button") && node.textContent))"""
    page.set_viewport_size({"width": 360, "height": 700})
    for language in ("en", "ja"):
        for path in ("", "explore", "report", "report.html", "editor", "api"):
            page.goto(f"{client.base_url}/{path}?language={language}")
            assert page.evaluate("document.documentElement.lang") == language
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            assert page.evaluate(unlabeled_controls_script) == []
