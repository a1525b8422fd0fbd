"""Speaker attribution on `novel_quotes`. The model sees no label: each novel's own patterns train it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from adwhy.tasks.check.testimonials.passages import Passage, SpeakerMention
from adwhy.tasks.check.testimonials.patterns import match_speaker
from adwhy.tasks.check.testimonials.speaker_model import SpeakerAttributor


class AliasMatcher:
    """Finds a novel's listed aliases, and inside a sentence, any capitalized word of only one speaker's aliases."""

    def __init__(self, speaker_by_alias: dict[str, str]) -> None:
        self._speaker_by_alias = {alias.lower(): speaker for alias, speaker in speaker_by_alias.items()}
        aliases = "|".join(map(re.escape, sorted(self._speaker_by_alias, key=len, reverse=True)))
        speakers_by_word = defaultdict(set)
        for alias, speaker in speaker_by_alias.items():
            for word in re.findall(r"[A-Z][a-z]{3,}", alias):
                speakers_by_word[word].add(speaker)
        words = {word: min(speakers) for word, speakers in speakers_by_word.items() if len(speakers) == 1}
        self._speaker_by_alias = {word.lower(): speaker for word, speaker in words.items()} | self._speaker_by_alias
        self._pattern = re.compile(rf"\b(?:(?i:{aliases})|(?<=[a-z] )(?:{'|'.join(words)}))(?!\w)")

    def find_mentions(self, text: str) -> Iterator[SpeakerMention]:
        for match in self._pattern.finditer(text):
            yield SpeakerMention(*match.span(), self._speaker_by_alias[match[0].lower()])


def build_passage(before: str, quote: str, after: str, matcher: AliasMatcher) -> tuple[Passage, int]:
    """Return a row's passage and the index of its quotation. The context may cut other quotations."""
    before, after = before.removesuffix('"'), after.removeprefix('"')
    before = '"' * (before.count('"') % 2) + before
    after += '"' * (after.count('"') % 2)
    text = f'{before}"{quote.replace(chr(34), " ")}"{after}'
    quotations = [match.span() for match in re.finditer('"[^"]*"', text)]
    return Passage(text, quotations, list(matcher.find_mentions(text))), before.count('"') // 2


def find_nearest_speaker(passage: Passage, index: int) -> str | None:
    start, end = passage.quotations[index]
    mentions = [mention for mention in passage.mentions if not start <= mention.start < end]
    nearest = min(mentions, key=lambda mention: max(start - mention.end, mention.start - end), default=None)
    return nearest and nearest.speaker


def attribute_quotes(data_directory: Path, splits: list[str]) -> pl.DataFrame:
    """Return the rows with each method's speaker, and `person`: the label, resolved through the aliases.

    A few labels, such as Kemp, are in the table of aliases only as an alias of another name.
    """
    quotes = pl.read_csv(data_directory / "novel_quotes/quotes.csv.gz").filter(pl.col("split").is_in(splits))
    aliases = pl.read_csv(data_directory / "novel_quotes/aliases.csv.gz")
    frames = []
    for (novel,), rows in quotes.fill_null("").group_by("novel", maintain_order=True):
        speaker_by_alias = dict(aliases.filter(novel=novel).select("alias", "speaker").rows())
        matcher, listed_speakers = AliasMatcher(speaker_by_alias), set(speaker_by_alias.values())
        cases = [build_passage(*cells, matcher) for cells in rows.select("before", "quote", "after").rows()]
        attributor = SpeakerAttributor([passage for passage, _ in cases])
        attributions = [attributor.attribute_quotation(row, index) for row, (_, index) in enumerate(cases)]
        speakers = {
            "person": [
                name if name in listed_speakers else speaker_by_alias.get(name, name) for name in rows["speaker"]
            ],
            "nearest": [find_nearest_speaker(*case) for case in cases],
            "patterns": [tag and tag.speaker for tag in (match_speaker(*case) for case in cases)],
            "named": [speaker if is_attributed else None for speaker, is_attributed in attributions],
            "adwhy": [speaker for speaker, _ in attributions],
        }
        frames.append(rows.hstack(pl.DataFrame(speakers, schema=dict.fromkeys(speakers, pl.String))))
    return pl.concat(frames)
