"""Format A/B test results as sentences and table rows, in the current language."""

from collections import Counter
from collections.abc import Iterator

from adwhy.core.messages import Message, translate
from adwhy.core.results import Estimate
from adwhy.rendering.formatters import format_money
from adwhy.tasks.abtest.results import (
    AbtestResult,
    CostConflict,
    ExperimentResult,
    SegmentResult,
    SurrogateSummary,
    VariantResult,
)

_SUMMARY_CATEGORIES = ("winner", "no_difference", "too_early", "sample_ratio_mismatch", "inconclusive")
_SEGMENT_COLUMNS = ("segment", "variant", "share", "rate", "raw_lift", "lift", "segment_interval")
_MAX_SHOWN_DAY_COUNT = 365
_MAX_LISTED_VARIANT_COUNT = 3
_MAX_CHOICE_ROW_COUNT = 5
_MIN_REPORTED_DISPERSION = 1.5


def format_abtest_summary(result: AbtestResult) -> list[str]:
    direction = "lower" if result.lower_is_better else "higher"
    messages = [
        Message(f"abtest.metric_{direction}", metric=_describe_numerator(result), denominator=result.per),
        Message("abtest.randomized" if result.randomised else "abtest.not_randomized"),
        *([_describe_surrogate(result.surrogate)] if result.surrogate else []),
        *result.notices,
        *([_describe_verdict_counts(result)] if len(result.tests) > 1 else []),
    ]
    return list(map(str, messages))


def _describe_numerator(result: AbtestResult) -> Message | str:
    return Message("abtest.predicted_metric", metric=result.metric) if result.surrogate else result.metric


def describe_metric(result: AbtestResult) -> Message:
    return Message("abtest.ratio", metric=_describe_numerator(result), denominator=result.per)


def _describe_verdict_counts(result: AbtestResult) -> Message:
    counts = Counter("inconclusive" if test.obstacle else test.verdict for test in result.tests)
    verdicts = [Message(f"abtest.count_{name}", count=counts[name]) for name in _SUMMARY_CATEGORIES if counts[name]]
    return Message("abtest.verdict_counts", count=len(result.tests), verdicts=verdicts)


def _describe_surrogate(surrogate: SurrogateSummary) -> Message:
    return Message(
        f"abtest.validity_{surrogate.validity}",
        signals=surrogate.signals,
        explained=surrogate.explained,
        user_count=surrogate.learned_from,
        p_value=surrogate.p_value,
        count=surrogate.comparisons,
    )


def format_verdict(test: ExperimentResult, result: AbtestResult) -> str:
    return _join_sentences(_generate_verdict_sentences(test, result))


def _join_sentences(messages: Iterator[Message]) -> str:
    return translate("core.separator_sentence").join(map(str, messages))


def _generate_verdict_sentences(test: ExperimentResult, result: AbtestResult) -> Iterator[Message]:
    equivalent_names, margin_percent = _list_variant_names(test, "level"), result.min_lift * 100
    metric = describe_metric(result)
    if test.verdict == "sample_ratio_mismatch":
        p_value = f"p = {test.split_p_value:.1g}" if test.split_p_value else "p < 1e-300"
        yield Message("abtest.sample_ratio_mismatch", traffic=result.traffic, p_value=p_value)
    elif test.verdict == "winner":
        code = "abtest.winner" if result.randomised else "abtest.winner_as_delivered"
        yield Message(code, variant=test.winner, metric=metric)
        if equivalent_names:
            yield Message("abtest.equivalent_to_winner", percent=margin_percent, variants=equivalent_names)
        if test.cost_conflict:
            yield describe_cost_conflict(test.cost_conflict, test.cost_conflict.rival)
    elif test.obstacle == "plan_ended":
        yield Message("abtest.plan_ended", metric=metric)
    elif test.obstacle:
        yield Message(f"abtest.inconclusive_{test.obstacle}")
    else:
        if test.verdict == "no_difference":
            leader = _list_variant_names(test, "leader")
            yield Message(
                "abtest.no_difference", variants=equivalent_names, percent=margin_percent, leader=leader, metric=metric
            )
        else:
            yield Message("abtest.too_early", metric=metric)
            yield from _describe_required_traffic(test, result)
        if inferior_names := _list_variant_names(test, "beaten"):
            yield Message("abtest.already_beaten", variants=inferior_names)


def describe_cost_conflict(conflict: CostConflict, rival_name: str) -> Message:
    """State the winner's cost beside its cheaper rival's."""
    rival_cost = format_money(conflict.rival_cost, conflict.currency)
    if conflict.winner_cost is None:
        spend = format_money(conflict.winner_spend, conflict.currency)
        costs = Message("abtest.cost_without_conversions", spend=spend, rival=rival_name, rival_cost=rival_cost)
    else:
        cost = format_money(conflict.winner_cost, conflict.currency)
        costs = Message(f"abtest.cost_per_{conflict.per}", cost=cost, rival=rival_name, rival_cost=rival_cost)
    return Message("abtest.loses_on_cost" if conflict.is_significant else "abtest.may_lose_on_cost", costs=costs)


def describe_choice(test: ExperimentResult, choice_name: str) -> Message | None:
    if test.probability_best is None or test.expected_loss is None:
        return None
    probability = format_probability(test.probability_best)
    return Message("abtest.choice", variant=choice_name, probability=probability, loss=test.expected_loss)


