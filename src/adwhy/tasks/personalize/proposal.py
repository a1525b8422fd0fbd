"""Propose each subject's variant, and size the A/B test of that policy."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from adwhy.data.column_conflicts import rename_conflicting_columns
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.experiments.planning import compute_allowed_variance
from adwhy.tasks.personalize.attribution import explain_responses
from adwhy.tasks.personalize.backtest import ResponseBacktest, run_backtest
from adwhy.tasks.personalize.design import PersonalizationConfig
from adwhy.tasks.personalize.response_data import ResponseData
from adwhy.tasks.personalize.response_model import Occasions, ResponseModel, fit_response_model, screen_wide_features

Verdict = Literal["personalize", "one_for_all", "no_difference"]
_MAX_BATCH_ROW_COUNT = 50_000
_MIN_PERSONAL_GAIN = 0.02
"""In standard deviations of the outcome. Confirming less would take about 100,000 rows."""


@dataclass(frozen=True)
class ConfirmatoryTest:
    """Two equal arms: the proposals, and the best single variant or, if that is the proposal, a random candidate."""

    expected_gain: float
    """Per unit, in the metric's favorable direction."""
    size: int
    """People, or units of the denominator, over both arms, for 80% power."""
    planned_size: int | None
    """`size`, if `abtest` can take it as a plan."""


@dataclass(frozen=True)
class Personalization:
    metric: str
    denominator: str | None
    lower_is_better: bool
    subject_count: int
    row_count: int
    verdict: Verdict
    backtest: ResponseBacktest
    variants: pl.DataFrame
    """A row for each candidate, best first: its `variant` name, `mean_predicted`, and `subject_count` that get it."""
    test: ConfirmatoryTest | None
    mean_absolute_effects: dict[str, float]
    """The mean absolute Shapley value by column, largest first."""
    wide_column_count: int
    screened_columns: tuple[str, ...]
    """The columns of wide tables that pass screening on all subjects."""
    proposals: pl.DataFrame
    """A row for each subject: `best_variant`, `predicted`, `gain`, and Shapley values that sum to `predicted`."""
    responses: pl.DataFrame
    """A row for each subject and candidate, with `predicted`."""


def build_personalization(data: ResponseData, config: PersonalizationConfig) -> Personalization:
    model = fit_response_model(data, config.seed)
    backtest = run_backtest(model, data.rows, config.seed)
    raw_responses = _predict_responses(model, data)
    responses = _shrink_responses(raw_responses, backtest, data)
    utilities, subject_ids = -responses if data.lower_is_better else responses, np.arange(len(responses))
    ranking, best_indices = np.argsort(-utilities.mean(axis=0), kind="stable"), utilities.argmax(axis=1)
    verdict: Verdict = "one_for_all" if backtest.variant_test.is_significant else "no_difference"
    verdict = "personalize" if np.ptp(best_indices) else verdict
    control_utilities = utilities[:, ranking[0]] if verdict == "personalize" else utilities.mean(axis=1)
    gains = utilities[subject_ids, best_indices] - control_utilities
    test = None if verdict == "no_difference" else _size_test(data, float(gains.mean()))
    names = _name_candidates(data.candidate_cells)
    proposed = {"best_variant": names[best_indices], "predicted": responses[subject_ids, best_indices], "gain": gains}
    explained_indices = best_indices[: config.explained_count if test else 0]
    effects = explain_responses(model, data, data.candidates[explained_indices], config.seed)
    sizes = {column: float(np.abs(values).mean()) for column, values in effects.items() if len(values)}
    return Personalization(
        metric=data.metric,
        denominator=data.denominator,
        lower_is_better=data.lower_is_better,
        subject_count=len(np.unique(data.rows.subject_ids)),
        row_count=len(data.rows.outcomes),
        verdict=verdict,
        backtest=backtest,
        variants=pl.DataFrame(
            {
                "variant": names,
                "mean_predicted": responses.mean(axis=0),
                "subject_count": np.bincount(best_indices, minlength=len(names)) * bool(test),
            }
        )[ranking],
        test=test,
        mean_absolute_effects=dict(sorted(sizes.items(), key=lambda item: -item[1])),
        wide_column_count=len(set(data.wide_names)),
        screened_columns=tuple(
            dict.fromkeys(data.wide_names[index] for index in screen_wide_features(data.rows, data.wide_features))
        ),
        proposals=_build_proposals(data, pl.DataFrame(proposed), effects, raw_responses, explained_indices, test),
        responses=_append_columns(
            data.subject_keys[subject_ids.repeat(len(names))],
            pl.DataFrame({"variant": pl.concat([names] * len(responses)), "predicted": responses.ravel()}),
        ),
    )


