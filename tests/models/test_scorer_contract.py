"""Every registered scorer passes these tests. A new kind needs an entry in `FIT_FUNCTIONS`."""

import json
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from PIL import Image

from adwhy.core.model_config import ModelConfig
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.roles import ColumnRoles
from adwhy.models import joint_regression
from adwhy.models.backend import ModelSpec, load_backend
from adwhy.models.distillation import distill_scores
from adwhy.models.outcomes import resolve_outcomes
from adwhy.models.outcomes.base import get_output_sizes
from adwhy.models.outcomes.duration import extract_lifetimes
from adwhy.models.scorer_fitting import fit_regressions
from adwhy.models.scorers.account_departures import fit_account_departures
from adwhy.models.scorers.base import Scorer, ScorerState
from adwhy.models.scorers.field_hazards import fit_field_hazards
from adwhy.models.scorers.linear_features import compute_input_states
from adwhy.models.scorers.media_ridge import MediaRidgeScorer, fit_media_coefficients
from adwhy.models.scorers.prior import STATE_SPACE_FIELDS, PriorScorer, StateEncoder
from adwhy.models.scorers.registry import SCORER_TYPES
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.readers.reader import read_table
from adwhy.training.ensemble_trainer import EnsembleTrainer

TRAIN_INDICES, TEST_INDICES = np.arange(160), np.arange(160, 220)
FILLER_WORDS = ["boots", "today", "made", "to", "last", "every", "day", "shop", "new", "the", "sale", "now"]
BACKEND = load_backend()


class FittedScorer(NamedTuple):
    scorer: Scorer
    spec: ModelSpec
    encoded_rows: EncodedRows
    is_positive: np.ndarray


def train_ensemble(spec, creatives, encoded_rows):
    trainer = EnsembleTrainer(spec.preprocessor, spec.config, spec.outcomes, encoded_rows, BACKEND)
    return trainer.train_ensemble(creatives, TRAIN_INDICES, 2, lambda _: None)


def fit_media_ridge(spec, creatives, encoded_rows):
    row_indices, observed = spec.outcomes[0].extract_observations(creatives)
    coefficients = fit_media_coefficients(
        spec.preprocessor, encoded_rows, row_indices, observed, np.zeros(len(row_indices))
    )
    return MediaRidgeScorer(spec.preprocessor, {"value": coefficients})


def fit_joint_scorers(spec, creatives, encoded_rows):
    targets, offsets = (
        {"value": spec.outcomes[0].extract_observations(creatives)},
        {"value": np.zeros((len(creatives), 1))},
    )
    return joint_regression.fit_joint_regression(spec, encoded_rows, TRAIN_INDICES, targets, offsets)


@mock.patch.object(joint_regression, "_GAUSSIAN_KERNEL_ROW_COUNTS", range(1000))
@mock.patch.dict(joint_regression._PRIOR_VARIANCE_FRACTIONS, states=10, lexicon=0, copy=0)
def fit_text_kernel(*data):
    return fit_joint_scorers(*data)[1]


def fit_departures(spec, creatives, encoded_rows):
    targets = {"value": spec.outcomes[0].extract_observations(creatives)}
    # The residuals of account "b" are the opposite of those of "a", which the test rows belong to.
    offsets = {"value": 2 * (targets["value"][1].total * (TRAIN_INDICES < 80))[:, None]}
    return fit_account_departures(spec.preprocessor, 0, encoded_rows, TRAIN_INDICES, targets, offsets)


def fit_prior(spec, creatives, encoded_rows):
    distilled = distill_scores(
        compute_input_states(encoded_rows, TRAIN_INDICES), creatives.metrics.select("value").to_numpy()
    )
    encoder = StateEncoder(
        spec.preprocessor, spec.preprocessor.model_dump(mode="json", include=STATE_SPACE_FIELDS), BACKEND
    )
    return PriorScorer(("value",), encoder, (0,), distilled.centroids, distilled.weights[0])


def fit_hazards(spec, creatives, encoded_rows):
    return fit_field_hazards(spec, extract_lifetimes(creatives), encoded_rows, TRAIN_INDICES)


FIT_FUNCTIONS = {
    "account_departures": ("value", fit_departures),
    "prior": ("value", fit_prior),
    "sparse_terms": ("value", lambda *data: fit_regressions(*data, TRAIN_INDICES)[0]),
    "media_ridge": ("value", fit_media_ridge),
    "linear": ("value", lambda *data: fit_joint_scorers(*data)[0]),
    "text_kernel": ("value", fit_text_kernel),
    "field_hazards": ("duration", fit_hazards),
    "kernel_ridge": ("label", lambda *data: train_ensemble(*data).scorers[0]),
    "network": ("label", lambda *data: train_ensemble(*data).network_scorer),
}
"""By kind, the outcome's role and a function that fits the scorer to that outcome, without earlier scorers."""


