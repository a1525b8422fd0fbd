"""Every form of a feed gives the same products."""

import gzip
from datetime import date

import pytest

from adwhy import InputError
from adwhy.tasks.check import load_catalog

ITEM = (
    "<g:id>007</g:id><title>Café Table</title><g:price>1,299.00 USD</g:price><g:sale_price>999.00 USD</g:sale_price>"
    "<g:availability>out_of_stock</g:availability><g:color>Red</g:color>"
)
NAMESPACE = 'xmlns:g="http://base.google.com/ns/1.0"'
RSS_FEED = f'<?xml version="1.0"?><rss {NAMESPACE}><channel><title>Shop</title><item>{ITEM}</item></channel></rss>'
ROW = '007,Café Table,"1,299.00 USD",999.00 USD,out of stock,Red\n'
FEEDS = {
    "google.tsv": "id\ttitle\tprice\tsale_price\tavailability\tcolor\n"
    "007\tCafé Table\t1299.00 USD\t999 USD\tout_of_stock\tRed\n",
    "meta.csv": "# Required | ID,# Required | Title,# Price,# Sale,# Stock,# Color\n"
    "id,title,price,sale_price,availability,color\n" + ROW,
    "spreadsheet.csv": "My products\n\nID,Title,Price,Sale Price,Availability,Colour\n\n" + ROW + ",,,,,\n",
    "japanese.csv": "商品ID,商品名,価格,セール価格 [sale_price],在庫状況,色\n"
    + ROW.replace("out of stock", "在庫なし"),
    "semicolons.csv": "id;title;price;sale price;availability;color\n"
    "007;Café Table;1.299,00 USD;999,00 USD;OutOfStock;Red\n",
    "triples.csv": "subject,predicate,object\n007,name,Café Table\n007,price,1299 USD\n"
    "007,salePrice,999\n007,stock,0\n007,color,Red\n",
    "rss.xml": RSS_FEED,
    "rss.xml.gz": RSS_FEED,
    "atom.xml": f'<feed xmlns="http://www.w3.org/2005/Atom" {NAMESPACE}><entry>{ITEM}</entry></feed>',
}


@pytest.mark.parametrize("file_name", FEEDS)
def test_feed_forms_give_same_product(tmp_path, file_name):
    content = FEEDS[file_name].encode()
    (path := tmp_path / file_name).write_bytes(gzip.compress(content) if file_name.endswith(".gz") else content)

    (product,) = load_catalog(path).products

    assert (product.id, product.title, product.attributes) == ("007", "Café Table", {"color": "Red"})
    assert (product.price, product.sale_price, product.currency) == (1299, 999, "USD")
    assert product.availability == "out_of_stock"


def test_sale_period_and_shipping_are_parsed_and_bad_price_is_unknown(tmp_path, caplog):
    (path := tmp_path / "feed.csv").write_text(
        "title,price,sale_price,sale_price_effective_date,shipping(country:price)\n"
        'Boot,10 USD,8 USD,2026-03-01T00:00-0800/2026-03-05T23:59-0800,"US:4.95 USD,CA:0 USD"\nTote,ask us,,,\n'
    )

    boot, tote = load_catalog(path).products

    assert [boot.get_current_price(date(2026, 3, day)) for day in (5, 6)] == [8, 10]
    assert (boot.shipping_costs, tote.price) == ((4.95, 0), None)
    assert "'ask us'" in caplog.text


@pytest.mark.parametrize(
    ("file_name", "content", "expected_code"),
    [
        ("feed.csv", "sku,cost\n1,2\n", "check.unknown_catalog_format"),
        ("feed.csv", "sku,cost,margin\n1,2,3\n", "check.unknown_catalog_format"),
        ("feed.csv", "id,title,price\n1,,3\n", "check.unknown_catalog_format"),
        ("feed.xml", RSS_FEED[:-20], "check.invalid_xml"),
        ("feed.xml", "<rss><channel/></rss>", "check.no_feed_items"),
    ],
)
def test_invalid_catalog_names_file(tmp_path, file_name, content, expected_code):
    (path := tmp_path / file_name).write_text(content, encoding="utf-8")

    with pytest.raises(InputError) as error:
        load_catalog(path)

    assert (error.value.message.code, error.value.message.parameters["source"]) == (expected_code, path)
