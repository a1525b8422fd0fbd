"""A fitted model as a view, and as the model card that is saved with it."""

from collections.abc import Iterator

from adwhy.core.messages import Message
from adwhy.core.model_config import AUTO_ENCODER_NAME
from adwhy.core.results import Backtest, OutcomeEvaluation
from adwhy.data.roles import ColumnRoles
from adwhy.models.fitted_model import FittedModel, ModelMetadata
from adwhy.preprocessing.pretrained import AdaptedSource
from adwhy.rendering import formatters, pages, wording
from adwhy.rendering.view import Block, DataTable, Paragraph, Span
from adwhy.tasks.crosses import build_crosses_view, list_saved_crosses
from adwhy.tasks.evaluate import build_evaluation_view


def build_fit_view(metadata: ModelMetadata) -> Iterator[Block]:
    for role, columns in _format_role_rows(metadata.roles):
        yield Paragraph(Span(role, "dim"), Span(": ", "dim"), columns)
    yield Paragraph()
    if metadata.config.architecture.crosses:
        yield from build_crosses_view(list_saved_crosses(metadata.preprocessor))
    yield from build_evaluation_view(metadata.backtest)
    if metadata.roles.account:
        yield Paragraph(Message("fit.accounts_note", column=metadata.roles.account))
        yield _build_account_table(metadata.backtest)


def describe_verdict(evaluation: OutcomeEvaluation) -> Message:
    return Message("fit.verdict_yes" if evaluation.beats_baseline else "fit.verdict_no")


def _build_account_table(backtest: Backtest) -> DataTable:
    """Tabulate the main outcome's backtest by account, with its first metric."""
    metric_title = next((row[0] for row in wording.format_metric_rows(next(iter(backtest.outcomes.values())))), "")
    rows = [
        (
            account,
            describe_verdict(evaluation),
            formatters.format_count(evaluation.creatives),
            {name: value for name, value, *_ in wording.format_metric_rows(evaluation)}.get(metric_title, "–"),
        )
        for account, evaluation in backtest.accounts.items()
    ]
    headings = ("fit.role_account", "fit.heading_verdict", "fit.heading_tested_ads")
    return DataTable([*map(Message, headings), metric_title], rows, text_column_count=2)


def render_model_card(model: FittedModel) -> str:
    metadata, encoder_name = model.metadata, model.metadata.config.encoders.encoder
    if encoder_name == AUTO_ENCODER_NAME:
        encoder_name = metadata.preprocessor.backbone.name if metadata.preprocessor.backbone else ""
    return pages.render_template(
        "fit/card.md",
        role_rows=_format_role_rows(metadata.roles),
        has_media=bool(metadata.roles.media),
        has_networks=model.ensemble.has_networks,
        encoder_name=encoder_name,
        is_adapted=isinstance(metadata.preprocessor.backbone, AdaptedSource),
        config=metadata.config,
        backtest=metadata.backtest,
        account_table=_build_account_table(metadata.backtest),
    )


def _format_role_rows(roles: ColumnRoles) -> list[tuple[Message, str]]:
    """Return the name and the comma-separated columns of each role that has any."""
    text_columns = roles.text[:1] if roles.sequences else roles.text
    columns_by_role = {"text": text_columns, "image": roles.image, "video": roles.video, "field": roles.field}
    columns_by_role |= {"winner": roles.winner, "loser": roles.loser, "within": roles.within}
    column_by_role = {
        "account": roles.account,
        "date": roles.date,
        "row_weight": roles.row_weight,
        "subject": roles.subject,
    }
    column_by_role |= roles.metric_columns | roles.play_columns | roles.target_columns
    columns_by_role |= {role: (column,) for role, column in column_by_role.items() if column}
    return [(Message(f"fit.role_{role}"), ", ".join(columns)) for role, columns in columns_by_role.items() if columns]
