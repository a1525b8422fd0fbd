"""The accuracy and the speed of `adwhy check`."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from check_claims import WebNlg, compute_macro_f1, evaluate_design
from check_quotes import attribute_quotes
from common import print_table, run_command, run_parts
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import adwhy
from adwhy.readers.reader import read_table
from adwhy.simulate.catalogs import simulate_catalog, simulate_catalog_ads
from adwhy.simulate.creator_posts import simulate_creator_posts
from adwhy.tasks.check.config import DEFAULT_LANGUAGE_MODEL, CheckConfig
from adwhy.tasks.check.machine_text.machine_text_check import Examples, PassageScores, score_passages
from adwhy.tasks.check.sponsorship.posts import read_posts
from adwhy.tasks.check.sponsorship.sponsorship_check import check_sponsorship
from adwhy.tasks.check.task import CheckedCopy

_SPONSORSHIP_HEADINGS = ("Method", "AUC", "Average precision", "Paid flagged", "Unpaid flagged", "Span on the ad")


def benchmark_claims(data_directory: Path) -> None:
    data, rows = WebNlg(data_directory), []
    designs = {
        "Swapped in the text": data.swap_in_texts,
        "Swapped in the graph": data.swap_in_graph,
        "Swapped or deleted in the graph": lambda split: data.swap_in_graph(split, deleted_share=0.15),
    }
    for name, build_claims in designs.items():
        claims = evaluate_design(build_claims("train")[0], *build_claims("test"))
        for subset_name, subset in (("all", claims), ("unseen categories", claims.filter("is_unseen"))):
            scores = (f"{compute_macro_f1(subset, method):.3f}" for method in ("adwhy", "strings", "claim_only"))
            false_alarm_rate = (subset.filter(label="supported")["adwhy"] == "contradicted").mean()
            citation_rate = subset.filter(label="contradicted", adwhy="contradicted")["cites_fact"].mean()
            rows.append(
                (f"{name}, {subset_name}", len(subset), *scores, f"{false_alarm_rate:.1%}", f"{citation_rate:.0%}")
            )
    print_table(["Claims", "Count", "adwhy", "Strings", "Claim only", "True but contradicted", "Fact cited"], rows)


def benchmark_search_ads(data_directory: Path) -> None:
    """Check real ads against feeds that have none of their products, and against their own, at a wrong price."""
    ads = pl.read_csv(data_directory / "search_ads/ads.csv").select("text")
    film_titles = pl.read_csv(data_directory / "movielens_100k/items.csv.gz")["title"].str.replace(r" \(\d{4}\)", "")
    headlines = (re.split(r" - | \| |\. ", text)[0] for text in ads["text"])
    titles = [re.sub(r"(?i)#1|\$[\d.]+\S*|\d+%( off)?", "", headline).strip() or "Product" for headline in headlines]
    own_feed = pl.DataFrame({"title": titles}).with_row_index("id")
    own_feed = own_feed.with_columns(price=41.37, sale_price=40.37, color=pl.lit("Purple"), material=pl.lit("Nylon"))
    cases = {
        "10,000 simulated products": (ads, simulate_catalog(10_000)),
        "1,682 film titles, all sold out": (
            ads,
            film_titles.to_frame().with_columns(availability=pl.lit("out of stock")),
        ),
        "The ad's own headline, at a wrong price": (ads.with_columns(sku=own_feed["id"]), own_feed),
    }
    rows = []
    for name, (table, feed) in cases.items():
        findings = adwhy.check(table, catalog=feed).findings.filter(kind="claim")
        rows.append(
            (name, *(len(findings.filter(verdict=verdict)) for verdict in ("supported", "contradicted", "unknown")))
        )
    print_table(["Feed", "Supported", "Contradicted", "Unknown"], rows)


def benchmark_quotes(data_directory: Path) -> None:
    quotes = attribute_quotes(data_directory, ["test"])
    subsets = {"all": quotes, **{kind: quotes.filter(kind=kind) for kind in ("explicit", "anaphoric", "implicit")}}
    methods = ("nearest", "patterns", "named", "adwhy")
    print_table(
        ["Quotations", "Count", "Nearest name", "Seed patterns", "Model, or nobody", "Model"],
        (
            (
                f"{name}, by {truth}",
                len(rows),
                *(f"{rows[method].eq_missing(rows[truth]).mean():.3f}" for method in methods),
            )
            for truth in ("person", "speaker")
            for name, rows in subsets.items()
        ),
    )


def score_with_tfidf(train_texts: pl.Series, labels: pl.Series, test_texts: pl.Series) -> np.ndarray:
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    return make_pipeline(vectorizer, LogisticRegression(C=10)).fit(train_texts, labels).decision_function(test_texts)


def format_ranking(labels: pl.Series, scores: object) -> tuple[str, str]:
    return f"{roc_auc_score(labels, scores):.3f}", f"{average_precision_score(labels, scores):.3f}"


def format_flags(labels: pl.Series, is_flagged: np.ndarray) -> tuple[str, str]:
    """Return the shares of positive and of negative rows that are flagged."""
    is_positive = labels.to_numpy().astype(bool)
    return f"{is_flagged[is_positive].mean():.0%}", f"{is_flagged[~is_positive].mean():.1%}"


def benchmark_sponsorship(data_directory: Path) -> None:
    responses = pl.read_csv(data_directory / "native_ads/responses.csv.gz")
    train, test = responses.filter(split="train"), responses.filter(split="test")
    baseline_scores = score_with_tfidf(train["text"], train["label"], test["text"])
    result = adwhy.check(test.select("text"), sponsored_examples=train.select("text", "label"))
    rows = [
        ("TF-IDF", *format_ranking(test["label"], baseline_scores)),
        ("Labeled examples", *evaluate_posts(test.with_columns(is_tagged=False), result)),
    ]
    print_table(_SPONSORSHIP_HEADINGS, rows)


def benchmark_tags(data_directory: Path) -> None:
    """Learn from tags alone: on a random half of the paid posts, or on those of the training split."""
    responses = pl.read_csv(data_directory / "native_ads/responses.csv.gz")
    is_selected = {
        "Tags on a random half": pl.Series(np.random.default_rng(0).random(len(responses)) < 0.5),
        "Tags on the training split": responses["split"] == "train",
    }

    def evaluate_tags(mask: pl.Series) -> tuple[str, ...]:
        posts = responses.with_columns(is_tagged=mask & (responses["label"] == 1))
        texts = posts.select(text=pl.when("is_tagged").then(pl.col("text") + " #ad").otherwise("text"))
        return evaluate_posts(posts, adwhy.check(texts))

    print_table(_SPONSORSHIP_HEADINGS, ((name, *evaluate_tags(mask)) for name, mask in is_selected.items()))


def evaluate_posts(posts: pl.DataFrame, result: CheckedCopy) -> tuple[str, ...]:
    """Score the test posts without a tag."""
    posts = posts.with_columns(
        score=pl.Series([row.sponsorship_score for row in result.rows]), source_index=pl.int_range(pl.len())
    )
    spans = result.findings.filter(kind="sponsorship").select("source_index", "start", "end")
    posts = posts.filter(split="test", is_tagged=False).join(spans, on="source_index", how="left")
    overlap_rate = posts.select(
        ((pl.col("start") < pl.col("ad_end")) & (pl.col("ad_start") < pl.col("end")))
        .filter(pl.col("end").is_not_null() & (pl.col("label") == 1))
        .mean()
    ).item()
    flags = format_flags(posts["label"], posts["start"].is_not_null().to_numpy())
    return (*format_ranking(posts["label"], posts["score"]), *flags, f"{overlap_rate:.0%}")


def benchmark_creators(_: Path) -> None:
    """Rank the untagged posts of simulated creators, adding one source at a time."""
    metrics: dict[str, list[tuple[float, ...]]] = {}
    for seed in range(5):
        frame = simulate_creator_posts(80, seed)
        posts = read_posts(read_table(frame, keep_all_rows=True), frame["text"].to_list(), None, CheckConfig())
        is_paid, no_names, no_days = frame["is_paid"].to_numpy(), [""] * len(frame), np.full(len(frame), np.nan)
        image_features = np.random.default_rng(seed).normal(size=(len(frame), 32)) + 0.2 * is_paid[:, None]
        variants = {
            "Text": replace(posts, authors=no_names, brands=no_names),
            "Text and graph": replace(posts, days=no_days),
            "Text, graph and time": posts,
            "Text, graph, time and image": replace(posts, image_features=image_features),
        }
        for name, variant in variants.items():
            result = check_sponsorship(variant, len(frame))
            labels, scores = is_paid[~posts.labels], np.array(result.scores)[~posts.labels]
            is_flagged = np.isin(np.arange(len(frame)), list(result.findings))[~posts.labels]
            ranking = roc_auc_score(labels, scores), average_precision_score(labels, scores)
            metrics.setdefault(name, []).append((*ranking, is_flagged[labels].mean(), is_flagged[~labels].mean()))
    print_table(
        ["Sources", "AUC", "Average precision", "Paid flagged", "Unpaid flagged"],
        ((name, *(f"{value:.3f}" for value in np.mean(values, axis=0))) for name, values in metrics.items()),
    )


def read_passages(data_directory: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    passages = pl.read_csv(data_directory / "machine_text/passages.csv.gz")
    return passages.filter(pl.col("group") % 5 != 0), passages.filter(pl.col("group") % 5 == 0)


def score_with_examples(train: pl.DataFrame, test: pl.DataFrame) -> PassageScores:
    examples = Examples(train["text"].to_list(), train["machine"].to_numpy().astype(bool))
    return score_passages(test["text"].to_list(), examples, None)


def benchmark_machine_text(data_directory: Path) -> None:
    train, test = read_passages(data_directory)
    passages, rows = pl.concat([train, test]), []
    splits = {"Test groups": (train, test)}
    for domain in ("xsum", "writing", "pubmed"):
        splits[f"{domain} held out"] = passages.filter(pl.col("domain") != domain), passages.filter(domain=domain)
    for name, (train_rows, test_rows) in splits.items():
        (scores, is_flagged, _), labels = score_with_examples(train_rows, test_rows), test_rows["machine"]
        baseline_scores = score_with_tfidf(train_rows["text"], train_rows["machine"], test_rows["text"])
        aucs = (format_ranking(labels, values)[0] for values in (scores, baseline_scores))
        rows.append((name, len(test_rows), *aucs, *format_flags(labels, is_flagged)))
    print_table(["Passages", "Count", "adwhy", "TF-IDF", "Machine flagged", "Human flagged"], rows)


def benchmark_language_model(data_directory: Path) -> None:
    train, test = read_passages(data_directory)
    test = test.filter(pl.col("group") % 10 == 0)
    curvatures, is_flagged, _ = score_passages(test["text"].to_list(), None, DEFAULT_LANGUAGE_MODEL)
    print(f"{len(test)} passages; machine and human ones flagged: {format_flags(test['machine'], is_flagged)}")
    style_scores = score_with_examples(train, test).scores
    masks = [
        np.ones(len(test), dtype=bool),
        *((test["domain"] == domain).to_numpy() for domain in ("xsum", "writing", "pubmed")),
    ]
    print_table(
        ["Method", "AUC", "xsum", "writing", "pubmed"],
        (
            (name, *(format_ranking(test["machine"].filter(mask), scores[mask])[0] for mask in masks))
            for name, scores in (
                ("Language model", curvatures),
                ("Examples", style_scores),
                ("Both", curvatures + style_scores),
            )
        ),
    )


def benchmark_speed(_: Path) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        feed_path, ads_path, out_path = (Path(directory, name) for name in ("feed.csv", "ads.csv", "out.csv"))
        for ad_count, product_count in ((10, 100), (1000, 10_000), (5000, 20_000)):
            catalog = simulate_catalog(product_count, seed=1)
            catalog.write_csv(feed_path)
            simulate_catalog_ads(catalog, ad_count, seed=1).write_csv(ads_path)
            usage = run_command("check", ads_path, "--catalog", feed_path, "--platform", "google", "--out", out_path)
            rows.append((f"{ad_count:,} ads, {product_count:,} products", usage))
    print_table(["Input", "Command"], rows)


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            *(benchmark_claims, benchmark_search_ads, benchmark_quotes, benchmark_sponsorship, benchmark_creators),
            *(benchmark_tags, benchmark_machine_text, benchmark_language_model, benchmark_speed),
        ],
    )
