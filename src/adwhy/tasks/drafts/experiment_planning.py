"""Plan an A/B test for each audience: the drafts that would teach the most, and the traffic that it needs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Annotated

import numpy as np
from pydantic import Field

from adwhy.core.config import Config, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes.preference import PreferenceOutcome
from adwhy.models.outcomes.within_group import RateOutcome
from adwhy.stats.experiments import planning
from adwhy.stats.families import FAMILIES
from adwhy.tasks.drafts.draft_cells import has_content
from adwhy.tasks.drafts.draft_similarity import compute_relative_covariance, weigh_draft_features
from adwhy.tasks.drafts.results import DraftComparison, PlannedDraft, PlannedTest, ReferenceAd, RowCells

_MAX_CANDIDATE_COUNT = 60
"""For each audience. A draft that ranks lower is too unlikely to be the best to be worth testing."""
_MIN_DEFAULT_LIFT, _MAX_DEFAULT_LIFT = 0.1, 0.5
_PREFERENCE_ERROR_STD = 0.25
"""Pairs do not show how far rates differ. This is typical of the log-odds in headline tests."""


class PlanOptions(Config):
    count: Annotated[int, Field(ge=1, le=20), Option("The drafts in each test, beside the control.", "N")] = 3
    lift: Annotated[
        float | None,
        Field(ge=0.01, le=10),
        Option("The lift to detect, as in 0.2. By default, the usual gap between two of the account's ads.", "SHARE"),
    ] = None
    base_rate: Annotated[
        float | None,
        Field(ge=1e-6, lt=1),
        Option("The control's rate, as in 0.012, if it differs from what the model learned.", "SHARE"),
    ] = None


@dataclass(frozen=True)
class Candidate:
    """A draft that a test could include."""

    row_index: int
    cells: RowCells
    effect: float
    """Its predicted score less the control's."""
    control_rate: float | None
    control: ReferenceAd | None = None
    """None stands for an ad that equals the average draft."""

    @classmethod
    def from_comparison(
        cls, outcome: RateOutcome, row_index: int, cells: RowCells, comparison: DraftComparison
    ) -> "Candidate":
        links = outcome.family.apply_link(comparison.reference_rate * np.array([1, 1 + comparison.lift.value]))
        return cls(row_index, cells, float(links[1] - links[0]), comparison.reference_rate, comparison.reference_ad)


def get_planned_outcome(model: FittedModel) -> RateOutcome | PreferenceOutcome:
    if not isinstance(outcome := model.get_outcome(None), RateOutcome | PreferenceOutcome):
        raise InputError(Message("drafts.rate_outcome_required"))
    return outcome


def plan_tests(
    model: FittedModel, candidates: Sequence[Candidate], audience_columns: Sequence[str], options: PlanOptions
) -> list[PlannedTest]:
    """Return a test for each audience, the most valuable first."""
    candidates_by_audience = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.effect):
        if has_content(model.metadata.roles, candidate.cells):
            candidates_by_audience[tuple(map(candidate.cells.get, audience_columns))].append(candidate)
    tests = [_plan_test(model, group, audience_columns, options) for group in candidates_by_audience.values()]
    return [test for _, test in sorted(tests, key=lambda pair: -pair[0])]


