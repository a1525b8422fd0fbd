import json

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.core.messages import use_language


def join_categories(table, shop, column="item"):
    return table.join(shop.catalog.select(pl.col("sku").alias(column), "category"), on=column, maintain_order="left")


def make_log(histories):
    rows = [(f"u{user}", item, step) for user, items in enumerate(histories) for step, item in enumerate(items)]
    return pl.DataFrame(rows, schema=["user", "item", "time"], orient="row")


def test_lists_are_full_ordered_and_unseen(shop, recommendations):
    table = recommendations.table
    lists = table.group_by("user").agg("rank", pl.col("item").n_unique(), is_sorted=(pl.col("score").diff() <= 0).all())

    assert lists["rank"].to_list() == [list(range(1, 11))] * 400
    assert (lists["item"] == 10).all()
    assert lists["is_sorted"].all()
    assert table.join(shop.orders, left_on=["user", "item"], right_on=["customer_id", "sku"]).is_empty()


def test_learned_methods_beat_popularity(recommendations):
    popularity, *learned = recommendations.model.summary.backtest.methods

    assert [accuracy.method for accuracy in learned] == ["transitions", "ranker"]
    assert all(accuracy.ndcg.value > 3 * popularity.ndcg.value for accuracy in learned)
    assert recommendations.beats_baseline


def test_planted_successor_is_recommended_for_its_predecessor(shop, recommendations):
    last_orders = shop.orders.unique(["customer_id", "sku"], keep="first", maintain_order=True).unique(
        "customer_id", keep="last"
    )
    expected = last_orders.join(shop.catalog, on="sku").select("title", user="customer_id", item="successor")
    expected = expected.join(shop.orders, left_on=["user", "item"], right_on=["customer_id", "sku"], how="anti")
    matched_rows = expected.join(recommendations.table, on=["user", "item"])

    assert len(matched_rows) > 0.8 * len(expected)
    assert matched_rows.select(pl.col("because").str.starts_with(pl.col("title")).mean()).item() > 0.8


def test_reasons_are_the_users_own_items(shop, recommendations):
    reasons = recommendations.table.select("user", product_name=pl.col("because").str.split(" | ")).explode(
        "product_name"
    )
    owned = shop.orders.select("product_name", user="customer_id")

    assert reasons["product_name"].null_count() < 0.01 * len(reasons)
    assert reasons.drop_nulls().join(owned, on=["user", "product_name"], how="anti").is_empty()


def test_segments_recover_planted_categories(shop, recommendations):
    best_items = join_categories(recommendations.segment_items, shop)
    purchases = join_categories(shop.orders, shop, "sku").select(user="customer_id", segment="category")
    members = recommendations.members

    assert set(best_items["segment"]) == set(shop.catalog["category"])
    assert (best_items["segment"] == best_items["category"]).mean() > 0.95
    assert len(members.join(purchases, on=["user", "segment"], how="semi")) > 0.95 * len(members)
    assert members["user"].n_unique() == 400 < len(members)


def test_shuffled_items_show_no_personal_taste(shop):
    result = adwhy.recommend(shop.orders.select("customer_id", "order_date", pl.col("sku").shuffle(seed=0)))

    assert not result.beats_baseline
    assert "may be chance" in repr(result)


def test_new_items_are_placed_by_text_and_withdrawn_items_are_dropped(shop, recommendations):
    catalog = shop.catalog.filter(pl.col("sku") != "SKU-00000").select("title", code="sku")
    result = recommendations.model.recommend(shop.orders, catalog=catalog, count=20)
    new_rows = join_categories(result.table.filter(pl.col("item") >= "SKU-00080"), shop)

    assert result.lists.new_item_count == 4
    assert "SKU-00000" in recommendations.table["item"]
    assert "SKU-00000" not in result.table["item"]
    assert new_rows["item"].n_unique() == 4
    assert (new_rows["interest"] == new_rows["category"]).mean() > 0.9


def test_new_user_gets_what_is_popular_now():
    seconds = 10**9 + 86_400 * np.arange(200)
    log = pl.DataFrame({"user": range(200), "item": ["old"] * 150 + ["new"] * 50, "date": seconds})
    table = adwhy.recommend(log, audience=pl.DataFrame({"user": ["stranger", "199"]})).table

    assert table.select("user", "item").rows() == [("stranger", "new"), ("stranger", "old"), ("199", "old")]


