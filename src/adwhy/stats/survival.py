"""Discrete-time survival analysis: censored durations, survival curves and hazard regression.

Intervals are defined by their upper `edges`: (0, e1], (e1, e2] and so on. A hazard is the probability of the event in
an interval, given survival to its start.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from adwhy.core.results import EvaluationMetric
from adwhy.stats import intervals
from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum
from adwhy.stats.concordance import compute_concordance_index

_MAX_ITERATION_COUNT = 20
_MAX_LOGIT = 12.0
"""Keeps hazards strictly between 0 and 1, so that every derived quantity is finite."""


@dataclass(frozen=True)
class SurvivalData:
    """Right-censored durations. Every array has shape (rows,)."""

    durations: Floats
    event_mask: Bools
    """False for a censored row."""

    def select_rows(self, row_selector: Ints | Bools) -> "SurvivalData":
        return SurvivalData(self.durations[row_selector], self.event_mask[row_selector])

    def discretize_durations(self, edges: Sequence[float]) -> tuple[Floats, Floats]:
        """Return event indicators and the fraction of each interval survived, shape (rows, intervals) each.

        A censored row is credited with its part of an interval. Without that, hazards are biased upward.
        """
        bounds = np.array([0, *edges], dtype=float)
        survived_fractions = np.clip((self.durations[:, None] - bounds[:-1]) / np.diff(bounds), 0, 1)
        interval_indices = np.searchsorted(bounds[1:], self.durations)
        events = self.event_mask[:, None] & (interval_indices[:, None] == np.arange(len(edges)))
        return events.astype(float), np.where(events, 0, survived_fractions)

    def compute_life_table_logits(self, edges: Sequence[float]) -> Floats:
        """Return each hazard's logit, shape (intervals,). A sparse interval is shrunk toward the overall rate."""
        event_counts, survivor_counts = (values.sum(axis=0) for values in self.discretize_durations(edges))
        widths = np.diff([0, *edges])
        time_at_risk = (survivor_counts + event_counts / 2) @ widths + 1e-9
        prior_hazards = np.clip(-np.expm1(-widths * (event_counts.sum() + 0.5) / time_at_risk), 1e-4, 0.99)
        return np.asarray(np.log((event_counts + prior_hazards) / (survivor_counts + 1 - prior_hazards)))

    def compute_kaplan_meier(self, times: Floats) -> Floats:
        """Return the Kaplan-Meier survival probability at each of `times`."""
        event_times, event_counts = np.unique(self.durations[self.event_mask], return_counts=True)
        at_risk = len(self.durations) - np.searchsorted(np.sort(self.durations), event_times)
        survival = np.append(1.0, np.cumprod(1 - event_counts / at_risk))
        return survival[np.searchsorted(event_times, times, side="right")]

    def compute_ipcw_targets(self, horizon: float) -> tuple[Bools, Floats]:
        """Return a mask of events by `horizon`, and inverse probability of censoring weights (Graf et al. 1999)."""
        has_event = self.event_mask & (self.durations <= horizon)
        is_observed = has_event | (self.durations >= horizon)
        left_limits = np.nextafter(np.minimum(self.durations, horizon), -np.inf)
        # A row is not at risk of censoring at the time of its event.
        censoring = SurvivalData(
            np.where(self.event_mask, np.nextafter(self.durations, -np.inf), self.durations), ~self.event_mask
        )
        return has_event, is_observed / np.maximum(censoring.compute_kaplan_meier(left_limits), 1e-9)

    def compute_brier_losses(self, probabilities: Floats, horizon: float) -> Floats:
        """Return each row's weighted squared error for an event by `horizon`. Their mean is the Brier score."""
        has_event, weights = self.compute_ipcw_targets(horizon)
        return weights * (has_event - probabilities) ** 2


@dataclass(frozen=True)
class SurvivalCurves:
    """Piecewise exponential survival curves. The last interval's rate continues past its edge."""

    edges: Floats
    """Shape (intervals,)."""
    hazard_rates: Floats
    """Shape (rows, intervals): positive, in events per unit of time."""

    @classmethod
    def from_logits(cls, edges: Sequence[float], logits: Floats) -> "SurvivalCurves":
        hazard = np.logaddexp(0, np.clip(logits, -_MAX_LOGIT, _MAX_LOGIT))
        return cls(np.array(edges, dtype=float), hazard / np.diff([0, *edges]))

    def append_tail(self, tail_curves: "SurvivalCurves") -> "SurvivalCurves":
        """Extend these curves past their last edge with the rates of `tail_curves`."""
        tail_mask = tail_curves.edges > self.edges[-1]
        return SurvivalCurves(
            np.append(self.edges, tail_curves.edges[tail_mask]),
            np.hstack([self.hazard_rates, tail_curves.hazard_rates[:, tail_mask]]),
        )

    def compute_cumulative_hazard(self, time: float | Floats) -> Floats:
        """Return the expected number of events by `time`, shape (rows,)."""
        starts = np.append(0, self.edges[:-1])
        time_at_risk = np.clip(np.reshape(time, (-1, 1)) - starts, 0, np.append(np.diff(starts), np.inf))
        return np.asarray(np.sum(self.hazard_rates * time_at_risk, axis=1))

    def condition_on_survival(self, elapsed_times: Floats) -> "SurvivalCurves":
        """Return the curves of the remaining lifetime, given survival to `elapsed_times`, shape (rows,)."""
        bounds = np.append(0, self.edges)
        cumulative = np.column_stack([self.compute_cumulative_hazard(elapsed_times + bound) for bound in bounds])
        return SurvivalCurves(self.edges, np.diff(cumulative, axis=1) / np.diff(bounds))

    def compute_event_probability(self, time: float) -> Floats:
        """Return the probability of the event by `time`, shape (rows,)."""
        return -np.expm1(-self.compute_cumulative_hazard(time))

    def compute_event_log_odds(self, time: float) -> Floats:
        """Return the log-odds of the event by `time`, shape (rows,)."""
        return np.asarray(self.compute_cumulative_hazard(time) + np.log(self.compute_event_probability(time)))

    def compute_restricted_mean(self) -> Floats:
        """Return the mean lifetime, restricted to the last edge, shape (rows,)."""
        hazard = self.hazard_rates * np.diff(self.edges, prepend=0)
        survival_at_start = np.exp(hazard - np.cumsum(hazard, axis=1))
        return np.asarray(np.sum(survival_at_start * -np.expm1(-hazard) / self.hazard_rates, axis=1))


