"""Compare many drafts, each with the best ad of its audience."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from adwhy.models.fitted_model import FittedModel
from adwhy.tasks.drafts.duplicate_ads import is_duplicate_ad
from adwhy.tasks.drafts.experiment_planning import Candidate
from adwhy.tasks.drafts.reference_ads import build_reference_row, compare_with_reference, get_rate_outcome, score_ads
from adwhy.tasks.drafts.results import DraftComparison, ReferenceAds, RowCells

_Result = TypeVar("_Result")


def compare_with_best_ads(
    model: FittedModel, reference_ads: ReferenceAds, rows: Sequence[RowCells]
) -> tuple[list[DraftComparison], list[Candidate]]:
    """Compare each row with the best ad of its audience, and return as candidates those that differ from it."""
    roles, audience_columns = model.metadata.roles, reference_ads.audience_columns
    audiences = [tuple(map(row.get, audience_columns)) for row in rows]
    row_by_audience = dict(zip(audiences, rows, strict=True))
    best_ad_by_audience = {audience: reference_ads.find_best_ad(row) for audience, row in row_by_audience.items()}
    pairs = [(best_ad_by_audience[audience], row) for audience, row in zip(audiences, rows, strict=True)]
    is_duplicate = [is_duplicate_ad(roles, audience_columns, row, best_ad.cells) for best_ad, row in pairs]
    reference_rows = [build_reference_row(model, reference_ads, best_ad, row) for best_ad, row in pairs]
    scores, reference_scores = (map_batches(partial(score_ads, model), ads) for ads in (rows, reference_rows))
    comparisons = [
        compare_with_reference(model, scores[index], best_ad, reference_scores[index], is_duplicate=is_duplicate[index])
        for index, (best_ad, _) in enumerate(pairs)
    ]
    candidates = [
        Candidate.from_comparison(get_rate_outcome(model), index, row, comparisons[index])
        for index, row in enumerate(rows)
        if not is_duplicate[index]
    ]
    return comparisons, candidates


def map_batches(function: Callable[[list[RowCells]], Iterable[_Result]], rows: Sequence[RowCells]) -> list[_Result]:
    """Call `function` on each batch of rows with the same columns, and return the results in the order of `rows`.

    In one table, a row without a comparison group column would get a blank cell, which names another group.
    """
    indices_by_columns = defaultdict(list)
    for index, row in enumerate(rows):
        indices_by_columns[frozenset(row)].append(index)
    results: dict[int, _Result] = {}
    for indices in indices_by_columns.values():
        results.update(zip(indices, function([rows[index] for index in indices]), strict=True))
    return [results[index] for index in range(len(rows))]
