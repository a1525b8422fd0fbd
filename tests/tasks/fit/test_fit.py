import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from training_limits import limit_member_count

import adwhy
from adwhy.simulate import TrueEffect


def compute_correlation(model, account, outcome="ctr"):
    """Return the correlation of predicted and true log rates, within ad sets."""
    frame = model.predict(account.drafts).with_columns(truth=account.draft_truth[outcome])
    centered = frame.select(pl.col(outcome, "truth").log() - pl.col(outcome, "truth").log().mean().over("Ad set name"))
    return np.corrcoef(centered.to_numpy().T)[0, 1]


def test_fit_learns_both_rates_and_beats_baseline(model, account):
    assert model.backtest.split == "time"
    assert model.backtest.beats_baseline
    assert model.backtest.metrics["pair_accuracy"].low > 0.7
    assert compute_correlation(model, account) > 0.85
    assert compute_correlation(model, account, "cvr") > 0.6


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
@pytest.mark.parametrize(
    ("encoder", "pooling"), [("gru", "conditional"), ("bilstm", "plain"), (None, "mean"), (None, "max")]
)
def test_encoders_and_poolings_learn_without_sparse_terms(encoder, pooling, tiny_text_backbone):
    account = adwhy.simulate_account(ads=200, drafts=200, planted=[TrueEffect("free", 0.7), TrueEffect("sale", -0.7)])
    model = adwhy.fit(account.daily, encoder=encoder or tiny_text_backbone, pooling=pooling, terms=False, epochs=12)
    assert compute_correlation(model, account) > 0.7


def test_conditional_attention_learns_opposite_effects_by_audience(tiny_text_backbone):
    planted = [TrueEffect("free", 0.8, audience="Students"), TrueEffect("free", -0.8, audience="Retirees")]
    account = adwhy.simulate_account(ads=480, drafts=300, planted=planted)
    model = adwhy.fit(account.daily, encoder=tiny_text_backbone, terms=False, outcome="ctr")
    draft = account.drafts[0].with_columns(Description=pl.lit("Free shipping on every order. Shop now."))
    scores = {
        audience: model.predict(
            pl.concat(
                [draft, draft.with_columns(Description=pl.lit("Available in six colours. Shop now."))]
            ).with_columns(Audience=pl.lit(audience))
        )["score"]
        for audience in ("Students", "Retirees")
    }
    assert scores["Students"][0] - scores["Students"][1] > 0.4
    assert scores["Retirees"][0] - scores["Retirees"][1] < -0.4


@pytest.mark.usefixtures("single_member_ensemble")
def test_fit_on_noise_has_no_skill_and_distinct_scores(tiny_text_backbone):
    accounts = [adwhy.simulate_account(ads=60, planted=[], seed=seed) for seed in range(8)]
    models = [adwhy.fit(account.daily, encoder=tiny_text_backbone) for account in accounts]
    unskilled = [pair for pair in zip(models, accounts, strict=True) if not pair[0].backtest.beats_baseline]
    assert len(unskilled) >= 7
    model, account = unskilled[0]
    assert "no better than average" in str(model.backtest)
    assert model.explain(account.daily).advice == ()
    drafts = account.drafts.drop("Campaign name", "Ad set name").with_columns(Audience=None, Genre=None)
    scores = model.predict(drafts)["score"]
    assert scores.n_unique() == len(scores)
    assert scores.std() < 0.05


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
def test_word_confounded_with_ad_set_has_no_effect():
    rng = np.random.default_rng(0)
    ad_set = np.arange(300) // 10
    words = rng.choice(["red", "blue", "green", "soft", "warm", "dry"], (300, 2))
    frame = pl.DataFrame(
        {
            "ad set": ad_set,
            "headline": [
                f"{'deluxe' if group % 2 else 'plain'} {first} {second} boots {index}"
                for index, (group, (first, second)) in enumerate(zip(ad_set, words, strict=True))
            ],
            "impressions": 20_000,
            "clicks": rng.binomial(20_000, expit(-4.5 + ad_set % 2 + 0.5 * (words == "warm").any(axis=1))),
        }
    )
    model = adwhy.fit(frame, encoder="gru")
    drafts = pl.DataFrame({"headline": ["plain red blue boots", "deluxe red blue boots", "plain warm blue boots"]})
    plain, deluxe, warm = model.predict(drafts)["score"]
    assert abs(deluxe - plain) < 0.1
    assert warm - plain == pytest.approx(0.5, abs=0.1)


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
def test_audience_constant_within_ad_sets_shifts_intercept():
    rng = np.random.default_rng(0)
    ad_set = np.arange(240) // 6
    rate = np.where(ad_set % 2, 0.03, 0.01)
    columns = {
        "ad set": ad_set,
        "audience": np.where(ad_set % 2, "new", "old"),
        "headline": [f"ad {index}" for index in range(240)],
    }
    model = adwhy.fit(pl.DataFrame({**columns, "impressions": 9000, "clicks": rng.binomial(9000, rate)}), encoder="gru")
    drafts = pl.DataFrame({"headline": "ad", "audience": ["new", "old"]})
    assert model.predict(drafts)["ctr"].to_list() == pytest.approx([0.03, 0.01], rel=0.08)