def build_hazard_basis(interval_count: int) -> Floats:
    """Return constant, linear and quadratic basis functions of decreasing norm, shape (3, intervals).

    A network that outputs their coefficients needs fewer rows than one that outputs each hazard, and its curves can
    still cross.
    """
    grid = np.linspace(-1, 1, interval_count)
    return np.stack([np.ones(interval_count), grid, grid**2 - np.mean(grid**2)])


def compute_hazard_loss(logits: Floats, events: Floats, survived_fractions: Floats) -> float:
    """Return the negative log-likelihood. Every argument has shape (rows, intervals)."""
    return float(np.sum((events + survived_fractions) * np.logaddexp(0, logits) - events * logits))


def compute_hazard_residuals(logits: Floats, events: Floats, survived_fractions: Floats) -> Floats:
    """Return observed minus expected events, shape (rows, intervals)."""
    return np.asarray(events - (events + survived_fractions) * expit(logits))


def fit_linear_hazards(
    design: Floats, offset: Floats, events: Floats, survived_fractions: Floats, penalty: Floats | float
) -> Floats:
    """Fit a ridge logistic regression for each interval's hazard. Return coefficients of shape (columns, intervals).

    `design` has shape (rows, columns). The logits `offset`, `events` and `survived_fractions` are (rows, intervals).
    """
    coefficients, penalty_matrix = np.zeros((design.shape[1], events.shape[1])), penalty * np.eye(design.shape[1])
    for index in range(events.shape[1]):
        at_risk = events[:, index] + survived_fractions[:, index]
        row_mask = at_risk > 0
        features, logits = design[row_mask], offset[row_mask, index].astype(float)
        interval_events, at_risk = events[row_mask, index], at_risk[row_mask]
        for _ in range(_MAX_ITERATION_COUNT):
            hazard = expit(logits)
            weighted_features = features * np.sqrt(at_risk * hazard * (1 - hazard)).astype(design.dtype)[:, None]
            residuals = (interval_events - at_risk * hazard).astype(design.dtype)
            gradient = residuals @ features - penalty_matrix @ coefficients[:, index]
            step = np.linalg.solve(weighted_features.T @ weighted_features + penalty_matrix, gradient)
            logit_step = features @ step.astype(design.dtype)
            max_logit_step = np.abs(logit_step).max(initial=0)
            step_size = 1 / max(1, max_logit_step / 3)  # Newton steps overshoot where hazards are near 0 or 1.
            coefficients[:, index] += step_size * step
            logits += step_size * logit_step
            if max_logit_step < 0.01:
                break
    return coefficients


def compute_survival_metrics(
    survival_data: SurvivalData,
    predicted_curves: SurvivalCurves,
    baseline_curves: SurvivalCurves,
    horizon: float,
    cluster_ids: Ints,
) -> dict[str, EvaluationMetric]:
    """Compute the concordance index, and the Brier score at `horizon`. `cluster_ids` are consecutive from 0."""
    metrics, scores = {}, predicted_curves.compute_restricted_mean()
    if estimate := intervals.compute_jackknife_estimate(
        lambda indices: compute_concordance_index(
            survival_data.durations[indices], survival_data.event_mask[indices], scores[indices]
        ),
        cluster_ids,
    ):
        metrics["concordance"] = EvaluationMetric.from_estimate(intervals.clip_interval(estimate, 0, 1), 0.5)
    losses, baseline_losses = (
        survival_data.compute_brier_losses(curves.compute_event_probability(horizon), horizon)
        for curves in (predicted_curves, baseline_curves)
    )
    brier = intervals.estimate_ratio(
        compute_group_sum(losses, cluster_ids), compute_group_sum(np.ones_like(losses), cluster_ids)
    )
    metrics["brier"] = EvaluationMetric.from_estimate(
        intervals.clip_interval(brier, 0, 1), float(baseline_losses.mean())
    )
    return metrics
