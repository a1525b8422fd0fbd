"""Find the terms that grew more than the typical term from the quiet periods to the last one."""

import numpy as np

from adwhy.stats.arrays import Floats, Ints, divide_or_default
from adwhy.stats.rate_comparison import find_significance_threshold
from adwhy.stats.student_t import compute_t_p_value
from adwhy.tasks.trends.rising.corpus import Corpus

_MIN_ATTAINABLE_DEVIANCE = 20
"""A term that is too rare to reach this, even if all of it were recent, is not counted as a test (Tarone 1990)."""
_MAX_TESTED_COUNT = 5000
_MIN_SHARE_RATIO, _MIN_VOLUME_RATIO = 1.5, 1.2
"""The second keeps a term from rising only because others fell."""
_SIZE_BIN_TERM_COUNT = 50
_CHI_SQUARE_MEDIAN = 0.455
_MIN_DEGREES_OF_FREEDOM = 4


def find_rising_terms(corpus: Corpus) -> tuple[Ints, Floats]:
    """Return the indices and p-values of the rising terms, by descending excess volume.

    The test is a one-sided quasi-Poisson likelihood ratio. A term's dispersion is at least 1, and at least that of
    the typical term of its size between the periods. Its own dispersion from day to day adds to that, with half the
    weight. So neither ordinary churn nor one day's spike is a rise.
    """
    totals = corpus.texts_by_term @ (corpus.recent_volumes + corpus.quiet_volumes)
    max_deviances = 2 * totals * np.log1p(1 / corpus.typical_growth)
    tested_count = min(_MAX_TESTED_COUNT, np.count_nonzero(max_deviances >= _MIN_ATTAINABLE_DEVIANCE))
    indices = np.argsort(-totals, kind="stable")[:tested_count]
    if not len(indices):
        return indices, np.zeros(0)
    volumes = (corpus.texts_by_term[indices] @ corpus.daily_volumes).toarray()
    day_totals, is_recent = corpus.daily_volumes.sum(axis=0), corpus.is_recent
    day_totals[is_recent] *= corpus.typical_growth * day_totals[~is_recent].sum() / day_totals[is_recent].sum()
    window_volumes = np.stack([volumes[:, ~is_recent].sum(axis=1), volumes[:, is_recent].sum(axis=1)], axis=1)
    window_totals = np.array([day_totals[~is_recent].sum(), day_totals[is_recent].sum()])
    shares = window_volumes / window_totals
    ratios = divide_or_default(shares, np.repeat(totals[indices, None] / window_totals.sum(), 2, axis=1))
    deviances = 2 * (window_volumes * np.log(np.where(ratios > 0, ratios, 1))).sum(axis=1)

    fitted = shares[:, is_recent.astype(int)] * day_totals
    # Days of a period in which the term is absent say nothing about its dispersion.
    residual_counts = np.maximum((fitted > 0).sum(axis=1) - (shares > 0).sum(axis=1), 1)
    own_dispersions = divide_or_default((volumes - fitted) ** 2, fitted).sum(axis=1) / residual_counts
    bins = np.array_split(deviances, max(1, len(indices) // _SIZE_BIN_TERM_COUNT))
    typical_dispersions = np.concatenate([np.full(len(items), np.median(items) / _CHI_SQUARE_MEDIAN) for items in bins])
    min_dispersions = np.maximum(typical_dispersions, 1)
    dispersions = (np.maximum(own_dispersions, min_dispersions) + min_dispersions) / 2
    statistics = np.sqrt(np.maximum(deviances, 0) / dispersions)

    is_material = (shares[:, 1] >= _MIN_SHARE_RATIO * shares[:, 0]) & (
        window_volumes[:, 1] >= _MIN_VOLUME_RATIO * corpus.day_count_ratio * window_volumes[:, 0]
    )
    p_values = np.ones(len(indices))
    for index in np.flatnonzero(is_material):
        p_values[index] = (
            compute_t_p_value(statistics[index], max(2 * residual_counts[index], _MIN_DEGREES_OF_FREEDOM)) / 2
        )
    rising = np.flatnonzero(p_values <= find_significance_threshold(p_values))
    rising = rising[np.argsort(shares[rising, 0] - shares[rising, 1], kind="stable")]
    return indices[rising], p_values[rising]
