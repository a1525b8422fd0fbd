"""Decide which candidates are valid rewrites of a draft."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from adwhy.data.text_limits import measure_text_width
from adwhy.preprocessing.encoders import TextEncoder
from adwhy.preprocessing.tokenization import is_stop_word
from adwhy.tasks.check import Finding
from adwhy.tasks.write import meaning
from adwhy.tasks.write.casing import match_case
from adwhy.tasks.write.changes import list_words
from adwhy.tasks.write.invariants import InvariantFinder, Signature
from adwhy.tasks.write.meaning import Closeness
from adwhy.tasks.write.results import Candidate, Rejection
from adwhy.tasks.write.wording import Style

_MIN_CLOSENESS: dict[Style, Closeness] = {
    "better": Closeness(0.85, 0.55, 0.55),
    "shorter": Closeness(0.85, 0.4, 0.55),
    "longer": Closeness(0.85, 0.6, 0.3),
    "casual": Closeness(0.8, 0.5, 0.5),
    "formal": Closeness(0.8, 0.5, 0.5),
}
_MIN_WHOLE_REWRITE_CLOSENESS = Closeness(0.7, 0.2, 0.2)
"""A server's large model restructures a text, so that few words keep a close counterpart."""
_PAIRED_MARKS = '"“”()[]「」【】*'


@dataclass
class Validator:
    """Counts its rejections, so that a shortage of rewrites can be explained."""

    original: str
    """The draft as typed."""
    draft: str
    """The draft in sentence case."""
    style: Style
    finder: InvariantFinder
    encoder: TextEncoder | None
    """None if no candidate comes from a language model."""
    check_text: Callable[[str], Sequence[Finding]]
    rejections: Counter[Rejection] = field(default_factory=Counter)

    @cached_property
    def _signature(self) -> Signature:
        return self.finder.compute_signature(self.draft)

    @cached_property
    def _draft_problems(self) -> set[tuple[object, ...]]:
        return {_get_problem_key(finding) for finding in self.check_text(self.original)}

    def find_check_rejection(self, text: str) -> Rejection | None:
        """A problem of the draft's own, such as a sold-out product, rejects no rewrite, unless it is the length."""
        findings = [finding for finding in self.check_text(text) if finding.severity != "info"]
        if any(finding.kind == "limit" for finding in findings):
            return "limit"
        return "check" if set(map(_get_problem_key, findings)) - self._draft_problems else None

    def _find_rejection(self, candidate: Candidate, *, is_whole_rewrite: bool) -> Rejection | None:
        draft, text = self.draft, candidate.text
        words, draft_words = list_words(text), list_words(draft)
        if not words or self.finder.compute_signature(text) != self._signature:
            return "facts"
        if not candidate.phrase and any(map(meaning.is_factual_word, set(words) - set(draft_words))):
            return "facts"
        if meaning.count_repetitions(words) > meaning.count_repetitions(draft_words) or any(
            text.count(mark) != draft.count(mark) for mark in _PAIRED_MARKS
        ):
            return "fluency"
        if meaning.has_opposite_words(draft, text):
            return "meaning"
        is_local_change = "language_model" in candidate.origins and not is_whole_rewrite
        if is_local_change and not self._keeps_structure(candidate):
            return "meaning"
        width_change = measure_text_width(text) - measure_text_width(draft)
        if (self.style == "shorter" and width_change >= 0) or (self.style == "longer" and width_change <= 0):
            return "style"
        return None

    def _keeps_structure(self, candidate: Candidate) -> bool:
        """A small model changes function words and question marks without regard to the rest of the text."""
        text = candidate.text
        for start, end, replacement in candidate.changes:
            removed, added = list_words(self.draft[start:end]), list_words(replacement)
            if removed and added and all(map(is_stop_word, removed + added)):
                return False
        if meaning.list_particles(text) != meaning.list_particles(self.draft):
            return False
        persons, draft_persons = Counter(meaning.list_persons(text)), Counter(meaning.list_persons(self.draft))
        has_same_persons = persons <= draft_persons if self.style == "shorter" else persons == draft_persons
        return has_same_persons and meaning.count_questions(text) == meaning.count_questions(self.draft)

    def select_faithful(self, candidates: Iterable[Candidate], *, is_whole_rewrite: bool = False) -> list[Candidate]:
        """Return the distinct candidates that keep the draft's facts and meaning, each with its similarity."""
        selected: dict[tuple[str, ...], Candidate] = {}
        for candidate in candidates:
            if rejection := self._find_rejection(candidate, is_whole_rewrite=is_whole_rewrite):
                self.rejections[rejection] += 1
            elif candidate.changes:
                selected.setdefault(tuple(list_words(candidate.text)), candidate)
        if not selected or not self.encoder:
            return list(selected.values())
        measures = meaning.measure_closeness(self.encoder, self.draft, [item.text for item in selected.values()])
        limits = _MIN_WHOLE_REWRITE_CLOSENESS if is_whole_rewrite else _MIN_CLOSENESS[self.style]
        close_candidates = [
            replace(candidate, similarity=closeness.similarity)
            for candidate, closeness in zip(selected.values(), measures, strict=True)
            # The other origins are safe by construction, and so is a combination of valid changes.
            if candidate.origins != ("language_model",) or all(map(float.__ge__, closeness, limits))
        ]
        self.rejections["meaning"] += len(selected) - len(close_candidates)
        return close_candidates

    def is_allowed_to_run(self, candidate: Candidate) -> bool:
        if rejection := self.find_check_rejection(match_case(candidate.text, self.original)):
            self.rejections[rejection] += 1
        return rejection is None


def _get_problem_key(finding: Finding) -> tuple[object, ...]:
    return finding.kind, finding.verdict, finding.attribute
