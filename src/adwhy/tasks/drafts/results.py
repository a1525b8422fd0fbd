"""Reference ads, and the results of comparing, ranking and editing drafts."""

from dataclasses import dataclass, field

from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message
from adwhy.core.results import Estimate, RowExplanation, TermEffect

RowCells = dict[str, str | float | None]
"""One ad's input and comparison group cells, by column."""


class ReferenceAd(FrozenModel):
    """One ad for one audience. Values on the link scale exclude the intercept of its comparison group."""

    title: str
    """Its first text, else its name, else its media file's name."""
    cells: RowCells
    is_running: bool
    observed_rate: float
    exposure: float
    posterior_effect: float
    """Its effect on the link scale relative to the average ad, given the model and its own counts."""
    posterior_residual: float
    """The part of `posterior_effect` that the model does not predict."""
    posterior_variance: float


class ReferenceAds(FrozenModel):
    """An account's best ads and term effects, against which drafts are compared and edited."""

    outcome: str
    audience_columns: tuple[str, ...]
    """The columns that identify an ad's audience: fields, or else the finest comparison group column."""
    categories_by_column: dict[str, tuple[str, ...]]
    """The values of each audience column and categorical field, most frequent first."""
    ads: tuple[ReferenceAd, ...]
    """The top ads: running ones first, then by the lower bound of the posterior effect."""
    term_effects: tuple[TermEffect, ...] = ()

    def find_best_ad(self, draft: RowCells) -> ReferenceAd:
        """Return the best ad of the draft's audience, or of the most similar audience if that has no ad."""
        audience = {column: draft[column] for column in self.audience_columns if draft.get(column)}
        return max(self.ads, key=lambda ad: [ad.cells[column] == value for column, value in audience.items()])


@dataclass(frozen=True)
class DraftComparison:
    """A draft against the best ad of its audience, both scored for the same audience and comparison group."""

    reference_ad: ReferenceAd
    reference_rate: float
    """The posterior rate of the reference ad in the draft's audience and comparison group."""
    lift: Estimate
    win_probability: float
    """The probability that the draft's true rate is higher."""


@dataclass(frozen=True)
class RankedDraft:
    row_number: int
    """Its position in the user's table, from 1."""
    name: str | None
    explanation: RowExplanation
    comparison: DraftComparison
    is_selected_for_test: bool
    is_saved: bool = False
    """Whether it was saved in the copy editor. Saved drafts are numbered after the table's rows."""
    group_label: str = ""
    """The campaign and ad set that it is scored in; empty for the account average."""


@dataclass(frozen=True)
class PlannedDraft:
    row_number: int
    """Its position in the user's table, from 1."""
    title: str
    probability_best: float
    """The prior probability that its true rate is the highest in its test."""


@dataclass(frozen=True)
class PlannedTest:
    """An A/B test of some drafts against a control, in one audience."""

    audience: str
    control: str | None
    """The title of the audience's best ad. None where that is unknown, and taken to equal the average draft."""
    drafts: tuple[PlannedDraft, ...]
    expected_gain: float | None
    """The expected lift over the control of the ad that is chosen after the test. None for a model of pairs."""
    lift: float
    """The lift of one ad over all others that the test detects with 80% power."""
    base_rate: float | None
    planned_size: int | None = None
    """In `unit`, over all ads, as `abtest` takes it. None without `base_rate`."""
    unit: str = "impressions"
    days: int | None = None
    """The shortest duration that averages out daily noise. None if the model saw no daily rows."""
    spend: float | None = None


@dataclass(frozen=True)
class DraftRanking:
    """The result of the `drafts` task. Without a model, it has only `unscored_drafts`."""

    reference_ads: ReferenceAds | None = field(default=None, repr=False)
    past_ads: tuple[ReferenceAd, ...] = field(default=(), repr=False)
    """All of the account's ads, in the order of `reference_ads.ads`."""
    drafts: tuple[RankedDraft, ...] = ()
    """Those with the highest lift, those selected for a test, and the saved ones, in descending order of lift."""
    next_test: PlannedTest | None = None
    draft_count: int = 0
    unscored_drafts: tuple[str, ...] = ()
    """The joined cells of each saved draft that the model cannot score."""
    notice: Message | None = None
    """A problem with the table of drafts."""


@dataclass(frozen=True)
class Edit:
    """One change to one text of a draft."""

    column: str
    text: str
    """The whole text after the change."""
    removed: str
    added: str
    source: str | None
    """The account's own text that `added` is taken from."""
    effect: float = 0.0
    """The score after the edit minus the score before it."""
