"""What a generator is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol


class FixedText(NamedTuple):
    """Text that a result must contain, and the number of free words that may precede it."""

    alternatives: Sequence[str]
    """Each with its leading space."""
    min_word_count: int
    max_word_count: int


class Outline(NamedTuple):
    """One form that a result may have."""

    prefix_length: int
    """The number of characters of the request's `trunk` that it starts with."""
    fixed_texts: Sequence[FixedText]
    """In order. The last one, which may be empty, ends the result."""


@dataclass(frozen=True)
class GenerationRequest:
    """A server gets the fields up to `server_rules`. A local model enforces the others instead of those rules."""

    system_prompt: str
    instruction: str
    text: str
    server_rules: Sequence[str]
    """Further instructions, which only confuse a small model."""
    contrast_instruction: str | None
    """The opposite style's. A change must be more likely under `instruction` than under this."""
    trunk: str
    """The draft of a rewrite, or the beginning of a text with gaps."""
    outlines: Sequence[Outline]
    is_allowed: Callable[[str], bool]
    """Whether a word or subword, with its leading space, may be a free one."""
    tokens_per_word: float
    min_join_score: float
    """The lowest sum of the log-probabilities of the first tokens of the fixed texts."""
    max_score_deficit: float
    """How much less likely than the best result another may be, in nats."""


class Generator(Protocol):
    rewrites_whole_texts: ClassVar[bool]
    """Otherwise each result has one change."""

    def generate_texts(self, request: GenerationRequest, seed: int) -> list[str]:
        """Return texts that the caller must validate, the most fluent first."""

    def select_fluent_texts(self, draft: str, texts: Sequence[str]) -> list[str]:
        """Return those of `texts`, each with one change to `draft`, that read about as well as it does."""


def build_messages(system_prompt: str, instruction: str, text: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": system_prompt}, {"role": "user", "content": f"{instruction}\n{text}"}]
