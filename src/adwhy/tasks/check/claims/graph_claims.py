"""Verdicts on statements about any relation of a graph, from the subgraph around a text's entities.

A relation that a subject has is taken to be complete, so another object contradicts it. A relation that the subject
lacks is unknown.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from adwhy.core.messages import Message
from adwhy.tasks.check.claims.graph import (
    EntityMention,
    FactGraph,
    format_relation,
    get_cue_stem,
    get_name_keys,
    list_relation_cues,
)
from adwhy.tasks.check.claims.lexicon import FUNCTION_WORDS, has_cue
from adwhy.tasks.check.claims.verdicts import build_claim_finding
from adwhy.tasks.check.findings import Finding, Verdict
from adwhy.tasks.check.folded_text import FoldedText, Span, Token, list_token_keys

_MIN_OBJECT_COVERAGE = 0.5
_MIN_SPELLING_SIMILARITY = 0.8
_CUE_TOKEN_DISTANCE = 6
_MIN_SCORE, _MIN_CUED_SCORE = 2.0, 3.0
"""A reading scores 1 if its value is among the relation's objects, 1 if the text lacks the true object, and up to 2 if
the text names the relation."""


class _Fact(NamedTuple):
    subject_mention: EntityMention
    subject: str
    relation: str
    values: list[str]


class _Reading(NamedTuple):
    """The hypothesis that a text gives `mention` as the object of `subject` and `relation`."""

    score: float
    subject: str
    relation: str
    mention: EntityMention


def check_graph_claims(
    text: FoldedText, graph: FactGraph, subjects: Sequence[str] = (), excluded_spans: Sequence[Span] = ()
) -> list[Finding]:
    """Check the text outside `excluded_spans`. Given `subjects`, none are linked, and a relation must be named."""
    tokens = [token for token in text.tokens if not any(start <= token.start < end for start, end in excluded_spans)]
    mentions = graph.link_entities(text, tokens)
    facts = [
        _Fact(mention, subject, relation, values)
        for mention in ([EntityMention(0, 0, frozenset(), tuple(subjects))] if subjects else mentions)
        for subject in mention.entities
        for relation, values in graph.objects.get(subject, {}).items()
    ]
    if not facts:
        return []
    return list(_Subgraph(text, tokens, graph, facts, mentions).iterate_findings(requires_cue=bool(subjects)))


class _Subgraph:
    """The facts of the subjects that one text mentions."""

    def __init__(
        self, text: FoldedText, tokens: list[Token], graph: FactGraph, facts: list[_Fact], mentions: list[EntityMention]
    ) -> None:
        self.text, self.tokens, self.graph, self.facts = text, tokens, graph, facts
        relation_keys = {key for fact in facts for key in list_token_keys(format_relation(fact.relation))}
        self.mentions = [
            mention for mention in (*mentions, *self._find_unlinked_values(mentions)) if mention.keys - relation_keys
        ]
        names = [mention for mention in self.mentions if not text.get_original(mention.start, mention.end).islower()]
        self.cue_tokens = [token for token in tokens if not _is_inside(token, names)]
        self.stated_relations: set[tuple[str, str]] = set()
        self.explained_mentions: set[EntityMention] = set()

    def iterate_findings(self, *, requires_cue: bool) -> Iterator[Finding]:
        for reading in self._match_facts():
            if not self._is_negated(reading.mention):
                yield self._build_finding(reading, "supported")
        readings = [
            best_reading
            for mention in self.mentions
            if mention not in self.explained_mentions and not self._is_negated(mention)
            if (best_reading := self._select_reading(mention, requires_cue=requires_cue))
        ]
        # A contradiction comes first, so that its object is not read as the subject of an unknown claim.
        for reading in sorted(readings, key=lambda reading: (not self._is_known(reading), -reading.score)):
            if reading.mention not in self.explained_mentions:
                self.explained_mentions.update(fact[0] for fact in self.facts if fact.subject == reading.subject)
                yield self._build_finding(reading, "contradicted" if self._is_known(reading) else "unknown")

    def _match_facts(self) -> list[_Reading]:
        """Return the true readings, and record the mentions and relations that they explain."""
        readings: dict[EntityMention, _Reading] = {}
        for subject_mention, subject, relation, values in self.facts:
            other_keys = {token.key for token in self.tokens if not _is_inside(token, [subject_mention])}
            for value in values:
                for mention in self.mentions:
                    if mention == subject_mention or not _may_name(mention, value):
                        continue
                    self.explained_mentions.add(mention)
                    if (
                        value in mention.entities
                        or self.graph.compute_coverage(value, other_keys) >= _MIN_OBJECT_COVERAGE
                    ):
                        self.explained_mentions.add(subject_mention)
                        self.stated_relations.add((subject, relation))
                        reading = _Reading(self._compute_cue_share(relation, mention), subject, relation, mention)
                        readings[mention] = max(readings.get(mention, reading), reading, key=lambda item: item.score)
        return list(readings.values())

    def _select_reading(self, mention: EntityMention, *, requires_cue: bool) -> _Reading | None:
        """Return the best reading of an unexplained mention. On a tie, a relation that the subject has is preferred."""
        ranges = set().union(*(self.graph.relations_by_object.get(entity, ()) for entity in mention.entities))
        facts = [fact for fact in self.facts if fact.subject_mention != mention]
        readings = []
        for _, subject, relation, values in facts:
            is_unstated = (subject, relation) not in self.stated_relations
            has_same_type = _is_numeric(mention.keys) == _is_numeric(get_name_keys(values[0]))
            if relation in ranges or (has_same_type and is_unstated):
                score = 2 * self._compute_cue_share(relation, mention) + (relation in ranges) + is_unstated
                readings.append(_Reading(score, subject, relation, mention))
        for relation in sorted(ranges.difference(fact.relation for fact in facts)) if facts else ():
            readings.append(
                _Reading(2 * self._compute_cue_share(relation, mention) + 2, facts[0].subject, relation, mention)
            )
        reading = max(readings, key=lambda reading: reading.score, default=None)
        if reading is None:
            return None
        requires_cue |= reading.relation not in ranges or not mention.is_complete
        requires_cue |= has_cue("other_role_before", self.text.text[: mention.start][-30:])
        return reading if reading.score >= (_MIN_CUED_SCORE if requires_cue else _MIN_SCORE) else None

    def _compute_cue_share(self, relation: str, mention: EntityMention) -> float:
        """Return the share of the relation's words that the text has. A word far from `mention` counts half."""
        before = [token.key for token in self.cue_tokens if token.start < mention.start]
        after = [token.key for token in self.cue_tokens if token.start >= mention.end]
        stems = set(map(get_cue_stem, before + after))
        near_stems = set(map(get_cue_stem, before[-_CUE_TOKEN_DISTANCE:] + after[:_CUE_TOKEN_DISTANCE]))
        cues = list_relation_cues(relation)
        return sum(bool(cue & stems) + bool(cue & near_stems) for cue in cues) / max(2 * len(cues), 1)

    def _find_unlinked_values(self, mentions: Sequence[EntityMention]) -> Iterator[EntityMention]:
        """Yield the numbers, and the runs of capitalized words inside a sentence, that are not in the graph."""

        def classify_token(token: Token) -> str | None:
            if token.key in FUNCTION_WORDS or _is_inside(token, mentions):
                return None
            if token.is_number:
                return "number"
            is_initial = not self.text.list_tokens(self.text.get_sentence_span(token.start)[0], token.start)
            return "name" if self.text.is_capitalized(token) and not is_initial else None

        for kind, run in groupby(self.tokens, classify_token):
            if kind and (tokens := list(run)) and not (kind == "name" and self.text.original.istitle()):
                yield EntityMention(tokens[0].start, tokens[-1].end, frozenset(token.key for token in tokens), ())

    def _is_known(self, reading: _Reading) -> bool:
        return reading.relation in self.graph.objects[reading.subject]

    def _is_negated(self, mention: EntityMention) -> bool:
        sentence_start = self.text.get_sentence_span(mention.start)[0]
        before, after = self.text.text[sentence_start : mention.start][-60:], self.text.text[mention.end :]
        return has_cue("denial_before", before) or has_cue("denial_after", after)

    def _build_finding(self, reading: _Reading, verdict: Verdict) -> Finding:
        attribute = format_relation(reading.relation)
        if values := self.graph.objects[reading.subject].get(reading.relation):
            evidence = Message("check.fact", name=reading.subject, attribute=attribute, values=values)
        else:
            evidence = Message("check.no_fact", name=reading.subject, attribute=attribute)
        span = reading.mention.start, reading.mention.end
        return build_claim_finding(self.text, span, attribute, verdict, evidence, reading.subject)


def _may_name(mention: EntityMention, entity: str) -> bool:
    """Return whether the mention is the entity, a part of its name, a longer form of it, or a misspelling."""
    name = get_name_keys(entity)
    if entity in mention.entities or {key for key in mention.keys if not re.fullmatch("[a-z]", key)} <= name:
        return True
    if not name or any(key[0].isdigit() for key in mention.keys):
        return False
    matcher = SequenceMatcher(None, " ".join(sorted(mention.keys)), " ".join(sorted(name)))
    is_similar = matcher.real_quick_ratio() >= _MIN_SPELLING_SIMILARITY and matcher.ratio() >= _MIN_SPELLING_SIMILARITY
    return name <= mention.keys or (is_similar and (len(name) == 1 or not mention.entities))


def _is_inside(token: Token, mentions: Sequence[EntityMention]) -> bool:
    return any(mention.start <= token.start < mention.end for mention in mentions)


def _is_numeric(keys: frozenset[str]) -> bool:
    return 2 * sum(key[0].isdigit() for key in keys) >= len(keys) > 0
