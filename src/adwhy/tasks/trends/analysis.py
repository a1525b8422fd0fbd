"""Run the three analyses of `trends`. SciPy and the backbone are imported only where a table needs them."""

from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import polars as pl

from adwhy.data.appeals import AppealLexicon, load_lexicon
from adwhy.tasks.trends import frames
from adwhy.tasks.trends.appeals import AppealAssignment, assign_appeals
from adwhy.tasks.trends.config import ContextMethod, TrendsConfig
from adwhy.tasks.trends.drift.associations import apply_embedding_tests, estimate_pair_changes, select_associations
from adwhy.tasks.trends.drift.facts import Facts, build_facts
from adwhy.tasks.trends.observations import EPOCH, Observations
from adwhy.tasks.trends.results import Association, Drift, Period, RisingTerm, TrendSummary
from adwhy.tasks.trends.themes import ThemeSet, compute_theme_trends

if TYPE_CHECKING:
    from adwhy.tasks.trends.drift.analysis import EmbeddedGraph


@dataclass(frozen=True)
class TrendAnalysis:
    """The summary, with what the other output files need."""

    summary: TrendSummary
    lexicon: AppealLexicon
    appeals: AppealAssignment | None
    embedded_graph: "EmbeddedGraph | None"

    def build_theme_frame(self) -> pl.DataFrame:
        return frames.build_theme_frame(self.summary)

    def build_term_frame(self) -> pl.DataFrame:
        return frames.build_term_frame(self.summary)

    def build_association_frame(self) -> pl.DataFrame:
        return frames.build_association_frame(self.summary)

    def build_embedding_frame(self) -> pl.DataFrame:
        if self.embedded_graph:
            return self.embedded_graph.to_frame()
        return pl.DataFrame(
            schema={"dimension": pl.String, "entity": pl.String, "last_day": pl.Date, "embedding_sd": pl.Float32}
        )

    def format_lexicon(self) -> str:
        classifier = self.appeals.classifier if self.appeals else None
        return self.lexicon.format_toml(classifier.suggest_terms() if classifier else {})


def analyze_trends(observations: Observations, config: TrendsConfig) -> TrendAnalysis:
    lexicon, texts = load_lexicon(config.lexicon), observations.texts
    theme_sets = [ThemeSet.from_values(name, values) for name, values in observations.tags.items()]
    appeals = None
    rising_terms: tuple[RisingTerm, ...] = ()
    values_by_dimension = dict(observations.tags)
    if texts is not None:
        appeals = assign_appeals(observations, texts, lexicon, config.encoder)
        theme_sets += [item for item in appeals.theme_sets if item.dimension not in observations.tags]
        rising_terms = _explain_rising_terms(observations, texts, config.context_method)
        values_by_dimension = {"Appeal": lexicon.tag_texts(texts)["Appeal"], **values_by_dimension}
    if observations.campaigns is not None:
        values_by_dimension.setdefault("campaign", observations.campaigns)
    facts = build_facts(observations, values_by_dimension)
    associations, drift, embedded_graph = _analyze_drift(observations, facts, config) if facts else ((), None, None)
    first_day, middle_day, end_day = (EPOCH + timedelta(int(day)) for day in observations.periods.bounds[-3:])
    summary = TrendSummary(
        Period(first_day, middle_day - timedelta(1)),
        Period(middle_day, end_day - timedelta(1)),
        observations.periods.has_last_year,
        observations.volume_name,
        compute_theme_trends(observations, theme_sets),
        appeals.coverage if appeals else None,
        rising_terms,
        observations.volume_name if observations.weighs_texts_by_volume else "texts",
        facts.volume_name if facts else None,
        associations,
        drift,
    )
    return TrendAnalysis(summary, lexicon, appeals, embedded_graph)


def _explain_rising_terms(
    observations: Observations, texts: pl.Series, method: ContextMethod
) -> tuple[RisingTerm, ...]:
    from adwhy.tasks.trends.rising.analysis import explain_rising_terms
    from adwhy.tasks.trends.rising.corpus import build_corpus

    corpus = build_corpus(observations, texts)
    return explain_rising_terms(corpus, method) if corpus else ()


def _analyze_drift(
    observations: Observations, facts: Facts, config: TrendsConfig
) -> "tuple[tuple[Association, ...], Drift | None, EmbeddedGraph | None]":
    pairs, drift, embedded_graph = estimate_pair_changes(observations, facts), None, None
    if config.embeddings or config.association_method == "embeddings":
        from adwhy.tasks.trends.drift.analysis import embed_facts, summarize_drift

        if embedded_graph := embed_facts(observations, facts, config.seed):
            drift = summarize_drift(embedded_graph, config.seed)
            if config.association_method == "embeddings":
                pairs = apply_embedding_tests(pairs, *embedded_graph.states[-2:])
    return select_associations(pairs, facts), drift, embedded_graph
