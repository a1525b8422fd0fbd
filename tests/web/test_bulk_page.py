"""The Bulk file page."""

import polars as pl
from playwright.sync_api import expect


def test_bulk_page_downloads_only_the_chosen_changes(empty_client, page, markup_payload):
    ads = [
        (f"12021000000000123{index}", name, count)
        for index, (name, count) in enumerate([(markup_payload, 0), ("B", 0), ("C", 2)])
    ]
    lines = [
        f"2026-09-{day:02},{ad_id},{name},77,Men,5000,100,50,{count}"
        for day in range(1, 15)
        for ad_id, name, count in ads
    ]
    header = "Day,Ad ID,Ad name,Ad set ID,Ad set name,Impressions,Link clicks,Amount spent (USD),Purchases"
    empty_client.put("/files", params={"name": "daily.csv"}, content="\n".join([header, *lines])).raise_for_status()
    empty_client.patch("/choices", json={"target_cpa": 25}).raise_for_status()
    drafts = {"name": "../drafts.csv", "mimeType": "text/csv", "buffer": "Ad set name,Headline\nMen,新作\n".encode()}

    page.goto(f"{empty_client.base_url}/bulk")
    page.locator("[data-decision]").filter(has=page.get_by_text("B", exact=True)).get_by_role("checkbox").uncheck()
    page.set_input_files("#drafts", drafts)
    page.click("#create-bulk-files")
    tables = []
    for name in ("changes.txt", "changes.undo.txt"):
        with page.expect_download() as download_info:
            page.click(f"[download='{name}']")
        tables.append(pl.read_csv(download_info.value.path().read_text("utf-16").encode(), separator="\t"))

    assert tables[0].select("Ad ID", "Ad Status", "Title").rows() == [
        (f"a:{ads[0][0]}", "PAUSED", None),
        (None, "PAUSED", "新作"),
    ]
    assert tables[1].select("Ad ID", "Ad Status").rows() == [(f"a:{ads[0][0]}", "ACTIVE")]
    page.uncheck("#all-decisions")
    expect(page.locator("[download]")).to_have_count(0)
