"""The results of `abtest`. Their field names are the keys of its JSON output.

A lift is relative: 0.1 is 10% above the control. A variant's interval is a 95% confidence sequence, valid at every
interim analysis.
"""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from adwhy.core.messages import Message
from adwhy.core.results import Estimate

Verdict = Literal["winner", "no_difference", "too_early", "sample_ratio_mismatch"]
InconclusiveReason = Literal[
    "one_variant", "overlap_unknown", "no_overlap", "surrogate_failed", "surrogate_too_rough", "plan_ended"
]
SurrogateValidity = Literal["passed", "failed"]


@dataclass(frozen=True)
class SegmentResult:
    """One variant in one segment of the audience."""

    column: str
    value: str
    share: Estimate
    """The segment's share of the variant's traffic."""
    rate: float | None
    raw_lift: float | None
    lift: Estimate | None
    """Shrunk toward the variant's lift over all segments. Its interval is valid for a single analysis."""


@dataclass(frozen=True)
class VariantResult:
    variant: str
    total: float
    """The sum of the metric."""
    exposure: float
    rate: float | None
    """None without exposure."""
    lift: Estimate | None
    """Unadjusted. None for the control, or if the control's rate is not positive. A `high` of None is unbounded."""
    lift_at_common_mix: Estimate | None
    """The stratified lift, on which the verdict is based if the test has `skews`."""
    standing: Literal["leader", "level", "open", "beaten", "not_shown"]
    """Relative to the leader: `level` is within `min_lift` of it, and `open` is undecided.

    Under a sample ratio mismatch, every variant with exposure is `open`.
    """
    segments: tuple[SegmentResult, ...]
    probability_best: float | None
    """The posterior probability that it has the best true rate. None if it cannot be compared."""
    expected_loss: float | None
    """The expected shortfall from the best true rate if it is chosen now, as a share of that rate."""
    ad: str | None
    """The ID, else the name, of the one ad that the variant consists of."""


@dataclass(frozen=True)
class CostConflict:
    """A rival that costs less than the winner, by more than `min_lift` and one standard error."""

    per: Literal["conversions", "clicks"]
    currency: str | None
    winner_spend: float
    winner_cost: float | None
    """None if the winner has no conversion."""
    rival: str
    rival_cost: float
    is_significant: bool
    """At the one-sided 5% level, corrected for the number of rivals, in a single analysis."""


@dataclass(frozen=True)
class CovariateImbalance:
    """The variants' traffic is distributed differently over a column's values, or over the days."""

    column: str
    p_value: float
    distance: float
    """The maximum total variation distance between a variant's distribution and the control's."""


@dataclass(frozen=True)
class ExperimentResult:
    test: str
    verdict: Verdict
    winner: str | None
    control: str
    variants: tuple[VariantResult, ...]
    more_traffic: float | None
    """For `too_early`: the additional `AbtestResult.traffic` needed at the current rates and split.

    None until an event has occurred.
    """
    more_days: int | None
    """`more_traffic` in days at the current pace, if the table has daily rows."""
    obstacle: InconclusiveReason | None
    """For `too_early`: why more traffic would not give a verdict."""
    split_p_value: float | None
    """The p-value of the test for a sample ratio mismatch. None if the split is not checked."""
    skews: tuple[CovariateImbalance, ...]
    dispersion: float
    """The variance that the intervals assume for the leader's count, over its sampling variance."""
    last_day: date | None
    """The last day with traffic."""
    choice: str | None
    """The variant to choose now: the winner, else the one with the least expected loss. None if none is comparable."""
    probability_best: float | None
    """That of `choice`, as is `expected_loss`."""
    expected_loss: float | None
    cost_conflict: CostConflict | None
    plan_fraction: float | None
    """The completed fraction of the planned size or duration. At 1, the verdict is final."""


@dataclass(frozen=True)
class SurrogateSummary:
    signals: tuple[str, ...]
    learned_from: int
    """The number of rows with a known late outcome."""
    explained: float
    """The share of the late outcome's variance that is explained, on held-out rows."""
    validity: SurrogateValidity
    p_value: float
    """For the null hypothesis that the late outcome is independent of the variant, given the signals."""
    comparisons: int
    """The number of contrasts between past variants: the degrees of freedom of that test."""
    variant_error: float
    """The standard deviation of the error in a variant's predicted rate that more users do not reduce."""


@dataclass(frozen=True)
class AbtestResult:
    metric: str
    per: str
    """A column, or `user` or `row`."""
    is_share: bool
    """Whether rates are formatted as percentages."""
    lower_is_better: bool
    traffic: str
    """The unit of assignment: `users`, or the name of a column."""
    randomised: bool
    """If False, a platform assigned the traffic, and every lift is an association."""
    min_lift: float
    tests: tuple[ExperimentResult, ...]
    surrogate: SurrogateSummary | None
    notices: tuple[Message, ...]


@dataclass(frozen=True)
class RunningExperiments:
    experiments: AbtestResult
    title_by_ad_id: dict[str, str]
    """Display names for the variants that are identified by ad ID."""
