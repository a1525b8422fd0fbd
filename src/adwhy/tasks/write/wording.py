"""The instructions and word lists of `wording.toml`."""

import tomllib
from importlib.resources import files
from typing import Literal

from adwhy.core.frozen_model import FrozenModel
from adwhy.preprocessing.tokenization import is_japanese

Style = Literal["better", "shorter", "longer", "casual", "formal"]


class Wording(FrozenModel):
    system: str
    fluency_prompt: str
    period: str
    length_rule: str
    keep_rule: str
    audience_rule: str
    fill: str
    call_pattern: str
    closings: tuple[str, ...]
    nominal_closings: tuple[str, ...] = ()
    conditional_closings: tuple[str, ...] = ()
    instructions: dict[Style, str]
    registers: dict[str, str]
    """The casual phrase of each formal one."""


_DOCUMENT = tomllib.loads(files(__package__).joinpath("wording.toml").read_text(encoding="utf-8"))
ENGLISH_WORDING, JAPANESE_WORDING = (Wording(**_DOCUMENT[language]) for language in ("en", "ja"))
FACT_WORDS, NEVER_ADDED_WORDS, WORDS_BEFORE_NAMES, WORDS_AFTER_NAMES = (
    frozenset(_DOCUMENT[name].split()) for name in ("facts", "never_added", "before_names", "after_names")
)
COMMON_WORD_BRANDS, PRONOUN_GROUPS, ANTONYM_PAIRS = (
    frozenset(tuple(entry.split("_")) for entry in _DOCUMENT[name].split())
    for name in ("brands", "pronouns", "antonyms")
)


def has_japanese(text: str) -> bool:
    return any(map(is_japanese, text))


def get_wording(text: str) -> Wording:
    return JAPANESE_WORDING if has_japanese(text) else ENGLISH_WORDING
