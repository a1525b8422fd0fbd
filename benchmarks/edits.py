"""How often the editor can propose an edit on real copy, and a sample of the edits to read."""

import random
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from common import print_table, run_parts

from adwhy import simulate_account
from adwhy.core.results import PartEffect, RowExplanation, TermEffect
from adwhy.preprocessing.tokenization import split_words
from adwhy.tasks.drafts.edit_suggestions import EditSuggester
from adwhy.tasks.drafts.modifiers import CATEGORY_BY_MODIFIER, find_modifier_slots, is_adjective
from adwhy.tasks.drafts.results import Edit, ReferenceAd, ReferenceAds

PAST_AD_COUNT, TERM_COUNT, SAMPLE_SIZE = 1000, 8, 60


def load_corpora(data_directory: Path) -> Iterator[tuple[str, list[str]]]:
    responses = pl.read_csv(data_directory / "native_ads" / "responses.csv.gz").drop_nulls("ad_start")
    corpora = {
        "Simulated, English": simulate_account(ads=480, seed=1).daily["Headline"],
        "Simulated, Japanese": simulate_account(ads=480, seed=1, language="ja").daily["見出し"],
        "Upworthy": pl.read_csv(data_directory / "upworthy" / "train.csv")["headline"],
        "Native ads": [text[start:end] for text, start, end in responses.select("text", "ad_start", "ad_end").rows()],
        "Search ads": pl.read_csv(data_directory / "search_ads" / "ads.csv")["text"],
        "AdParaphrase": pl.read_csv(data_directory / "adparaphrase" / "train.csv.gz")["text"],
    }
    for name, texts in corpora.items():
        distinct_texts = sorted(set(filter(None, texts)))
        random.Random(0).shuffle(distinct_texts)
        yield name, distinct_texts


def build_suggester(texts: list[str]) -> EditSuggester:
    """Build a suggester that treats every text as a reference ad, and the most frequent modifiers as positive terms."""
    modifiers = (slot.modifier for text in texts for slot in find_modifier_slots(text))
    counts = Counter(word for word in modifiers if is_adjective(word) and CATEGORY_BY_MODIFIER[word] != "neutral")
    term_effects = [TermEffect(modifier.rstrip("なの"), 0.3, 9, 9) for modifier, _ in counts.most_common(TERM_COUNT)]
    metrics = dict.fromkeys(
        ("observed_rate", "exposure", "posterior_effect", "posterior_residual", "posterior_variance"), 1
    )
    ads = [ReferenceAd(title="", cells={"copy": text}, is_running=True, **metrics) for text in texts]
    return EditSuggester(
        ReferenceAds(outcome="ctr", audience_columns=(), categories_by_column={}, ads=ads, term_effects=term_effects),
        ["copy"],
    )


def propose_edits(texts: list[str]) -> dict[str, list[Edit]]:
    """Propose edits for half of the texts, selected by checksum, giving every word a negative effect."""
    suggester, edits_by_text = build_suggester(texts[:PAST_AD_COUNT]), {}
    for text in texts:
        if zlib.crc32(text.encode()) % 2:
            parts = tuple(PartEffect("copy", *word, effect=-1) for word in split_words(text))
            edits_by_text[text] = list(suggester.generate_edits({}, RowExplanation(0, {}, {"copy": text}, parts)))
    return edits_by_text


def benchmark_coverage(data_directory: Path) -> None:
    rows = []
    for name, texts in load_corpora(data_directory):
        edits = propose_edits(texts).values()
        rows.append((name, f"{len(edits):,}", f"{sum(map(bool, edits)) / len(edits):.0%}"))
    print_table(["Copy", "Texts", "With an edit"], rows)


def benchmark_sample(data_directory: Path) -> None:
    generator = random.Random(0)
    for name, texts in load_corpora(data_directory):
        edit_lists = list(filter(None, propose_edits(texts).values()))
        for edit in map(generator.choice, generator.sample(edit_lists, min(len(edit_lists), SAMPLE_SIZE))):
            print(f"{name} | -{edit.removed} +{edit.added} | {edit.text}")


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_coverage, benchmark_sample])
