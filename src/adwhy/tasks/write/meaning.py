"""Test whether rewrites mean what their draft does: by rules, and with a multilingual paraphrase model."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import numpy as np

from adwhy.preprocessing.encoders import TextEncoder
from adwhy.preprocessing.tokenization import Word, normalize_word, split_words
from adwhy.stats.arrays import Floats
from adwhy.tasks.drafts import CATEGORY_BY_MODIFIER, is_content_word, split_sentences
from adwhy.tasks.write.changes import list_words
from adwhy.tasks.write.wording import ANTONYM_PAIRS, NEVER_ADDED_WORDS, PRONOUN_GROUPS

_OPINION_CATEGORIES = ("intensifier", "praise", "reaction")
_FACTUAL_CATEGORIES = ("attribute", "value", "reputation")
_NEGATIVE_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "mis", "non")


class Closeness(NamedTuple):
    """Cosine similarities."""

    similarity: float
    """Of the whole texts."""
    recall: float
    """Of the worst preserved content word that was dropped to its nearest word in the rewrite; 1 without any."""
    precision: float
    """Of the least supported content word that was added to its nearest word in the draft; 1 without any."""


def is_factual_word(word: str) -> bool:
    """Return whether a normalized word states something of the product, which a language model cannot know."""
    categories = {CATEGORY_BY_MODIFIER.get(word + ending) for ending in ("", "な", "の")}
    return word in NEVER_ADDED_WORDS or not categories.isdisjoint(_FACTUAL_CATEGORIES)


def has_opposite_words(draft: str, text: str) -> bool:
    old_words, new_words = list_words(draft), list_words(text)
    dropped, added = (
        {word for word in words if words.count(word) > other_words.count(word)}
        for words, other_words in ((old_words, new_words), (new_words, old_words))
    )
    return any(
        pair in ANTONYM_PAIRS or any(pair[0] == prefix + pair[1] for prefix in _NEGATIVE_PREFIXES)
        for pair in (*product(dropped, added), *product(added, dropped))
    )


def list_persons(text: str) -> list[tuple[str, ...]]:
    """Return the group of each pronoun, sorted."""
    stems = [word.partition("'")[0] for word in list_words(text)]
    return sorted(group for group in PRONOUN_GROUPS for stem in stems if stem in group)


def list_particles(text: str) -> list[str]:
    """Return the Japanese particles and full stops, without the particles that only set a sentence's tone."""
    return [
        token.text
        for sentence in split_sentences(text)
        for token in sentence.tokens
        if token.text == "。" or (token.tags[:1] == ("助詞",) and "終助詞" not in token.tags)
    ]


def count_repetitions(words: Sequence[str]) -> int:
    """Count the doubled words and the repeated word pairs."""
    pairs = list(pairwise(words))
    return sum(first == second for first, second in pairs) + len(pairs) - len(set(pairs))


def count_questions(text: str) -> int:
    return sum(sentence.is_question for sentence in split_sentences(text))


def measure_closeness(encoder: TextEncoder, draft: str, texts: Sequence[str]) -> list[Closeness]:
    words_by_text = list(map(split_words, [draft, *texts]))
    state_size = encoder.get_state_size()
    states = encoder.compute_word_states(words_by_text, state_size, write_cache=False)
    last_layer_states = states[:, state_size // 2 :].astype(np.float32)
    draft_states, *states_by_text = np.split(last_layer_states, list(accumulate(map(len, words_by_text)))[:-1])
    draft_words = words_by_text[0]
    return [
        Closeness(
            float(_normalize_rows(draft_states.mean(axis=0)) @ _normalize_rows(text_states.mean(axis=0))),
            _compute_worst_match(draft_words, draft_states, words, text_states),
            _compute_worst_match(words, text_states, draft_words, draft_states),
        )
        for words, text_states in zip(words_by_text[1:], states_by_text, strict=True)
    ]


def _normalize_rows(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _compute_worst_match(words: list[Word], states: Floats, other_words: list[Word], other_states: Floats) -> float:
    """Return the lowest similarity of a content word that `other_words` lack to its best match among them."""
    other_texts = {normalize_word(word.text) for word in other_words}
    indices = [
        index
        for index, text in enumerate(normalize_word(word.text) for word in words)
        if text not in other_texts
        and is_content_word(text)
        and CATEGORY_BY_MODIFIER.get(text) not in _OPINION_CATEGORIES
    ]
    similarities = _normalize_rows(states[indices]) @ _normalize_rows(other_states).T
    return float(similarities.max(axis=1).min(initial=1))
