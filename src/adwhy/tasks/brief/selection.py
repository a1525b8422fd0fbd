"""Select a brief's items from the other tasks' results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import log, sqrt
from statistics import NormalDist

from adwhy.tasks.breakdown import BreakdownResult, Finding
from adwhy.tasks.brief.results import FatiguedAd, JudgedConcept, PastWinner, UntestedConcept
from adwhy.tasks.concepts import Concept, ConceptSummary
from adwhy.tasks.decide import Decision, DecisionDetails
from adwhy.tasks.funnel import AdFunnel

DELIVERY_DIMENSIONS = ("weekday", "week", "month", "campaign", "ad_set", "ad", "platform")
_MIN_SPEND_SHARE = 2 / 3
"""The part of a concept's recent spend that must be on ads with one verdict."""
_MAX_TOLERATED_COST_RATIO = 1.2
"""A forecast is pooled with other ads', so a concept is retired only if its own record misses by more than this."""
_MIN_TESTED_CONVERSION_COUNT = 3
"""At a lower expected count, an average ad has over a 5% chance of no conversion."""
_MIN_PAST_SPEND_SHARE, _FALSE_WINNER_RATE = 0.01, 0.05
_PERIOD_LOG_VARIANCE = 0.1**2
"""Concepts ran on different days, which alone moves a CPA by about this much however many conversions it has."""


def select_findings(breakdowns: BreakdownResult, verdict: str) -> list[Finding]:
    """Select the kinds of creative that differ in cost or return. A rate alone counts only without those."""
    return [
        finding
        for finding in breakdowns.findings
        if finding.effect.verdict == verdict
        and not set(finding.dimensions) & set(DELIVERY_DIMENSIONS)
        and (finding.effect.metric in ("cpa", "roas") or not {"cpa", "roas"} & finding.group.metrics.keys())
    ]


def select_concepts(concepts: ConceptSummary, decisions: Sequence[Decision], verdict: str) -> list[JudgedConcept]:
    """Select the concepts whose recent spend is mostly on ads with `verdict`, in descending order of that spend."""
    index_by_label = {label: index for index, concept in enumerate(concepts.concepts) for label in concept.ad_labels}
    decisions_by_index = defaultdict(list)
    for decision in sorted(decisions, key=lambda decision: -_sum_recent_spend([decision])):
        if decision.label in index_by_label:
            decisions_by_index[index_by_label[decision.label]].append(decision)
    selected = []
    for index, running in decisions_by_index.items():
        matching = tuple(decision for decision in running if judge_decision(decision) == verdict)
        if matching and _sum_recent_spend(matching) >= _MIN_SPEND_SHARE * _sum_recent_spend(running):
            selected.append(JudgedConcept(concepts.concepts[index], matching, len(running)))
    return sorted(selected, key=lambda item: -_sum_recent_spend(item.decisions))


def select_losers(concepts: ConceptSummary, decisions: Sequence[Decision]) -> list[JudgedConcept]:
    """Select the worse concepts, except those that came near the reference over the whole period."""

    def is_near_reference(item: JudgedConcept) -> bool:
        totals, decision = item.concept.totals, item.decisions[0]
        reference = decision.target or decision.peer_value or 0
        if decision.metric == "roas":
            return _MAX_TOLERATED_COST_RATIO * (totals.revenue or 0) >= reference * (totals.spend or 0)
        return totals.cpa is not None and totals.cpa <= _MAX_TOLERATED_COST_RATIO * reference

    return [item for item in select_concepts(concepts, decisions, "worse") if not is_near_reference(item)]


def select_winners(concepts: ConceptSummary, decisions: Sequence[Decision]) -> list[JudgedConcept | Decision]:
    """Select the better concepts, and the better ads of other concepts, in descending order of recent spend."""
    winners = select_concepts(concepts, decisions, "better")
    labels = {label for item in winners for label in item.concept.ad_labels}
    ads = [item for item in decisions if judge_decision(item) == "better" and item.label not in labels]
    items: list[JudgedConcept | Decision] = [*winners, *ads]
    return sorted(items, key=lambda item: -_sum_recent_spend([item] if isinstance(item, Decision) else item.decisions))