def _plan_test(
    model: FittedModel, candidates: list[Candidate], audience_columns: Sequence[str], options: PlanOptions
) -> tuple[float, PlannedTest]:
    """Return the expected effect of the choice after the test, and the test. `candidates` are sorted, best first."""
    outcome = get_planned_outcome(model)
    candidates, feature_variances = _drop_equivalent_candidates(model, candidates, audience_columns)
    is_rate, control = isinstance(outcome, RateOutcome), candidates[0].control
    error_std = (outcome.random_effect_std or 1) if is_rate else outcome.compute_noise_std()
    means = np.array([0, *(candidate.effect for candidate in candidates)])
    covariance = np.pad(error_std**2 * compute_relative_covariance(feature_variances), (1, 0))
    covariance[0, 0] = control.posterior_variance if control else error_std**2
    base_rate = options.base_rate or candidates[0].control_rate
    lift = options.lift or _choose_default_lift(error_std if is_rate else _PREFERENCE_ERROR_STD, base_rate)
    arm_count = 1 + min(options.count, len(candidates))
    noise_variance = planning.compute_allowed_variance(math.log1p(lift) if is_rate else error_std, arm_count)
    indices, value = planning.select_informative_arms(means, covariance, noise_variance, options.count)
    arm_indices = [0, *indices]
    probabilities = planning.estimate_best_probabilities(
        means[arm_indices], covariance[np.ix_(arm_indices, arm_indices)]
    )
    drafts = (
        PlannedDraft(
            candidates[index - 1].row_index + 1, _format_title(model, candidates[index - 1].cells), probability
        )
        for index, probability in zip(indices, probabilities[1:].tolist(), strict=True)
    )
    cells = candidates[0].cells
    test = PlannedTest(
        audience=" · ".join(str(cells[column]) for column in audience_columns if cells.get(column)),
        control=control.title if control else None,
        drafts=tuple(sorted(drafts, key=lambda draft: -draft.probability_best)),
        expected_gain=math.expm1(value) if is_rate else None,
        lift=lift,
        base_rate=base_rate,
    )
    return value, _add_size(test, model, cells)


def _choose_default_lift(error_std: float, base_rate: float | None) -> float:
    """Return the median gap between two ads that the model cannot tell apart, which is 0.95 `error_std`."""
    lift = round(20 * min(max(math.expm1(0.95 * error_std), _MIN_DEFAULT_LIFT), _MAX_DEFAULT_LIFT)) / 20
    return min(lift, (1 / base_rate - 1) / 2) if base_rate and base_rate < 1 else lift


def _drop_equivalent_candidates(
    model: FittedModel, candidates: list[Candidate], audience_columns: Sequence[str]
) -> tuple[list[Candidate], list[dict[str, float]]]:
    """Keep the best of the candidates with the same features, and return each one's feature variances."""
    excluded_columns = (*audience_columns, *model.metadata.roles.within)
    distinct: dict[frozenset[str], tuple[Candidate, dict[str, float]]] = {}
    for candidate in candidates:
        variances = weigh_draft_features(model.metadata, candidate.cells, excluded_columns)
        distinct.setdefault(frozenset(variances), (candidate, variances))
        if len(distinct) == _MAX_CANDIDATE_COUNT:
            break
    return [candidate for candidate, _ in distinct.values()], [variances for _, variances in distinct.values()]


def _add_size(test: PlannedTest, model: FittedModel, cells: RowCells) -> PlannedTest:
    if test.base_rate is None:
        return test
    outcome, arm_count = get_planned_outcome(model), 1 + len(test.drafts)
    rate = outcome if isinstance(outcome, RateOutcome) else None
    family = rate.family if rate else FAMILIES["binomial"]
    if family is FAMILIES["binomial"] and test.base_rate * (1 + test.lift) >= 1:
        raise InputError(Message("drafts.lift_unreachable", lift=test.lift, base_rate=test.base_rate))
    size = planning.compute_experiment_size(
        family, test.base_rate, test.lift, arm_count, rate.daily_noise_std if rate else 0
    )
    planned_size, unit = arm_count * _round_up(size.exposure_per_arm), rate.exposure_metric if rate else "impressions"
    spend = None
    if (costs := model.metadata.impression_costs) and unit == "impressions":
        group_key = tuple(map(cells.get, model.metadata.roles.within))
        spend = planned_size * next((cost for key, cost in costs.group_costs if key == group_key), costs.account_cost)
    return replace(test, planned_size=planned_size, unit=unit, days=size.day_count, spend=spend)


def _round_up(value: float) -> int:
    """Round up to two significant digits."""
    step = 10 ** max(0, math.floor(math.log10(value)) - 1)
    return int(step * math.ceil(value / step))


def _format_title(model: FittedModel, cells: RowCells) -> str:
    roles = model.metadata.roles
    contents = [str(cells[column]) for column in roles.text if cells[column]]
    contents += [PurePath(str(cells[column])).name for column in roles.media if cells[column]]
    return " · ".join(contents or (str(cells[column]) for column in roles.field if cells[column]))
