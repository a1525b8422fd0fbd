"""The sentences of `trends`."""

from adwhy.core.messages import Message, translate
from adwhy.data.appeals import APPEAL_TAGS, describe_appeal
from adwhy.data.name_tags import describe_tag
from adwhy.rendering.formatters import format_count, format_quoted_text, format_rate, shorten_text
from adwhy.tasks.trends.results import Association, Change, Entity, RisingTerm, ThemeTrend, TrendSummary

_MAX_NAME_LENGTH = 50
_MIN_SHARED_VOLUME = 0.5
_MIN_LARGE_SHIFT = 0.1


def format_entity(entity: Entity | ThemeTrend) -> str:
    name = shorten_text(
        str(describe_appeal(entity.value)) if entity.dimension in APPEAL_TAGS else entity.value, _MAX_NAME_LENGTH
    )
    dimension = translate("trends.campaign") if entity.dimension == "campaign" else describe_tag(entity.dimension)
    return f"{dimension}: {name}" if entity.dimension else name


def format_share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}" if 0 < value < 0.1 else f"{value:.0%}"


def format_transition(metric: str, before: float | None, after: float | None) -> str:
    format_value = format_share if metric == "share" else format_rate
    return f"{format_value(before)} → {format_value(after)}"


def describe_volume(name: str) -> Message:
    return Message(f"trends.volume_{name}")


def describe_theme_changes(summary: TrendSummary) -> list[Message]:
    """Describe the significant changes, the largest first, without those that repeat another."""
    findings = [
        (theme, metric, change)
        for theme in summary.themes
        for metric, change in theme.changes.items()
        if change.direction
    ]
    sentences, described_changes = [], set()
    # A need may have the same rows as one of its appeals, and two values may be each other's reference.
    for theme, metric, change in sorted(findings, key=lambda item: (-_measure_change(*item), item[0].dimension)):
        pairs = {(change.before, change.after), (change.reference_before, change.reference_after)}
        if (key := (metric, frozenset(format_transition(metric, *pair) for pair in pairs))) not in described_changes:
            described_changes.add(key)
            sentences.append(_describe_theme_change(theme, metric, change, summary.volume_name))
    return sentences


def _measure_change(theme: ThemeTrend, metric: str, change: Change) -> float:
    """Return a share's absolute change, or a rate's log2 change, up to 1, times the theme's share."""
    if metric == "share":
        return round(abs((change.after or 0) - (change.before or 0)), 9)
    return round((theme.share.after or 0) * min(abs(change.log2_change.value) if change.log2_change else 1, 1), 9)


def describe_largest_shift(summary: TrendSummary) -> Message | None:
    """A large move of the share is a fact of the account, even where too few ads made it to call it a trend."""
    shifts = [abs((theme.share.after or 0) - (theme.share.before or 0)) for theme in summary.themes]
    theme = summary.themes[shifts.index(max(shifts))]
    if max(shifts) < _MIN_LARGE_SHIFT or theme.share.direction or theme.share.last_year_before is not None:
        return None
    return Message(
        "trends.largest_shift",
        theme=format_quoted_text(format_entity(theme)),
        unit=describe_volume(summary.volume_name),
        values=_describe_values("share", theme.share),
    )


def _describe_theme_change(theme: ThemeTrend, metric: str, change: Change, volume_name: str) -> Message:
    return Message(
        f"trends.change_{'share' if metric == 'share' else 'rate'}_{'up' if change.direction > 0 else 'down'}",
        theme=format_quoted_text(format_entity(theme)),
        metric=describe_volume(volume_name) if metric == "share" else Message(f"trends.heading_{metric}"),
        values=_describe_values(metric, change),
    )


def _describe_values(metric: str, change: Change) -> list[str | Message]:
    values: list[str | Message] = [format_transition(metric, change.before, change.after)]
    if change.reference_before is not None:
        transition = format_transition(metric, change.reference_before, change.reference_after)
        values.append(Message("trends.reference_values", transition=transition))
    if change.last_year_before is not None:
        transition = format_transition(metric, change.last_year_before, change.last_year_after)
        values.append(Message("trends.last_year_values", transition=transition))
    return values


def list_distinct_terms(summary: TrendSummary) -> list[RisingTerm]:
    """Leave out a term that mostly accompanies a larger one, which already names it."""
    terms: list[RisingTerm] = []
    for term in summary.rising_terms:
        shared_volumes = (
            item.share * other.volume for other in terms for item in other.context if item.term == term.term
        )
        if sum(shared_volumes) < _MIN_SHARED_VOLUME * term.volume:
            terms.append(term)
    return terms


def describe_rising_term(term: RisingTerm, volume_name: str) -> Message:
    return Message(
        "trends.rising_with_context" if term.context else "trends.rising_alone",
        term=format_quoted_text(term.term),
        volume=format_count(round(term.volume)),
        expected=format_count(round(term.expected_volume)),
        unit=describe_volume(volume_name),
        context=[format_quoted_text(item.term) for item in term.context[:1]],
    )


def describe_association(association: Association, volume_name: str) -> Message:
    return Message(
        f"trends.association_{'forming' if association.change.direction > 0 else 'fading'}",
        source=format_quoted_text(format_entity(association.source)),
        target=format_quoted_text(format_entity(association.target)),
        unit=describe_volume(volume_name),
        values=_describe_values("share", association.change),
    )
