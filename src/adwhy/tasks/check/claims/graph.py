"""A graph of (subject, relation, object) triples, and the linking of its entities to a text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from adwhy.tasks.check.claims.lexicon import ALIASES, FUNCTION_WORDS, RELATION_CUES
from adwhy.tasks.check.claims.name_index import NameIndex, NameSpan
from adwhy.tasks.check.folded_text import FoldedText, Token, list_token_keys

_MIN_COVERAGE = 0.55
_MAX_PARTIAL_CANDIDATE_COUNT = 300
_CUE_PREFIX_LENGTH = 5
_GENERIC_RELATION_WORDS = ("name", "place", "date", "has", "count", "number")
_QUALIFIER_PATTERN = re.compile(r"(?<=\S) *\([^()]*\)")
_CAMEL_CASE_PATTERN = re.compile(r"(?<=[a-z])(?=[A-Z\d])|_")


class Triple(NamedTuple):
    subject: str
    relation: str
    object: str


class EntityMention(NamedTuple):
    start: int
    end: int
    keys: frozenset[str]
    entities: tuple[str, ...]
    """The entities that fit equally well. Empty for a number or a name that is not in the graph."""
    is_complete: bool = True
    """Whether the span has every word of the entities' name."""


@cache
def get_name_keys(name: str) -> frozenset[str]:
    """Return the keys of an entity's name, without a qualifier as in "Big Hero 6 (film)"."""
    return frozenset(list_token_keys(_QUALIFIER_PATTERN.sub("", name.replace("_", " ")))) - FUNCTION_WORDS


def format_relation(relation: str) -> str:
    return _CAMEL_CASE_PATTERN.sub(" ", relation).lower()


def get_cue_stem(key: str) -> str:
    """A prefix matches most inflections: publisher, published."""
    return key[:_CUE_PREFIX_LENGTH]


@cache
def list_relation_cues(relation: str) -> tuple[frozenset[str], ...]:
    """Return, for each word of the relation's name, the stems with which a text may state it."""
    keys = [key for key in list_token_keys(format_relation(relation)) if key not in FUNCTION_WORDS]
    keys = [key for key in keys if key not in _GENERIC_RELATION_WORDS] or keys
    return tuple(frozenset(map(get_cue_stem, {key, *RELATION_CUES.get(key, ())})) for key in keys)


class FactGraph:
    def __init__(self, triples: Iterable[Triple], *, links_subjects: bool = True) -> None:
        """Without `links_subjects`, only objects are searched for, and the caller supplies a text's subjects."""
        self.objects: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        """By subject and relation."""
        self.relations_by_object: dict[str, set[str]] = defaultdict(set)
        for subject, relation, value in dict.fromkeys(triples):
            self.objects[subject][relation].append(value)
            self.relations_by_object[value].add(relation)
        entities = dict.fromkeys([*self.relations_by_object, *(self.objects if links_subjects else ())])
        self._entities_by_name: dict[frozenset[str], list[str]] = defaultdict(list)
        for entity in entities:
            keys = get_name_keys(entity)
            for name in (keys, *(frozenset([alias]) for alias in ALIASES.get(keys, ()))):
                self._entities_by_name[name].append(entity)
        self._names = list(self._entities_by_name)
        self._index = NameIndex(self._names)
        self._name_weights = [self._index.compute_weight(name) for name in self._names]

    def compute_coverage(self, entity: str, keys: Iterable[str]) -> float:
        """Return the share of the entity's name that `keys` have, where rare words weigh more."""
        name = get_name_keys(entity)
        if not ALIASES.get(name, frozenset()).isdisjoint(keys):
            return 1.0
        return self._index.compute_weight(name.intersection(keys)) / (self._index.compute_weight(name) or 1)

    def link_entities(self, text: FoldedText, tokens: list[Token]) -> list[EntityMention]:
        """Return mentions that do not overlap, in order."""
        scored_spans = [
            (self._index.compute_weight(span.keys) * coverage, span, entities, coverage == 1)
            for span in self._index.iterate_spans(text, tokens)
            for coverage, entities in [self._find_best_entities(span)]
            if coverage >= _MIN_COVERAGE
        ]
        spans: list[NameSpan] = []
        mentions = []
        for _, span, entities, is_complete in sorted(scored_spans, key=lambda item: -item[0]):
            if not any(map(span.overlaps, spans)):
                spans.append(span)
                mentions.append(EntityMention(span.start, span.end, span.keys, tuple(entities), is_complete))
        return sorted(mentions, key=lambda mention: mention.start)

    def _find_best_entities(self, span: NameSpan) -> tuple[float, list[str]]:
        if entities := self._entities_by_name.get(span.keys):
            return 1.0, entities
        if len(span.name_indices) > _MAX_PARTIAL_CANDIDATE_COUNT:
            return 0.0, []
        min_weight = min(self._name_weights[index] for index in span.name_indices)
        names = [self._names[index] for index in sorted(span.name_indices) if self._name_weights[index] == min_weight]
        entities = [entity for name in names for entity in self._entities_by_name[name]]
        return self._index.compute_weight(span.keys) / min_weight, entities
