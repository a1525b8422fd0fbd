"""Flag the undisclosed posts that are more likely paid than not."""

from typing import NamedTuple

import numpy as np
from sklearn.isotonic import IsotonicRegression

from adwhy.core.messages import Message
from adwhy.stats.arrays import Floats
from adwhy.tasks.check.findings import Finding
from adwhy.tasks.check.skill import Skill, measure_skill
from adwhy.tasks.check.sponsorship.ranking import Posts, PostScores, score_posts

_MAX_DISCLOSURE_RATE = 0.9
_MIN_CITED_CONTRIBUTION = 0.5


class SponsorshipResult(NamedTuple):
    scores: list[float]
    """Each post's log-odds, for ranking."""
    findings: dict[int, Finding]
    """By the post's index."""
    skill: Skill


def check_sponsorship(posts: Posts, post_count: int) -> SponsorshipResult:
    """The first `post_count` of `posts` are checked. Any others are labeled examples."""
    scores = score_posts(posts)
    training_logits, training_labels = scores.logits[posts.is_training], posts.labels[posts.is_training]
    skill = measure_skill(training_logits, training_labels)
    probabilities = (
        IsotonicRegression(out_of_bounds="clip").fit(training_logits, training_labels).predict(scores.logits)
    )
    if posts.is_training.all():
        probabilities = _correct_for_nondisclosure(probabilities, posts, scores)
    is_flagged = (probabilities >= 0.5) & ~posts.labels & skill.is_sufficient
    findings = {
        index: _build_finding(index, posts, scores, float(probabilities[index]))
        for index in np.flatnonzero(is_flagged[:post_count]).tolist()
        if posts.texts[index].strip()
    }
    return SponsorshipResult(scores.logits[:post_count].tolist(), findings, skill)


def _correct_for_nondisclosure(tag_probabilities: Floats, posts: Posts, scores: PostScores) -> Floats:
    """Return the probability that an untagged post is paid, by Elkan and Noto's formula.

    The posts that score highest are taken to be all paid, so their share of tags estimates the disclosure rate.
    """
    top_indices = np.argsort(-scores.logits)[: posts.labels.sum()]
    rate = float(np.clip(posts.labels[top_indices].mean(), 1 - _MAX_DISCLOSURE_RATE, _MAX_DISCLOSURE_RATE))
    bounded = np.minimum(tag_probabilities, rate)
    return np.asarray((1 - rate) / rate * bounded / (1 - bounded))


def _build_finding(index: int, posts: Posts, scores: PostScores, probability: float) -> Finding:
    strongest_source = max(scores.contributions, key=lambda source: scores.contributions[source][index])
    reasons = [
        Message(f"check.sponsorship_reason_{source}")
        for source, values in scores.contributions.items()
        if source == strongest_source or values[index] >= _MIN_CITED_CONTRIBUTION
    ]
    evidence, remedy = Message("check.likely_paid", reasons=reasons), Message("check.remedy_undisclosed")
    return Finding("sponsorship", *scores.find_top_sentence(index), "undisclosed", evidence, remedy, score=probability)
