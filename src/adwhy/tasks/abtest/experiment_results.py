"""Turn the ranking of arms into each test's verdict and result."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from math import ceil

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.ad_identity import extract_names
from adwhy.data.experiment_data import ExperimentData
from adwhy.data.experiment_design import ExperimentDesign, find_variant
from adwhy.data.experiment_timing import detect_unknown_overlap
from adwhy.stats.arrays import Bools, Floats, compute_group_sum
from adwhy.stats.experiments.rates import ArmRates
from adwhy.stats.experiments.strata import IMBALANCE_ALPHA, compute_sample_ratio_p_values
from adwhy.stats.experiments.verdicts import ArmRanking
from adwhy.tasks.abtest.cost_check import find_cost_conflicts
from adwhy.tasks.abtest.results import (
    CovariateImbalance,
    ExperimentResult,
    InconclusiveReason,
    SurrogateSummary,
    VariantResult,
    Verdict,
)
from adwhy.tasks.abtest.segments import build_lift_estimates, estimate_segments_by_arm

_MIN_SURROGATE_COMPARISON_COUNT = 10
"""With this many past comparisons, a surrogate's error is estimated well enough for the intervals to absorb it."""


def _test_sample_ratios(data: ExperimentData, design: ExperimentDesign, assigned_counts: Floats) -> list[float | None]:
    """Return each test's p-value for a sample ratio mismatch, or None where the split is not checked."""
    if not data.is_randomized:
        return [None] * len(data.test_names)
    names = list(dict.fromkeys(data.variant_names))
    share_by_name = {
        name and find_variant(data.table, names, name, "split"): share for name, share in design.split.items()
    }
    default_share = share_by_name.get("") if share_by_name else 1
    if missing_names := [name for name in names if name not in share_by_name and default_share is None]:
        raise InputError(Message("abtest.split_share_missing", source=data.table.name, variant=missing_names[0]))
    planned_shares = np.array([share_by_name.get(name, default_share) for name in data.variant_names])
    p_values = compute_sample_ratio_p_values(assigned_counts, planned_shares, data.test_indices)
    checked_mask = (compute_group_sum(assigned_counts, data.test_indices) > 0) & (np.bincount(data.test_indices) > 1)
    return [
        p_value if is_checked else None for p_value, is_checked in zip(p_values.tolist(), checked_mask, strict=True)
    ]


def _build_variant_results(
    data: ExperimentData, rates: ArmRates, ranking: ArmRanking, is_imbalanced: Bools
) -> list[VariantResult]:
    arm_indices = np.arange(len(data.test_indices))
    is_treatment = arm_indices != data.control_arm_indices[data.test_indices]
    is_leader = arm_indices == ranking.leader_indices[data.test_indices]
    has_exposure = rates.exposure > 0
    standings = np.select(
        [~has_exposure, is_leader, ranking.is_inferior, ranking.is_equivalent],
        ["not_shown", "leader", "beaten", "level"],
        "open",
    )
    crude, stratified = ranking.lift, ranking.stratified_lift
    columns = (
        data.variant_names,
        compute_group_sum(data.outcome_totals, data.arm_indices).tolist(),
        rates.exposure.tolist(),
        np.where(has_exposure, rates.rate, None).tolist(),  # type: ignore[call-overload]
        build_lift_estimates(crude.lift, crude.low, crude.high, is_treatment),
        build_lift_estimates(
            stratified.lift, stratified.low, stratified.high, is_treatment & is_imbalanced[data.test_indices]
        ),
        standings.tolist(),
        estimate_segments_by_arm(data, rates),
        pl.Series(ranking.probability_best, nan_to_null=True).to_list(),
        pl.Series(ranking.expected_loss, nan_to_null=True).to_list(),
        _list_arm_ads(data),
    )
    return [VariantResult(*row) for row in zip(*columns, strict=True)]


def _list_arm_ads(data: ExperimentData) -> list[str | None]:
    columns = (*data.table.list_role_columns("ad_id", "ad_name"), None)
    rows = pl.select(
        arm=pl.Series(data.arm_indices), ad=pl.coalesce(extract_names(data.table, column) for column in columns)
    )
    arms = rows.group_by("arm").agg(pl.when(pl.col("ad").n_unique() == 1).then(pl.first("ad")))
    return arms.sort("arm")["ad"].to_list()


def _discard_comparisons(variant: VariantResult) -> VariantResult:
    standing = "open" if variant.exposure else variant.standing
    return replace(variant, standing=standing, probability_best=None, expected_loss=None)


def _select_choice(variants: list[VariantResult], winner: str | None) -> VariantResult | None:
    candidates = [variant for variant in variants if variant.probability_best is not None]
    return min(
        candidates,
        key=lambda variant: (variant.variant != winner, variant.expected_loss or 0, -(variant.probability_best or 0)),
        default=None,
    )