def _predict_responses(model: ResponseModel, data: ResponseData) -> Floats:
    """Return shape (subjects, candidates), each subject at its mean fields."""
    subject_count, candidate_count = len(data.subject_keys), len(data.candidates)
    occasions = Occasions(data.subject_fields, np.arange(subject_count), model.effects.subject_coefficients)
    pair_indices = np.arange(subject_count * candidate_count)
    batches = np.array_split(pair_indices, math.ceil(len(pair_indices) / _MAX_BATCH_ROW_COUNT))
    predictions = [
        model.predict(data.candidates[batch % candidate_count], occasions.take(batch // candidate_count))
        for batch in batches
    ]
    return np.concatenate(predictions).reshape(subject_count, candidate_count)


def _shrink_responses(responses: Floats, backtest: ResponseBacktest, data: ResponseData) -> Floats:
    """Keep each subject's level, and the share of the other effects that the backtest supports.

    Interactions are dropped unless they are significant and give a gain that matters.
    """
    levels = responses.mean(axis=1, keepdims=True)
    variant_effects = (responses - levels).mean(axis=0)
    additive = levels + backtest.variant_test.compute_shrinkage_factor() * variant_effects
    personal = additive + backtest.interaction_test.compute_shrinkage_factor() * (responses - levels - variant_effects)
    utilities = -personal if data.lower_is_better else personal
    gain = utilities.max(axis=1).mean() - utilities.mean(axis=0).max()
    is_worthwhile = backtest.interaction_test.is_significant and gain > _MIN_PERSONAL_GAIN * data.rows.outcomes.std()
    return np.asarray(personal if is_worthwhile else additive)


def _size_test(data: ResponseData, gain: float) -> ConfirmatoryTest | None:
    if gain <= 0:
        return None
    outcomes = data.rows.outcomes
    # A count's variance per unit of exposure is its rate.
    unit_variance = np.average(outcomes, 0, data.rows.weights) if data.denominator else outcomes.var()
    size = 2 * math.ceil(unit_variance / compute_allowed_variance(gain, 2))
    return ConfirmatoryTest(gain, size, size if data.is_denominator_assigned else None)


def _name_candidates(cells: pl.DataFrame) -> pl.Series:
    if cells.width == 1:
        return cells.to_series()
    return pl.Series([", ".join(f"{name}={cell}" for name, cell in row.items()) for row in cells.iter_rows(named=True)])


def _build_proposals(
    data: ResponseData,
    proposed: pl.DataFrame,
    effects: dict[str, Floats],
    raw_responses: Floats,
    explained_indices: Ints,
    test: ConfirmatoryTest | None,
) -> pl.DataFrame:
    """Add `baseline`, the columns' effects and `shrinkage`, which sum to `predicted`."""
    if test is None:
        proposed = proposed.with_columns(best_variant=pl.lit(None, pl.String), gain=0.0)
    raw_predictions = raw_responses[np.arange(len(explained_indices)), explained_indices]
    terms = {
        "baseline": raw_predictions - np.sum(list(effects.values()), axis=0),
        **{f"effect_{column}": values for column, values in effects.items()},
        "shrinkage": proposed["predicted"].to_numpy()[: len(raw_predictions)] - raw_predictions,
    }
    padding = len(proposed) - len(raw_predictions)
    padded_terms = [pl.Series(name, values).extend_constant(None, padding) for name, values in terms.items()]
    return _append_columns(data.subject_keys, proposed.hstack(padded_terms))


def _append_columns(keys: pl.DataFrame, columns: pl.DataFrame) -> pl.DataFrame:
    return rename_conflicting_columns(keys, set(columns.columns)).hstack(columns)
