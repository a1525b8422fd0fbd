"""What real exports hold beside copy and clicks: tags in names, video plays, and pools of headlines."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import adwhy
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table

POOL_COLUMNS = [f"Headline {number}" for number in range(1, 9)]


def make_video_export(seed=0):
    """Return 60 videos and 20 images. A UGC video has a hook rate of 35% instead of 20%; clicks ignore the tags."""
    rng = np.random.default_rng(seed)
    formats, styles = ["Video"] * 60 + ["Image"] * 20, rng.choice(["UGC", "Studio"], 80)
    hook_plays = rng.binomial(2000, np.where(styles == "UGC", 0.35, 0.2) * rng.lognormal(0, 0.1, 80))
    is_video = pl.col("Ad name").str.contains("Video")
    return pl.DataFrame(
        {
            "Ad name": [f"{formats[index]}_{styles[index]}_{seed}x{index}" for index in range(80)],
            "Impressions": 2000,
            "Link clicks": rng.binomial(2000, 0.01, 80),
            "3-second video plays": hook_plays,
            "ThruPlays": rng.binomial(hook_plays, 0.25),
        }
    ).with_columns(pl.when(is_video).then(pl.col("3-second video plays", "ThruPlays")))


def make_responsive_ads(ad_count, seed):
    """Return ads of 3 to 8 headlines. An ad's effect, `truth`, is the mean of its headlines', as they are rotated."""
    rng = np.random.default_rng(seed)
    effect_by_headline = {"Free shipping": 1.5, "Free returns": 1.5, "Call us": -1.5}
    effect_by_headline |= {f"{color} shoes": 0 for color in ("Red", "Blue", "Green", "Black", "White", "Brown", "Pink")}
    pools = [rng.choice([*effect_by_headline], rng.integers(3, 9), replace=False).tolist() for _ in range(ad_count)]
    truth = np.array([np.mean([*map(effect_by_headline.get, pool)]) for pool in pools])
    ads = pl.DataFrame([(pool + [""] * 5)[:8] for pool in pools], schema=POOL_COLUMNS, orient="row")
    clicks = rng.binomial(20_000, expit(-3 + truth + rng.normal(0, 0.1, ad_count)))
    return ads.with_columns(Impressions=20_000, Clicks=clicks), truth


def test_video_plays_become_outcomes_that_tags_predict(tmp_path):
    adwhy.fit(make_video_export()).save(tmp_path / "model")
    model = adwhy.load(tmp_path / "model")
    predictions = model.predict(pl.DataFrame({"Ad name": ["Video_UGC_new", "Video_Studio_new"]}))

    verdicts = {name: (outcome.beats_baseline, outcome.creatives) for name, outcome in model.backtest.outcomes.items()}
    assert verdicts == {"ctr": (False, 80), "hook_rate": (True, 60), "hold_rate": (False, 60)}
    assert predictions["hook_rate"].to_list() == pytest.approx([0.35, 0.2], abs=0.025)
    assert predictions["hold_rate"].to_list() == pytest.approx([0.25, 0.25], abs=0.02)
    assert model.plan_tests(predictions[:1]).tests[0].drafts[0].title == "Video_UGC_new"
    assert model.evaluate(make_video_export(1)).outcomes["hook_rate"].beats_baseline
    assert list(model.evaluate(make_video_export(1).drop("3-second video plays")).outcomes) == ["ctr"]


def test_video_plays_alone_suffice_for_a_fit():
    assert list(adwhy.fit(make_video_export().drop("Link clicks")).backtest.outcomes) == ["hook_rate", "hold_rate"]


def test_file_without_plays_adds_no_exposure_to_the_hook_rate():
    first_day, second_day = (make_video_export().with_columns(Day=pl.lit(f"2026-03-0{day}")) for day in (1, 2))
    table = read_table([first_day, second_day.drop("3-second video plays", "ThruPlays")])
    metrics = aggregate_creatives(table, resolve_roles(table, ColumnRoles()), set()).metrics.drop_nulls("hook_plays")
    assert metrics.select("impressions", "impressions_with_hook_plays").rows() == [(4000, 2000)] * 60


def test_reordered_pool_is_a_duplicate():
    rows = [("A", "B", ""), ("", "b", "a"), ("A", "", "")]
    table = read_table(pl.DataFrame(rows, schema=POOL_COLUMNS[:3], orient="row").with_columns(Impressions=9, Clicks=1))
    creatives = aggregate_creatives(table, resolve_roles(table, ColumnRoles()), set())
    assert creatives.duplicate_group_ids.tolist() == [0, 0, 1]


def test_pool_is_scored_as_the_mean_of_its_headlines_in_any_order(tiny_text_backbone):
    model = adwhy.fit(make_responsive_ads(120, seed=0)[0], encoder=tiny_text_backbone)
    drafts, truth = make_responsive_ads(100, seed=1)
    scores = model.predict(drafts)["score"].to_numpy()
    reordered_drafts = drafts.rename(dict(zip(POOL_COLUMNS, reversed(POOL_COLUMNS), strict=True)))

    assert np.corrcoef(scores, truth)[0, 1] > 0.97
    assert model.predict(reordered_drafts)["score"].to_numpy() == pytest.approx(scores, abs=1e-3)
