"""Split texts into terms: content words, Japanese nouns, and the pairs of them that nearly always go together."""

from importlib.resources import files

import polars as pl

from adwhy.preprocessing.morphemes import tag_words

_JAPANESE = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_JAPANESE}]]"
_TOKEN_PATTERN = rf"[{_JAPANESE}]+|{_LETTER}+(?:['&]{_LETTER}+)*|[^\w\s-]|\n"
_MAX_TEXT_LENGTH = 2000
_MIN_PHRASE_TEXT_COUNT, _MIN_PHRASE_SHARE = 3, 0.7
"""A pair is one term if it accounts for this share of each of its words' occurrences."""


def extract_terms(texts: pl.Series) -> pl.DataFrame:
    """Return `text_index` and `term`, once for each term of each text."""
    normalized = texts.str.head(_MAX_TEXT_LENGTH).str.normalize("NFKC").str.to_lowercase().str.replace_all("’", "'")
    tokens = pl.DataFrame({"term": normalized.str.extract_all(_TOKEN_PATTERN)}).with_row_index("text_index")
    tokens = _split_japanese(tokens.explode("term").drop_nulls())
    stop_words = (files("adwhy.tasks.trends.rising") / "stop_words.txt").read_text(encoding="utf-8").split()
    term = pl.col("term").str.strip_suffix("'s")
    is_content = term.str.contains(r"\p{Han}|\p{L}.|.\p{L}") & ~term.is_in(stop_words)
    # Other tokens stay as nulls, so that only adjacent words form a pair.
    tokens = _merge_phrases(tokens.with_columns(pl.when(is_content).then(term)))
    return tokens.drop_nulls().unique(maintain_order=True).cast({"text_index": pl.Int64})


def _split_japanese(tokens: pl.DataFrame) -> pl.DataFrame:
    runs = tokens["term"].unique()
    runs = runs.filter(runs.str.contains(f"^[{_JAPANESE}]"))
    if runs.is_empty():
        return tokens
    nouns = [
        [word.normalized if word.tags[:1] in (("名詞",), ("形状詞",)) else "" for word in tag_words(run)]
        for run in runs
    ]
    words = tokens.join(pl.DataFrame({"term": runs, "nouns": nouns}), on="term", how="left", maintain_order="left")
    return words.select("text_index", term=pl.coalesce("nouns", pl.concat_list("term"))).explode("term")


def _merge_phrases(tokens: pl.DataFrame) -> pl.DataFrame:
    """Merge runs of words whose adjacent pairs are phrases."""
    is_same_text = pl.col("text_index") == pl.col("text_index").shift(-1)
    tokens = tokens.with_columns(
        count=pl.len().over("term"), next_term=pl.when(is_same_text).then(pl.col("term").shift(-1))
    )
    pair_count = pl.len().over("term", "next_term")
    joins_next = (
        pl.col("term").is_not_null()
        & pl.col("next_term").is_not_null()
        & (pl.col("text_index").n_unique().over("term", "next_term") >= _MIN_PHRASE_TEXT_COUNT)
        & (pair_count >= _MIN_PHRASE_SHARE * pl.max_horizontal("count", pl.col("count").shift(-1)))
    ).fill_null(False)
    is_start = ~joins_next.shift(1, fill_value=False)
    tokens = tokens.with_columns(phrase_id=is_start.cum_sum(), is_in_phrase=joins_next | ~is_start)
    phrases = tokens.filter("is_in_phrase").group_by("phrase_id", maintain_order=True)
    joined_term = pl.col("term").str.replace_all(f"([{_JAPANESE}]) ([{_JAPANESE}])", "$1$2")
    return pl.concat(
        [
            tokens.filter(~pl.col("is_in_phrase")).select("text_index", "term"),
            phrases.agg(pl.first("text_index"), pl.col("term").str.join(" ")).select("text_index", joined_term),
        ]
    )
