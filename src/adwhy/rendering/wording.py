"""Display names and sentences that several features share: outcomes, effects, predictions and evaluations."""

from math import expm1

from adwhy.core.messages import Message, translate
from adwhy.core.results import Backtest, Evaluation, EvaluationMetric, OutcomeEvaluation, Part, RowExplanation
from adwhy.rendering import formatters, media

RATE_DISPLAY_NAMES = {
    "ctr": Message("rendering.outcome_ctr"),
    "cvr": Message("rendering.outcome_cvr"),
    "hook_rate": Message("rendering.outcome_hook_rate"),
    "hold_rate": Message("rendering.outcome_hold_rate"),
}
AD_OUTCOME_DISPLAY_NAMES = RATE_DISPLAY_NAMES | {"preference": Message("rendering.outcome_preference")}
LABEL_DISPLAY_NAMES = {"label": Message("rendering.outcome_label"), "parent": Message("rendering.outcome_parent")}
METRIC_HEADINGS = (
    Message("rendering.heading_metric"),
    Message("rendering.heading_model"),
    Message("rendering.heading_interval"),
    Message("rendering.heading_baseline"),
)

_METRIC_FORMAT_SPECS = {"pair_accuracy": ".1%", "lift": "+.1%", "accuracy": ".1%", "rmse": ".4g", "mae": ".4g"}
_DEFAULT_METRIC_FORMAT_SPEC = ".3f"
_SUMMARIZED_METRICS = ("pair_accuracy", "lift", "accuracy", "concordance", "mae")
_MAX_REPORTED_SHRINKAGE = 0.95


def format_outcome_title(outcome: str) -> str:
    return str(AD_OUTCOME_DISPLAY_NAMES.get(outcome, outcome)).capitalize()


def format_score_name(outcome: str) -> str:
    """Name the quantity that an effect changes: a rate, the log-odds of a label, or else `outcome` itself."""
    return str((AD_OUTCOME_DISPLAY_NAMES | LABEL_DISPLAY_NAMES).get(outcome, outcome))


def describe_backtest(backtest: Backtest) -> str:
    return translate(
        f"rendering.backtest_{backtest.split}",
        training_count=backtest.creatives,
        test_count=max(outcome_evaluation.creatives for outcome_evaluation in backtest.outcomes.values()),
        unit=Message(
            "rendering.unit_ads" if backtest.outcomes.keys() & AD_OUTCOME_DISPLAY_NAMES else "rendering.unit_rows"
        ),
        start_day=backtest.tested_from,
    )


def describe_evaluation(outcome: str, evaluation: Evaluation) -> str:
    """State whether the model beats the baseline. For the main outcome, first state any overlap with training rows."""
    is_main_outcome = outcome == next(iter(evaluation.outcomes))
    overlap_sentences = _describe_training_overlap(evaluation) if is_main_outcome else []
    sentences = [*overlap_sentences, *_describe_baseline_comparison(outcome, evaluation)]
    return translate("core.separator_sentence").join(sentences)


def _describe_training_overlap(evaluation: Evaluation) -> list[str]:
    if evaluation.seen:
        return [translate("rendering.training_rows_included", count=evaluation.seen)]
    return [translate("rendering.training_rows_excluded", count=evaluation.left_out)] if evaluation.left_out else []


def _describe_baseline_comparison(outcome: str, evaluation: Evaluation) -> list[str]:
    outcome_evaluation, title = evaluation.outcomes[outcome], format_outcome_title(outcome)
    shrinkage = evaluation.shrinkage[outcome] if isinstance(evaluation, Backtest) else None
    if outcome_evaluation.beats_baseline:
        sentences = [translate("rendering.beats_baseline", outcome=title), *describe_metrics(outcome_evaluation)]
        if shrinkage and shrinkage < _MAX_REPORTED_SHRINKAGE:
            sentences.append(translate("rendering.effects_shrunk", shrinkage=shrinkage))
    else:
        sentences = [translate("rendering.matches_baseline", outcome=title)]
        if shrinkage:
            sentences.append(translate("rendering.ranking_unreliable"))
    if isinstance(evaluation, Backtest) and evaluation.is_pretrained:
        sentences.insert(0, translate("rendering.pretrained_scope"))
    return sentences + (describe_prior(outcome, evaluation) if isinstance(evaluation, Backtest) else [])