def format_probability(probability: float | None) -> str:
    if probability is None:
        return ""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def _describe_required_traffic(test: ExperimentResult, result: AbtestResult) -> list[Message]:
    if not _has_events(test):
        return [Message("abtest.no_events", metric=result.metric)]
    if test.plan_fraction is not None:
        return [Message("abtest.plan_progress", fraction=min(test.plan_fraction, 0.99))]
    if not test.more_traffic:
        return []
    if not test.more_days:
        return [Message("abtest.required_traffic", amount=test.more_traffic, traffic=result.traffic)]
    if test.more_days > _MAX_SHOWN_DAY_COUNT:
        return [Message("abtest.over_a_year")]
    duration = Message("abtest.days", count=test.more_days)
    return [Message("abtest.required_duration", amount=test.more_traffic, traffic=result.traffic, duration=duration)]


def _has_events(test: ExperimentResult) -> bool:
    return any(variant.total for variant in test.variants)


def _list_variant_names(test: ExperimentResult, standing: str) -> list[str] | Message:
    """List the variants with this `standing`, abbreviated if there are many."""
    names = [variant.variant for variant in test.variants if variant.standing == standing]
    if (omitted_count := len(names) - _MAX_LISTED_VARIANT_COUNT) > 0:
        return Message("abtest.truncated_names", names=names[:_MAX_LISTED_VARIANT_COUNT], count=omitted_count)
    return names


def format_test_notes(test: ExperimentResult) -> list[str]:
    choice = describe_choice(test, test.choice or "")
    notes = [str(choice)] if choice else []
    control = next(variant for variant in test.variants if variant.variant == test.control)
    if (control.rate or 0) <= 0 and _has_events(test):
        notes.append(translate("abtest.zero_control_rate"))
    if test.skews:
        columns = [Message("abtest.skewed_column", column=skew.column, distance=skew.distance) for skew in test.skews]
        code = "abtest.delivery_skew" if test.obstacle else "abtest.delivery_skew_adjusted"
        notes.append(translate(code, columns=columns))
    if test.dispersion > _MIN_REPORTED_DISPERSION and choice:
        notes.append(translate("abtest.overdispersion", factor=test.dispersion**0.5))
    return notes


def _format_headings(*columns: str) -> list[str]:
    return [translate(f"abtest.heading_{column}") for column in columns]


def format_segment_headings() -> list[str]:
    return _format_headings(*_SEGMENT_COLUMNS)


def format_variant_headings(test: ExperimentResult, result: AbtestResult) -> list[str]:
    exposure = translate(f"abtest.heading_{result.per}") if result.per in ("user", "row") else result.per
    lift_columns = ["lift", "stratified_lift", "interval"] if test.skews else ["lift", "interval"]
    return [translate("abtest.heading_variant"), "", exposure, *_format_headings("rate", *lift_columns)]


def format_choice_headings() -> list[str]:
    return _format_headings("variant", "probability_best", "expected_loss")


def format_choice_rows(test: ExperimentResult) -> list[list[str]]:
    """Format the variants with the least expected loss."""
    variants = [variant for variant in test.variants if variant.expected_loss is not None]
    return [
        [variant.variant, format_probability(variant.probability_best), f"{variant.expected_loss:.1%}"]
        for variant in sorted(variants, key=lambda variant: variant.expected_loss or 0)[:_MAX_CHOICE_ROW_COUNT]
    ]


def format_variant_row(variant: VariantResult, test: ExperimentResult, result: AbtestResult) -> list[str]:
    is_comparable = test.obstacle != "one_variant" and _has_events(test)
    shows_standing = variant.standing == "not_shown" or (is_comparable and variant.standing != "open")
    row = [
        variant.variant,
        translate(f"abtest.standing_{variant.standing}") if shows_standing else "",
        f"{variant.exposure:,.0f}",
        format_rate(variant.rate, is_proportion=result.is_share),
        translate("abtest.control") if variant.variant == test.control else _format_lift(variant.lift),
    ]
    if test.skews:
        row.append(_format_lift(variant.lift_at_common_mix))
    row.append(_format_lift_interval(variant.lift_at_common_mix if test.skews else variant.lift))
    return row


def format_segment_row(variant: VariantResult, segment: SegmentResult, result: AbtestResult) -> list[str]:
    return [
        f"{segment.column}: {segment.value}",
        variant.variant,
        f"{segment.share.value:.0%}",
        format_rate(segment.rate, is_proportion=result.is_share),
        "" if segment.raw_lift is None else f"{segment.raw_lift:+.1%}",
        _format_lift(segment.lift),
        _format_lift_interval(segment.lift),
    ]


def format_rate(value: float | None, *, is_proportion: bool) -> str:
    if value is None:
        return ""
    return f"{value * 100:#.3g}".rstrip(".") + "%" if is_proportion and abs(value) < 9 else f"{value:,.5g}"


def _format_lift(lift: Estimate | None) -> str:
    return f"{lift.value:+.1%}" if lift else ""


def _format_lift_interval(lift: Estimate | None) -> str:
    if lift is None:
        return ""
    decimals = 1 if lift.low is not None and lift.high is not None and lift.high - lift.low < 0.5 else 0
    low, high = (
        Message("abtest.unbounded") if bound is None or abs(bound) > 100 else f"{bound:+.{decimals}%}"
        for bound in (lift.low, lift.high)
    )
    return translate("rendering.interval", low=low, high=high)
