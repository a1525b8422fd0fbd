"""The supersenses of English words: WordNet's 45 lexicographer files, such as noun.food and verb.motion."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from adwhy.core.errors import InputError
from adwhy.core.messages import Message

SUPERSENSE_COUNT = 45
_DEFAULT_DIRECTORIES = ("/usr/share/wordnet", "~/nltk_data/corpora/wordnet")
_MIN_WORD_LENGTH = 4
"""A shorter word is often a function word that WordNet lists as something else: "in" as a unit, "us" as a country."""
_SUFFIX_RULES = {
    "noun": (("s", ""), ("es", ""), ("ies", "y"), ("men", "man")),
    "verb": (("s", ""), ("es", ""), ("ies", "y"), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e")),
    "adj": (("er", ""), ("er", "e"), ("est", ""), ("est", "e")),
    "adv": (),
}
"""By part of speech: an inflected ending, and the lemma's."""


@dataclass(frozen=True)
class WordNet:
    supersenses: Mapping[tuple[str, str], set[int]]
    """By part of speech and lemma."""
    irregular_lemmas: Mapping[tuple[str, str], list[str]]
    """By part of speech and inflected form."""

    def find_supersenses(self, word: str) -> set[int]:
        """Return every supersense that a lower-case `word` can have, in any inflection."""
        supersenses: set[int] = set()
        for part, rules in _SUFFIX_RULES.items() if len(word) >= _MIN_WORD_LENGTH else ():
            regular_lemmas = (word.removesuffix(old) + new for old, new in rules if word.endswith(old))
            for lemma in (word, *regular_lemmas, *self.irregular_lemmas.get((part, word), ())):
                supersenses.update(self.supersenses.get((part, lemma), ()))
        return supersenses


def find_wordnet_directory() -> Path | None:
    """Look where WordNet's own tools, Debian's `wordnet-base` and NLTK keep the database."""
    directories = (Path(name).expanduser() for name in (os.environ.get("WNSEARCHDIR"), *_DEFAULT_DIRECTORIES) if name)
    return next((directory for directory in directories if (directory / "data.noun").is_file()), None)


def read_wordnet(directory: Path) -> WordNet:
    """Read the `data.*` and `*.exc` files of WordNet 3."""
    supersenses, irregular_lemmas = defaultdict(set), {}
    try:
        for part in _SUFFIX_RULES:
            for line in (directory / f"data.{part}").read_text(encoding="utf-8").splitlines():
                if not line.startswith(" "):  # The licence's lines are indented.
                    _, file_number, _, word_count, *fields = line.partition("|")[0].split()
                    for lemma in fields[: 2 * int(word_count, 16) : 2]:
                        # An adjective may have a marker of its position: "galore(ip)".
                        supersenses[part, lemma.partition("(")[0].lower()].add(int(file_number))
            for line in (directory / f"{part}.exc").read_text(encoding="utf-8").splitlines():
                word, *lemmas = line.split()
                irregular_lemmas[part, word] = lemmas
    except (OSError, ValueError) as error:
        raise InputError(Message("preprocessing.wordnet_unreadable", path=directory)) from error
    return WordNet(dict(supersenses), irregular_lemmas)
