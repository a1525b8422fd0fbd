"""A softmax over candidate speakers, trained without labels on the quotations that patterns attribute.

A training quotation's own tag is hidden, so the model learns from the rest of the passage: who spoke two turns before,
who was addressed, and who the narration was about.
"""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adwhy.tasks.check.testimonials.passages import Passage, SpeakerMention
from adwhy.tasks.check.testimonials.patterns import (
    find_recurring_quotations,
    find_tag_pronoun,
    induce_patterns,
    match_speaker,
)

Features = dict[str, float]

_MIN_EXAMPLE_COUNT, _MAX_EXAMPLE_COUNT = 50, 5000
_ABSENT_CANDIDATE_COUNT = 5
"""The most frequent speakers are candidates even where a passage does not name them."""
_MAX_TURN_DISTANCE = 4
_L2_PENALTY = 1.0
_GENDER_WEIGHT = 2.0
_PRONOUN_PATTERN = re.compile(r"\b(?:(he|his|him|himself)|she|her|herself)\b", re.IGNORECASE)
_TITLE_PATTERN = re.compile(r"(?:(Mr|Sir|Lord)|Mrs|Ms|Miss|Lady|Madame|Mademoiselle)\b")


class Attribution(NamedTuple):
    speaker: str | None
    """The most likely speaker, or None if there is no model to guess with."""
    is_attributed: bool
    """Whether the passage names that speaker, who is more likely than nobody."""


class SpeakerAttributor:
    """Learns from all of `passages`. With few attributed quotations, only patterns decide."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages
        recurring_speakers = find_recurring_quotations(passages)
        self.learned_patterns = induce_patterns(passages, recurring_speakers)
        self._tags = [
            [match_speaker(passage, index, self.learned_patterns) for index in range(len(passage.quotations))]
            for passage in passages
        ]
        speakers = {
            (passage_index, index): tag.speaker
            for passage_index, tags in enumerate(self._tags)
            for index, tag in enumerate(tags)
            if tag
        }
        self._speaker_counts = Counter(speakers.values())
        self._frequent_speakers = [name for name, _ in self._speaker_counts.most_common(_ABSENT_CANDIDATE_COUNT)]
        self._male_log_odds = self._estimate_genders()
        examples = list((recurring_speakers | speakers).items())
        self._weights: Features | None = None
        if len(examples) >= _MIN_EXAMPLE_COUNT:
            examples = examples[:: len(examples) // _MAX_EXAMPLE_COUNT + 1]
            self._weights = _fit_softmax([(self._build_features(*key), speaker) for key, speaker in examples])

    def attribute_quotation(self, passage_index: int, index: int) -> Attribution:
        if tag := self._tags[passage_index][index]:
            return Attribution(tag.speaker, True)
        if (weights := self._weights) is None:
            return Attribution(None, False)
        passage = self._passages[passage_index]
        gender_sign = {"he": 1, "she": -1}.get(find_tag_pronoun(passage, index), 0)
        scores = {
            speaker: sum(weights.get(name, 0) * value for name, value in features.items())
            - _GENDER_WEIGHT * float(np.logaddexp(0, -gender_sign * self._male_log_odds.get(speaker or "", 0)))
            for speaker, features in self._build_features(passage_index, index).items()
        }
        nobody_score = scores.pop(None)
        speaker = max(scores, key=scores.__getitem__)
        is_named = any(mention.speaker == speaker for mention in passage.mentions)
        return Attribution(speaker, is_named and scores[speaker] > nobody_score)

    def _estimate_genders(self) -> dict[str, float]:
        """Count each speaker's titles, and the first pronoun after each mention in the narration."""
        counts: dict[str, list[int]] = defaultdict(lambda: [1, 1])
        for passage in self._passages:
            for mention in passage.mentions:
                index, is_quoted = _locate_mention(passage, mention)
                narration_end = passage.get_narration_span(index)[1]
                match = _TITLE_PATTERN.match(passage.text, mention.start) or (
                    None
                    if is_quoted
                    else _PRONOUN_PATTERN.search(passage.text, mention.end, min(narration_end, mention.end + 60))
                )
                if match:
                    counts[mention.speaker][bool(match[1])] += 1
        return {speaker: 2 * math.log(male / female) for speaker, (female, male) in counts.items()}

    def _build_features(self, passage_index: int, index: int) -> dict[str | None, Features]:
        passage, tags = self._passages[passage_index], self._tags[passage_index]
        features: dict[str | None, Features] = defaultdict(dict, {None: {"nobody": 1.0}})
        for mention in passage.mentions:
            if mention != tags[index]:
                for name in _iterate_mention_features(passage, tags, index, mention):
                    features[mention.speaker][name] = 1.0
        for speaker in self._frequent_speakers:
            features.setdefault(speaker, {"absent": 1.0})
        own_speaker = tag.speaker if (tag := tags[index]) else None
        for candidate, values in features.items():
            if candidate is not None:
                values["frequency"] = math.log1p(self._speaker_counts[candidate] - (candidate == own_speaker))
        return features


