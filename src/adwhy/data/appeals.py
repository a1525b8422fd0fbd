"""Sort texts into needs and appeals by a lexicon (after Suh et al., WSDM 2021)."""

import json
import textwrap
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import polars as pl

from adwhy.core.config import Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message

APPEAL_TAGS = ("Appeal", "Need")
LexiconPath = Annotated[
    Path | None, Option("Your own lexicon of appeals, such as an edited one from `trends`.", "FILE")
]
_BUILT_IN_LEXICON = files("adwhy.data") / "appeals.toml"
_UNSPACED_CHARACTERS = r"\p{Han}\p{Hiragana}\p{Katakana}ー"


@dataclass(frozen=True)
class AppealLexicon:
    terms_by_appeal: Mapping[str, tuple[str, ...]]
    need_by_appeal: Mapping[str, str]

    @cached_property
    def _patterns(self) -> pl.DataFrame:
        """`pattern`, a literal to find in a normalized text, with its `appeal`."""
        pairs = [(appeal, term) for appeal, terms in self.terms_by_appeal.items() for term in terms]
        terms = pl.DataFrame(pairs, schema={"appeal": pl.String, "term": pl.String}, orient="row")
        pattern = pl.col("pattern")
        stem = pattern.str.strip_chars_end()
        is_open_ended = pl.col("term").str.ends_with("*") | pattern.str.contains(f"[{_UNSPACED_CHARACTERS}] $")
        return (
            terms.with_columns(pattern=_normalize_texts(terms["term"]))
            .filter(pattern != " ")
            .with_columns(pattern.str.replace(f"^ ([{_UNSPACED_CHARACTERS}])", "$1"))
            .select("appeal", pattern=pl.concat_list(pl.when(is_open_ended).then(stem).otherwise(pattern), stem + "s "))
            .explode("pattern")
            .unique(maintain_order=True)
        )

    def match_texts(self, texts: pl.Series) -> pl.DataFrame:
        """Return `text_index`, `appeal` and `need` for each appeal of each text.

        A text's main appeal is first: the one with the most terms in it, then the one that appears first.
        """
        patterns = self._patterns
        matches = _normalize_texts(texts).str.extract_many(patterns["pattern"].unique().to_list(), overlapping=True)
        return (
            pl.DataFrame({"pattern": matches})
            .with_row_index("text_index")
            .explode("pattern")
            .join(patterns, on="pattern", maintain_order="left_right")
            .group_by("text_index", "appeal", maintain_order=True)
            .len()
            .sort("text_index", "len", descending=[False, True], maintain_order=True)
            .select(pl.col("text_index").cast(pl.Int64), "appeal", need=self._select_needs())
        )

    def _select_needs(self) -> pl.Expr:
        return pl.col("appeal").replace_strict(self.need_by_appeal, return_dtype=pl.String)

    def tag_texts(self, texts: pl.Series) -> pl.DataFrame:
        """Return the columns `APPEAL_TAGS`, aligned with `texts`: each one's main appeal and its need, or null."""
        distinct_texts = texts.drop_nulls().unique()
        matches = self.match_texts(distinct_texts).unique("text_index", keep="first")
        matched_texts = distinct_texts.gather(matches["text_index"])
        return pl.DataFrame(
            {
                tag: texts.replace_strict(matched_texts, matches[tag.lower()], default=None, return_dtype=pl.String)
                for tag in APPEAL_TAGS
            }
        )

    def format_toml(self, added_terms: Mapping[str, Sequence[str]]) -> str:
        """Return the lexicon as a file. Each appeal's `added_terms` are on a line of their own, for review."""
        lines = [_BUILT_IN_LEXICON.read_text(encoding="utf-8").partition("\n\n")[0]]
        for need in dict.fromkeys(self.need_by_appeal.values()):
            lines += ["", f"[{_quote_toml(need)}]"]
            for appeal in (appeal for appeal, its_need in self.need_by_appeal.items() if its_need == need):
                terms = self.terms_by_appeal[appeal]
                rows = [_join_toml_items(terms[start : start + 8]) for start in range(0, len(terms), 8)]
                if added_terms.get(appeal):
                    rows.append(f"{_join_toml_items(added_terms[appeal])}  # Suggested by the backbone")
                lines += [f"{_quote_toml(appeal)} = [", textwrap.indent("\n".join(rows), "    "), "]"]
        return "\n".join(lines) + "\n"


def load_lexicon(path: Path | None = None) -> AppealLexicon:
    """Return the user's lexicon, which replaces the built-in one, or raise `InputError` for an invalid file."""
    if path is None:
        return _load_built_in_lexicon()
    try:
        return _parse_lexicon(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(Message("data.unreadable_lexicon", path=path, error=str(error))) from None


def describe_appeal(name: str) -> str | Message:
    """Return an appeal's or a need's name for display: translated if it is a built-in one."""
    lexicon = _load_built_in_lexicon()
    is_built_in = name in lexicon.need_by_appeal or name in lexicon.need_by_appeal.values()
    return Message(f"data.appeal_{name}") if is_built_in else name


@cache
def _load_built_in_lexicon() -> AppealLexicon:
    return _parse_lexicon(tomllib.loads(_BUILT_IN_LEXICON.read_text(encoding="utf-8")), Path(_BUILT_IN_LEXICON.name))


def _parse_lexicon(entries: Mapping[str, Any], path: Path) -> AppealLexicon:
    terms_by_appeal, need_by_appeal = {}, {}
    for need, appeals in entries.items():
        if not isinstance(appeals, dict):
            raise InputError(Message("data.invalid_lexicon_entry", path=path, key=need))
        for appeal, terms in appeals.items():
            is_term_list = isinstance(terms, list) and all(isinstance(term, str) for term in terms)
            if not is_term_list or appeal in need_by_appeal:
                raise InputError(Message("data.invalid_lexicon_entry", path=path, key=f"{need}.{appeal}"))
            terms_by_appeal[appeal], need_by_appeal[appeal] = tuple(terms), need
    if not any(character.isalnum() for terms in terms_by_appeal.values() for term in terms for character in term):
        raise InputError(Message("data.empty_lexicon", path=path))
    return AppealLexicon(terms_by_appeal, need_by_appeal)


def _normalize_texts(texts: pl.Series) -> pl.Series:
    """Return lowercase NFKC words and runs of Japanese, with one space on each side of each."""
    token_pattern = rf"[{_UNSPACED_CHARACTERS}]+|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_CHARACTERS}]]+|%"
    tokens = texts.str.normalize("NFKC").str.to_lowercase().str.extract_all(token_pattern)
    return (" " + tokens.list.join(" ")).str.strip_chars_end() + " "


def _quote_toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _join_toml_items(terms: Sequence[str]) -> str:
    return " ".join(f"{_quote_toml(term)}," for term in terms)
