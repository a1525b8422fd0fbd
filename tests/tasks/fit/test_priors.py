import json

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from planted_accounts import correlate_with_truth, make_planted_account
from stored_models import STORED_DIRECTORY, configure_backbones

import adwhy
from adwhy.core.errors import InputError
from adwhy.models.scorers.linear_features import compute_input_states
from adwhy.readers.reader import read_table
from adwhy.reporting.config import ReportConfig
from adwhy.tasks.base import TaskContext
from adwhy.tasks.fit.report_section import ReportModelTask

DRAFTS = make_planted_account(100, seed=9)
PRIOR_ADS = make_planted_account(240, seed=0, name="secretgroup", is_prior=True).with_columns(
    headline=pl.when(pl.row_index() < 8).then(pl.col("headline") + " secretword").otherwise("headline"),
    audience=pl.Series(["secretcategory", "parents"] * 120),
)
SMALL_ACCOUNT = make_planted_account(40, seed=1)


@pytest.fixture(scope="module")
def fit(tiny_text_backbone):
    def fit_table(table, **options):
        return adwhy.fit(table, **{"text": "headline", "within": "test", "encoder": tiny_text_backbone} | options)

    return fit_table


@pytest.fixture(scope="module")
def prior(fit):
    return fit(PRIOR_ADS, field="audience")


@pytest.fixture(scope="module")
def prior_directory(prior, tmp_path_factory):
    prior.save(directory := tmp_path_factory.mktemp("secretpath") / "model")
    return directory


def test_like_prior_improves_tiny_account_under_another_column_name(fit, prior):
    table, drafts = (rows.rename({"headline": "title"}) for rows in (SMALL_ACCOUNT.head(16), DRAFTS))
    with_prior, without_prior = (fit(table, text="title", prior=model) for model in (prior, None))

    assert correlate_with_truth(with_prior, drafts) > correlate_with_truth(without_prior, drafts) + 0.1


def test_backtest_reports_the_priors_share_of_the_skill(fit, prior):
    model, own_model = fit(SMALL_ACCOUNT, prior=prior), fit(SMALL_ACCOUNT)

    contribution = model.backtest.prior["ctr"]
    assert own_model.backtest.prior == {}
    assert model.backtest.beats_baseline
    assert (contribution.seen, contribution.metrics_without) == (0, own_model.backtest.metrics)
    assert 0 < contribution.skill_share <= 1
    assert f"The prior accounts for {contribution.skill_share:.0%} of this skill." in str(model.backtest)


def test_contradicted_prior_leaves_exactly_the_model_without_it(fit, prior):
    table = make_planted_account(24, seed=1, sign=-1)
    model = fit(table, prior=prior)

    assert model.backtest.prior["ctr"].weight == 0
    assert "it is not used" in str(model.backtest)
    assert model.predict(DRAFTS).equals(fit(table).predict(DRAFTS))


def test_rows_that_the_prior_was_trained_on_do_not_count_as_its_skill(fit, prior):
    table = PRIOR_ADS.head(24).with_columns(pl.col("headline").str.to_uppercase(), test="other " + pl.col("test"))
    backtest = fit(table, prior=prior).backtest

    assert backtest.prior["ctr"].seen == 24
    assert backtest.outcomes["ctr"].p_value == pytest.approx(fit(table).backtest.outcomes["ctr"].p_value, rel=1e-3)


def test_command_saves_nothing_of_the_prior_but_weights(prior, prior_directory, tiny_text_backbone, run_cli, tmp_path):
    SMALL_ACCOUNT.with_columns(audience=pl.Series(["parents", "teens"] * 20)).write_csv(path := tmp_path / "ads.csv")
    roles = ("--text", "headline", "--within", "test", "--field", "audience", "--encoder", tiny_text_backbone)
    code, output, _ = run_cli("fit", path, *roles, "--prior", prior_directory, "--out", tmp_path / "model", "--json")

    assert code == 0
    assert json.loads(output)["prior"]["ctr"]["weight"] > 0
    assert "The prior accounts for" in (tmp_path / "model" / "README.md").read_text()
    fitted = prior.fitted_model
    inputs = PRIOR_ADS.select("headline", "audience")
    states = compute_input_states(fitted.metadata.preprocessor.encode(inputs, fitted.backend), np.arange(len(inputs)))
    arrays = [
        *states[:, 0],
        *states[:, 0].astype(np.float16),
        *fitted.training_row_hashes,
        *fitted.training_cell_hashes,
    ]
    secrets = [
        b"secret",
        *(text.encode() for text in inputs["headline"]),
        *(array.tobytes() for array in arrays),
    ]
    prior_bytes, saved_bytes = (
        b"".join(path.read_bytes() for path in directory.iterdir())
        for directory in (prior_directory, tmp_path / "model")
    )
    assert all(secret in prior_bytes for secret in (b"secretgroup", b"secretword", b"secretcategory", secrets[-1]))
    assert [secret for secret in secrets if secret in saved_bytes] == []
    tensors = safetensors.numpy.load_file(tmp_path / "model" / "weights.safetensors")
    assert {name for name in tensors if name.startswith("prior.")} == {"prior.weights", "prior.centroids"}
    assert correlate_with_truth(adwhy.load(tmp_path / "model"), DRAFTS.with_columns(audience=pl.lit("teens"))) > 0.7


