"""Sentences and tables about past advice. They state what was observed, and never a saving."""

from collections.abc import Iterator, Sequence

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_count, format_money, format_money_totals, format_period
from adwhy.rendering.view import DataTable, Text
from adwhy.tasks.decide import get_action_label
from adwhy.tasks.scorecard.results import SPEND_ACTIONS, AdOutcome, Scorecard, WeekScore

_MAX_ROW_COUNT = 10
_MIN_CONTROL_COUNT = 3
_NOTABLE_SPEND_RATIO = 1.25


def describe_follow_through(week: WeekScore) -> Message:
    period, advised = format_period(week.first_day, week.last_day), week.select_outcomes(*SPEND_ACTIONS)
    if not advised:
        return Message("scorecard.nothing_advised", period=period)
    followed_count = sum(bool(outcome.is_followed) for outcome in advised)
    return Message("scorecard.follow_through", period=period, count=len(advised), followed_count=followed_count)


def list_findings(scorecard: Scorecard) -> Iterator[tuple[str, Message]]:
    """Yield the kind and text of each line about the latest week."""
    week = scorecard.weeks[0]
    for name, actions in (("cut", ("stop", "reduce")), ("raise", ("scale",))):
        for is_followed in (True, False):
            group = [outcome for outcome in week.select_outcomes(*actions) if outcome.is_followed is is_followed]
            if group:
                yield actions[-1] if is_followed else "review", _describe_group(name, is_followed, group)
    yield from (("note", message) for message in _describe_predictions(scorecard))


def _describe_group(name: str, is_followed: bool, outcomes: Sequence[AdOutcome]) -> Message:
    def format_total(field_name: str) -> str:
        total = format_money_totals((getattr(outcome, field_name), outcome.currency) for outcome in outcomes)
        return total or format_money(0, outcomes[0].currency)

    code = f"scorecard.group_{name}_{'followed' if is_followed else 'open'}"
    before, after = map(format_total, ("weekly_spend_before", "weekly_spend_after"))
    sentences = [Message(code, count=len(outcomes), before=before, after=after), *_describe_excess(outcomes)]
    return Message("scorecard.sentences", sentences=sentences)


def _describe_excess(outcomes: Sequence[AdOutcome]) -> Iterator[Message]:
    """Compare the group's spend with the value of its results, in each currency."""
    judged = [outcome for outcome in outcomes if outcome.excess_spend is not None and outcome.measured_spend]
    for currency in dict.fromkeys(outcome.currency for outcome in judged):
        excess = sum(outcome.excess_spend or 0 for outcome in judged if outcome.currency == currency)
        code = "scorecard.cost_above" if excess > 0 else "scorecard.cost_below"
        has_targets = all(outcome.target for outcome in judged)
        reference = Message("scorecard.reference_target" if has_targets else "scorecard.reference_peers")
        yield Message(code, amount=format_money(abs(excess), currency), reference=reference)


def _group_predictions(outcomes: Sequence[AdOutcome]) -> dict[tuple[str, str | None], list[AdOutcome]]:
    """Group by what the results count, since purchases, leads and currencies do not add up."""
    groups: dict[tuple[str, str | None], list[AdOutcome]] = {}
    for outcome in outcomes:
        if outcome.predicted_results:
            unit = outcome.currency if outcome.metric == "roas" else outcome.result_type
            groups.setdefault((outcome.metric, unit), []).append(outcome)
    return groups


def _format_results(outcomes: Sequence[AdOutcome], field_name: str) -> str:
    total = sum(getattr(outcome, field_name) or 0 for outcome in outcomes)
    if outcomes[0].metric == "roas":
        return format_money(total, outcomes[0].currency)
    return format_count(round(total) if total >= 10 else total)


def _describe_predictions(scorecard: Scorecard) -> Iterator[Message]:
    for (metric, unit), group in _group_predictions(scorecard.weeks[0].outcomes).items():
        predicted, observed = (_format_results(group, name) for name in ("predicted_results", "results"))
        name = Message("scorecard.revenue") if metric == "roas" else unit or Message("scorecard.conversions")
        yield Message("scorecard.prediction", name=name, predicted=predicted, observed=observed)
    outcomes = [outcome for week in scorecard.weeks for outcome in week.outcomes]
    if coverage := [outcome.is_within_range for outcome in outcomes if outcome.is_within_range is not None]:
        yield Message("scorecard.coverage", hit_count=sum(coverage), count=len(coverage))
    yield from _describe_errors(outcomes)
    stops = [outcome for outcome in outcomes if None not in (outcome.stop_probability, outcome.has_stopped)]
    if stops:
        predicted_count = sum(outcome.stop_probability or 0 for outcome in stops)
        stop_count = sum(bool(outcome.has_stopped) for outcome in stops)
        yield Message("scorecard.stops", count=len(stops), predicted_count=predicted_count, stop_count=stop_count)