@pytest.mark.usefixtures("single_member_ensemble")
def test_backtest_trains_only_before_cutoff(monkeypatch, tiny_text_backbone):
    from adwhy.training.ensemble_trainer import EnsembleTrainer

    last_days, train = [], EnsembleTrainer.train_ensemble

    def record_last_day(self, creatives, *arguments):
        last_days.append(creatives.metrics["last_day"].max())
        return train(self, creatives, *arguments)

    monkeypatch.setattr(EnsembleTrainer, "train_ensemble", record_last_day)
    model = adwhy.fit(adwhy.simulate_account(ads=40).daily, encoder=tiny_text_backbone, epochs=1)
    assert last_days[0] < model.backtest.tested_from
    assert last_days == sorted(set(last_days))


@pytest.mark.usefixtures("single_backtest_fold")
def test_fit_is_determined_by_seed():
    account = adwhy.simulate_account(ads=40)
    with limit_member_count(2):
        first, repeated, other = (
            adwhy.fit(account.daily, encoder="gru", epochs=2, seed=seed).predict(account.drafts) for seed in (5, 5, 6)
        )
    assert first.equals(repeated)
    assert not first.equals(other)


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
@pytest.mark.parametrize(
    ("dropped_column", "outcome", "true_rates"),
    [("Purchases", "ctr", ["ctr"]), ("Impressions", "cvr", ["cvr"]), ("Link clicks", "cvr", ["ctr", "cvr"])],
)
def test_scores_follow_the_remaining_rate(dropped_column, outcome, true_rates, tiny_text_backbone):
    account = adwhy.simulate_account(ads=160, drafts=200)
    model = adwhy.fit(account.daily.drop(dropped_column, "Day"), encoder=tiny_text_backbone, epochs=1)
    assert (list(model.backtest.outcomes), model.backtest.split) == ([outcome], "grouped")

    true_log_rates = np.log(account.draft_truth.select(true_rates).to_numpy()).sum(axis=1)
    predictions = model.predict(account.drafts).with_columns(truth=true_log_rates)
    centered = predictions.select(pl.col("score", "truth") - pl.col("score", "truth").mean().over("Ad set name"))
    # Three standard errors above zero, for 200 drafts.
    assert np.corrcoef(centered.to_numpy().T)[0, 1] > 0.22


def test_conversions_may_be_fractional_and_exceed_clicks():
    rng = np.random.default_rng(0)
    offer = rng.choice(["bundle", "single"], 90)
    conversions = rng.poisson(np.where(offer == "bundle", 600, 200)) / 4
    frame = pl.DataFrame({"ad id": range(90), "offer": offer, "clicks": 50, "conversions": conversions})
    predicted = adwhy.fit(frame, field="offer").predict(pl.DataFrame({"offer": ["bundle", "single"]}))
    assert predicted["cvr"].to_list() == pytest.approx([3, 1], rel=0.06)


