"""Claims against a graph: WebNLG with swapped objects."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

from adwhy.tasks.check import Finding, check_texts, load_catalog
from adwhy.tasks.check.claims.graph import Triple, format_relation


class WebNlg:
    """The graph has the facts of all splits, as a catalog has all products."""

    def __init__(self, data_directory: Path) -> None:
        self.sentences = pl.read_csv(data_directory / "webnlg/sentences.csv.gz")
        self.triples_by_entry: dict[int, list[Triple]] = defaultdict(list)
        for entry, *cells in pl.read_csv(data_directory / "webnlg/triples.csv.gz", infer_schema=False).iter_rows():
            self.triples_by_entry[int(entry)].append(Triple(*cells))
        self.triples = list(dict.fromkeys(triple for triples in self.triples_by_entry.values() for triple in triples))
        self.objects_by_relation: dict[str, list[str]] = defaultdict(list)
        self.objects_by_key: dict[tuple[str, str], set[str]] = defaultdict(set)
        for subject, relation, value in self.triples:
            self.objects_by_relation[relation].append(value)
            self.objects_by_key[subject, relation].add(value)

    def draw_false_object(self, triple: Triple, generator: np.random.Generator) -> str | None:
        """Draw an object of the same relation by frequency, so that the object alone gives no label away."""
        true_objects = self.objects_by_key[triple[:2]]
        candidates = [value for value in self.objects_by_relation[triple.relation] if value not in true_objects]
        return candidates[generator.integers(len(candidates))] if candidates else None

    def swap_in_texts(self, split: str) -> tuple[pl.DataFrame, list[Triple]]:
        """Replace the object in half of the texts that spell one out."""
        generator, rows = np.random.default_rng(0), []
        for entry, category, text in self._iterate_sentences(split):
            swaps = [
                (triple, span, false_object)
                for triple in self.triples_by_entry[entry]
                if (span := find_object_span(text, triple))
                and (false_object := self.draw_false_object(triple, generator))
            ]
            if swaps:
                triple, (start, end), false_object = swaps[generator.integers(len(swaps))]
                is_false = generator.random() < 0.5
                claim = text[:start] + spell_entity(false_object if is_false else triple.object) + text[end:]
                rows.append(
                    (claim, category, "contradicted" if is_false else "supported", triple.subject, triple.relation)
                )
        return self._build_frame(rows), self.triples

    def swap_in_graph(self, split: str, deleted_share: float = 0) -> tuple[pl.DataFrame, list[Triple]]:
        """Leave every text as written, and replace or delete the objects of some subjects and relations."""
        generator, triples, label_by_key = np.random.default_rng(0), [], {}
        for key, values in self.objects_by_key.items():
            false_object, draw = self.draw_false_object(Triple(*key, ""), generator), generator.random()
            if draw < deleted_share:
                label_by_key[key] = "unknown"
            elif false_object and draw < deleted_share + 0.25:
                label_by_key[key] = "contradicted"
                triples.append(Triple(*key, false_object))
            else:
                triples += (Triple(*key, value) for value in sorted(values))
        rows = []
        for entry, category, text in self._iterate_sentences(split):
            keys = [triple[:2] for triple in self.triples_by_entry[entry]]
            label, key = next(
                (
                    (label, key)
                    for label in ("contradicted", "unknown")
                    for key in keys
                    if label_by_key.get(key) == label
                ),
                ("supported", keys[0]),
            )
            rows.append((text, category, label, *key))
        return self._build_frame(rows), triples

    def _iterate_sentences(self, split: str) -> list[tuple[int, str, str]]:
        return self.sentences.filter(split=split).select("entry", "category", "text").rows()

    def _build_frame(self, rows: list[tuple[str, ...]]) -> pl.DataFrame:
        frame = pl.DataFrame(rows, ["text", "category", "label", "subject", "relation"], orient="row")
        seen_categories = self.sentences.filter(split="train")["category"].unique().to_list()
        return frame.with_columns(is_unseen=~pl.col("category").is_in(seen_categories))


def spell_entity(name: str) -> str:
    return re.sub(r"\s*\([^()]*\)", "", name).strip()


def find_object_span(text: str, triple: Triple) -> tuple[int, int] | None:
    """Return the last occurrence of the object that is not inside the subject's name."""
    subject = spell_entity(triple.subject)
    masked_text = re.sub(re.escape(subject), "\0" * len(subject), text, flags=re.IGNORECASE)
    matches = list(re.finditer(rf"(?<!\w){re.escape(spell_entity(triple.object))}(?!\w)", masked_text, re.IGNORECASE))
    return matches[-1].span() if matches else None


def get_row_verdict(findings: list[Finding]) -> str:
    verdicts = {finding.verdict for finding in findings}
    return next((verdict for verdict in ("contradicted", "unknown", "supported") if verdict in verdicts), "unknown")


def predict_by_string_matching(texts: list[str], triples: list[Triple]) -> list[str]:
    """Call a text false unless each entity that it spells out is joined by a fact to another such entity."""
    edges = {(spell_entity(subject).lower(), spell_entity(value).lower()) for subject, _, value in triples}
    names = sorted({name for edge in edges for name in edge if name}, key=len, reverse=True)
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)")
    verdicts = []
    for text in texts:
        mentions = set(pattern.findall(text.lower()))
        linked = {
            name for first in mentions for second in mentions if (first, second) in edges for name in (first, second)
        }
        verdicts.append("supported" if mentions and mentions == linked else "contradicted")
    return verdicts


def evaluate_design(train: pl.DataFrame, test: pl.DataFrame, triples: list[Triple]) -> pl.DataFrame:
    """Add each method's verdicts. With two labels, any verdict but `contradicted` counts as `supported`."""
    catalog = load_catalog(pl.DataFrame(triples, list(Triple._fields), orient="row"))
    findings = check_texts(test["text"].to_list(), catalog=catalog)
    claim_only_model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2), LogisticRegression(C=10, max_iter=300)
    )
    claim_only_model.fit(train["text"], train["label"])
    verdicts = pl.Series(list(map(get_row_verdict, findings)))
    cites_fact = [
        any(
            (finding.verdict, finding.product, finding.attribute)
            == ("contradicted", subject, format_relation(relation))
            for finding in text_findings
        )
        for text_findings, (subject, relation) in zip(findings, test.select("subject", "relation").rows(), strict=True)
    ]
    return test.with_columns(
        adwhy=verdicts if "unknown" in test["label"] else verdicts.replace("unknown", "supported"),
        strings=pl.Series(predict_by_string_matching(test["text"].to_list(), triples)),
        claim_only=pl.Series(claim_only_model.predict(test["text"]).tolist()),
        cites_fact=pl.Series(cites_fact),
    )


def compute_macro_f1(rows: pl.DataFrame, method: str) -> float:
    return float(f1_score(rows["label"], rows[method], average="macro"))
