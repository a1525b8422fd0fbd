"""Drafts: comparison with the best existing ads, ranking, plans of tests, and suggested edits."""

from adwhy.tasks.drafts.comparison import compare_with_best_ads
from adwhy.tasks.drafts.draft_cells import parse_drafts
from adwhy.tasks.drafts.draft_similarity import compute_relative_covariance, weigh_draft_features
from adwhy.tasks.drafts.edit_suggestions import EditSuggester, extract_field_names
from adwhy.tasks.drafts.experiment_planning import (
    Candidate,
    PlanOptions,
    get_planned_outcome,
    plan_tests,
)
from adwhy.tasks.drafts.modifiers import (
    CATEGORY_BY_MODIFIER,
    DETERMINERS,
    is_content_word,
    is_known_noun,
    is_known_opener,
    is_person_noun,
    is_product_noun,
)
from adwhy.tasks.drafts.protected_spans import ProperName, SpanKind, extract_proper_names, find_cue_spans, has_cue
from adwhy.tasks.drafts.reference_ads import (
    build_draft_table,
    build_reference_ads,
    find_audience_columns,
    get_rate_outcome,
    rank_past_ads,
    score_ads,
    to_row_cells,
)
from adwhy.tasks.drafts.results import Edit, PlannedTest, ReferenceAd, ReferenceAds, RowCells
from adwhy.tasks.drafts.sentences import CaseStyle, Clause, Sentence, apply_case_style, is_cased, split_sentences
from adwhy.tasks.drafts.wording import describe_test_size

__all__ = [
    "CATEGORY_BY_MODIFIER",
    "DETERMINERS",
    "Candidate",
    "CaseStyle",
    "Clause",
    "Edit",
    "EditSuggester",
    "PlanOptions",
    "PlannedTest",
    "ProperName",
    "ReferenceAd",
    "ReferenceAds",
    "RowCells",
    "Sentence",
    "SpanKind",
    "apply_case_style",
    "build_draft_table",
    "build_reference_ads",
    "compare_with_best_ads",
    "compute_relative_covariance",
    "describe_test_size",
    "extract_field_names",
    "extract_proper_names",
    "find_audience_columns",
    "find_cue_spans",
    "get_planned_outcome",
    "get_rate_outcome",
    "has_cue",
    "is_cased",
    "is_content_word",
    "is_known_noun",
    "is_known_opener",
    "is_person_noun",
    "is_product_noun",
    "parse_drafts",
    "plan_tests",
    "rank_past_ads",
    "score_ads",
    "split_sentences",
    "to_row_cells",
    "weigh_draft_features",
]
