"""Flag the passages of long copy that sound more machine-written than nearly all human ones."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adwhy.core.messages import Message
from adwhy.preprocessing.tokenization import is_japanese, split_words
from adwhy.stats.arrays import Bools, Floats
from adwhy.tasks.check.findings import Finding
from adwhy.tasks.check.folded_text import Span
from adwhy.tasks.check.machine_text.style_model import StyleModel
from adwhy.tasks.check.skill import Skill, measure_skill

MIN_WORD_COUNT = 50
"""A shorter text gets no verdict."""
MIN_EXAMPLE_COUNT = 30
_MAX_EXAMPLE_COUNT = 4000
_MAX_PASSAGE_WORD_COUNT = 300
_MIN_FLAGGED_SCORE = 1.645
"""The 95th percentile of a standard normal variable."""
_HUMAN_CURVATURE_MEAN = 0.3
"""Under GPT-2, with a standard deviation of about 1."""


class Examples(NamedTuple):
    texts: Sequence[str]
    labels: Bools
    """True for machine-written."""


class PassageScores(NamedTuple):
    scores: Floats
    """In standard deviations above human text."""
    is_flagged: Bools
    skill: Skill | None


class MachineTextResult(NamedTuple):
    scores: list[float | None]
    """Each text's highest passage score, or None if it is too short to judge."""
    findings: list[list[Finding]]
    skill: Skill | None
    """None without examples."""


def check_machine_text(
    texts: Sequence[str], examples: Examples | None, language_model: str | None
) -> MachineTextResult:
    """At least one of `examples` and `language_model` is required. `language_model` reads no Japanese."""
    passages = [
        (index, span)
        for index, text in enumerate(texts)
        for span in split_passages(text)
        if examples or not _is_mostly_japanese(text[slice(*span)])
    ]
    result = MachineTextResult([None] * len(texts), [[] for _ in texts], None)
    if not passages:
        return result
    scores, flags, skill = score_passages(
        [texts[index][slice(*span)] for index, span in passages], examples, language_model
    )
    for (index, span), score, is_flagged in zip(passages, scores.tolist(), flags, strict=True):
        previous_score = result.scores[index]
        result.scores[index] = score if previous_score is None else max(previous_score, score)
        if is_flagged:
            evidence, remedy = (
                Message("check.sounds_machine_written", score=score),
                Message("check.remedy_machine_text"),
            )
            result.findings[index].append(
                Finding("machine_text", *span, "sounds_machine_written", evidence, remedy, score=score)
            )
    return result._replace(skill=skill)


def score_passages(passages: Sequence[str], examples: Examples | None, language_model: str | None) -> PassageScores:
    """A flag needs a high score, and either examples that resemble the passage or a high curvature by itself."""
    sums, counts, skill = np.zeros(len(passages)), np.zeros(len(passages)), None
    may_flag = np.zeros(len(passages), dtype=bool)
    if examples:
        indices = np.sort(np.random.default_rng(0).permutation(len(examples.texts))[:_MAX_EXAMPLE_COUNT])
        labels = examples.labels[indices]
        model = StyleModel([_get_first_passage(examples.texts[index]) for index in indices.tolist()], labels)
        skill, human_scores = measure_skill(model.held_out_scores, labels), model.held_out_scores[~labels]
        if skill.is_sufficient or not language_model:
            style_scores, resembles_examples = model.compute_scores(passages)
            sums += (style_scores - human_scores.mean()) / (human_scores.std() or 1)
            counts += 1
            may_flag |= resembles_examples & skill.is_sufficient
    if language_model:
        from adwhy.tasks.check.machine_text.torch_curvature import compute_curvatures

        indices = np.flatnonzero([not _is_mostly_japanese(passage) for passage in passages])
        curvatures = (
            compute_curvatures([passages[index] for index in indices.tolist()], language_model) - _HUMAN_CURVATURE_MEAN
        )
        sums[indices] += curvatures
        counts[indices] += 1
        may_flag[indices] |= curvatures >= _MIN_FLAGGED_SCORE
    scores = sums / np.sqrt(counts.clip(1))
    return PassageScores(scores, may_flag & (scores >= _MIN_FLAGGED_SCORE), skill)


def _get_first_passage(text: str) -> str:
    spans = split_passages(text)
    return text[slice(*spans[0])] if spans else text


def split_passages(text: str) -> list[Span]:
    """Split a text into spans of about equal length that end with a sentence. A short text has none."""
    words = [word for word in split_words(text) if word.text[0].isalnum()] if len(text) >= MIN_WORD_COUNT else []
    if len(words) < MIN_WORD_COUNT:
        return []
    passage_count = -(-len(words) // _MAX_PASSAGE_WORD_COUNT)
    starts = [len(text) - len(text.lstrip())]
    for number in range(1, passage_count):
        index = number * len(words) // passage_count
        match = re.compile(r"[.!?]\s+|[。！？\n]\s*").search(
            text, words[index].start, words[index + MIN_WORD_COUNT].start
        )
        starts.append(match.end() if match else words[index].start)
    return [(start, len(text[:end].rstrip())) for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]


def _is_mostly_japanese(text: str) -> bool:
    return 4 * sum(map(is_japanese, text)) > len(text)
