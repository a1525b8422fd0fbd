"""`write`: coverage, speed and model-judged gain on Upworthy, the true gain in simulation, and the kept facts."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
from common import print_table, run_parts, time_call

import adwhy
from adwhy.simulate.drafts import simulate_drafts
from adwhy.tasks.write.casing import convert_to_sentence_case
from adwhy.tasks.write.changes import apply_changes, find_changes
from adwhy.tasks.write.invariants import InvariantFinder
from adwhy.tasks.write.vocabulary import load_common_words
from adwhy.tasks.write.wording import COMMON_WORD_BRANDS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from writing_stubs import corrupt_text, has_same_facts

SHUFFLED_HEADLINE_COUNT = 100
UPWORTHY_SAMPLE_SIZE, TIMED_SAMPLE_SIZE, READ_SAMPLE_SIZE = 56, 6, 50
SIMULATED_DRAFT_COUNT, CORRUPTED_DRAFT_COUNT, CORRUPTION_COUNT, GENERATED_DRAFT_COUNT = 8, 250, 8, 4


def fit_ranker_and_judge(data_directory: Path) -> tuple[adwhy.Model, adwhy.Model]:
    """They share no test, no headline and no backbone."""
    train = pl.read_csv(data_directory / "upworthy" / "train.csv")
    is_even = pl.col("test").str.slice(1).cast(int) % 2 == 0
    ranker_rows = train.filter(is_even)
    judge_rows = train.filter(~is_even, ~pl.col("headline").is_in(ranker_rows["headline"].implode()))
    return (
        adwhy.fit(ranker_rows, text="headline", within="test", quality="fast"),
        adwhy.fit(judge_rows, text="headline", within="test", encoder="distilbert/distilroberta-base"),
    )


def sample_headlines(data_directory: Path) -> list[str]:
    headlines = pl.read_csv(data_directory / "upworthy" / "test.csv")["headline"].unique(maintain_order=True)
    return headlines.sample(SHUFFLED_HEADLINE_COUNT, shuffle=True, seed=0).head(UPWORTHY_SAMPLE_SIZE).to_list()


def rewrite_headlines(model: adwhy.Model, headlines: list[str]) -> Iterator[tuple[pl.DataFrame, float]]:
    """Yield each headline's rewrites and seconds, once the models are loaded."""
    model.write(pl.DataFrame({"headline": ["A dog finds his way home"]}))
    for headline in headlines:
        yield time_call(model.write, pl.DataFrame({"headline": [headline]}))


def print_seconds(seconds: Sequence[float]) -> None:
    print(f"Seconds a draft: mean {sum(seconds) / len(seconds):.1f}, maximum {max(seconds):.1f}")


def print_upworthy_results(frames: Sequence[pl.DataFrame], judge: adwhy.Model) -> None:
    rewrites = pl.concat([frame.with_columns(source_index=pl.lit(index)) for index, frame in enumerate(frames)])
    has_closing = pl.col("origin").str.contains("closing")
    new_scores, old_scores = (
        judge.predict(rewrites.select(headline=name))["score"] for name in ("text", "source_text")
    )
    rewrites = rewrites.with_columns(is_preferred=new_scores > old_scores)
    rows = []
    for name, subset in {"All": rewrites, "Without a closing": rewrites.filter(~has_closing)}.items():
        groups = subset.group_by("source_index").agg(pl.len(), pl.first("is_preferred"))
        coverages = (f"{(groups['len'] >= count).sum() / len(frames):.0%}" for count in (1, 3))
        rows.append((name, *coverages, f"{groups['is_preferred'].sum()} of {len(groups)}"))
    print_table(["Rewrites", "At least one", "Three", "The judge prefers the top one"], rows)
    print(f"\nThe top rewrite has a closing in {len(rewrites.filter(has_closing, rank=1))} of {len(frames)}.\n")
    for row in rewrites.sample(READ_SAMPLE_SIZE, seed=0).iter_rows(named=True):
        print(f"{row['text']} | {row['changes']}")


def benchmark_upworthy(data_directory: Path) -> None:
    ranker, judge = fit_ranker_and_judge(data_directory)
    frames, seconds = zip(*rewrite_headlines(ranker, sample_headlines(data_directory)), strict=True)
    print_seconds(seconds)
    print_upworthy_results(frames, judge)


