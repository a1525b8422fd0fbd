"""Interactions in a table and in one prediction, against FAST and shapiq."""

import os
import warnings
from itertools import combinations

import numpy as np
import polars as pl
from common import print_table, run_parts, time_call
from interaction_functions import (
    FUNCTIONS,
    UNSEEN_FUNCTIONS,
    get_true_pairs,
    get_true_sets,
    parse_sets,
    sample_function,
)
from sklearn.metrics import roc_auc_score

import adwhy

METHODS = os.environ.get("METHODS", "products,smooth,nid").split(",")
PAIRS = list(combinations(range(10), 2))


def _search_interactions(inputs, values, **options):
    """Run `adwhy.interactions` on columns named `x<index>`."""
    table = pl.DataFrame(inputs, schema=[f"x{index}" for index in range(inputs.shape[1])]).with_columns(y=values)
    return adwhy.interactions(table, value="y", **options)


def _get_input_indices(interaction):
    return tuple(sorted(int(name[1:]) for name in interaction.features))


def _rank_with_fast(inputs, values):
    """Run FAST on the residuals of an additive model."""
    from interpret.glassbox import ExplainableBoostingRegressor
    from interpret.utils import measure_interactions

    additive = ExplainableBoostingRegressor(interactions=0, outer_bags=1, max_rounds=500, n_jobs=1).fit(inputs, values)
    return dict(measure_interactions(inputs, values, init_score=additive)), []


def _build_adwhy_ranker(method):
    def rank_interactions(inputs, values):
        result = _search_interactions(inputs, values, method=method)
        return {_get_input_indices(pair): pair.strength for pair in result.pairs}, list(
            map(_get_input_indices, result.sets)
        )

    return rank_interactions


def _compare_methods(noise):
    """Compare the methods on the test functions. `noise` is a standard deviation, relative to the function's."""
    methods = {name: _build_adwhy_ranker(name) for name in METHODS} | {"FAST": _rank_with_fast}
    for method in methods.values():  # Warm up, so that lazy imports are not timed.
        method(*sample_function("F1", 100, np.random.default_rng(0)))
    aucs, seconds, set_hits = ({name: [] for name in methods} for _ in range(3))

    def generate_rows():
        for function in FUNCTIONS:
            rng = np.random.default_rng(2026)
            inputs, values = sample_function(function, 10_000, rng)
            values = values + noise * values.std() * rng.normal(size=len(values))
            higher_order_sets = {members for members in get_true_sets(function) if len(members) > 2}
            for name, method in methods.items():
                (strengths, ranked_sets), elapsed_seconds = time_call(method, inputs, values)
                is_true = [pair in get_true_pairs(function) for pair in PAIRS]
                aucs[name].append(roc_auc_score(is_true, [strengths[pair] for pair in PAIRS]))
                seconds[name].append(elapsed_seconds)
                for members in (ranked_sets + [()] * len(higher_order_sets))[: len(higher_order_sets)]:
                    is_subset = bool(members) and any(set(members) <= set(true_set) for true_set in higher_order_sets)
                    set_hits[name].append((members in higher_order_sets, is_subset))
            yield function, *(f"{aucs[name][-1]:.3f}" for name in methods)
        yield "Mean", *(f"{np.mean(aucs[name]):.3f}" for name in methods)
        yield "Seconds: mean, max", *(f"{np.mean(timings):.1f}, {max(timings):.1f}" for timings in seconds.values())
        for column, title in enumerate(("Top sets that are true", "Top sets inside a true one")):
            yield title, *(f"{sum(hit[column] for hit in hits)} of {len(hits)}" for hits in set_hits.values())

    print_table(("Function", *methods), generate_rows())


def benchmark_functions(_):
    """Measure pairwise AUC on F1 to F10, and check as many top sets as there are true sets of order three or more."""
    _compare_methods(noise=0)


def benchmark_noisy(_):
    """Repeat `benchmark_functions` with noise."""
    _compare_methods(noise=0.5)


def _compare_on_planted_sets(cases):
    """Each case has a name, inputs, values and true sets. Print the AUC, and the count of false significant pairs."""

    def generate_rows():
        for name, inputs, values, true_sets in cases:
            true_pairs = {pair for members in true_sets for pair in combinations(members, 2)}

            def format_auc(strengths, true_pairs=true_pairs):
                is_true = [pair in true_pairs for pair in strengths]
                return f"{roc_auc_score(is_true, list(strengths.values())):.3f}" if true_pairs else ""

            cells = []
            for method in METHODS:
                pairs = {
                    _get_input_indices(pair): pair for pair in _search_interactions(inputs, values, method=method).pairs
                }
                false_count = sum(pair.significant for indices, pair in pairs.items() if indices not in true_pairs)
                cells.append(
                    f"{format_auc({indices: pair.strength for indices, pair in pairs.items()})} ({false_count})"
                )
            yield name, *cells, format_auc(_rank_with_fast(inputs, values)[0])

    print_table(("Table", *METHODS, "FAST"), generate_rows())


