import polars as pl
import pytest

import adwhy
from adwhy.tasks.recommend.duplicates import group_duplicates


@pytest.fixture(scope="module")
def related(shop):
    """The shop's first item and its planted successor are named as variants of one product."""
    names = {"SKU-00001": "Mug - S", shop.catalog["successor"][1]: "Mug - XL"}
    orders = shop.orders.with_columns(product_name=pl.col("sku").replace_strict(names, default=pl.col("product_name")))
    return adwhy.related(orders, count=3, min_take_rate=0.3)


def test_network_beats_similarity_and_finds_successors(shop, related):
    similarity, network = related.summary.methods
    matched_rows = related.table.join(shop.catalog, left_on=["item", "related_item"], right_on=["sku", "successor"])

    assert network.auc.value > similarity.auc.value > 0.6
    assert len(matched_rows) > 55


def test_variant_of_seed_is_not_suggested(related):
    rows = related.table.filter(pl.col("item_name") == "Mug - S")

    assert len(rows) == 3
    assert "Mug - XL" not in rows["related_item_name"]
    assert (related.table["item"] != related.table["related_item"]).all()


def test_trigger_hides_lists_of_items_without_a_pattern():
    """Each of the items 0 to 9 is always followed by its own accessory, and any other item by a random one."""
    seeds = pl.int_range(1_200, eager=True) % 40
    followers = (seeds + 100).zip_with(seeds < 10, (pl.int_range(1_200, eager=True) % 60 + 200).shuffle(seed=0))
    users = pl.int_range(1_200, eager=True)
    log = pl.concat(
        pl.DataFrame({"user": users, "item": items, "time": 2 * users + step})
        for step, items in enumerate([seeds, followers])
    )
    result = adwhy.related(log, count=1, min_take_rate=0.5)
    shown_items = set(result.table.filter("show")["item"].cast(int))

    assert shown_items & set(range(40)) == set(range(10))
    assert result.summary.trigger.shown_take_rate == 1
    assert result.summary.trigger.hidden_take_rate < 0.1


def test_duplicate_names_share_a_group():
    names = [
        "Tee - Red",
        "Tee - Blue",
        "Cap - Red",
        "Acme - Teapot",
        "Acme - Kettle",
        "Fargo (1996)",
        "FARGO 1996",
        "aB3",
        "Ab3",
        "ｶﾞﾑ",
        "ガム",
    ]
    assert group_duplicates(pl.Series(names)).tolist() == [0, 0, 1, 2, 3, 4, 4, 5, 6, 7, 7]


def test_short_log_is_rejected(shop):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.related(shop.orders.head(100))
    assert error.value.message.code == "related.too_few_events"
