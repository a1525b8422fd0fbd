"""Audit word attributions: against the model's behavior, against other seeds, and against human rationales."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.results import Estimate
from adwhy.data.input_rows import InputRows
from adwhy.data.rationale_spans import CharacterSpan, compute_rationale_mask, parse_rationale_spans
from adwhy.data.table import Table
from adwhy.explain.attribution import ATTRIBUTION_METHODS, AttributionProblem, resolve_method, supports_method
from adwhy.explain.config import MethodName
from adwhy.models.fitted_model import FittedModel
from adwhy.preprocessing.tokenization import split_words
from adwhy.stats.agreement import (
    compute_pearson_correlation,
    compute_precision_recall_areas,
    compute_spearman_correlation,
)
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.stats.intervals import estimate_mean
from adwhy.tasks.audit.attention import audit_attention
from adwhy.tasks.audit.config import AuditConfig
from adwhy.tasks.audit.faithfulness import compute_faithfulness
from adwhy.tasks.audit.measures import MIN_WORD_COUNT, estimate_clipped_mean, get_score_transform, is_label_outcome
from adwhy.tasks.audit.results import Audit, MethodAudit

_GRADIENT_FREE_METHODS: tuple[MethodName, ...] = ("removal", "attention")
_DEFAULT_METHODS: tuple[MethodName, ...] = (*_GRADIENT_FREE_METHODS, "gradient", "integrated-gradients")

WordImportances = Sequence[Floats]
"""One array per row, shape (word_count,)."""


def run_audit(model: FittedModel, table: Table, config: AuditConfig, other_models: Sequence[FittedModel] = ()) -> Audit:
    """Audit a sample of the table's rows. `other_models` are the same model fitted with other seeds."""
    metadata = model.metadata
    if not metadata.roles.text:
        raise InputError(Message("audit.text_model_required"))
    if any(other.metadata.roles.inputs != metadata.roles.inputs for other in other_models):
        raise InputError(Message("audit.different_inputs"))
    rows, rationale_masks = _sample_rows(model, table, config)
    problem = AttributionProblem(model, rows, model.get_outcome(config.outcome), config.attribution)
    seed_problems = _build_seed_problems(problem, other_models)

    is_differentiable = model.ensemble.has_networks and not model.rationale_extractor
    method_audits: dict[str, MethodAudit] = {}
    passage_row_counts = []
    removal_effects, _ = _compute_word_importances(problem, "removal")
    for method in _list_methods([model, *other_models], config.method):
        importances, passage_row_count = _compute_word_importances(problem, method)
        importances_by_seed = [
            importances if seed_problem is problem else _compute_word_importances(seed_problem, method)[0]
            for seed_problem in seed_problems
        ]
        expected = list(map(np.abs, removal_effects)) if method == "attention" else removal_effects
        method_audits[method] = _evaluate_method(problem, importances, expected, rationale_masks, importances_by_seed)
        passage_row_counts.append(passage_row_count)
    rng = np.random.default_rng(config.attribution.seed)
    random_importances, *random_importances_by_seed = (
        [rng.random(len(row)) for row in importances] for _ in range(1 + len(seed_problems))
    )
    has_word_attention = is_differentiable and metadata.config.architecture.uses_attention
    attention_audit = audit_attention(problem) if has_word_attention else None
    method_audits["random"] = _evaluate_method(
        problem, random_importances, removal_effects, rationale_masks, random_importances_by_seed
    )
    return Audit(
        outcome=problem.outcome.name,
        beats_baseline=metadata.backtest.outcomes[problem.outcome.name].beats_baseline,
        rows=len(rows),
        rows_in_passages=max(passage_row_counts),
        unit="probability" if is_label_outcome(problem) else "score",
        seeds="models" if other_models else "networks" if seed_problems else None,
        attention=attention_audit,
        methods=method_audits,
    )


def _list_methods(models: Sequence[FittedModel], requested: Sequence[MethodName]) -> list[MethodName]:
    """Return the `requested` or default methods that all of `models` support."""
    defaults = _GRADIENT_FREE_METHODS if models[0].rationale_extractor else _DEFAULT_METHODS
    if not requested:
        return [method for method in defaults if all(supports_method(model, method) for model in models)]
    resolved = (reduce(lambda name, model: resolve_method(model, name), models, method) for method in requested)
    return list(dict.fromkeys(resolved))


def _sample_rows(model: FittedModel, table: Table, config: AuditConfig) -> tuple[InputRows, list[Bools]]:
    """Return the sample and any rationale masks. A mask covers the first text's words, the row's first parts."""
    rows, column = model.extract_rows(table), model.metadata.roles.text[0]
    spans_by_row = parse_rationale_spans(table, config.rationale, column) if config.rationale else []
    row_indices = _sample_row_indices(rows, column, spans_by_row, config)
    if not len(row_indices):
        code = "audit.no_annotated_rows" if spans_by_row else "audit.no_rows"
        raise InputError(Message(code, source=table.name, min_word_count=MIN_WORD_COUNT, column=column))
    rationale_masks = [
        compute_rationale_mask(_list_word_spans(rows.inputs[column][index]), spans_by_row[index])
        for index in (row_indices.tolist() if spans_by_row else ())
    ]
    return rows.take(row_indices), rationale_masks


