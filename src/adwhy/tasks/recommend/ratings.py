"""Predict ratings, and backtest them by how mainstream each user is."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.linalg import lsqr

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.event_log import EventLog
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend.accuracy import split_quarters
from adwhy.tasks.recommend.results import RatingAccuracy, RatingBacktest
from adwhy.tasks.recommend.terms import build_tfidf_matrix, index_terms, list_words

_SHRINKAGE, _BIAS_ITERATION_COUNT = 5.0, 10
_STACKING_PENALTY, _SENTIMENT_FOLD_COUNT = 3.0, 5
_MIN_TEST_RATING_COUNT, _MAX_REVIEW_COUNT = 20, 100_000


@dataclass(frozen=True)
class Ratings:
    """Rated events in time order."""

    users: Ints
    items: Ints
    values: Floats
    reviews: list[list[str]]
    """Each review's words."""
    user_count: int
    item_count: int

    def take(self, mask: Bools) -> Self:
        reviews = [self.reviews[row] for row in np.flatnonzero(mask)]
        return replace(self, users=self.users[mask], items=self.items[mask], values=self.values[mask], reviews=reviews)

    def find_last_ratings(self) -> Bools:
        """Mark the last rating of each user who has an earlier one."""
        users = pl.Series(self.users)
        return (users.is_last_distinct() & ~users.is_first_distinct()).to_numpy()

    @cached_property
    def sides(self) -> tuple[tuple[Ints, int], tuple[Ints, int]]:
        """Each rating's user with the user count, and its item with the item count."""
        return (self.users, self.user_count), (self.items, self.item_count)


class RatingModel(NamedTuple):
    """A rating is the dot product of its user's and its item's vectors, whose first two entries carry the biases."""

    user_vectors: Floats
    item_vectors: Floats
    bounds: Floats
    """The lowest, mean and highest rating. The product is added to the mean."""

    @classmethod
    def from_biases(cls, ratings: Ratings, user_biases: Floats, item_biases: Floats) -> Self:
        bounds = np.array([ratings.values.min(), ratings.values.mean(), ratings.values.max()])
        user_vectors = np.column_stack([user_biases, np.ones(len(user_biases))])
        return cls(user_vectors, np.column_stack([np.ones(len(item_biases)), item_biases]), bounds)

    def predict_ratings(self, users: Ints, items: Ints) -> Floats:
        """The arguments broadcast. An index of -1 means an unknown user or item, which counts as average."""
        user_vectors = np.where((users >= 0)[..., None], self.user_vectors[users], self.user_vectors.mean(axis=0))
        item_vectors = np.where((items >= 0)[..., None], self.item_vectors[items], self.item_vectors.mean(axis=0))
        low, mean, high = self.bounds
        return np.asarray(np.clip(mean + (user_vectors * item_vectors).sum(axis=-1), low, high))


def hash_user_ids(user_ids: pl.Series) -> Ints:
    """Return 64-bit keys, by which a saved model finds a user's vector without holding the ID."""
    digests = b"".join(hashlib.blake2b(user_id.encode(), digest_size=8).digest() for user_id in user_ids)
    return np.frombuffer(digests, dtype="<i8")


def read_ratings(log: EventLog, rating_column: str, review_columns: tuple[str, ...]) -> Ratings:
    values = log.table.parse_numbers(rating_column)
    rows = values.is_not_null().arg_true().to_numpy()
    texts = [log.table.get_texts(column)[rows[-_MAX_REVIEW_COUNT:]] for column in review_columns]
    reviews = [list_words(". ".join(filter(None, parts))) for parts in zip(*texts, strict=True)]
    ratings = Ratings(
        log.user_indices[rows],
        log.item_indices[rows],
        values.to_numpy()[rows],
        [[]] * (len(rows) - len(reviews)) + reviews,
        len(log.user_ids),
        len(log.item_ids),
    )
    if (count := int(ratings.find_last_ratings().sum())) < _MIN_TEST_RATING_COUNT:
        parameters = {"source": log.table.name, "count": count, "min_count": _MIN_TEST_RATING_COUNT}
        raise InsufficientDataError(Message("recommend.too_few_ratings", **parameters))
    return ratings


def fit_rating_model(ratings: Ratings, seed: int) -> tuple[RatingModel, RatingBacktest]:
    """Backtest the methods on each user's last rating, whose review is withheld too, and refit the best on all."""
    is_test = ratings.find_last_ratings()
    training, test = ratings.take(~is_test), ratings.take(is_test)
    models = fit_rating_methods(training, seed)
    accuracies = tuple(measure_ratings(method, model, training, test) for method, model in models.items())
    method = min(accuracies, key=lambda accuracy: accuracy.rmse).method
    backtest = RatingBacktest(rating_count=len(test.values), method=method, methods=accuracies)
    return fit_rating_methods(ratings, seed, fits_network=method == "naecf")[method], backtest


