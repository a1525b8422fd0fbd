"""An audit as a view, with notes on its metrics."""

from collections.abc import Iterator
from dataclasses import fields

from adwhy.core.messages import Message, translate
from adwhy.core.results import Estimate
from adwhy.rendering.formatters import format_interval
from adwhy.rendering.view import Block, DataTable, Paragraph
from adwhy.tasks.audit.results import AttentionAudit, Audit, MethodAudit

_ATTENTION_HEADINGS = (
    Message("rendering.heading_metric"),
    Message("rendering.heading_model"),
    Message("rendering.heading_interval"),
    Message("audit.heading_null"),
)


def build_audit_view(audit: Audit) -> Iterator[Block]:
    yield Paragraph(Message(f"audit.summary_{audit.unit}", count=audit.rows))
    if audit.rows_in_passages:
        yield Paragraph(Message("audit.rows_in_passages", count=audit.rows_in_passages))
    yield Paragraph()
    yield Paragraph(_describe_best_method(audit), style="bold")
    yield from _build_methods_view(audit)
    if audit.attention:
        yield Paragraph()
        yield from _build_attention_view(audit.attention)


def _describe_best_method(audit: Audit) -> Message:
    if not audit.beats_baseline:
        return Message("audit.no_skill")
    best_method = max(audit.methods, key=lambda method: audit.methods[method].comprehensiveness.value)
    best_low = audit.methods[best_method].comprehensiveness.low
    random_high = audit.methods["random"].comprehensiveness.high
    if best_low is None or random_high is None or best_low <= random_high:
        return Message("audit.no_faithful_method")
    return Message("audit.best_method", method=best_method)


def _build_methods_view(audit: Audit) -> Iterator[Block]:
    metric_names = [field.name for field in fields(MethodAudit) if getattr(audit.methods["random"], field.name)]
    headings = [Message("audit.heading_method"), *(Message(f"audit.metric_{name}") for name in metric_names)]
    rows = [
        [method, *(_format_estimate(getattr(method_audit, name)) for name in metric_names)]
        for method, method_audit in audit.methods.items()
    ]
    yield DataTable(headings, rows)
    notes = [translate("audit.faithfulness_note"), translate("audit.agreement_note")]
    if "auprc" in metric_names:
        notes.append(translate("audit.plausibility_note"))
    notes.append(translate(f"audit.stability_{audit.seeds or 'unavailable'}"))
    yield Paragraph(translate("core.separator_sentence").join(notes), style="dim")


def _build_attention_view(attention_audit: AttentionAudit) -> Iterator[Block]:
    rank = attention_audit.rank
    exceeds_null = rank.low is not None and rank.low > rank.baseline
    yield Paragraph(Message("audit.attention_agrees" if exceeds_null else "audit.attention_disagrees"), style="bold")
    metrics = (
        ("audit.attention_pearson", attention_audit.pearson, "audit.null_untrained"),
        ("audit.attention_rank", attention_audit.rank, "audit.null_untrained"),
        ("audit.attention_attack", attention_audit.attack, "audit.null_random"),
        ("audit.attention_flipped", attention_audit.flipped, "audit.null_random"),
    )
    rows = [
        (
            Message(code),
            f"{metric.value:.3f}",
            format_interval(metric, ".3f"),
            Message(null_code, value=metric.baseline),
        )
        for code, metric, null_code in metrics
        if metric
    ]
    yield DataTable(_ATTENTION_HEADINGS, rows)
    yield Paragraph(Message("audit.attack_note", norm=attention_audit.attack_length), style="dim")


def _format_estimate(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:.3f}"
    return f"{estimate.value:.3f} ±{(estimate.high - estimate.low) / 2:.3f}"