def benchmark_unseen(_):
    """Use 5,000 rows of normal inputs whose neighbors correlate by 0.5, with noise of a third of the signal."""

    def generate_cases():
        for name, (function, sets) in UNSEEN_FUNCTIONS.items():
            rng = np.random.default_rng(7)
            inputs = rng.multivariate_normal(np.zeros(10), 0.5 ** np.abs(np.subtract.outer(range(10), range(10))), 5000)
            values = function(dict(enumerate(inputs.T, 1)))
            yield name, inputs, values + values.std() / 3 * rng.normal(size=len(values)), parse_sets(sets)

    _compare_on_planted_sets(generate_cases())


def benchmark_planted(data_directory):
    """Simulate outcomes on real inputs, which are skewed, discrete and correlated: additive, and with three pairs."""
    excluded_columns = ("median_house_value", "instant", "casual", "registered", "cnt")

    def generate_cases():
        for name in ("california_housing/all.csv.gz", "bike_sharing/hour.csv.gz", "letter/all.csv.gz"):
            table = pl.read_csv(data_directory / name, infer_schema_length=None).drop(excluded_columns, strict=False)
            inputs = table.select(pl.selectors.numeric()).drop_nulls().sample(5000, seed=0).to_numpy()
            rng, z = np.random.default_rng(7), np.tanh((inputs - inputs.mean(axis=0)) / inputs.std(axis=0))
            additive = np.sin(rng.uniform(1, 4, z.shape[1]) * z + rng.uniform(0, 3, z.shape[1])).sum(axis=1)
            additive += rng.normal(0, 0.5, len(z))
            pairs = [tuple(sorted(pair)) for pair in rng.permutation(z.shape[1])[:6].reshape(3, 2).tolist()]
            joint = sum(z[:, first] * z[:, second] for first, second in pairs)
            yield f"{name.partition('/')[0]}, additive", inputs, additive, []
            yield f"{name.partition('/')[0]}, three pairs", inputs, additive + joint / 2, pairs

    _compare_on_planted_sets(generate_cases())


def _simulate_additive_table(seed, pair_coefficient):
    """Simulate 1,000 rows of 8 inputs. For odd seeds, adjacent inputs have a correlation of 0.8."""
    rng = np.random.default_rng(seed)
    covariance = (0.8 * (seed % 2)) ** np.abs(np.subtract.outer(range(8), range(8)))
    x = rng.multivariate_normal(np.zeros(8), covariance, 1000)
    main_effects = [np.sin(2 * x[:, 0]), x[:, 1] ** 2 / 2, np.abs(x[:, 2]), np.tanh(2 * x[:, 3]), x[:, 4], x[:, 5] > 0]
    pair = tuple(sorted(rng.choice(8, 2, replace=False).tolist()))
    return x, sum(main_effects) + pair_coefficient * x[:, pair[0]] * x[:, pair[1]] + rng.normal(size=len(x)), pair


def benchmark_null(_):
    """Count significant pairs in 50 additive tables, and in 50 with an added product term of coefficient 0.5."""

    def generate_rows():
        for pair_coefficient in (0, 0.5):
            runs = []
            for seed in range(50):
                inputs, values, pair = _simulate_additive_table(seed, pair_coefficient)
                significant_pairs = {
                    _get_input_indices(interaction)
                    for interaction in _search_interactions(inputs, values, seed=seed).pairs
                    if interaction.significant
                }
                expected_pairs = {pair} if pair_coefficient else set()
                runs.append((bool(significant_pairs & expected_pairs), bool(significant_pairs - expected_pairs)))
            for title, subset in (("independent", runs[::2]), ("correlated", runs[1::2])):
                true_positive_count, false_positive_count = np.sum(subset, axis=0)
                yield (
                    f"{'Planted' if pair_coefficient else 'Additive'}, {title}",
                    len(subset),
                    true_positive_count if pair_coefficient else "",
                    false_positive_count,
                )

    print_table(("Tables", "Runs", "Planted pair significant", "Another pair significant"), generate_rows())


def benchmark_public(data_directory):
    houses, bikes, letters = (
        pl.read_csv(data_directory / name, infer_schema_length=None)
        for name in ("california_housing/all.csv.gz", "bike_sharing/hour.csv.gz", "letter/all.csv.gz")
    )
    tables = {
        "california_housing": (houses, {"value": "median_house_value"}),
        "bike_sharing": (bikes.drop("instant", "dteday", "casual", "registered"), {"value": "cnt"}),
        "letter": (letters.with_columns(pl.col("letter") <= "M"), {"label": "letter"}),
    }

    def generate_rows():
        for name, (table, outcome) in tables.items():
            for method in METHODS:
                result = adwhy.interactions(table, **outcome, method=method)
                top_pairs = ", ".join(
                    f"{' × '.join(pair.features)} ({pair.strength:,.5g})" for pair in result.pairs[:3]
                )
                yield (
                    name,
                    method,
                    top_pairs,
                    f"{sum(pair.significant for pair in result.pairs)} of {len(result.pairs)}",
                )

    print_table(("Table", "Method", "Strongest pairs", "Significant pairs"), generate_rows())


