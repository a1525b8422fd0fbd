"""Patterns that attribute a quotation to a speaker: a few seeds, and those that recurring quotations reveal."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

import regex

from adwhy.tasks.check.claims.lexicon import FILLER_WORDS
from adwhy.tasks.check.folded_text import list_token_keys
from adwhy.tasks.check.testimonials.passages import Passage, SpeakerMention

Pattern = tuple[bool, str]
"""Whether the speaker follows the quotation, and the text between them."""

_SPEECH_VERB = (
    r"(?:said|say(?:s|ing)?|cried|ask(?:ed|s)?|replied|answered|add(?:ed|s|ing)|told \w+|tells \w+|wrote|writes|"
    r"rave[sd]|shouted|exclaim(?:ed|ing)|whispered|remarked|observed|explain(?:ed|s)|continued|began|went on|thought|"
    r"spoke|broke in|call(?:s it|ed)(?: out)?|(?:mutter|murmur|scream|yell|gasp|inquir|interrupt|demand|repeat|protest|"
    r"persist|suggest|declar|respond|retort|comment|address)ed)"
)
_VERB = rf"(?:{_SPEECH_VERB}|[a-z]+ed(?: out| in)?)"
_ARTICLE = r"(?:(?:the|his|her|our|a|an|one) )?(?:[a-z.-]+ ){0,2}?"
_TITLE = r"(?:(?:Mrs?|Ms|Dr)\.? |Miss )?"
_VERB_FIRST_PATTERN = re.compile(rf"[\s,-]*(?:{_VERB}|according to)(?: (?!to |at |with |of |in ){_ARTICLE}){_TITLE}")
_NAME_FIRST_PATTERN = re.compile(rf"[\s,-]*(?:(?:the|our) )?{_TITLE}")
_VERB_AFTER_NAME_PATTERN = re.compile(rf"(?:,[^,.]{{1,30}},)? (?:\w+ly |then |\w+ed to )?{_SPEECH_VERB}\b")
_ANY_VERB_AFTER_NAME_PATTERN = re.compile(rf" (?:\w+ly )?{_VERB}\b")
_INTRODUCTION_PATTERN = re.compile(
    r"(?:,[^,.]{1,20})?[:：]\s*|(?:は|が|も|より|の声|のコメント|の感想|の口コミ)[、:： ]*"
)
_SENTENCE_BREAK_PATTERN = re.compile(r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St))(?<!Mrs)[.!?]\s|\n(?=.*\w)")
_SPEECH_VERB_PATTERN = re.compile(rf"\b{_SPEECH_VERB}\b")
_FINAL_VERB_PATTERN = re.compile(r"\b(?P<verb>went on|continued|began|spoke)(?: again)?\. $")
_OBJECT_CONTEXT_PATTERN = re.compile(
    rf"\b(?:to|at|of|with|for|from|on|upon|in|into|near|towards?|about|[a-z]+(?:ed|ing)) (?:the |poor )?{_TITLE}$"
)
_SUBORDINATOR_PATTERN = re.compile(r"(?i)\b(?:as|while|that|which|if|till|before|after|though|when) (?:the )?$")
_SUBJECT_PRONOUN_PATTERN = re.compile(r"\b(?:[Hh]e|[Ss]he|I|[Tt]hey|[Ww]e|[Yy]ou)\b")
_JAPANESE_TAG_PATTERN = re.compile(r"と、?(?:(?:語|話|言|絶賛)\w{1,6}のは、?|話す|語る)?")
_SIGNATURE_PATTERN = regex.compile(
    r"[\s.★☆⭐\uFE0F]*(?:(?!--)[-–—―─~〜]+\s*(?:by )?|(?<=\s)--\s*|[(（]|by )"
    r"(?P<name>(?:(?:Mrs?|Ms|Dr|\b\p{Lu})\.|[^\n,.!?|()（）。、\"“「–—]){2,40})"
)
_UNNAMED_SPEAKER_PATTERN = re.compile(
    rf"[\s,]*{_SPEECH_VERB} (?P<name>(?:an?|one|our|the)(?: [a-z]+){{0,2}}? "
    r"(?:customer|buyer|reviewer|user|client|reader)s?)\b"
)
_PRONOUN_TAG_PATTERN = re.compile(rf"[\s,-]*(?:{_VERB} (he|she|I)\b|(he|she|I) (?:\w+ly )?(?:{_VERB}|\w+)\b)")
_ROLE_WORDS = frozenset(("customer", "buyer", "reviewer", "user", "client", "reader", "review"))
_LOWERCASE_WORD_PATTERN = re.compile(r"(?:^| )(?!(?:of|from|in|the|de|van|and|magazine)\b)[a-z]")
_POSSESSIVE_SUFFIXES = ("'s", "’s")
_MAX_PATTERN_LENGTH = 40
_MIN_PATTERN_SUPPORT, _MIN_PATTERN_CONFIDENCE = 2, 0.7
_MIN_RECURRING_TOKEN_COUNT = 4


def match_speaker(passage: Passage, index: int, learned_patterns: Collection[Pattern] = ()) -> SpeakerMention | None:
    """Return the speaker that a seed pattern or one of `learned_patterns` gives the quotation `index`."""
    text, (_, end) = passage.text, passage.quotations[index]
    narration_end = passage.get_narration_span(index + 1)[1]
    for pattern in (_SIGNATURE_PATTERN, _UNNAMED_SPEAKER_PATTERN):
        match = pattern.match(text, end, narration_end)
        if match and _is_signature(match["name"]):
            known = next((mention for mention in passage.mentions if mention.start == match.start("name")), None)
            is_whole_name = known is not None and known.end >= match.end("name")
            return known if is_whole_name else SpeakerMention(*match.span("name"), match["name"].strip())
    for mention, candidate_pattern in iterate_candidate_patterns(passage, index):
        if candidate_pattern in learned_patterns or _matches_seed(passage, index, mention, *candidate_pattern):
            return mention
    return _find_introducing_subject(passage, index)


def iterate_candidate_patterns(passage: Passage, index: int) -> Iterator[tuple[SpeakerMention, Pattern]]:
    """Yield the mentions next to a quotation, those after it first, each with the text between."""
    start, end = passage.quotations[index]
    narration_start, narration_end = passage.get_narration_span(index)[0], passage.get_narration_span(index + 1)[1]
    for mention in passage.mentions:
        if end <= mention.start < min(narration_end, end + _MAX_PATTERN_LENGTH):
            yield mention, (True, passage.text[end : mention.start])
    for mention in reversed(passage.mentions):
        if max(narration_start, start - 2 * _MAX_PATTERN_LENGTH) < mention.end <= start:
            yield mention, (False, passage.text[mention.end : start])


def find_tag_pronoun(passage: Passage, index: int) -> str:
    """Return the pronoun of a tag such as "she said" after the quotation, or the empty string."""
    match = _PRONOUN_TAG_PATTERN.match(passage.text, *passage.get_narration_span(index + 1))
    return (match[1] or match[2]).lower() if match else ""


def find_recurring_quotations(passages: Sequence[Passage]) -> dict[tuple[int, int], str]:
    """Return, by passage and quotation index, the speaker of each quotation that seeds attribute only elsewhere."""
    speakers: dict[tuple[str, ...], set[str]] = defaultdict(set)
    unmatched = []
    for passage_index, passage in enumerate(passages):
        for index in range(len(passage.quotations)):
            if len(keys := list_token_keys(passage.get_words(index))) < _MIN_RECURRING_TOKEN_COUNT:
                continue
            if mention := match_speaker(passage, index):
                speakers[keys].add(mention.speaker)
            else:
                unmatched.append((passage_index, index, keys))
    return {
        (passage_index, index): min(speakers[keys])
        for passage_index, index, keys in unmatched
        if len(speakers[keys]) == 1
    }


def induce_patterns(passages: Sequence[Passage], known_speakers: dict[tuple[int, int], str]) -> set[Pattern]:
    """Return the patterns that mostly point at the known speaker of a recurring quotation."""
    counts: Counter[Pattern] = Counter()
    correct_counts: Counter[Pattern] = Counter()
    for (passage_index, index), speaker in known_speakers.items():
        for mention, pattern in iterate_candidate_patterns(passages[passage_index], index):
            counts[pattern] += 1
            correct_counts[pattern] += mention.speaker == speaker
    return {
        pattern
        for pattern, count in correct_counts.items()
        if count >= max(_MIN_PATTERN_SUPPORT, _MIN_PATTERN_CONFIDENCE * counts[pattern])
        and regex.search(r"\p{L}", pattern[1])
    }


def _find_introducing_subject(passage: Passage, index: int) -> SpeakerMention | None:
    """Return the subject of the speech verb in a sentence that runs into the quotation: Jane smiled and said, "Q"."""
    text, (start, end) = passage.text, passage.get_narration_span(index)
    if not (index and text[start:end].lstrip()[:1].islower()) and (
        match := _FINAL_VERB_PATTERN.search(text, start, end)
    ):
        end = match.end("verb")
    start = max((match.end() for match in _SENTENCE_BREAK_PATTERN.finditer(text, start, end)), default=start)
    verb_start = max((match.start() for match in _SPEECH_VERB_PATTERN.finditer(text, start, end)), default=None)
    if verb_start is None:
        return None
    candidates: list[tuple[int, SpeakerMention | None]] = [
        (match.start(), None) for match in _SUBJECT_PRONOUN_PATTERN.finditer(text, start, verb_start)
    ]
    candidates += [
        (mention.start, mention)
        for mention in passage.mentions
        if start <= mention.start < verb_start
        and not _OBJECT_CONTEXT_PATTERN.search(text, start, mention.start)
        and not text.startswith(_POSSESSIVE_SUFFIXES, mention.end)
    ]

    def rank_candidate(candidate: tuple[int, SpeakerMention | None]) -> tuple[bool, int]:
        """Prefer the last subject of a main clause."""
        offset = candidate[0]
        return not _SUBORDINATOR_PATTERN.search(text, start, offset) or "," not in text[offset:verb_start], offset

    if candidates:
        return max(candidates, key=rank_candidate)[1]
    # The subject may follow its verb, as in the tag of the previous quotation.
    following = (mention for mention in passage.mentions if verb_start < mention.start < end)
    return next(
        (mention for mention in following if _VERB_FIRST_PATTERN.fullmatch(text, verb_start, mention.start)), None
    )


def _is_signature(name: str) -> bool:
    """After a dash, copy may go on with a call to action or an offer instead of a name."""
    keys = list_token_keys(name)
    is_role = not _ROLE_WORDS.isdisjoint(keys)
    is_offer = not keys or keys[0] in FILLER_WORDS - {"the", "a"} or re.search(r"[%％$€£¥円※]|個人の", name)
    return is_role or (not is_offer and not _LOWERCASE_WORD_PATTERN.search(name))


def _matches_seed(passage: Passage, index: int, mention: SpeakerMention, is_after: bool, between: str) -> bool:
    following = passage.text[mention.end : mention.end + 60]
    if following.startswith(_POSSESSIVE_SUFFIXES):
        return False
    if not is_after:
        return _INTRODUCTION_PATTERN.fullmatch(between) is not None
    if _VERB_FIRST_PATTERN.fullmatch(between) or _JAPANESE_TAG_PATTERN.fullmatch(between):
        return True
    if not _NAME_FIRST_PATTERN.fullmatch(between):
        return False
    is_open = passage.get_words(index).rstrip().endswith(",")
    introduces_next = re.match(r"[^.!?]*[,:]\s*[\"“]", following) and passage.get_words(index).rstrip().endswith(".")
    return bool(
        (_VERB_AFTER_NAME_PATTERN.match(following) and not introduces_next)
        or (is_open and _ANY_VERB_AFTER_NAME_PATTERN.match(following))
    )
