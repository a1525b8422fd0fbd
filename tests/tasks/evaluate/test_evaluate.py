import polars as pl
import pytest

import adwhy


def test_evaluation_on_another_account_beats_baseline(model):
    other = adwhy.simulate_account(ads=200, seed=9).daily
    evaluation = model.evaluate(other)
    assert evaluation.beats_baseline
    assert evaluation.metrics["pair_accuracy"].low > 0.75
    assert list(model.evaluate(other.drop("Purchases")).outcomes) == ["ctr"]


@pytest.mark.usefixtures("single_member_ensemble")
def test_evaluation_recognizes_training_ads(tiny_text_backbone, tmp_path):
    daily = adwhy.simulate_account(ads=120, planted=[], seed=2).daily
    earlier = daily.filter(pl.col("Ad ID").rank("dense") <= 84)
    adwhy.fit(earlier, encoder=tiny_text_backbone, epochs=2).save(tmp_path / "model")
    model = adwhy.load(tmp_path / "model")
    repeated = model.evaluate(earlier.with_columns(pl.col("Headline").str.to_uppercase()))
    assert (repeated.seen, repeated.left_out, repeated.beats_baseline) == (84, 0, False)
    assert repeated.metrics["pair_accuracy"].value > 0.6
    assert "learned from 84 of these" in str(repeated)
    both, later = model.evaluate(daily), model.evaluate(daily.join(earlier, on="Ad ID", how="anti"))
    assert (both.seen, both.left_out) == (0, 84 + later.left_out)
    assert both.metrics["lift"].value == pytest.approx(later.metrics["lift"].value)
