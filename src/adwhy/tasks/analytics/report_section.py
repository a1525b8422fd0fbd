"""The report's section "What works"."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from adwhy.core.messages import Message
from adwhy.core.results import Backtest, TermEffect
from adwhy.data.summaries import InspectionSummary
from adwhy.explain.interactions.results import InteractionCell, Interactions
from adwhy.rendering.formatters import format_column_label, format_quoted_text
from adwhy.rendering.sections import (
    Section,
    SummaryLine,
    compute_term_effect_scale,
    join_sentences,
    render_section_template,
)
from adwhy.rendering.view import Text
from adwhy.rendering.wording import RATE_DISPLAY_NAMES
from adwhy.tasks.analytics.results import CreativeEffects
from adwhy.tasks.interactions import find_extreme_cells, select_plotted_interactions

_MAX_TERM_COUNT_PER_SIGN, _MAX_AUDIENCE_COUNT, _MAX_RECOMMENDED_TERM_COUNT = 8, 12, 3
_MAX_SAMPLE_FRACTION = 0.9
"""Above this fraction of all ads, the explained ads are not called a sample."""

_AudienceKey = tuple[str | None, str | None]
"""A field and its value, or two Nones for all audiences."""


def build_analytics_section(
    effects: CreativeEffects, backtest: Backtest, text_columns: Sequence[str], inspection: InspectionSummary
) -> Section:
    has_only_names = bool(text_columns) and set(text_columns) <= set(inspection.roles.get("ad_name", ()))
    click_readiness, _, text_readiness, _ = inspection.uses
    lacks_text = not text_readiness.enough and text_readiness.reason != click_readiness.reason
    body = render_section_template(
        "analytics/report_section.html",
        effects=effects,
        introduction=join_sentences(*_list_introduction_sentences(effects, backtest)),
        effect_scale=compute_term_effect_scale(effects.term_effects),
        term_effects_by_audience=_group_effects_by_audience(effects.term_effects),
        combinations=_list_significant_combinations(effects.interactions) if effects.interactions else [],
        text_notice=text_readiness.reason if lacks_text else None,
        has_only_names=has_only_names,
        add_audience=_add_audience,
        format_field_name=format_column_label,
        select_extreme_effects=_select_extreme_effects,
    )
    summary = join_sentences(*_describe_top_terms(effects.term_effects, has_only_names=has_only_names))
    return Section(body, [SummaryLine("words", summary)] if summary else [])


def _list_introduction_sentences(effects: CreativeEffects, backtest: Backtest) -> Iterator[Message]:
    yield Message("analytics.introduction", rate=RATE_DISPLAY_NAMES[effects.outcome])
    yield Message("analytics.causal" if effects.is_randomized else "analytics.observational")
    if effects.ad_count < _MAX_SAMPLE_FRACTION * backtest.creatives:
        yield Message("analytics.sampled", ad_count=effects.ad_count)


def _describe_top_terms(term_effects: Sequence[TermEffect], *, has_only_names: bool) -> Iterator[Message]:
    """Name the first terms of each sign. Those that hold for all audiences come first."""
    sorted_effects = sorted(term_effects, key=lambda effect: bool(effect.audience))
    for sign, direction in ((1, "positive"), (-1, "negative")):
        terms = [
            _add_audience(format_quoted_text(effect.term), effect.audience)
            for effect in sorted_effects
            if sign * effect.effect > 0
        ]
        if terms:
            code = f"analytics.names_{direction}" if has_only_names else f"analytics.copy_{direction}"
            yield Message(code, terms=terms[:_MAX_RECOMMENDED_TERM_COUNT])


def _add_audience(term: str, audience: str | None) -> Text:
    return Message("analytics.term_for_audience", term=term, audience=audience) if audience else term


def _group_effects_by_audience(term_effects: Sequence[TermEffect]) -> dict[_AudienceKey, list[TermEffect]]:
    """Group the terms for all audiences first, and then by descending support. Effects descend within a group."""
    groups = defaultdict(list)
    for effect in sorted(term_effects, key=lambda effect: -effect.effect):
        groups[effect.field, effect.audience].append(effect)
    keys = sorted(groups, key=lambda key: (bool(key[0]), -sum(effect.ads for effect in groups[key])))
    return {key: _select_extreme_effects(groups[key]) for key in keys[:_MAX_AUDIENCE_COUNT]}


def _select_extreme_effects(descending_effects: Sequence[TermEffect]) -> list[TermEffect]:
    """Return the most positive and the most negative effects."""
    positive, negative = ([effect for effect in descending_effects if sign * effect.effect > 0] for sign in (1, -1))
    return positive[:_MAX_TERM_COUNT_PER_SIGN] + negative[-_MAX_TERM_COUNT_PER_SIGN:]


def _list_significant_combinations(interactions: Interactions) -> list[tuple[str, InteractionCell]]:
    """Name each significant interaction's most certain cell of either sign, if its interval excludes zero."""
    combinations = [
        (" × ".join(map(_format_level, interaction.features, interaction.kinds, cell.levels)), cell)
        for interaction in select_plotted_interactions(interactions)
        for sign, cell in find_extreme_cells(interaction).items()
        if sign * cell.effect > cell.margin
    ]
    return sorted(combinations, key=lambda combination: -combination[1].effect)


def _format_level(feature: str, kind: str, level: str) -> str:
    if kind == "word":
        return format_quoted_text(feature.strip("“”"))
    return f"{feature} {level}" if kind == "number" else level
