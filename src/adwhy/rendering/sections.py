"""What a task contributes to the report, and the helpers that report sections share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl
from markupsafe import Markup

from adwhy.core.messages import translate
from adwhy.core.results import CalibrationBin, TermEffect
from adwhy.rendering.pages import render_template
from adwhy.rendering.view import Text

_MIN_EFFECT_SCALE = 0.25
_NOTICES_PATTERN = re.compile(r'(\s*<p class="gap">[^<]*</p>)+\s*')


class SummaryLine(NamedTuple):
    kind: str
    """Selects the icon and color: an action, `budget`, `test`, `words`, `good`, `alert` or `note`."""
    text: Text


@dataclass(frozen=True)
class TrustCard:
    """How well one prediction did in its backtest."""

    title: Text
    beats_baseline: bool | None
    """None if it was not backtested."""
    paragraphs: Sequence[Text]
    calibration_bins: Sequence[CalibrationBin] = ()
    has_relative_values: bool = False
    """Whether the bins hold relative changes rather than probabilities."""
    verdict: Text | None = None
    """Replaces the default label of `beats_baseline`, whose baseline is the average."""


class SectionTable(NamedTuple):
    """A sheet of the report's workbook. An empty one is left out."""

    title: Text
    frame: pl.DataFrame


@dataclass(frozen=True)
class Section:
    """One task's content in the report. Every part is optional."""

    body: Markup = field(default_factory=Markup)
    """Shown under the task's `section_title`. `pages.render_view` makes one from a view."""
    recommendations: Sequence[SummaryLine] = ()
    """Lines for "What to do this week"."""
    data_checks: Sequence[SummaryLine] = ()
    """Lines about the input files, shown below the recommendations."""
    header: Markup = field(default_factory=Markup)
    """Shown above the first section."""
    trust_introduction: Markup = field(default_factory=Markup)
    trust_cards: Sequence[TrustCard] = ()
    """Cards for "How far to trust this", between its introduction and its footnotes."""
    trust_footnotes: Sequence[Text] = ()
    findings: Sequence[SummaryLine] = ()
    """Lines for "What happened, and why", which opens the report."""
    tables: Sequence[SectionTable] = ()

    @property
    def has_only_notices(self) -> bool:
        """Whether `body` says why content is missing, and nothing else."""
        return bool(_NOTICES_PATTERN.fullmatch(self.body))


def join_sentences(*sentences: Text | None) -> str:
    """Join the non-empty sentences with the current language's separator."""
    return translate("core.separator_sentence").join(map(str, filter(None, sentences)))


def render_notice(*sentences: Text | None) -> Markup:
    """Render the box that says why content is missing."""
    return Markup('<p class="gap">{}</p>').format(join_sentences(*sentences))


def render_section_template(template_name: str, **variables: Any) -> Markup:
    """Render a template that may call `join_sentences`, `render_notice` and `SummaryLine`."""
    helpers = {"join_sentences": join_sentences, "render_notice": render_notice, "SummaryLine": SummaryLine}
    return Markup(render_template(template_name, **helpers, **variables))


def compute_term_effect_scale(term_effects: Sequence[TermEffect]) -> float:
    """Return the effect that is drawn at full intensity. Its lower bound keeps negligible effects faint."""
    return max([_MIN_EFFECT_SCALE, *(abs(term_effect.effect) for term_effect in term_effects)])
