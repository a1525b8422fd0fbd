"""Render a fit and its lists as a view, a page and JSON. None of these names a user."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from adwhy.core.messages import Message, translate
from adwhy.rendering.formatters import format_interval, shorten_text
from adwhy.rendering.view import Block, Chart, DataTable, Paragraph, Text
from adwhy.tasks.recommend.results import Backtest, FitSummary, ListSummary, LongTailCurve, RatingBacktest

_SHOWN_ITEM_COUNT, _MAX_NAME_LENGTH = 3, 40


def build_recommendation_record(summary: FitSummary, lists: ListSummary) -> dict[str, Any]:
    verdict = {"beats_baseline": summary.beats_popularity}
    return verdict | summary.model_dump(mode="json") | {"lists": lists.model_dump(mode="json")}


def build_segment_items_frame(lists: ListSummary) -> pl.DataFrame:
    rows = [
        (segment.name, item_id, rank, name)
        for segment in lists.segments
        for rank, (item_id, name) in enumerate(zip(segment.item_ids, segment.item_names, strict=True), 1)
    ]
    return pl.DataFrame(rows, schema={"segment": str, "item": str, "position": int, "item_name": str}, orient="row")


def render_recommendation_page(summary: FitSummary, lists: ListSummary) -> str:
    from adwhy.rendering.pages import render_page

    view = build_recommendation_view(summary, lists, has_charts=True)
    return render_page("view.html", heading=translate("recommend.title"), view=view)


def build_recommendation_view(summary: FitSummary, lists: ListSummary, *, has_charts: bool = False) -> Iterator[Block]:
    yield from build_fit_view(summary, has_charts=has_charts)
    yield Paragraph()
    yield Paragraph(Message("recommend.segments_heading"), style="bold")
    if not summary.beats_popularity:
        yield Paragraph(Message("recommend.segments_unsupported"), style="dim")
    rows = [
        (
            shorten_text(segment.name, _MAX_NAME_LENGTH),
            "; ".join(shorten_text(name, _MAX_NAME_LENGTH) for name in segment.item_names[:_SHOWN_ITEM_COUNT]),
            f"{segment.user_count:,}",
        )
        for segment in lists.segments
    ]
    yield DataTable(_list_headings("segment", "best_items", "users"), rows, text_column_count=2)
    yield Paragraph()
    yield Paragraph(
        Message(
            "recommend.lists",
            user_count=lists.user_count,
            item_count=lists.recommended_item_count,
            share=lists.popular_share,
        )
    )
    if lists.new_user_count:
        yield Paragraph(Message("recommend.new_users", count=lists.new_user_count))
    if lists.new_item_count:
        yield Paragraph(Message("recommend.new_items", count=lists.new_item_count))


def build_fit_view(summary: FitSummary, *, has_charts: bool = False) -> Iterator[Block]:
    yield Paragraph(
        Message(
            "recommend.log",
            event_count=summary.event_count,
            user_count=summary.user_count,
            item_count=summary.item_count,
            columns=list(dict(summary.columns).values()),
        )
    )
    if summary.backtest:
        yield from _build_backtest_view(summary, summary.backtest)
    else:
        yield Paragraph(Message("recommend.not_backtested", method=_name_method(summary.method)), style="bold")
    if summary.ratings:
        yield from _build_ratings_view(summary.ratings)
    if summary.long_tail:
        yield from _build_long_tail_view(summary.long_tail, has_charts=has_charts)


def _list_headings(*names: str) -> list[Message]:
    return [Message(f"recommend.heading_{name}") for name in names]


def _name_method(method: str) -> Message:
    return Message(f"recommend.method_{method}")


def _build_backtest_view(summary: FitSummary, backtest: Backtest) -> Iterator[Block]:
    verdict = "popularity" if summary.method == "popularity" else "better" if summary.beats_popularity else "unclear"
    parameters = {
        "method": _name_method(summary.method),
        "hit_rate": backtest.get_accuracy(summary.method).hit_rate.value,
        "popular_hit_rate": backtest.get_accuracy("popularity").hit_rate.value,
    }
    yield Paragraph(Message(f"recommend.verdict_{verdict}", **parameters), style="bold")
    yield Paragraph(Message("recommend.backtest_method", count=backtest.user_count), style="dim")
    rows = [
        (
            _name_method(accuracy.method),
            f"{accuracy.hit_rate.value:.1%}",
            format_interval(accuracy.hit_rate, ".1%"),
            f"{accuracy.ndcg.value:.3f}",
            f"{accuracy.hit_rate_by_quarter[0]:.1%}",
            f"{accuracy.hit_rate_by_quarter[-1]:.1%}",
        )
        for accuracy in backtest.methods
    ]
    yield DataTable(_list_headings("method", "hit_rate", "interval", "ndcg", "niche", "mainstream"), rows)


def _build_ratings_view(backtest: RatingBacktest) -> Iterator[Block]:
    yield Paragraph()
    yield Paragraph(
        Message("recommend.ratings", count=backtest.rating_count, method=_name_method(backtest.method)), style="bold"
    )
    rows: list[list[Text]] = [
        [_name_method(accuracy.method), *(f"{rmse:.3f}" for rmse in (accuracy.rmse, *accuracy.rmse_by_quarter))]
        for accuracy in backtest.methods
    ]
    yield DataTable(_list_headings("method", "rmse", "niche", "second_quarter", "third_quarter", "mainstream"), rows)


def _build_long_tail_view(curve: LongTailCurve, *, has_charts: bool) -> Iterator[Block]:
    before, after = curve.points[0], next(point for point in curve.points if point.strength == curve.strength)
    yield Paragraph()
    yield Paragraph(Message("recommend.long_tail", before=before, after=after), style="bold")
    yield Paragraph(Message("recommend.long_tail_note"), style="dim")
    if has_charts:
        yield _draw_long_tail_curve(curve)
    rows = [
        (f"{point.strength:g}", f"{point.ndcg:.3f}", f"{point.pru:.2f}", f"{point.pri:.2f}", f"{point.tail_share:.1%}")
        for point in curve.points
    ]
    yield DataTable(_list_headings("strength", "ndcg", "pru", "pri", "tail_share"), rows, text_column_count=0)


def _draw_long_tail_curve(curve: LongTailCurve) -> Chart:
    from adwhy.rendering import charts

    encoding = {
        "x": {"field": "pri", "type": "quantitative", "title": translate("recommend.heading_pri")},
        "y": {"field": "ndcg", "type": "quantitative", "title": translate("recommend.heading_ndcg")},
    }
    line = {"mark": {"type": "line", "point": True}, "encoding": encoding | {"order": {"field": "strength"}}}
    chosen_point = {
        "transform": [{"filter": {"field": "strength", "equal": curve.strength}}],
        "mark": {"type": "point", "size": 160, "color": charts.NEGATIVE_COLOR},
        "encoding": encoding,
    }
    data = {"values": [point.model_dump() for point in curve.points]}
    return Chart(charts.render_svg_chart({"width": 420, "height": 220, "data": data, "layer": [line, chosen_point]}))
