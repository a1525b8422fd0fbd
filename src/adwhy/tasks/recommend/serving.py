"""Build each user's list, its reasons and the audience segments."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.data.event_log import EventLog
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend.catalog import Catalog, find_item_indices
from adwhy.tasks.recommend.config import ListConfig
from adwhy.tasks.recommend.duplicates import demote_duplicates, group_duplicates
from adwhy.tasks.recommend.exposure import ExposureController, find_popular_items, merge_lists
from adwhy.tasks.recommend.interests import compute_memberships
from adwhy.tasks.recommend.long_tail import RESCORED_CANDIDATE_COUNT, rescore_candidates
from adwhy.tasks.recommend.model import FittedRecommender
from adwhy.tasks.recommend.reasons import find_reasons
from adwhy.tasks.recommend.results import ListSummary, Segment
from adwhy.tasks.recommend.scorers import Candidates, PopularityScorer, Scorer, concatenate_candidates, map_batches
from adwhy.tasks.recommend.sequences import Queries, Sequences

_SEGMENT_ITEM_COUNT = 20
_REASON_SEPARATOR = " | "


@dataclass(frozen=True)
class RecommendationResult:
    model: FittedRecommender
    """Without the catalog's new items."""
    lists: ListSummary
    table: pl.DataFrame
    members: pl.DataFrame


@dataclass(frozen=True)
class ListBuilder:
    """Scores candidates within each of some groups of items, so that a limit on one group can be met from another."""

    model: FittedRecommender
    item_groups: list[Bools]
    config: ListConfig
    rating_users: Ints | None = None
    """Each user's index in the rating model."""

    @cached_property
    def strength(self) -> float:
        return self.model.summary.long_tail.strength if self.model.summary.long_tail else 0.0

    @cached_property
    def duplicate_groups(self) -> Ints:
        return group_duplicates(self.model.item_names)

    @cached_property
    def items_per_product(self) -> float:
        return len(self.duplicate_groups) / int(self.duplicate_groups.max() + 1)

    @cached_property
    def candidate_count(self) -> int:
        count = RESCORED_CANDIDATE_COUNT if self.strength else self.model.parameters.candidate_count
        multiple = min(round(2 * self.items_per_product), 20) if self.config.min_rating is None else 20
        return max(min(max(count, multiple * self.config.count), self.model.graph.item_count), self.config.count)

    def rank_groups(self, queries: Queries) -> list[Candidates]:
        """Return each group's best items for each query. Queries without history get what is popular now."""
        order = np.argsort(queries.lengths, kind="stable")  # Similar lengths waste less padding.
        empty_count = int((queries.lengths == 0).sum())
        graph = self.model.graph
        scorer = self.model.parameters.build_scorer(self.model.summary.method, graph)
        batches = self._rank_queries(PopularityScorer(graph), queries.take(order[:empty_count]))
        batches += self._rank_queries(scorer, queries.take(order[empty_count:]))
        groups, inverse_order = map(concatenate_candidates, zip(*batches, strict=True)), np.argsort(order)
        return [Candidates(items[inverse_order], scores[inverse_order]) for items, scores in groups]

    def _rank_queries(self, scorer: Scorer, queries: Queries) -> list[list[Candidates]]:
        def rank_batch(batch: Queries) -> list[Candidates]:
            items = np.hstack([scorer.retrieve_items(batch, self.candidate_count, group) for group in self.item_groups])
            if self.config.min_rating is not None and self.model.rating_model and self.rating_users is not None:
                ratings = self.model.rating_model.predict_ratings(self.rating_users[batch.users, None], items)
                items = np.where(ratings >= self.config.min_rating, items, -1)
            candidates = scorer.score_items(batch, items)
            if self.strength:
                candidates = rescore_candidates(candidates, scorer.graph.counts, self.strength)
            if self.items_per_product > 1:
                candidates = demote_duplicates(candidates, self.duplicate_groups, batch)
            parts = zip(*(np.hsplit(array, len(self.item_groups)) for array in candidates), strict=True)
            return [Candidates(*part).select_top(self.config.count) for part in parts]

        return map_batches(rank_batch, queries, self.candidate_count)


