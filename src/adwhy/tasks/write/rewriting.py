"""Collect a draft's valid rewrites from all sources, score them, and combine the best changes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from adwhy.tasks.drafts import is_content_word, split_sentences
from adwhy.tasks.write import rule_edits
from adwhy.tasks.write.casing import convert_to_sentence_case
from adwhy.tasks.write.changes import apply_changes, find_changes, list_words
from adwhy.tasks.write.generation import Generator
from adwhy.tasks.write.ranking import CandidateScorer, ScoredCandidate
from adwhy.tasks.write.results import Candidate, Origin
from adwhy.tasks.write.validation import Validator
from adwhy.tasks.write.winning_phrases import WinningPhrases
from adwhy.tasks.write.wording import Style

_MIN_GENERATED_COUNT = 16
"""Of a language model's faithful texts, this many are scored, or twice the requested count."""
_MAX_COMBINED_CHANGE_COUNT, _COMBINATION_SEED_COUNT = 4, 3
_MAX_LENGTH_RATIO = 10


@dataclass(frozen=True)
class RewriteSearch:
    validator: Validator
    scorer: CandidateScorer
    generator: Generator | None
    winning_phrases: WinningPhrases
    count: int

    def rank_rewrites(self, generated_texts: Sequence[str]) -> list[ScoredCandidate]:
        """Return the valid rewrites by descending discounted gain."""
        validator, style = self.validator, self.validator.style
        closings = validator.select_faithful(
            self._build_candidates(rule_edits.iterate_closings(validator.draft), "closing")
        )
        candidates = validator.select_faithful(self._iterate_phrase_candidates())
        candidates += self._select_generated_candidates(generated_texts)
        # After several sentences, one more makes a text tedious, whatever the model's score.
        if style == "longer" or (style == "better" and len(split_sentences(validator.draft)) == 1):
            candidates += (item for item in closings if self.winning_phrases.has_used_phrase(item.changes[0].text))
        scored = self.scorer.score_candidates(_drop_duplicates(candidates))
        scored += self.scorer.score_candidates(validator.select_faithful(self._combine_changes(scored)))
        scored = [item for item in scored if validator.is_allowed_to_run(item.candidate)]
        if style != "better":  # A text with more changes is more evidently in the requested style.
            scored.sort(key=lambda item: (-len(item.candidate.changes), item.candidate.origins != ("rule",)))
            del scored[self.count :]
        if len(scored) < self.count:
            closings = [item for item in closings if item not in candidates and validator.is_allowed_to_run(item)]
            scored += _sort_by_gain(self.scorer.score_candidates(closings))[: self.count - len(scored)]
        return _sort_by_gain(scored)

    def _build_candidates(self, texts: Iterable[str], origin: Origin) -> Iterator[Candidate]:
        for text in texts:
            changes = find_changes(self.validator.draft, text)
            yield Candidate(apply_changes(self.validator.draft, changes), tuple(changes), (origin,))

    def _iterate_phrase_candidates(self) -> Iterator[Candidate]:
        draft, style, scorer = self.validator.draft, self.validator.style, self.scorer
        yield from self._build_candidates(rule_edits.iterate_register_edits(draft, style), "rule")
        if style == "shorter":
            yield from self._build_candidates(rule_edits.iterate_sentence_deletions(draft), "rule")
        if style not in ("casual", "formal"):
            for edit in (
                *self.winning_phrases.iterate_modifier_edits(scorer.cells, scorer.column, draft),
                *self.winning_phrases.iterate_sentence_edits(scorer.column, draft),
            ):
                origin: Origin = "winning_phrase" if edit.added else "rule"
                yield Candidate(edit.text, tuple(find_changes(draft, edit.text)), (origin,), edit.added, edit.source)

    def _select_generated_candidates(self, texts: Sequence[str]) -> list[Candidate]:
        if not self.generator:
            return []
        validator, draft = self.validator, self.validator.draft
        # A headline without a period gets none.
        stripped_texts = (text.rstrip(".。") if draft[-1].isalnum() else text for text in texts)
        candidates = self._build_candidates(
            (
                convert_to_sentence_case(text, validator.finder)
                for text in stripped_texts
                if len(text) <= _MAX_LENGTH_RATIO * len(draft)
            ),
            "language_model",
        )
        faithful = validator.select_faithful(candidates, is_whole_rewrite=self.generator.rewrites_whole_texts)
        faithful = faithful[: max(_MIN_GENERATED_COUNT, 2 * self.count)]
        fluent_texts = self.generator.select_fluent_texts(draft, [candidate.text for candidate in faithful])
        validator.rejections["fluency"] += len(faithful) - len(fluent_texts)
        return [candidate for candidate in faithful if candidate.text in fluent_texts]

    def _combine_changes(self, scored: Sequence[ScoredCandidate]) -> Iterator[Candidate]:
        """Starting from each of the best single changes, add the later ones. For `better`, only those with a gain."""
        draft, style = self.validator.draft, self.validator.style
        items = [item for item in scored if len(item.candidate.changes) == 1 and _is_worth_combining(item, style)]
        items.sort(key=lambda item: item.candidate.changes[0].growth if style == "shorter" else -item.gain)
        singles = [item.candidate for item in items]
        # One combination has no closing, which would otherwise be in all of them.
        pools = [singles[start:] for start in range(_COMBINATION_SEED_COUNT - 1)]
        for pool in (*pools, [single for single in singles if single.origins != ("closing",)]):
            parts: list[Candidate] = []
            for single in pool:
                if len(parts) < _MAX_COMBINED_CHANGE_COUNT and not any(
                    _are_dependent(draft, single, part) for part in parts
                ):
                    parts.append(single)
            if len(parts) > 1:
                changes, origins = zip(*sorted((part.changes[0], part.origins[0]) for part in parts), strict=True)
                main_part = max(parts, key=lambda part: bool(part.phrase))
                yield replace(main_part, text=apply_changes(draft, changes), changes=changes, origins=origins)


def _is_worth_combining(item: ScoredCandidate, style: Style) -> bool:
    """A closing lengthens the text, so its gain must be clear."""
    return style != "better" or (item.discounted_gain if "closing" in item.candidate.origins else item.gain) > 0


def _sort_by_gain(scored: Iterable[ScoredCandidate]) -> list[ScoredCandidate]:
    return sorted(scored, key=lambda item: -item.discounted_gain)


def _drop_duplicates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Keep the first candidate of each wording."""
    candidate_by_words: dict[tuple[str, ...], Candidate] = {}
    for candidate in candidates:
        candidate_by_words.setdefault(tuple(list_words(candidate.text)), candidate)
    return list(candidate_by_words.values())


def _are_dependent(draft: str, first: Candidate, second: Candidate) -> bool:
    """Changes with fewer than two words between them may not agree, and two that add one word would repeat it."""
    left, right = sorted([first.changes[0], second.changes[0]])
    has_common_word = any(map(is_content_word, set(list_words(left.text)) & set(list_words(right.text))))
    is_near = len(list_words(draft[left.end : right.start])) < 2
    return is_near or has_common_word or bool(first.phrase and second.phrase)
