"""The page on a phone, on a desktop and on paper."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from reporting.browsers import open_browser, open_chromium_page

import adwhy

PHONE_WIDTH, DESKTOP_WIDTH, A4_CONTENT_WIDTH = 360, 1280, 703
LIST_CLIPPED_TEXTS = """page => [...page.querySelectorAll('.tiles dd, .running .amount, .totals td')]
    .filter(cell => cell.scrollWidth > cell.clientWidth + 1
        || cell.getBoundingClientRect().right > page.documentElement.clientWidth)
    .map(cell => cell.textContent)
    .concat(page.documentElement.scrollWidth > page.documentElement.clientWidth ? ['the page scrolls sideways'] : [])"""
LIST_VISIBLE_ACTIONS = """page => [...page.querySelectorAll('[data-action]')]
    .filter(row => row.offsetHeight).map(row => row.dataset.action)"""


@pytest.fixture(scope="module")
def export():
    """36 ads over 21 days in yen, of which a third each miss, meet and beat a CPA of 3,000."""
    ads, days = np.indices((36, 21)).reshape(2, -1)
    return pl.DataFrame(
        {
            "Day": np.datetime64(date(2026, 9, 1)) + days,
            "Campaign name": "Autumn_sale_for_students_and_their_parents",
            "Ad ID": (120212345678901234 + ads).astype(str),
            "Impressions": 2_000_000,
            "Link clicks": 20_000,
            "Purchases": np.array([100, 500, 900])[ads % 3],
            "Purchases conversion value": 4_000_000,
            "Amount spent (JPY)": 1_500_007,
        }
    )


@pytest.fixture(scope="module")
def report(export):
    return adwhy.report(export, target_cpa=3000)


@pytest.fixture(scope="module")
def pages(report, export):
    """A page that lists decisions, and one that lists totals."""
    return report.html(), adwhy.report(export.drop("Ad ID", "Campaign name", "Day").head(1)).html()


@pytest.mark.parametrize("engine", ["chromium", "firefox", "webkit"])
def test_page_clips_no_figure_and_filters_ads(engine, pages, report, tmp_path):
    select_scale = f"page => (page.getElementById('only-scale').click(), ({LIST_VISIBLE_ACTIONS})(page))"

    with open_browser(engine, tmp_path) as evaluate_page:
        for page, width in ((pages[0], DESKTOP_WIDTH), (pages[0], PHONE_WIDTH), (pages[1], PHONE_WIDTH)):
            assert evaluate_page(page, width, LIST_CLIPPED_TEXTS) == []
        actions = evaluate_page(pages[0], PHONE_WIDTH, select_scale)

    assert actions == ["scale"] * len(report.ads.filter(action="scale")) != []


def test_printout_has_every_ad_with_an_action_and_whole_figures(pages, report):
    expected_actions = report.ads.filter(~pl.col("action").is_in(["keep", "too_early"]))["action"]

    with open_chromium_page() as page:
        page.set_viewport_size({"width": A4_CONTENT_WIDTH, "height": 1000})
        page.emulate_media(media="print")
        page.set_content(pages[0])

        assert page.evaluate(f"({LIST_CLIPPED_TEXTS})(document)") == []
        assert sorted(page.evaluate(f"({LIST_VISIBLE_ACTIONS})(document)")) == sorted(expected_actions)
        assert f"{len(report.ads) - len(expected_actions)} with no action" in page.inner_text("#running")
        assert "¥1,134,005,292" in page.inner_text(".tiles")
    assert len(expected_actions) > 10
