"""The report's section "Tests in progress"."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import partial

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_quoted_text
from adwhy.rendering.sections import Section, SummaryLine, join_sentences, render_section_template
from adwhy.rendering.view import Text
from adwhy.tasks.abtest.results import AbtestResult, ExperimentResult, RunningExperiments, VariantResult, Verdict
from adwhy.tasks.abtest.view import sort_tests_by_priority
from adwhy.tasks.abtest.wording import describe_choice, describe_cost_conflict, describe_metric, format_probability

_STYLE_BY_VERDICT: dict[Verdict, str] = {
    "winner": "good",
    "sample_ratio_mismatch": "alert",
    "no_difference": "keep",
    "too_early": "too_early",
}
"""In the order of display."""
_MAX_TEST_COUNT, _VISIBLE_TEST_COUNT, _MAX_VARIANT_COUNT = 40, 4, 4
_MAX_REMAINING_DAYS = 365


def build_tests_section(running: RunningExperiments, ads_to_stop: Collection[str]) -> Section:
    result = running.experiments
    tests = sort_tests_by_priority(result)[:_MAX_TEST_COUNT]
    body = render_section_template(
        "abtest/report_section.html",
        introduction=Message(
            "abtest.section_randomized" if result.randomised else "abtest.section_observational",
            metric=result.metric,
            per=result.per,
        ),
        visible_tests=tests[:_VISIBLE_TEST_COUNT],
        collapsed_tests=tests[_VISIBLE_TEST_COUNT:],
        test_counts=Counter(test.verdict for test in result.tests),
        style_by_verdict=_STYLE_BY_VERDICT,
        title_by_ad_id=running.title_by_ad_id,
        is_share=result.is_share,
        describe_verdict=partial(_describe_verdict, running=running, ads_to_stop=ads_to_stop),
        describe_choice=lambda test: describe_choice(test, _quote_variant(test.choice or "", running)),
        format_probability=format_probability,
        get_verdict_label=_get_verdict_label,
        select_leading_variants=_select_leading_variants,
    )
    return Section(body, recommendations=list(_list_recommendations(result, ads_to_stop)))


def _get_verdict_label(verdict: Verdict) -> Message:
    return Message(f"abtest.section_verdict_{verdict}")


def _list_recommendations(result: AbtestResult, ads_to_stop: Collection[str]) -> Iterator[SummaryLine]:
    names_by_category: dict[str, list[str]] = defaultdict(list)
    for test in result.tests:
        is_costly = _is_winner_stopped(test, ads_to_stop) or (test.cost_conflict and test.cost_conflict.is_significant)
        names_by_category["costly_winner" if is_costly else test.verdict].append(test.test)
    for category, style in (("sample_ratio_mismatch", "alert"), ("costly_winner", "alert"), ("winner", "good")):
        if names := names_by_category[category]:
            code = "abtest.section_several_tests" if len(names) > 1 else "abtest.section_one_test"
            tests = Message(code, count=len(names), name=format_quoted_text(names[0]))
            message = Message(f"abtest.section_recommendation_{category}", tests=tests, metric=describe_metric(result))
            yield SummaryLine(style, message)


def _is_winner_stopped(test: ExperimentResult, ads_to_stop: Collection[str]) -> bool:
    return any(variant.variant == test.winner and variant.ad in ads_to_stop for variant in test.variants)


def _quote_variant(variant_name: str, running: RunningExperiments) -> str:
    return format_quoted_text(running.title_by_ad_id.get(variant_name, variant_name))


def _describe_verdict(test: ExperimentResult, running: RunningExperiments, ads_to_stop: Collection[str]) -> Text:
    metric = describe_metric(running.experiments)
    if test.verdict == "sample_ratio_mismatch":
        return Message("abtest.section_faulty_split")
    if test.winner:
        conflict = test.cost_conflict
        return join_sentences(
            Message("abtest.section_winner", name=_quote_variant(test.winner, running), metric=metric),
            describe_cost_conflict(conflict, _quote_variant(conflict.rival, running)) if conflict else None,
            Message("abtest.section_winner_misses_target") if _is_winner_stopped(test, ads_to_stop) else None,
        )
    if test.verdict == "no_difference":
        return Message("abtest.section_equivalent", min_lift=running.experiments.min_lift, metric=metric)
    if test.obstacle:
        return Message("abtest.section_no_overlap")
    if test.more_days and test.more_days > _MAX_REMAINING_DAYS:
        return Message("abtest.over_a_year")
    if test.more_days:
        return Message("abtest.section_more_days", day_count=test.more_days)
    if test.more_traffic:
        return Message("abtest.section_more_traffic", count=test.more_traffic, unit=running.experiments.traffic)
    return Message("abtest.section_unknown_traffic")


def _select_leading_variants(test: ExperimentResult) -> list[VariantResult]:
    """Return the leader, the choice, the control, and then the variants with the most exposure."""
    variants = sorted(
        test.variants,
        key=lambda variant: (
            variant.standing != "leader",
            variant.variant not in (test.choice, test.control),
            -variant.exposure,
        ),
    )
    return variants[:_MAX_VARIANT_COUNT]