def _describe_errors(outcomes: Sequence[AdOutcome]) -> Iterator[Message]:
    """Compare the absolute errors of the forecast and the baseline, for the most common kind of result."""
    groups = _group_predictions([outcome for outcome in outcomes if outcome.baseline_results is not None])
    group: list[AdOutcome] = max(groups.values(), key=len, default=[])
    if total := sum(outcome.results or 0 for outcome in group):
        error, baseline_error = (
            sum(abs(getattr(outcome, name) - outcome.results) for outcome in group) / total
            for name in ("predicted_results", "baseline_results")
        )
        yield Message("scorecard.errors", error=error, baseline_error=baseline_error)


def list_caveats(week: WeekScore) -> Iterator[Message]:
    """Ads that were to be kept show how much spend moves without any advice."""
    if advised := week.select_outcomes(*SPEND_ACTIONS):
        if len(advised) > _MAX_ROW_COUNT:
            yield Message("scorecard.largest_only", count=_MAX_ROW_COUNT)
        yield Message("scorecard.caveat")
        if len(kept := week.select_outcomes("keep", "too_early")) >= _MIN_CONTROL_COUNT:
            ratios = [item.weekly_spend_after / item.weekly_spend_before for item in kept if item.weekly_spend_before]
            fall_count = sum(ratio <= 1 / _NOTABLE_SPEND_RATIO for ratio in ratios)
            rise_count = sum(ratio >= _NOTABLE_SPEND_RATIO for ratio in ratios)
            yield Message("scorecard.control", count=len(kept), fall_count=fall_count, rise_count=rise_count)
    if week.has_late_conversions:
        yield Message("scorecard.late_conversions")


def build_advice_table(week: WeekScore) -> DataTable | None:
    """List the advised changes with the most spend."""
    names = ("ad", "advice", "followed", "before", "advised", "after", "expected", "observed")
    rows = [
        (
            outcome.label,
            get_action_label(outcome.action),
            Message("scorecard.yes" if outcome.is_followed else "scorecard.no"),
            format_money(outcome.weekly_spend_before, outcome.currency),
            format_money(outcome.suggested_weekly_spend, outcome.currency),
            format_money(outcome.weekly_spend_after, outcome.currency),
            _format_metric(outcome, outcome.expected),
            _format_observed(outcome),
        )
        for outcome in week.select_outcomes(*SPEND_ACTIONS)[:_MAX_ROW_COUNT]
    ]
    return DataTable(_list_headings(names), rows, text_column_count=3) if rows else None


def _format_metric(outcome: AdOutcome, value: float | None) -> str:
    if value is None:
        return "–"
    return f"ROAS {value:.2f}" if outcome.metric == "roas" else f"CPA {format_money(value, outcome.currency)}"


def _format_observed(outcome: AdOutcome) -> Text:
    if outcome.metric == "cpa" and outcome.measured_spend and outcome.results == 0:
        return Message("scorecard.no_conversions")
    return _format_metric(outcome, outcome.observed)


def build_history_table(scorecard: Scorecard) -> DataTable | None:
    def build_row(week: WeekScore) -> list[Text]:
        advised, groups = week.select_outcomes(*SPEND_ACTIONS), _group_predictions(week.outcomes).values()
        return [
            format_period(week.first_day, week.last_day),
            f"{sum(bool(outcome.is_followed) for outcome in advised)} / {len(advised)}" if advised else "–",
            *(
                " + ".join(_format_results(group, name) for group in groups) or "–"
                for name in ("predicted_results", "results")
            ),
        ]

    headings = _list_headings(("week", "followed", "predicted", "reported"))
    return DataTable(headings, list(map(build_row, scorecard.weeks))) if len(scorecard.weeks) > 1 else None


def _list_headings(names: Sequence[str]) -> list[Text]:
    return [Message(f"scorecard.heading_{name}") for name in names]