def fit_rating_methods(ratings: Ratings, seed: int, *, fits_network: bool = True) -> dict[str, RatingModel]:
    """Fit biases alone; biases stacked with those of other signals; and NAECF on what these leave."""
    stacked_model, residuals = fit_stacked_biases(ratings)
    models = {
        "biases": RatingModel.from_biases(ratings, *_fit_biases(ratings, ratings.values)),
        "stacked": stacked_model,
    }
    if fits_network and any(ratings.reviews):
        from adwhy.tasks.recommend.torch_naecf import fit_naecf

        models["naecf"] = fit_naecf(ratings, stacked_model, residuals, seed)
    return models


def measure_ratings(method: str, model: RatingModel, training: Ratings, test: Ratings) -> RatingAccuracy:
    """Users are binned by their training ratings alone, since bins by test error would regress to the mean."""
    deviations = training.values - training.values.mean()
    deviations -= _compute_leave_one_out_means(deviations, training.items)
    disagreements = pl.DataFrame({"user": training.users, "square": deviations**2}).group_by("user").mean()
    test_disagreements = pl.Series(test.users).replace_strict(
        disagreements["user"], disagreements["square"], default=0.0
    )
    squared_errors = (model.predict_ratings(test.users, test.items) - test.values) ** 2
    quarter_rmses = tuple(
        np.sqrt(squared_errors[rows].mean()) for rows in split_quarters(-test_disagreements.to_numpy())
    )
    return RatingAccuracy(method=method, rmse=np.sqrt(squared_errors.mean()), rmse_by_quarter=quarter_rmses)


def fit_stacked_biases(ratings: Ratings) -> tuple[RatingModel, Floats]:
    """Regress ratings on the users' and items' other ratings, extremes and sentiment. Return the residuals too."""
    values = ratings.values
    signals = [
        values,
        values.std() * (values == values.max()),
        values.std() * (2 * values < values.min() + values.max()),
    ]
    signals += [_predict_sentiment(ratings)] if any(ratings.reviews) else []
    biases, columns = [], []
    for signal in signals:
        user_biases, item_biases = _fit_biases(ratings, signal)
        biases += [user_biases, item_biases]
        columns += _compute_leave_one_out_biases(ratings, signal, user_biases, item_biases)
    features = np.column_stack(columns)
    prior_weights = 1.0 * (np.arange(len(columns)) < 2)
    residuals = compute_bias_residuals(ratings)
    gram = features.T @ features + (_STACKING_PENALTY * values.var() + 1e-9) * np.eye(len(columns))
    corrections = np.linalg.solve(gram, features.T @ residuals)
    weights = prior_weights + corrections
    model = RatingModel.from_biases(ratings, weights[::2] @ biases[::2], weights[1::2] @ biases[1::2])
    return model, residuals - features @ corrections


def compute_bias_residuals(ratings: Ratings) -> Floats:
    """Return each rating less the mean and the biases that its user's and its item's other ratings give."""
    features = _compute_leave_one_out_biases(ratings, ratings.values, *_fit_biases(ratings, ratings.values))
    return np.asarray(ratings.values - ratings.values.mean() - features[0] - features[1])


def _compute_leave_one_out_biases(
    ratings: Ratings, signal: Floats, user_biases: Floats, item_biases: Floats
) -> list[Floats]:
    centered = signal - signal.mean()
    return [
        _compute_leave_one_out_means(centered - item_biases[ratings.items], ratings.users),
        _compute_leave_one_out_means(centered - user_biases[ratings.users], ratings.items),
    ]


def _fit_biases(ratings: Ratings, signal: Floats) -> tuple[Floats, Floats]:
    centered = signal - signal.mean()
    user_biases: Floats = np.zeros(ratings.user_count)
    for _ in range(_BIAS_ITERATION_COUNT):
        item_biases = _compute_shrunk_means(centered - user_biases[ratings.users], ratings.items, ratings.item_count)
        user_biases = _compute_shrunk_means(centered - item_biases[ratings.items], ratings.users, ratings.user_count)
    return user_biases, item_biases


def _compute_shrunk_means(values: Floats, groups: Ints, group_count: int) -> Floats:
    return np.bincount(groups, values, group_count) / (np.bincount(groups, minlength=group_count) + _SHRINKAGE)


def _compute_leave_one_out_means(values: Floats, groups: Ints) -> Floats:
    return (np.bincount(groups, values)[groups] - values) / (np.bincount(groups)[groups] - 1 + _SHRINKAGE)


def _predict_sentiment(ratings: Ratings) -> Floats:
    """Predict each rating from its review's words and word pairs, by a ridge regression on the other users."""
    terms = ([*words, *map(" ".join, pairwise(words))] for words in ratings.reviews)
    matrix = sparse.csr_array(build_tfidf_matrix(index_terms(terms)), dtype=float)
    centered, folds = ratings.values - ratings.values.mean(), ratings.users % _SENTIMENT_FOLD_COUNT
    predictions = np.zeros(len(centered))
    for fold in np.unique(folds):
        weights = lsqr(matrix[folds != fold], centered[folds != fold], damp=0.7, iter_lim=20)[0]
        predictions[folds == fold] = matrix[folds == fold] @ weights
    return predictions
