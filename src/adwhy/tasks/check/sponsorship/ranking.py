"""Score posts by their text, their image and the author-brand graph, and smooth the scores in time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from adwhy.stats.arrays import Bools, Floats, Ints, factorize_values
from adwhy.stats.splits import build_grouped_folds
from adwhy.tasks.check.folded_text import Span
from adwhy.tasks.check.sponsorship.sentence_model import SentenceFeatures

_FOLD_COUNT = 5
_PRIOR_NEIGHBOR_COUNT = 2.0
"""A mean over a post's neighbors is shrunk toward the mean of all posts by this many."""
_TIME_SCALE_DAYS, _SMOOTHING_WEIGHT = 14.0, 0.5
_IMAGE_PENALTY_PER_FEATURE = 0.5


@dataclass(frozen=True)
class Posts:
    texts: Sequence[str]
    """Without their disclosures."""
    labels: Bools
    """Whether a post is known to be paid."""
    is_training: Bools
    authors: Sequence[str]
    brands: Sequence[str]
    """The empty string is unknown, for both."""
    days: Floats
    """NaN is unknown."""
    image_features: Floats | None = None
    """Shape (post_count, feature_count)."""


@dataclass(frozen=True)
class PostScores:
    logits: Floats
    """The log-odds of being known to be paid. No post's own label enters the models of its text and image."""
    contributions: dict[str, Floats]
    """The part of `logits` that each source gives: `text`, `image` and `graph`."""
    find_top_sentence: Callable[[int], Span]


def score_posts(posts: Posts) -> PostScores:
    author_ids, brand_ids = _assign_group_ids(posts.authors), _assign_group_ids(posts.brands)
    pair_ids = factorize_values(author_ids * (brand_ids.max() + 1) + brand_ids)
    sentences = SentenceFeatures(posts.texts)
    cross_fit = partial(_cross_fit, posts, author_ids)
    text_weights: list[Floats] = []

    def fit_text_model(indices: Ints) -> Floats:
        text_weights.append(sentences.fit_weights(indices, posts.labels[indices].astype(float)))
        return sentences.compute_logits(text_weights[-1])

    features = {"text": [cross_fit(fit_text_model)]}
    if posts.image_features is not None:
        features["image"] = [cross_fit(partial(_fit_image_model, scale(posts.image_features), posts.labels))]
    content_logits = np.sum([columns[0] - columns[0].mean() for columns in features.values()], axis=0)
    signals = [_center_values(posts.labels, posts.is_training), (content_logits, np.ones(len(content_logits)))]
    features["graph"] = [
        _average_neighbors(*signal, partial(_sum_group_neighbors, group_ids))
        for group_ids in (author_ids, brand_ids, pair_ids)
        for signal in signals
    ]
    timeline = Timeline(pair_ids, posts.days)
    features["graph"] += [_average_neighbors(*signal, timeline.sum_neighbors) for signal in signals]
    matrix = scale(np.column_stack([column for columns in features.values() for column in columns]))
    stacker = LogisticRegression().fit(matrix[posts.is_training], posts.labels[posts.is_training])
    terms = np.split(matrix * stacker.coef_, np.cumsum(list(map(len, features.values())))[:-1], axis=1)
    return PostScores(
        timeline.smooth_scores(stacker.decision_function(matrix)),
        {source: columns.sum(axis=1) for source, columns in zip(features, terms, strict=True)},
        partial(sentences.find_top_sentence, weights=np.mean(text_weights, axis=0)),
    )


class Timeline:
    """Each group's posts in order of their days. Two posts are tied by `exp(-gap / 14 days)`."""

    def __init__(self, group_ids: Ints, days: Floats) -> None:
        order = np.lexsort((days, group_ids))
        earlier, later = order[:-1], order[1:]
        decays = np.nan_to_num(np.exp(-np.abs(days[later] - days[earlier]) / _TIME_SCALE_DAYS))
        weights = decays * (group_ids[earlier] == group_ids[later])
        self._links = sparse.csc_array((weights, (later, earlier)), shape=(len(days), len(days)))
        """The ties of consecutive posts. The tie of any other pair is the product of those between them."""
        self._identity = sparse.eye_array(len(days), format="csc")

    def sum_neighbors(self, values: Floats) -> Floats:
        """Return the sum of the other posts' `values`, each times its tie."""
        past, future = (spsolve(self._identity - links, values) for links in (self._links, self._links.T))
        return np.asarray(past + future - 2 * values)

    def smooth_scores(self, scores: Floats) -> Floats:
        """Minimize `|s - scores|² + Σ w (s_i - s_j)²` over consecutive posts, with `w` proportional to their tie."""
        adjacency = _SMOOTHING_WEIGHT * (self._links + self._links.T)
        laplacian = sparse.diags_array(adjacency.sum(axis=1)) - adjacency
        return np.asarray(spsolve(self._identity + laplacian, scores))


def _assign_group_ids(names: Sequence[str]) -> Ints:
    """A post without a name is a group of its own."""
    id_by_name: dict[object, int] = {}
    return np.array(
        [id_by_name.setdefault(name.casefold() or index, len(id_by_name)) for index, name in enumerate(names)]
    )


def _cross_fit(posts: Posts, author_ids: Ints, fit_model: Callable[[Ints], Floats]) -> Floats:
    """Score each training post by a model of other authors, and any other post by the mean of those models."""
    training_indices = np.flatnonzero(posts.is_training)
    duplicate_ids = _assign_group_ids([" ".join(posts.texts[index].split()) for index in training_indices.tolist()])
    folds = build_grouped_folds(duplicate_ids, author_ids[training_indices], _FOLD_COUNT, np.random.default_rng(0))
    logits_by_fold = np.array([fit_model(training_indices[fold.train_indices]) for fold in folds])
    logits: Floats = logits_by_fold.mean(axis=0)
    for fold, fold_logits in zip(folds, logits_by_fold, strict=True):
        logits[training_indices[fold.test_indices]] = fold_logits[training_indices[fold.test_indices]]
    return logits


def _fit_image_model(features: Floats, labels: Bools, indices: Ints) -> Floats:
    if labels[indices].all() or not labels[indices].any():
        return np.zeros(len(features))
    model = LogisticRegression(C=1 / (_IMAGE_PENALTY_PER_FEATURE * features.shape[1]), max_iter=200)
    return np.asarray(model.fit(features[indices], labels[indices]).decision_function(features))


def _center_values(values: Bools, is_known: Bools) -> tuple[Floats, Floats]:
    return values - values[is_known].mean(), is_known.astype(float)


def _sum_group_neighbors(group_ids: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(group_ids, values)[group_ids] - values)


def _average_neighbors(values: Floats, weights: Floats, sum_neighbors: Callable[[Floats], Floats]) -> Floats:
    """Return the weighted mean of the centered `values` of each post's neighbors, shrunk toward zero."""
    return sum_neighbors(weights * values) / (sum_neighbors(weights) + _PRIOR_NEIGHBOR_COUNT)