def describe_prior(outcome: str, backtest: Backtest) -> list[str]:
    """Return sentences on how much of the skill is the prior's; none if the fit had no prior."""
    if (prior := backtest.prior.get(outcome)) is None:
        return []
    if not prior.weight:
        return [translate("rendering.prior_unused")]
    if prior.skill_share is None or prior.seen == backtest.creatives:
        sentences = [translate("rendering.prior_unproven", relevance=min(prior.relevance, 0.99))]
    else:
        sentences = [translate("rendering.prior_share", share=prior.skill_share)]
        if metric := prior.metrics_without.get("pair_accuracy"):
            sentences.append(translate("rendering.prior_pairs_without", metric=metric))
    return sentences + ([translate("rendering.prior_seen", count=prior.seen)] if prior.seen else [])


def describe_metrics(outcome_evaluation: OutcomeEvaluation) -> list[str]:
    """Return a sentence for each metric that has a plain-language interpretation."""
    return [
        translate(f"rendering.summary_{name}", metric=metric)
        for name, metric in outcome_evaluation.metrics.items()
        # Without an interval, a lift is the luck of one or two ads.
        if name in _SUMMARIZED_METRICS and (name != "lift" or metric.low is not None)
    ]


def format_metric_rows(outcome_evaluation: OutcomeEvaluation) -> list[tuple[str, ...]]:
    """Format the rows of a table with `METRIC_HEADINGS`."""
    return [_format_metric_row(name, metric) for name, metric in outcome_evaluation.metrics.items()]


def _format_metric_row(name: str, metric: EvaluationMetric) -> tuple[str, ...]:
    format_spec = _METRIC_FORMAT_SPECS.get(name, _DEFAULT_METRIC_FORMAT_SPEC)
    return (
        translate(f"rendering.metric_{name}"),
        format(metric.value, format_spec),
        formatters.format_interval(metric, format_spec),
        format(metric.baseline, format_spec),
    )


def format_prediction(outcome: str, row: RowExplanation) -> str:
    prediction = row.prediction
    if outcome in RATE_DISPLAY_NAMES:
        rate, low, high = prediction.values()
        return translate("rendering.predicted_rate", name=format_outcome_title(outcome), rate=rate, low=low, high=high)
    if outcome == "preference":
        return translate("rendering.predicted_preference", probability=prediction["win_probability"])
    if outcome == "duration":
        return translate("rendering.predicted_duration", duration=prediction["expected_duration"])
    if outcome in (*LABEL_DISPLAY_NAMES, "level"):
        label, probability, *_ = prediction.values()
        return translate("rendering.predicted_label", label=label, probability=probability)
    value, low, high = (prediction[column] for column in ("predicted", "predicted_low", "predicted_high"))
    return translate("rendering.predicted_value", value=value, low=low, high=high)


def format_effect(outcome: str, effect_size: float) -> str:
    """For a rate, format the relative change in its odds, which approximates that in a small rate."""
    if outcome in AD_OUTCOME_DISPLAY_NAMES or outcome == "duration":
        return f"{expm1(effect_size):+.0%}" if abs(effect_size) >= 0.0095 else f"{expm1(effect_size):+.1%}"
    return f"{effect_size:+.3g}"


def format_part_name(part: Part) -> str:
    if part.is_word:
        return translate("core.quoted", text=part.text)
    if part.is_field:
        return f"{part.column}={part.text}"
    return translate("rendering.media_part", name=part.column, location=media.format_part_location(part))