@pytest.mark.usefixtures("single_member_ensemble")
def test_labels_are_learned_with_calibrated_probabilities():
    rng = np.random.default_rng(0)
    topics = {"sport": ["goal", "match"], "food": ["soup", "bread"], "money": ["loan", "bank"]}
    labels = rng.choice(list(topics), 900)
    texts = [
        f"{rng.choice(['the', 'a', 'my'])} {rng.choice(topics[label])} story {index}"
        for index, label in enumerate(labels)
    ]
    frame = pl.DataFrame(
        {"text": texts, "topic": np.where(rng.random(900) < 0.3, rng.choice(list(topics), 900), labels)}
    )
    model = adwhy.fit(frame[:600], label="topic", encoder="gru")
    predicted = model.predict(frame[600:])
    assert predicted["predicted"].to_list() == labels[600:].tolist()
    assert predicted["probability"].mean() == pytest.approx(0.8, abs=0.08)
    assert predicted["score"].to_numpy() == pytest.approx(logit(predicted["probability"].to_numpy()))
    assert (
        model.evaluate(frame[600:]).metrics["accuracy"].value == (predicted["predicted"] == predicted["topic"]).mean()
    )
    positive_terms = {
        (term_effect.term, term_effect.label)
        for term_effect in model.explain(frame[600:]).advice
        if term_effect.effect > 0
    }
    assert {(word, topic) for topic, words in topics.items() for word in words} <= positive_terms


@pytest.mark.usefixtures("single_member_ensemble")
def test_values_are_learned_with_calibrated_intervals():
    rng = np.random.default_rng(0)
    size, shop = rng.uniform(-2, 2, 1500), rng.choice(["north", "south"], 1500)
    frame = pl.DataFrame(
        {"size": size, "shop": shop, "price": 500 + 40 * size**2 + 30 * (shop == "north") + rng.normal(0, 10, 1500)}
    )
    model = adwhy.fit(frame[:1000], value="price")
    predicted = model.predict(frame[1000:])
    assert model.evaluate(frame[1000:]).metrics["rmse"].value < 13
    assert predicted["score"].equals(predicted["predicted"])
    assert 0.84 < predicted["price"].is_between(predicted["predicted_low"], predicted["predicted_high"]).mean() < 0.97


@pytest.mark.usefixtures("single_member_ensemble")
@pytest.mark.parametrize("outcome", ["label", "value"])
def test_random_labels_and_values_are_no_better_than_average(outcome):
    rng = np.random.default_rng(0)
    frames = [
        pl.DataFrame({"x": rng.normal(size=80), "kind": rng.choice(list("abc"), 80), "y": rng.integers(2, size=80)})
        for _ in range(8)
    ]
    assert sum(adwhy.fit(frame, **{outcome: "y"}).backtest.beats_baseline for frame in frames) <= 1


@pytest.mark.usefixtures("single_member_ensemble")
def test_real_ads_with_fields_alone(public_data):
    path = public_data / "facebook_conversions" / "all.csv"
    model = adwhy.fit(
        path, field=["age", "gender", "interest"], within="xyz_campaign_id", conversions="Total_Conversion"
    )
    assert all(evaluation.beats_baseline for evaluation in model.backtest.outcomes.values())


@pytest.mark.usefixtures("single_member_ensemble")
def test_real_headlines_with_the_fast_backbone(public_data):
    train = pl.read_csv(public_data / "upworthy" / "train.csv")
    try:
        model = adwhy.fit(train[-1450:], text="headline", within="test", quality="fast")
    except adwhy.InputError as error:
        if "cannot be downloaded" not in str(error):
            raise
        pytest.skip("the backbone cannot be downloaded")
    assert model.backtest.metrics["pair_accuracy"].low > 0.6