def select_past_winners(concepts: ConceptSummary, details: DecisionDetails) -> list[PastWinner]:
    """Test each large concept's CPA against the account's, with Bonferroni's correction. A target ROAS selects none."""
    if details.hyperparameters is None or any(decision.metric == "roas" for decision in details.decisions):
        return []
    dispersion, running_labels = max(details.hyperparameters.dispersion, 1), {item.label for item in details.decisions}
    candidates = [
        PastWinner(concept, cpa)
        for concept, cpa in _pair_with_account_cpa(concepts)
        if (concept.spend_share or 0) >= _MIN_PAST_SPEND_SHARE and running_labels.isdisjoint(concept.ad_labels)
    ]

    def compute_z_score(item: PastWinner) -> float:
        totals = item.concept.totals
        if not totals.cpa or not totals.conversions:
            return 0
        expected_conversions = totals.conversions * totals.cpa / item.account_cpa
        return log(item.account_cpa / totals.cpa) / sqrt(dispersion / expected_conversions + _PERIOD_LOG_VARIANCE)

    min_z_score = NormalDist().inv_cdf(1 - _FALSE_WINNER_RATE / max(len(candidates), 1))
    return [item for item in candidates if compute_z_score(item) > min_z_score]


def _pair_with_account_cpa(concepts: ConceptSummary) -> Iterator[tuple[Concept, float]]:
    cpa_by_unit = {(totals.currency, totals.result_type): totals.cpa for totals in concepts.totals}
    for concept in concepts.concepts:
        if cpa := cpa_by_unit.get((concept.totals.currency, concept.totals.result_type)):
            yield concept, cpa


def judge_decision(decision: Decision) -> str:
    """Return `better` or `worse` if the action says so, and the whole interval is on that side of the reference."""
    expected, reference = decision.expected, decision.target or decision.peer_value
    if not expected or not reference or expected.low is None or expected.high is None:
        return "unclear"
    if expected.low <= reference <= expected.high:
        return "unclear"
    if (expected.value < reference) == (decision.metric == "cpa"):
        return "better" if decision.action in ("scale", "keep") else "unclear"
    is_worse = decision.action in ("stop", "reduce", "review")
    return "worse" if is_worse and decision.reason_code not in ("tracking_outage", "main_source") else "unclear"


def _sum_recent_spend(decisions: Sequence[Decision]) -> float:
    return sum(decision.recent.spend or 0 for decision in decisions)


def select_reworks(
    decisions: Sequence[Decision], funnels: Sequence[AdFunnel], retired: Sequence[JudgedConcept]
) -> list[FatiguedAd | AdFunnel]:
    """Select the fatigued ads, and then those with a weak step. Leave out those retired, stopped or not tracked."""
    excluded_labels = {label for item in retired for label in item.concept.ad_labels}
    excluded_labels |= {
        item.label for item in decisions if item.action == "stop" or item.reason_code == "tracking_outage"
    }
    fatigued = [item for item in decisions if item.fatigue.fatigued_metric and item.label not in excluded_labels]
    excluded_labels |= {decision.label for decision in fatigued}
    remaining_labels = {decision.label for decision in decisions} - excluded_labels
    weak = [ad for ad in funnels if ad.weakest_step and ad.label in remaining_labels]
    return [*map(FatiguedAd, fatigued), *sorted(weak, key=lambda ad: ad.has_lower_cpa)]


def select_untested_concepts(concepts: ConceptSummary) -> list[UntestedConcept]:
    """Those with conversions come first, as the most promising."""
    untested = [
        UntestedConcept(concept, cpa)
        for concept, cpa in _pair_with_account_cpa(concepts)
        if (spend := concept.totals.spend) is not None
        and max(spend / cpa, concept.totals.conversions or 0) < _MIN_TESTED_CONVERSION_COUNT
    ]
    return sorted(untested, key=lambda item: -(item.concept.totals.conversions or 0))