def _format_result(result):
    descriptions = (
        f"{' + '.join(part.text for part in interaction.parts)} {interaction.effect:+.1f}"
        for interaction in result.interactions[:3]
    )
    return result.about, ", ".join(descriptions), f"{result.additive_fit:.2f} to {result.fit:.2f}", result.queries


def benchmark_sentiment(_):
    from transformers import pipeline

    model = pipeline(model="distilbert/distilbert-base-uncased-finetuned-sst-2-english", top_k=None, batch_size=64)
    texts = ("this movie is not good", "the food was not good and we left early", "the acting was not bad at all")
    runs = [(text, "exact") for text in texts] + [(texts[1], "gradient"), (texts[1], "nid")]
    print_table(
        ("Text", "Method", "Score", "Strongest interactions", "Fit", "Queries"),
        (
            (text, method, *_format_result(adwhy.madex(model, text, label="POSITIVE", method=method)))
            for text, method in runs
        ),
    )


def benchmark_resnet(_):
    """Explain scikit-image's cat photograph, and write the strongest interaction's regions to `regions.png`."""
    import torch
    from PIL import Image
    from skimage.data import chelsea
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

    @torch.no_grad()
    def predict_logits(images):
        return model(((torch.from_numpy(images) / 255 - mean) / std).permute(0, 3, 1, 2)).logits

    image = Image.fromarray(chelsea()[:, 75:375]).resize((224, 224))
    result = adwhy.madex(predict_logits, np.asarray(image), segments=9)
    result.picture(image).save("regions.png")
    print(model.config.id2label[int(result.about.split()[-1])], [part.box for part in result.interactions[0].parts])
    print_table(("Score", "Strongest interactions", "Fit", "Queries"), [_format_result(result)])


def _build_planted_game(part_count, seed):
    """Build a game with main effects, five pair effects of 0.5 to 1.5, a global nonlinearity and noise of 0.05."""
    rng = np.random.default_rng(seed)
    main_effects, pair_effects = rng.normal(size=part_count), rng.uniform(0.5, 1.5, 5) * rng.choice([-1, 1], 5)
    pairs = rng.choice(list(combinations(range(part_count), 2)), 5, replace=False)

    def evaluate_game(masks):
        masks = np.atleast_2d(masks).astype(float)
        nonlinearity = np.tanh(masks @ main_effects / np.sqrt(part_count))
        return (
            masks @ main_effects
            + masks[:, pairs].prod(axis=2) @ pair_effects
            + nonlinearity
            + rng.normal(0, 0.05, len(masks))
        )

    return evaluate_game, set(map(tuple, pairs.tolist()))


def _build_madex_ranker(method):
    def rank_interactions(game, part_count, query_count):
        result = adwhy.madex(
            game, np.ones(part_count), background=np.zeros(part_count), method=method, queries=query_count
        )
        return [
            tuple(map(result.parts.index, interaction.parts)) for interaction in result.interactions
        ], result.queries

    return rank_interactions


def _build_shapiq_ranker(name):
    import shapiq

    def rank_interactions(game, part_count, query_count):
        estimator = getattr(shapiq.approximator, name)(n=part_count, max_order=2, random_state=0)
        values = estimator.approximate(query_count, game).dict_values
        return sorted(
            (members for members in values if len(members) == 2), key=lambda members: -abs(values[members])
        ), query_count

    return rank_interactions


def benchmark_shapiq(_):
    """Give each method the query count of MADEX's default. Evaluating the game takes negligible time."""
    warnings.simplefilter("ignore")
    methods = {f"MADEX, {name}": _build_madex_ranker(name) for name in ("exact", "gradient", "nid")}
    methods |= {
        name: _build_shapiq_ranker(name) for name in ("KernelSHAPIQ", "RegressionFSII", "PermutationSamplingSII")
    }

    def generate_rows():
        for part_count in (20, 39):
            query_count = _build_madex_ranker(None)(_build_planted_game(part_count, 0)[0], part_count, None)[1]
            for name, method in methods.items():
                runs = []
                for seed in range(5):
                    game, planted_pairs = _build_planted_game(part_count, seed)
                    (ranked_pairs, _), seconds = time_call(method, game, part_count, query_count)
                    runs.append((len(planted_pairs.intersection(ranked_pairs[:5])), seconds))
                hit_counts, seconds = np.transpose(runs)
                yield name, part_count, query_count, f"{hit_counts.sum():.0f} of 25", f"{np.median(seconds):.3f}"

    print_table(("Method", "Parts", "Queries", "Planted pairs in the top five", "Median seconds"), generate_rows())


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            benchmark_functions,
            benchmark_noisy,
            benchmark_unseen,
            benchmark_planted,
            benchmark_null,
            benchmark_public,
            benchmark_sentiment,
            benchmark_resnet,
            benchmark_shapiq,
        ],
    )
