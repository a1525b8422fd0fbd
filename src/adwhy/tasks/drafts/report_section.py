"""The report's section "Drafts"."""

from collections.abc import Iterator, Sequence

from adwhy.core.messages import Message
from adwhy.core.results import Backtest
from adwhy.rendering.formatters import format_probability, format_quoted_text
from adwhy.rendering.sections import (
    Section,
    SummaryLine,
    compute_term_effect_scale,
    join_sentences,
    render_section_template,
)
from adwhy.rendering.wording import RATE_DISPLAY_NAMES
from adwhy.tasks.base import TaskContext
from adwhy.tasks.drafts.results import DraftRanking, PlannedTest, RankedDraft
from adwhy.tasks.drafts.wording import describe_test_size

_MIN_WIN_PROBABILITY = 0.1


def build_drafts_section(ranking: DraftRanking, context: TaskContext) -> Section:
    backtest = context.model.metadata.backtest if context.model else None
    creative_effects = context.results.get("analytics")
    body = render_section_template(
        "drafts/report_section.html",
        ranking=ranking,
        backtest=backtest,
        model_notice=context.notices.get("model"),
        introduction=backtest and join_sentences(*_list_introduction_sentences(ranking, backtest)),
        next_test=ranking.next_test and _describe_next_test(ranking.next_test),
        effect_scale=compute_term_effect_scale(creative_effects.term_effects if creative_effects else ()),
    )
    recommendations = []
    if backtest and (selected_drafts := [draft for draft in ranking.drafts if draft.is_selected_for_test]):
        recommendations.append(SummaryLine("test", _describe_selected_drafts(selected_drafts, backtest)))
    if ranking.notice:
        recommendations.append(SummaryLine("note", ranking.notice))
    return Section(body, recommendations)


def _list_introduction_sentences(ranking: DraftRanking, backtest: Backtest) -> Iterator[Message]:
    yield Message("drafts.section_introduction", rate=RATE_DISPLAY_NAMES[next(iter(backtest.outcomes))])
    if ranking.draft_count > len(ranking.drafts):
        yield Message("drafts.section_truncated", listed_count=len(ranking.drafts), draft_count=ranking.draft_count)


def _describe_next_test(test: PlannedTest) -> str:
    arms = Message(
        "drafts.section_test_arms_audience" if test.audience else "drafts.section_test_arms",
        audience=test.audience,
        numbers=[f"#{draft.row_number}" for draft in test.drafts],
        control=format_quoted_text(test.control or ""),
    )
    return join_sentences(arms, describe_test_size(test))


def _describe_selected_drafts(drafts: Sequence[RankedDraft], backtest: Backtest) -> str:
    selection = Message("drafts.section_selection", numbers=[f"#{draft.row_number}" for draft in drafts])
    if not backtest.beats_baseline:
        return join_sentences(selection, Message("drafts.section_selected_for_variety"))
    best_draft = max(drafts, key=lambda draft: draft.comparison.win_probability)
    titles = (*best_draft.explanation.texts.values(), best_draft.name)
    name = format_quoted_text(next(filter(None, titles), f"#{best_draft.row_number}"))
    if (probability := best_draft.comparison.win_probability) < _MIN_WIN_PROBABILITY:
        return str(Message("drafts.section_no_likely_winner", name=name))
    return join_sentences(
        selection, Message("drafts.section_best_draft", name=name, probability=format_probability(probability))
    )