def _locate_mention(passage: Passage, mention: SpeakerMention) -> tuple[int, bool]:
    """Return the index of the quotation that holds the mention, or else follows it, and whether it holds it."""
    index = bisect_right(passage.quotations, mention.start, key=lambda span: span[1])
    return index, index < len(passage.quotations) and passage.quotations[index][0] <= mention.start


def _count_speaker_changes(passage: Passage, first_index: int, last_index: int) -> str:
    """Describe the gaps between two quotations. A blank gap starts a new turn, and a tag may continue one."""
    kinds = []
    for index in range(first_index + 1, last_index + 1):
        narration = passage.text[slice(*passage.get_narration_span(index))].strip()
        is_continued = narration.endswith((",", ";", "-")) or passage.get_words(index - 1).endswith(",")
        is_tag = narration[:1].islower() or passage.get_words(index - 1).endswith(",")
        kinds.append(
            "change" if not narration else "" if is_tag and (is_continued or len(narration) < 60) else "narration"
        )
    return f"{kinds.count('change')} {min(kinds.count('narration'), 2)}"


def _iterate_mention_features(
    passage: Passage, tags: Sequence[SpeakerMention | None], index: int, mention: SpeakerMention
) -> Iterator[str]:
    mention_index, is_quoted = _locate_mention(passage, mention)
    if abs(mention_index - index) > 2 * _MAX_TURN_DISTANCE:
        return
    before, after = (
        passage.text[max(mention.start - 12, 0) : mention.start],
        passage.text[mention.end : mention.end + 2],
    )
    side = "before" if mention.start < passage.quotations[index][0] else "after"
    if is_quoted or mention in tags:
        other_index = mention_index if is_quoted else tags.index(mention)
        is_addressed = re.search(r'(?:[,.!?] |["“]|dear )$', before) and re.match(r"[,.!?;]", after)
        role = "speaker" if not is_quoted else "addressed" if is_addressed else "discussed"
        turns = _count_speaker_changes(passage, *sorted((index, other_index)))
        yield from (role, f"{role} {turns}", f"{role} {side} {turns}", f"{role} at {other_index - index}")
        return
    role = "subject" if re.search(r'(?:^|[.!?;"”] |\b(?:and|but|when|then|as|while) |, )$', before) else "object"
    role = "owner" if after in ("'s", "’s") else role
    narration_end = passage.get_narration_span(mention_index)[1]
    is_last = not any(mention.end <= other.start < narration_end for other in passage.mentions)
    anchor_index = mention_index if side == "before" else mention_index - 1
    turns = _count_speaker_changes(passage, *sorted((index, anchor_index)))
    yield from (role, f"{role} {side} {turns}", f"narration {side} {turns} {is_last}")


def _fit_softmax(examples: Sequence[tuple[dict[str | None, Features], str]]) -> Features:
    """Fit a conditional logit. A speaker who is no candidate counts as nobody."""
    from scipy.optimize import minimize
    from sklearn.feature_extraction import DictVectorizer

    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform([features for candidates, _ in examples for features in candidates.values()])
    sizes = np.array([len(candidates) for candidates, _ in examples])
    starts = np.cumsum(sizes) - sizes
    targets = starts + [
        list(candidates).index(speaker if speaker in candidates else None) for candidates, speaker in examples
    ]

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = matrix @ weights
        normalizers = np.logaddexp.reduceat(scores, starts)
        residuals = np.exp(scores - np.repeat(normalizers, sizes))
        residuals[targets] -= 1
        loss = normalizers.sum() - scores[targets].sum() + _L2_PENALTY * weights @ weights / 2
        return loss, matrix.T @ residuals + _L2_PENALTY * weights

    weights = minimize(compute_loss, np.zeros(matrix.shape[1]), jac=True, method="L-BFGS-B").x
    return dict(zip(vectorizer.feature_names_, weights.tolist(), strict=True))