@pytest.fixture(scope="module")
def planted_rows(tmp_path_factory):
    """Positive rows repeat the word "free", have a redder image, a higher value and the label "yes"."""
    directory, rng, rows = tmp_path_factory.mktemp("images"), np.random.default_rng(0), []
    for index, is_positive in enumerate(rng.random(len(TRAIN_INDICES) + len(TEST_INDICES)) < 0.5):
        path = directory / f"{index % 10}_{is_positive}.png"
        Image.new("RGB", (28, 28), (200 if is_positive else 60, 20 * (index % 10), 90)).save(path)
        words = [*rng.choice(FILLER_WORDS, rng.integers(3, 8)), *["free"] * 3 * int(is_positive)]
        value, label = is_positive + rng.normal(0, 0.3), "yes" if is_positive else "no"
        rows.append(
            {"text": " ".join(words), "image": str(path), "value": value, "label": label, "account": "ab"[index < 80]}
        )
    return pl.DataFrame(rows).with_columns(offer=pl.col("label"), duration=(3 * pl.col("value")).exp())


@pytest.fixture(scope="module", params=SCORER_TYPES)
def fitted(request, planted_rows, tiny_text_backbone, tiny_vision_backbone):
    outcome_role, fit_scorer = FIT_FUNCTIONS[request.param]
    field = "offer" if outcome_role == "duration" else "account"
    roles = ColumnRoles(text="text", image="image", field=field, **{outcome_role: outcome_role})
    config = ModelConfig.from_options(
        encoder=str(tiny_text_backbone), media_encoder=str(tiny_vision_backbone), epochs=8
    )
    creatives = aggregate_creatives(read_table(planted_rows, roles), roles, set())
    preprocessor = Preprocessor.fit(creatives.rows.inputs, roles, config.encoders.encoder, BACKEND, config)
    spec = ModelSpec(preprocessor, config, resolve_outcomes(creatives, config, Path("rows.csv")))
    encoded_rows = preprocessor.encode(creatives.rows.inputs, BACKEND)
    scorer = fit_scorer(spec, creatives.take(TRAIN_INDICES), encoded_rows)
    assert scorer.kind == request.param
    return FittedScorer(scorer, spec, encoded_rows, creatives.rows.inputs["text"].str.contains("free").to_numpy())


def score_rows(fitted, row_indices):
    return np.hstack(list(fitted.scorer.score_batch(fitted.encoded_rows, row_indices).values()))


@pytest.mark.parametrize("row_count", [1, len(TEST_INDICES)])
def test_scorer_returns_one_finite_row_per_index(fitted, row_count):
    scores = fitted.scorer.score_batch(fitted.encoded_rows, TEST_INDICES[:row_count])

    expected_shapes = {name: (row_count, size) for name, size in get_output_sizes(fitted.spec.outcomes).items()}
    assert {name: score.shape for name, score in scores.items()} == expected_shapes
    assert all(isinstance(score, np.ndarray) and np.isfinite(score).all() for score in scores.values())


def test_scorer_follows_row_order_and_repetition(fitted):
    order = np.random.default_rng(0).integers(len(TEST_INDICES), size=100)
    assert score_rows(fitted, TEST_INDICES[order]) == pytest.approx(score_rows(fitted, TEST_INDICES)[order], abs=1e-3)


def test_scorer_is_independent_of_batch(fitted):
    single_row_scores = np.vstack([score_rows(fitted, index[None]) for index in TEST_INDICES[:8]])
    assert single_row_scores == pytest.approx(score_rows(fitted, TEST_INDICES)[:8], abs=1e-3)


def test_scorer_state_survives_serialization(fitted):
    state = fitted.scorer.export_state()
    serialized_arrays = safetensors.numpy.save({name: array.copy(order="C") for name, array in state.arrays.items()})
    state = ScorerState(json.loads(json.dumps(state.parameters)), safetensors.numpy.load(serialized_arrays))
    loaded = fitted._replace(scorer=SCORER_TYPES[fitted.scorer.kind].load_state(state, fitted.spec, BACKEND))

    assert score_rows(loaded, TEST_INDICES) == pytest.approx(score_rows(fitted, TEST_INDICES), abs=1e-6)


def test_scorer_learns_planted_effect(fitted):
    scores = score_rows(fitted, TEST_INDICES)
    effects = scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]
    assert np.corrcoef(effects, fitted.is_positive[TEST_INDICES])[0, 1] > 0.7
