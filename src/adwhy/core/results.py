"""Result types that several tasks share. Their field names are JSON keys and public attributes."""

from dataclasses import dataclass, field
from datetime import date
from statistics import NormalDist
from typing import Literal

CONFIDENCE_LEVEL = 0.9
"""The coverage of every interval."""
NORMAL_QUANTILE = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2)
"""The half-width of such an interval, in standard deviations."""


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its 90% interval, whose bounds are None where the data is insufficient."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class EvaluationMetric:
    """One metric of the model with its interval, and the same metric of the baseline."""

    value: float
    low: float | None
    high: float | None
    baseline: float

    @classmethod
    def from_estimate(cls, estimate: Estimate, baseline: float) -> "EvaluationMetric":
        return cls(estimate.value, estimate.low, estimate.high, baseline)


@dataclass(frozen=True)
class CalibrationBin:
    """One quantile bin of held-out predictions, and the outcome observed in it."""

    predicted: float
    observed: Estimate
    ads: int


@dataclass(frozen=True)
class OutcomeEvaluation:
    """The metrics of one outcome."""

    creatives: int
    beats_baseline: bool
    p_value: float
    """Under the null hypothesis that the scores are uninformative."""
    metrics: dict[str, EvaluationMetric]
    calibration: tuple[CalibrationBin, ...] = ()
    """For a rate, as lifts over the comparison group's rate; for a forecast, as stop probabilities."""


@dataclass(frozen=True)
class Evaluation:
    """Evaluations by outcome, the model's main outcome first."""

    outcomes: dict[str, OutcomeEvaluation]
    seen: int = field(default=0, kw_only=True)
    """The number of evaluated creatives that were in the training set. With any, the backtest must pass too."""
    left_out: int = field(default=0, kw_only=True)
    """The number of training creatives that were excluded from the evaluation."""

    @property
    def beats_baseline(self) -> bool:
        return next(iter(self.outcomes.values())).beats_baseline

    @property
    def metrics(self) -> dict[str, EvaluationMetric]:
        return next(iter(self.outcomes.values())).metrics


@dataclass(frozen=True)
class PriorContribution:
    """What a prior adds to one outcome."""

    weight: float
    """The factor of the prior's effects. Zero means that the prior is not used."""
    own_weight: float
    """The factor of the effects that the account's own ads teach."""
    relevance: float
    """The probability that the prior predicts this account's outcomes at all."""
    skill_share: float | None
    """The fraction of the backtest's skill that is lost without the prior; None if there is no skill."""
    seen: int
    """The number of creatives that the prior was trained on. They neither weight it nor test it."""
    metrics_without: dict[str, EvaluationMetric]
    """The backtest's metrics without the prior."""


@dataclass(frozen=True)
class Backtest(Evaluation):
    """The evaluation on held-out creatives that every fit runs."""

    split: Literal["time", "grouped"]
    folds: int
    tested_from: date | None
    """The launch day of the first creative tested, when the split goes by time."""
    creatives: int
    """The size of the final model's training set."""
    shrinkage: dict[str, float]
    """By outcome, the factor by which effects are multiplied."""
    prior: dict[str, PriorContribution] = field(default_factory=dict, kw_only=True)
    """By outcome, if the fit had a prior."""
    accounts: dict[str, OutcomeEvaluation] = field(default_factory=dict, kw_only=True)
    """The main outcome by account, if the fit had several."""
    is_pretrained: bool = field(default=False, kw_only=True)
    """Whether this is the shipped model, which has seen none of the user's data."""


@dataclass(frozen=True)
class Part:
    """A word, a region of an image, a frame of a video, or a field of one row."""

    column: str
    text: str
    start: int | None = None
    end: int | None = None
    """With `start`, a word's code points in the cell as typed."""
    box: tuple[int, int, int, int] | None = None
    """A region's left, top, right and bottom, in the upright original's pixels."""
    second: float | None = None
    """A frame's timestamp."""
    words: str | None = None
    """The words in a region, if the model reads them."""

    @property
    def is_word(self) -> bool:
        return self.start is not None

    @property
    def is_field(self) -> bool:
        return self.start is None and self.box is None and self.second is None


@dataclass(frozen=True, kw_only=True)
class PartEffect(Part):
    effect: float
    """The score minus the score with this part masked, or another attribution method's estimate of that."""
    attention: float | None = None
    """A word's share of the attention within its text, or a frame's within its video. None without networks."""


@dataclass(frozen=True)
class InputEffect:
    """The effect of a whole text, image or video, or of all fields together."""

    name: str
    effect: float
    share: float
    """The absolute effect, as a fraction of the sum over the row's inputs."""
    attention: float


@dataclass(frozen=True)
class MediaPreview:
    """Thumbnails of a media file."""

    name: str
    size: tuple[int, int]
    """Width and height of the upright original."""
    pictures: tuple[bytes, ...] = field(repr=False)
    """Small JPEGs: the image, or one for each frame among the row's parts."""


@dataclass(frozen=True)
class InputImportance:
    """The importance of an input, or of an interval of a video, across a table."""

    name: str
    size: float
    """The mean absolute effect of masking the input, or one frame of the interval."""
    share: float
    """`size` as a fraction of the sum over all inputs or intervals."""
    attention: float


@dataclass(frozen=True)
class RowExplanation:
    score: float
    prediction: dict[str, float | str]
    """The columns that `predict` gives for the explained outcome."""
    texts: dict[str, str]
    parts: tuple[PartEffect, ...]
    inputs: tuple[InputEffect, ...] = ()
    """The inputs that the row has, if the model has attention over inputs."""
    previews: dict[str, MediaPreview] = field(default_factory=dict)
    """By column."""
    method: str = field(default="removal", kw_only=True)
    """The attribution method of the parts' effects."""


@dataclass(frozen=True)
class TermEffect:
    """A word or phrase that helps or hurts across a table."""

    term: str
    effect: float
    """Its mean removal effect."""
    ads: int
    """The number of distinct explained ads that contain the term."""
    past_ads: int
    """The number of training texts that contain the term, in any audience."""
    audience: str | None = None
    """The field value that this holds for, or None for every audience."""
    field: str | None = None
    label: str | None = None
    """The label whose score the effect is on."""


@dataclass(frozen=True)
class Explanation:
    outcome: str
    rows: tuple[RowExplanation, ...]
    advice: tuple[TermEffect, ...]
    """Strongest first. Empty unless the backtest beat the baseline."""
    beats_baseline: bool
    randomised: bool
    inputs: tuple[InputImportance, ...] = field(default=(), kw_only=True)
    seconds: tuple[InputImportance, ...] = field(default=(), kw_only=True)
    method: str = field(default="removal", kw_only=True)
    """The method of the parts' effects. Input effects use removal, as do term effects unless it is one-pass."""
    agreement: float | None = field(default=None, kw_only=True)
    """The mean correlation of one-pass estimates with removal on a sample of the rows, if that was measured."""