def build_experiment_results(
    data: ExperimentData,
    design: ExperimentDesign,
    rates: ArmRates,
    ranking: ArmRanking,
    imbalances: list[list[CovariateImbalance]],
    surrogate: SurrogateSummary | None,
    plan_fractions: Floats,
) -> Iterator[ExperimentResult]:
    all_variants = _build_variant_results(data, rates, ranking, np.array(list(map(bool, imbalances))))
    assigned_counts = compute_group_sum(data.assigned_counts, data.arm_indices)
    split_p_values = _test_sample_ratios(data, design, assigned_counts)
    traffic = compute_group_sum(data.row_traffic, data.row_test_indices)
    has_unknown_overlap = detect_unknown_overlap(data, design)
    cost_conflicts = (
        find_cost_conflicts(data, ranking.leader_indices, design.min_lift) if ranking.has_winner.any() else {}
    )
    end_indices = np.bincount(data.test_indices).cumsum().tolist()
    exposed_arm_counts = compute_group_sum(rates.exposure > 0, data.test_indices)
    has_disjoint_arms = compute_group_sum(ranking.is_disjoint_from_leader, data.test_indices) > 0
    has_events = compute_group_sum(rates.rate != 0, data.test_indices) > 0
    day_counts, last_days = _compute_test_durations(data)
    is_surrogate_unusable = (
        surrogate and surrogate.validity == "failed" and surrogate.comparisons < _MIN_SURROGATE_COMPARISON_COUNT
    )
    for index, (start, end) in enumerate(zip([0, *end_indices], end_indices, strict=False)):
        split_p_value = split_p_values[index]
        traffic_increase = float(ranking.required_traffic_multiplier[index]) - 1
        plan_fraction = None if np.isnan(plan_fractions[index]) else float(plan_fractions[index])
        condition_by_reason: dict[InconclusiveReason, object] = {
            "one_variant": end - start < 2 or exposed_arm_counts[index] == 1,
            "overlap_unknown": has_unknown_overlap[index],
            "no_overlap": has_disjoint_arms[index],
            "surrogate_failed": is_surrogate_unusable,
            "surrogate_too_rough": surrogate and np.isnan(traffic_increase),
            "plan_ended": plan_fraction == 1 and not ranking.is_conclusive[index],
        }
        reason = next((name for name, condition in condition_by_reason.items() if condition), None)
        condition_by_verdict: dict[Verdict, object] = {
            "sample_ratio_mismatch": split_p_value is not None and split_p_value < IMBALANCE_ALPHA,
            "too_early": reason or not ranking.is_conclusive[index],
            "winner": ranking.has_winner[index],
            "no_difference": True,
        }
        verdict = next(name for name, condition in condition_by_verdict.items() if condition)
        variants = all_variants[start:end]
        if verdict == "sample_ratio_mismatch" or reason in ("overlap_unknown", "surrogate_failed"):
            variants = list(map(_discard_comparisons, variants))
        winner = data.variant_names[ranking.leader_indices[index]] if verdict == "winner" else None
        choice = _select_choice(variants, winner)
        if plan_fraction:
            traffic_increase = 1 / plan_fraction - 1 - 1e-12  # Rounding error must not add a day.
        needs_traffic = verdict == "too_early" and not reason and has_events[index] and traffic_increase > 0
        yield ExperimentResult(
            test=data.test_names[index],
            verdict=verdict,
            winner=winner,
            control=data.variant_names[data.control_arm_indices[index]],
            variants=tuple(variants),
            more_traffic=float(f"{ceil(traffic_increase * traffic[index]):.2g}") if needs_traffic else None,
            more_days=ceil(traffic_increase * day_counts[index]) if needs_traffic and day_counts[index] > 1 else None,
            obstacle=reason if verdict == "too_early" else None,
            split_p_value=split_p_value,
            skews=tuple(imbalances[index]),
            dispersion=1.0 if rates.family == "normal" else float(rates.dispersion[ranking.leader_indices[index]]),
            last_day=last_days[index],
            choice=choice.variant if choice else None,
            probability_best=choice.probability_best if choice else None,
            expected_loss=choice.expected_loss if choice else None,
            cost_conflict=cost_conflicts.get(index) if winner else None,
            plan_fraction=plan_fraction,
        )


def _compute_test_durations(data: ExperimentData) -> tuple[list[int], list[date | None]]:
    """Return each test's duration in days, which is 0 if unknown, and its last day with traffic."""
    if data.day_labels is None:
        return [0] * len(data.test_names), [None] * len(data.test_names)
    rows = pl.DataFrame(
        {
            "test": data.row_test_indices,
            "arm": data.arm_indices,
            "day": data.day_labels,
            "has_exposure": data.exposures > 0,
        }
    )
    day, has_dates = pl.col("day").filter("has_exposure"), data.day_labels.dtype == pl.Date
    day_count = (day.max() - day.min()).dt.total_days() + 1 if has_dates else day.n_unique()
    has_daily_rows = pl.struct("arm", "day").n_unique() > pl.col("arm").n_unique()
    tests = (
        rows.group_by("test")
        .agg(day_count=(day_count * has_daily_rows).fill_null(0), last_day=day.max() if has_dates else None)
        .sort("test")
    )
    return tests["day_count"].to_list(), tests["last_day"].to_list()