def benchmark_speed(data_directory: Path) -> None:
    """With `pretrained`, whose backbone is the slowest default."""
    headlines = sample_headlines(data_directory)[:TIMED_SAMPLE_SIZE]
    print_seconds([seconds for _, seconds in rewrite_headlines(adwhy.load("pretrained"), headlines)])


def fit_simulated_model(language: str) -> adwhy.Model:
    return adwhy.fit(adwhy.simulate_account(ads=480, seed=1, language=language).daily)


def measure_true_gain(model: adwhy.Model, language: str) -> tuple:
    account = adwhy.simulate_account(ads=480, seed=1, language=language, drafts=SIMULATED_DRAFT_COUNT)
    (headline, description), audience = model.roles.text, account.drafts.columns[2]

    def compute_true_effect(text: str, row: dict) -> float:
        copy = f"{text} {row[description]}".lower()
        return sum(
            item.ctr for item in account.true_effects if item.word in copy and item.audience in (None, row[audience])
        )

    gains = [0.0] * SIMULATED_DRAFT_COUNT
    for index, text in model.write(account.drafts, count=1).select("source_index", "text").rows():
        row = account.drafts.row(index, named=True)
        gains[index] = compute_true_effect(text, row) - compute_true_effect(row[headline], row)
    old_rates = account.draft_truth["ctr"]
    odds = old_rates / (1 - old_rates) * pl.Series(gains).exp()
    lift = (odds / (1 + odds)).mean() / old_rates.mean() - 1
    return language, f"{lift:+.0%}", sum(gain > 1e-9 for gain in gains), sum(gain < -1e-9 for gain in gains)


def benchmark_simulated(_: Path) -> None:
    rows = (measure_true_gain(fit_simulated_model(language), language) for language in ("en", "ja"))
    print_table(["Language", "True click rate", "Better", "Worse"], rows)


def count_changed_facts(drafts: pl.DataFrame, rewrites: list[tuple[int, str]]) -> tuple:
    """`rewrites` has the index of each one's draft."""
    errors = [
        text for index, text in rewrites if not has_same_facts(drafts["text"][index], text, drafts["facts"][index])
    ]
    print(*errors, sep="\n", file=sys.stderr)
    return len(drafts), len(rewrites), len(errors)


def iterate_accepted_corruptions(drafts: pl.DataFrame) -> Iterator[tuple[int, str]]:
    """Apply the rule of invariants alone. The other checks of `write` can only reject more."""
    base_finder = InvariantFinder(load_common_words(), COMMON_WORD_BRANDS)
    for index, draft in enumerate(drafts["text"]):
        finder = base_finder.add_ambiguous_names(draft)
        signature = finder.compute_signature(convert_to_sentence_case(draft, finder))
        for corruption in corrupt_text(draft, CORRUPTION_COUNT, index):
            text = apply_changes(draft, find_changes(draft, corruption))  # As in `write`, spaces alone change nothing.
            if text != draft and finder.compute_signature(convert_to_sentence_case(text, finder)) == signature:
                yield index, text


def measure_corrupted_facts(language: str) -> tuple:
    drafts = simulate_drafts(CORRUPTED_DRAFT_COUNT, language, seed=5)
    return "Corrupting", language, *count_changed_facts(drafts, list(iterate_accepted_corruptions(drafts)))


def measure_generated_facts(model: adwhy.Model, language: str) -> tuple:
    drafts, (text_column, *other_columns) = simulate_drafts(GENERATED_DRAFT_COUNT, language, seed=4), model.roles.inputs
    table = drafts.select(pl.col("text").alias(text_column), *(pl.lit("").alias(name) for name in other_columns))
    return (
        "Default",
        language,
        *count_changed_facts(drafts, model.write(table, count=20).select("source_index", "text").rows()),
    )


def benchmark_facts(_: Path) -> None:
    rows = [measure_corrupted_facts(language) for language in ("en", "ja")]
    rows += (measure_generated_facts(fit_simulated_model(language), language) for language in ("en", "ja"))
    print_table(["Generator", "Language", "Drafts", "Accepted texts", "With a changed fact"], rows)


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_upworthy, benchmark_speed, benchmark_simulated, benchmark_facts])
