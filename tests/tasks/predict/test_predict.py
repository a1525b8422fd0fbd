import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logit

import adwhy


def compute_interval_widths(predicted):
    return logit(predicted["ctr_high"].to_numpy()) - logit(predicted["ctr_low"].to_numpy())


def test_predict_keeps_row_order_columns_and_duplicates(model, account):
    drafts = account.drafts[[3, 0, 3, 1]].with_columns(score=pl.lit("mine"))
    predicted = model.predict(drafts)
    assert predicted.select(drafts.columns[:-1]).equals(drafts.drop("score"))
    assert predicted["input_score"].to_list() == ["mine"] * 4
    single_row_scores = [model.predict(drafts[row])["score"].item() for row in range(4)]
    assert predicted["score"].to_list() == pytest.approx(single_row_scores, abs=1e-3)


def test_score_is_link_of_selected_outcome(model, account):
    by_clicks, by_conversions = model.predict(account.drafts), model.predict(account.drafts, outcome="cvr")
    assert by_clicks["score"].to_numpy() == pytest.approx(logit(by_clicks["ctr"].to_numpy()))
    assert by_conversions["score"].to_numpy() == pytest.approx(np.log(by_conversions["cvr"].to_numpy()))
    with pytest.raises(adwhy.InputError) as error:
        model.predict(account.drafts, outcome="roas")
    assert error.value.message.code == "models.outcome_not_predicted"
    assert error.value.message.parameters == {"name": "roas", "names": ["ctr", "cvr"]}


@pytest.mark.parametrize("dropped_columns", [[], ["Campaign name", "Ad set name"]])
def test_intervals_cover_the_true_click_rates(model, account, dropped_columns):
    predicted = model.predict(account.drafts.drop(dropped_columns)).with_columns(truth=account.draft_truth["ctr"])
    assert 0.83 <= predicted["truth"].is_between(predicted["ctr_low"], predicted["ctr_high"]).mean() <= 0.97


def test_unseen_or_missing_group_widens_interval(model, account):
    seen = model.predict(account.drafts)
    missing = model.predict(account.drafts.drop("Campaign name", "Ad set name"))
    unseen = model.predict(account.drafts.with_columns(pl.lit("New").alias("Ad set name")))
    assert (compute_interval_widths(missing) > compute_interval_widths(seen)).all()
    assert unseen["score"].equals(missing["score"])
    assert model.predict(account.drafts.drop("Campaign name"))["score"].equals(seen["score"])


def test_predict_accepts_empty_texts_unseen_words_and_unseen_audiences(model):
    drafts = pl.DataFrame(
        {
            "headline": ["", None, "Zyzzyva 🎁 送料無料"],
            "description": "",
            "audience": ["Martians", None, "students"],
            "genre": None,
        }
    )
    for rows in (drafts, drafts[0]):
        assert model.predict(rows)["ctr"].is_between(0.002, 0.06).all()
        assert len(model.explain(rows).rows) == len(rows)


def test_counts_are_predicted_only_at_explicit_scale(model, account):
    assert "expected_clicks" not in model.predict(account.drafts)
    predictions = model.predict(account.drafts, at_impressions=10_000)
    assert predictions["expected_conversions"].to_numpy() == pytest.approx(
        (10_000 * predictions["ctr"] * predictions["cvr"]).to_numpy()
    )
    assert model.predict(account.drafts, budget=90)["expected_impressions"].to_numpy() == pytest.approx(
        10_000, rel=0.06
    )
    with pytest.raises(adwhy.InputError) as error:
        model.predict(account.drafts, budget=-1)
    assert error.value.message.code == "predict.invalid_scale"


def test_files_polars_and_pandas_agree(model, account, tmp_path):
    account.drafts.write_csv(tmp_path / "drafts.csv")
    sources = [tmp_path / "drafts.csv", str(tmp_path / "drafts.csv"), pd.read_csv(tmp_path / "drafts.csv")]
    for source in sources:
        assert model.predict(source).equals(model.predict(account.drafts))


def test_text_above_length_limit_is_rejected(model, account):
    with pytest.raises(adwhy.InputError) as error:
        model.predict(account.drafts[0].with_columns(Headline=pl.lit("a" * 200_001)))
    assert error.value.message.code == "data.text_too_long"
    assert error.value.message.parameters["max_length"] == 200_000