def recommend_items(
    fitted_model: FittedRecommender,
    log: EventLog,
    catalog: Catalog,
    config: ListConfig,
    audience_ids: pl.Series | None = None,
    controller: ExposureController | None = None,
) -> RecommendationResult:
    """Recommend to `audience_ids`, by default the log's users. `controller` carries an exposure limit across calls."""
    model = fitted_model.add_catalog(catalog)
    user_ids, queries = build_audience_queries(model, log, audience_ids)
    is_offered = catalog.find_offered(model.item_ids)
    is_popular = np.zeros(len(is_offered), dtype=bool)
    is_popular[is_offered] = find_popular_items(_get_observed_popularity(model, fitted_model)[is_offered])
    rating_users = None
    if model.rating_model:
        rating_users = np.full(queries.sequences.user_count, -1)
        rating_users[queries.users] = model.find_rating_users(user_ids)
    if config.max_popular_share is None:
        [lists] = ListBuilder(model, [is_offered], config, rating_users).rank_groups(queries)
    else:
        popular, tail = ListBuilder(model, [is_popular, is_offered & ~is_popular], config, rating_users).rank_groups(
            queries
        )
        controller = controller or ExposureController(config.max_popular_share)
        lists = merge_lists(popular, tail, controller.choose_popular_counts(popular, tail))
    query_indices, columns = np.nonzero(lists.items >= 0)
    items = lists.items[query_indices, columns]
    table = pl.DataFrame(
        {
            "user": user_ids[query_indices],
            "item": model.item_ids[items],
            "rank": columns + 1,
            "score": lists.scores[query_indices, columns],
        }
    )
    if not model.item_names.equals(model.item_ids):
        table = table.with_columns(item_name=model.item_names[items])
    table = table.hstack(_describe_reasons(model, find_reasons(model, queries, lists.items)[query_indices, columns]))
    if model.rating_model and rating_users is not None:
        ratings = model.rating_model.predict_ratings(rating_users[queries.users[query_indices]], items)
        table = table.with_columns(predicted_rating=ratings.round(3))
    members, segments = _build_segments(model, queries, user_ids, is_offered)
    summary = ListSummary(
        user_count=len(queries),
        new_user_count=(queries.lengths == 0).sum(),
        new_item_count=len(model.item_ids) - len(fitted_model.item_ids),
        recommended_item_count=int(np.count_nonzero(np.bincount(items))),
        popular_share=is_popular[items].sum() / max(len(items), 1),
        segments=segments,
    )
    return RecommendationResult(fitted_model, summary, table, members)


def build_audience_queries(
    model: FittedRecommender, log: EventLog, audience_ids: pl.Series | None
) -> tuple[pl.Series, Queries]:
    sequences = Sequences.from_log(log, find_item_indices(log.item_ids, model.item_ids), len(model.item_ids))
    if audience_ids is None:
        return log.user_ids, sequences.build_final_queries(np.arange(sequences.user_count))
    users = find_item_indices(audience_ids, log.user_ids)
    users = np.where(users >= 0, users, sequences.user_count + np.arange(len(users)))
    return audience_ids, replace(sequences, user_count=sequences.user_count + len(users)).build_final_queries(users)


def _get_observed_popularity(model: FittedRecommender, fitted_model: FittedRecommender) -> Floats:
    """A new item borrows its neighbors' popularity for scoring, but is never itself a popular item."""
    return np.pad(fitted_model.graph.current_popularity, (0, len(model.item_ids) - len(fitted_model.item_ids)))


def _describe_reasons(model: FittedRecommender, reasons: Ints) -> pl.DataFrame:
    """`reasons` holds each recommendation's past items, strongest first and padded with -1."""
    indices = pl.DataFrame(reasons, orient="row").select(pl.when(pl.all() >= 0).then(pl.all()))
    names = pl.DataFrame({column.name: model.item_names.gather(column) for column in indices})
    interests = pl.Series(model.summary.interest_names, dtype=pl.String)[model.item_interests]
    because = pl.when(pl.first().is_not_null()).then(
        pl.concat_str(pl.all(), separator=_REASON_SEPARATOR, ignore_nulls=True)
    )
    return names.select(interest=interests.gather(indices.to_series()), because=because)


def _build_segments(
    model: FittedRecommender, queries: Queries, user_ids: pl.Series, is_offered: Bools
) -> tuple[pl.DataFrame, tuple[Segment, ...]]:
    query_indices, interests, weights = compute_memberships(queries, model.item_interests)
    names = pl.Series(model.summary.interest_names)
    order = np.lexsort((-weights, interests))
    members = pl.DataFrame({"segment": names[interests], "user": user_ids[query_indices], "weight": weights.round(3)})[
        order
    ]
    ranked_items = np.argsort(-model.graph.current_popularity, kind="stable")
    segments = []
    for interest, name in enumerate(names):
        items = ranked_items[((model.item_interests == interest) & is_offered)[ranked_items]][:_SEGMENT_ITEM_COUNT]
        user_count = int((interests == interest).sum())
        segments.append(
            Segment(
                name=name,
                user_count=user_count,
                item_ids=tuple(model.item_ids[items]),
                item_names=tuple(model.item_names[items]),
            )
        )
    return members, tuple(segments)