@pytest.mark.parametrize("histories", [["ab"], ["a", "b"], ["ab", "ab", "a", "cd", "abcd"], ["aab", "b"] * 60])
@pytest.mark.parametrize("options", [{}, {"max_popular_share": 0.5, "long_tail": 0.1}])
def test_tiny_log_lists_every_unseen_item(histories, options):
    table = adwhy.recommend(make_log(histories), **options).table
    items = set("".join(histories))

    expected = {(f"u{user}", item) for user, history in enumerate(histories) for item in items - set(history)}
    assert sorted(table.select("user", "item").rows()) == sorted(expected)


def test_variants_of_a_past_or_listed_product_come_last():
    histories = [["Tee - S", "Tee - M", "Cap - S", "Cap - M", "Scarf"]] * 3 + [["Tee - S"]]
    table = adwhy.recommend(make_log(histories)).table
    assert table["item"].to_list() == ["Cap - S", "Scarf", "Tee - M", "Cap - M"]


def test_tied_times_follow_file_order():
    log = make_log(["zyx"] * 5 + ["abc"] * 5 + ["az", "za"]).with_columns(time=0)
    table = adwhy.recommend(log, count=1).table

    assert table.tail(2).select("user", "item").rows() == [("u10", "y"), ("u11", "b")]


def test_command_writes_lists_and_names_no_user_elsewhere(shop, run_cli, tmp_path):
    orders = shop.orders.select(who="customer_id", what="sku", when=pl.col("order_date").dt.epoch("s"))
    orders.write_csv(tmp_path / "log.csv")
    options = [
        "--user",
        "who",
        "--item",
        "what",
        "--date",
        "when",
        "--count",
        3,
        "--method",
        "transitions",
        "--long-tail",
        0.02,
    ]
    outputs = ["--out", tmp_path / "out.csv", "--page-out", tmp_path / "page.html", "--model-out", tmp_path / "model"]
    exit_code, output, error = run_cli("recommend", tmp_path / "log.csv", *options, *outputs, "--json")
    saved_texts = [path.read_bytes().decode("latin-1") for path in [tmp_path / "page.html", *tmp_path.glob("model/*")]]

    assert (exit_code, json.loads(output)["beats_baseline"]) == (0, True)
    assert pl.read_csv(tmp_path / "out.csv").select("user", "item", "rank", "score").shape == (1200, 4)
    assert "<svg" in saved_texts[0]
    assert not any("C700" in text for text in [output, error, *saved_texts])

    run_cli(
        "recommend", tmp_path / "log.csv", "--model", tmp_path / "model", "--count", 3, "--out", tmp_path / "again.csv"
    )
    assert (tmp_path / "again.csv").read_bytes() == (tmp_path / "out.csv").read_bytes()


def test_view_is_translated(recommendations):
    with use_language("ja"):
        assert "興味ごとのセグメント" in repr(recommendations)


def test_sine_learns_and_keeps_its_concepts_apart(shop, tmp_path):
    result = adwhy.recommend(shop.orders, method="sine", interests=4)
    backtest, best_items = result.model.summary.backtest, join_categories(result.segment_items, shop)
    result.model.save(tmp_path / "model")

    assert backtest.get_accuracy("sine").ndcg.value > 3 * backtest.get_accuracy("popularity").ndcg.value
    assert (best_items["segment"] == best_items["category"]).mean() > 0.9
    assert adwhy.load(tmp_path / "model").recommend(shop.orders).table.equals(result.table)
    assert result.model.recommend(shop.orders, catalog=shop.catalog, count=20).table["item"].max() >= "SKU-00080"


def test_min_rating_removes_items_that_a_user_would_rate_low(shop, recommendations):
    table = recommendations.model.recommend(shop.orders, min_rating=3.5).table

    assert recommendations.table["predicted_rating"].min() < 3.5 <= table["predicted_rating"].min()
    assert np.isin(table["rank"], [10]).any()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"item": "time"}, "recommend.single_item"),
        ({"review": "item"}, "recommend.rating_required"),
        ({"min_rating": 4}, "recommend.rating_required"),
        ({"rating": "time"}, "recommend.too_few_ratings"),
        ({"method": "ranker"}, "recommend.too_few_events_for_method"),
        ({"model": "saved", "interests": 3}, "recommend.fit_option_with_model"),
        ({"catalog": pl.DataFrame({"sku": ["x"]})}, "recommend.catalog_without_matches"),
        ({"audience": pl.DataFrame({"name": ["x"]})}, "recommend.audience_without_users"),
    ],
)
def test_invalid_options_are_rejected(options, code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.recommend(make_log(["a", "b"]), date="time", **options)
    assert error.value.message.code == code
    assert "{" not in str(error.value)
