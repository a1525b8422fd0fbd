"""What the `audit` task returns. Each metric is a mean over rows, and field names are JSON keys."""

from dataclasses import dataclass
from typing import Literal

from adwhy.core.results import Estimate, EvaluationMetric


@dataclass(frozen=True)
class AttentionAudit:
    pearson: EvaluationMetric
    """Of attention with |gradient x input|. The baseline uses untrained networks with the same attention."""
    rank: EvaluationMetric
    """The same with Spearman's correlation."""
    attack: EvaluationMetric
    """The drop in prediction under an adversarial shift of attention. The baseline is a random shift's mean change."""
    flipped: EvaluationMetric | None
    """The share of predicted labels that those shifts change."""
    attack_length: float
    """The norm of each shift."""


@dataclass(frozen=True)
class MethodAudit:
    comprehensiveness: Estimate
    """The drop in prediction when the top words are removed. Higher is better."""
    sufficiency: Estimate
    """The drop when only the top words are kept. Lower is better."""
    agreement: Estimate
    """The correlation of a row's words with their removal effects; for attention, with the absolute effects."""
    auprc: Estimate | None
    average_precision: Estimate | None
    """Like `auprc`, against the annotated words."""
    stability: Estimate | None
    """The rank correlation of a row's words between models of different seeds."""


@dataclass(frozen=True)
class Audit:
    outcome: str
    beats_baseline: bool
    """Whether the model's backtest found any skill to explain."""
    rows: int
    rows_in_passages: int
    """The number of rows that some method could not explain word by word within the budget."""
    unit: Literal["probability", "score"]
    """The unit of comprehensiveness, sufficiency and the attack."""
    seeds: Literal["models", "networks"] | None
    """What stability compares: whole models, or two networks of this one."""
    attention: AttentionAudit | None
    """None for a model without attention over its words."""
    methods: dict[str, MethodAudit]
    """By attribution method, and then for a `random` ranking."""
