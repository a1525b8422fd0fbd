"""The properties of ad copy that copywriters know, in English and Japanese.

Saved models hold a weight for each, so a definition must not change without a migration.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from adwhy.stats.arrays import Floats

_PATTERNS = {
    "number": r"\d",
    "leading_number": r"^\W*\d",
    "price": r"\p{Sc}\s?\d|\d\s?(\p{Sc}|円|万|dollars|usd)",
    "discount": r"\d\s?(%|割|円引)|\b(off|sale|save|discount|deals?)\b|割引|半額|セール|お得|激安|格安",
    "free": r"\bfree\b|無料|(^|\D)0円",
    "question": r"\?",
    "exclamation": r"!",
    "ellipsis": r"\.\.\.",
    "quotation": r"""["“「『]|(^|\s)['‘]""",
    "brackets": r"[(\[【《〈<]",
    "separator": r"[:|/–—・]| - ",
    "several_sentences": r"[.!?]\s+\S|。\S",
    "symbol": r"[\p{So}\p{Extended_Pictographic}]",
    "call_to_action": (
        r"\b(buy|shop|order|get|try|book|call|join|start|download|discover|watch|sign up|subscribe|(learn|read) more)\b"
        r"|購入|予約|申し?込|登録|相談|見積|資料請求|チェック|こちら|ダウンロード"
    ),
    "urgency": r"\b(now|today|limited|hurry|last chance|ends)\b|今すぐ|今だけ|限定|即日|最短|本日",
    "superlative": r"\b(best|most|top|official|no\. ?1)\b|#1|no\.?1|最[高安新大]|人気|おすすめ|公式",
    "second_person": r"\byou(r|rs)?\b|あなた",
    "first_person": r"\b(i|my|me|we|our)\b|私",
    "forward_reference": r"\b(this|these|here|what|why|how)\b|とは|理由|方法|なぜ",
    "negation": r"\b(no|not|never|without)\b|n['’]t\b|ない|なし|不要",
}
_CHARACTER_CLASSES = (r"\p{Lu}", r"\d", r"\s", r"\p{P}", r"\p{Han}", r"\p{Hiragana}", r"\p{Katakana}")


def compute_copy_features(texts: Sequence[str]) -> Floats:
    """Return each text's length, pattern matches and character counts, shape (len(texts), feature_count)."""
    text, lowercase = pl.col("text"), pl.col("lowercase")
    log_length = text.str.len_chars().log1p()
    features = [
        2 * log_length,
        (log_length - 4) ** 2,
        *(lowercase.str.contains(pattern) for pattern in _PATTERNS.values()),
        *(text.str.count_matches(pattern).log1p() for pattern in _CHARACTER_CLASSES),
    ]
    frame = pl.Series("text", texts, pl.String).str.normalize("NFKC").to_frame()
    frame = frame.with_columns(lowercase=text.str.to_lowercase())
    columns = (feature.cast(pl.Float32).alias(str(index)) for index, feature in enumerate(features))
    return np.asarray(frame.select(columns).to_numpy())