def _sample_row_indices(
    rows: InputRows, column: str, spans_by_row: Sequence[Sequence[CharacterSpan]], config: AuditConfig
) -> Ints:
    """Sample distinct rows that have enough words to rank and, given rationales, an annotated word."""
    row_by_distinct_index: dict[int, int] = {}
    _, distinct_indices = rows.deduplicate_rows()
    for row_index in np.random.default_rng(config.attribution.seed).permutation(len(rows)).tolist():
        if len(row_by_distinct_index) < config.rows and distinct_indices[row_index] not in row_by_distinct_index:
            word_spans = _list_word_spans(rows.inputs[column][row_index])
            if len(word_spans) >= MIN_WORD_COUNT and (
                not spans_by_row or compute_rationale_mask(word_spans, spans_by_row[row_index]).any()
            ):
                row_by_distinct_index[distinct_indices[row_index]] = row_index
    return np.array(sorted(row_by_distinct_index.values()), dtype=int)


def _list_word_spans(text: str) -> list[CharacterSpan]:
    return [(word.start, word.end) for word in split_words(text)]


def _build_seed_problems(problem: AttributionProblem, other_models: Sequence[FittedModel]) -> list[AttributionProblem]:
    """Return the problems that stability compares: whole models if given, else two networks, else none."""
    if other_models:
        other_problems = (
            replace(problem, model=other, outcome=other.get_outcome(problem.outcome.name)) for other in other_models
        )
        return [problem, *other_problems]
    ensemble = problem.model.ensemble
    if not ensemble.has_networks or ensemble.network_scorer.networks.member_count < 2:
        return []
    return [replace(problem, model=replace(problem.model, ensemble=ensemble.select_member(index))) for index in (0, 1)]


def _compute_word_importances(problem: AttributionProblem, method: MethodName) -> tuple[WordImportances, int]:
    """Divide each part's effect equally among its words. Also return the number of rows explained by passages."""
    game, effects = ATTRIBUTION_METHODS[method](problem)
    importances = []
    for parts, ranges, row_effects in zip(game.parts, game.part_ranges, effects, strict=True):
        word_counts = np.array([len(indices) * part.is_word for indices, part in zip(ranges, parts, strict=True)])
        part_importances = np.abs(row_effects) if method == "attention" else row_effects
        importances.append(np.repeat(part_importances / np.maximum(word_counts, 1), word_counts))
    return importances, problem.count_rows_in_passages(game)


def _evaluate_method(
    problem: AttributionProblem,
    importances: WordImportances,
    removal_effects: WordImportances,
    rationale_masks: list[Bools],
    importances_by_seed: Sequence[WordImportances],
) -> MethodAudit:
    comprehensiveness, sufficiency = compute_faithfulness(problem.word_game, importances, get_score_transform(problem))
    # Annotators mark evidence for a label. For any other outcome, a rationale may have either sign.
    relevances = importances if is_label_outcome(problem) else list(map(np.abs, importances))
    auprc, average_precision = _measure_plausibility(relevances, rationale_masks) if rationale_masks else (None, None)
    return MethodAudit(
        comprehensiveness=estimate_mean(comprehensiveness),
        sufficiency=estimate_mean(sufficiency),
        agreement=estimate_clipped_mean(
            np.array([*map(compute_pearson_correlation, importances, removal_effects)]), -1
        ),
        auprc=auprc,
        average_precision=average_precision,
        stability=_measure_stability(importances_by_seed) if importances_by_seed else None,
    )


def _measure_plausibility(importances: WordImportances, rationale_masks: list[Bools]) -> tuple[Estimate, Estimate]:
    """Return the AUPRC and the average precision against the annotated words."""
    areas = np.array(
        [
            compute_precision_recall_areas(mask, row_importances[: len(mask)])
            for mask, row_importances in zip(rationale_masks, importances, strict=True)
        ]
    )
    return estimate_clipped_mean(areas[:, 0], 0), estimate_clipped_mean(areas[:, 1], 0)


def _measure_stability(importances_by_seed: Sequence[WordImportances]) -> Estimate:
    """Estimate the mean rank correlation of a row's words between the first seed and the others."""
    correlations = [
        np.mean([compute_spearman_correlation(first, other) for other in others])
        for first, *others in zip(*importances_by_seed, strict=True)
    ]
    return estimate_clipped_mean(np.array(correlations), -1)
