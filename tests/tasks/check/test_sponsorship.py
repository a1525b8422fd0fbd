"""Undisclosed sponsorship, on simulated creators."""

import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import adwhy
from adwhy.simulate.creator_posts import simulate_creator_posts
from adwhy.tasks.check.sponsorship.disclosures import mask_disclosures
from adwhy.tasks.check.sponsorship.ranking import Timeline


def get_scores(result):
    return np.array([row["sponsorship_score"] for row in result.to_dict()["rows"]])


def find_untagged_rows(posts):
    return np.array([mask_disclosures(text) == text for text in posts["text"]])


@pytest.mark.parametrize(
    "tag", ["#ad", "#AD", "＃ＰＲ", "【広告】", "[PR]", "#提供", "Paid partnership", "#AcmePartner"]
)
def test_disclosure_is_masked_in_place(tag):
    assert mask_disclosures(f"🥾 {tag} new") == f"🥾 {' ' * len(tag)} new"


@pytest.mark.parametrize(
    "text", ["#adventure", "#press day", "I saw an ad today", "広告の勉強中", "#mypartner", "not sponsored by anyone"]
)
def test_other_words_are_no_disclosure(text):
    assert mask_disclosures(text) == text


def test_untagged_paid_posts_are_flagged_and_graph_helps():
    posts = simulate_creator_posts(24)
    is_untagged, is_paid = find_untagged_rows(posts), posts["is_paid"].to_numpy()

    result = adwhy.check(posts.drop("is_paid"))
    text_result = adwhy.check(posts.select(pl.col("text").str.replace(r"@\w+", "them")))

    flagged_indices = result.findings["source_index"].to_numpy()
    assert is_untagged[flagged_indices].all()
    assert is_paid[flagged_indices].mean() > 0.7
    assert len(flagged_indices) > 0.4 * (is_paid & is_untagged).sum()
    auc, text_auc = (
        roc_auc_score(is_paid[is_untagged], get_scores(item)[is_untagged]) for item in (result, text_result)
    )
    assert auc > max(0.9, text_auc + 0.05)


def test_random_tags_flag_nothing():
    posts = simulate_creator_posts(16, disclosure_rate=0).drop("is_paid")
    tags = pl.Series(np.where(np.random.default_rng(0).random(len(posts)) < 0.2, " #ad", ""))

    result = adwhy.check(posts.with_columns(pl.col("text") + tags))

    assert result.findings.is_empty()
    assert result.notices[0].code == "check.skill_insufficient"


def test_examples_train_model_and_span_is_promotional_sentence():
    examples = simulate_creator_posts(8, text_signal=1, disclosure_rate=0).select("text", label="is_paid")
    posts = pl.DataFrame(
        {"Title": "Rain again.", "Body": ["Hm. So excited to team up with @acme.", "Found @acme at the market."]}
    )

    findings = adwhy.check(posts, sponsored_examples=examples).findings

    assert findings.select("source_index", "column", "text").rows() == [
        (0, "Body", "So excited to team up with @acme.")
    ]


def test_images_alone_rank_paid_posts(tmp_path, tiny_vision_backbone):
    for color in ("red", "blue"):
        Image.new("RGB", (28, 28), color).save(tmp_path / f"{color}.png")
    posts = pl.DataFrame(
        {
            "text": [f"Day {index}." + " #ad" * (index < 12) for index in range(40)],
            "photo": [str(tmp_path / ("red.png" if index < 16 else "blue.png")) for index in range(40)],
        }
    )

    scores = get_scores(adwhy.check(posts, media_encoder=str(tiny_vision_backbone)))

    assert scores[12:16].min() > scores[16:].max()


def test_timeline_matches_dense_computation():
    group_ids, days = np.array([0, 1, 0, 0, 1]), np.array([20.0, 3, 0, 6, np.nan])
    values = np.array([1.0, 2, 4, 8, 16])
    ties = (
        np.nan_to_num(np.exp(-np.abs(days[:, None] - days) / 14)) * (group_ids[:, None] == group_ids) * (1 - np.eye(5))
    )
    adjacency = 0.5 * ties
    adjacency[0, 2] = adjacency[2, 0] = 0  # Not consecutive.

    timeline = Timeline(group_ids, days)

    np.testing.assert_allclose(timeline.sum_neighbors(values), ties @ values, atol=1e-12)
    expected_scores = np.linalg.solve(np.diag(1 + adjacency.sum(axis=1)) - adjacency, values)
    np.testing.assert_allclose(timeline.smooth_scores(values), expected_scores)