def test_report_says_how_much_of_the_skill_is_the_priors(prior, tiny_text_backbone):
    context = TaskContext(read_table(SMALL_ACCOUNT))
    task = ReportModelTask()
    config = task.build_report_config(ReportConfig.from_options(within="test", encoder=tiny_text_backbone, prior=prior))
    result = task.run_task(context, config)

    assert "The prior accounts for" in task.build_report_section(result, context).trust_cards[0].paragraphs[-1]


def test_prior_keeps_its_backbone_when_the_account_has_another(fit, prior, monkeypatch, tmp_path):
    configure_backbones(monkeypatch, tmp_path / "hub")
    model = fit(SMALL_ACCOUNT, encoder="sample/backbone", prior=prior)
    model.save(tmp_path / "model")

    assert correlate_with_truth(model, DRAFTS) > 0.7
    assert adwhy.load(tmp_path / "model").predict(DRAFTS)["score"].to_numpy() == pytest.approx(
        model.predict(DRAFTS)["score"], abs=1e-3
    )


def test_prior_passes_on_the_effects_of_shared_categories():
    def make_tagged_account(ad_count, seed, name):
        table = make_planted_account(ad_count, seed, sign=0, name=name)
        hooks = np.random.default_rng(seed).choice(["offer", "question", "story"], ad_count)
        return table.with_columns(
            hook=hooks, ad=pl.format(f"{name} {{}}", pl.row_index()), clicks=pl.col("clicks") * (1 + (hooks == "offer"))
        ).drop("headline")

    options = {"field": "hook", "within": "test", "ad": "ad"}
    prior = adwhy.fit(make_tagged_account(120, 0, "a"), **options)
    model = adwhy.fit(make_tagged_account(16, 1, "b"), prior=prior, **options)

    scorer = model.fitted_model.ensemble.scorers[-1]
    categories = model.fitted_model.metadata.preprocessor.categorical_encoders[0].frequencies
    assert (scorer.kind, [*categories][scorer.weights.argmax()]) == ("prior", "offer")
    assert model.backtest.prior["ctr"].seen == 0
    regrouped = make_tagged_account(16, 0, "a").drop("test")
    assert adwhy.fit(regrouped, prior=prior, field="hook", ad="ad").backtest.prior["ctr"].seen == 16


def test_format_1_model_is_a_prior_and_recognizes_its_training_texts(monkeypatch, tmp_path):
    configure_backbones(monkeypatch, tmp_path / "hub")
    table = pl.read_csv(STORED_DIRECTORY / "1" / "inputs" / "export.csv")
    new_ads = table.with_columns(pl.col("Ad ID") + 1000, pl.format("zigzag quiz {}", "Ad ID").alias("Headline 1"))
    backtest = adwhy.fit(
        pl.concat([table, new_ads]), encoder="sample/backbone", prior=STORED_DIRECTORY / "1" / "rates"
    ).backtest

    assert backtest.prior["ctr"].seen == backtest.creatives / 2


@pytest.mark.parametrize(
    ("prior_name", "options", "expected_code"),
    [
        ("label", {}, "models.prior_of_other_outcome"),
        ("rates", {"label": "test", "within": None}, "models.prior_for_other_outcome"),
        (
            "rates",
            {"text": None, "field": "test", "value": "truth", "within": None},
            "models.prior_without_shared_inputs",
        ),
        ("absent", {}, "models.not_a_model"),
    ],
)
def test_unusable_prior_is_refused(fit, prior_name, options, expected_code, monkeypatch, tmp_path):
    configure_backbones(monkeypatch, tmp_path / "hub")
    with pytest.raises(InputError) as error:
        fit(SMALL_ACCOUNT, prior=STORED_DIRECTORY / "1" / prior_name, **options)
    assert error.value.message.code == expected_code


def test_prior_with_recurrent_encoder_is_refused(fit, single_backtest_fold, single_member_ensemble):
    with pytest.raises(InputError) as error:
        fit(SMALL_ACCOUNT, prior=fit(SMALL_ACCOUNT, encoder="gru", epochs=1))
    assert error.value.message.code == "models.prior_without_frozen_backbone"
