"""A simulated product feed, and ads whose claims about it are true or false."""

import numpy as np
import polars as pl

_SYLLABLES = ("al", "bo", "cor", "da", "el", "fen", "gra", "hal", "ju", "kes", "lo", "mer", "nor", "os", "pra", "vi")
_STYLES = ("Trail", "Classic", "Everyday", "Travel", "Alpine", "Urban", "Coastal", "Studio")
_PRODUCT_TYPES = ("Boot", "Jacket", "Backpack", "Tote", "Sweater", "Sneaker", "Scarf", "Wallet", "Hoodie", "Belt")
_COLORS = ("Black", "White", "Red", "Blue", "Green", "Brown")
_MATERIALS = ("Leather", "Cotton", "Wool", "Nylon")
_DISCOUNT_PERCENTS = (0, 0, 0, 10, 20, 30)
_TEMPLATES = {
    "price": ("{name}, now ${value}", "Get the {name} for just ${value} today", "New: {name}. Only ${value}!"),
    "discount": ("{value}% off the {name}", "{name}: save {value}% this week"),
    "color": ("The {name}, now in {value}", "Meet the {value} {name}"),
    "material": ("The {name}. Made from {value}.", "{name} in pure {value}"),
    "stock": ("The {name} is back in stock", "{name}: in stock and ready to wear"),
}
_VARIANT_COUNT = 2


def simulate_catalog(product_count: int = 40, seed: int = 0) -> pl.DataFrame:
    """Return a Google Merchant Center feed, with two colors of each model. A fifth of the models are sold out."""
    rng, rows = np.random.default_rng(seed), []
    for group, code in enumerate(rng.choice(len(_SYLLABLES) ** 4, product_count // _VARIANT_COUNT, replace=False)):
        model = "".join(_SYLLABLES[digit] for digit in np.unravel_index(code, [len(_SYLLABLES)] * 4)).title()
        name = f"{model} {rng.choice(_STYLES)} {rng.choice(_PRODUCT_TYPES)}"
        price, discount = 10 * int(rng.integers(3, 30)), rng.choice(_DISCOUNT_PERCENTS)
        shared_cells = {
            "item_group_id": f"G{group}",
            "link": f"https://shop.example/products/{model.lower()}",
            "price": f"{price:.2f} USD",
            "sale_price": f"{price * (100 - discount) / 100:.2f} USD" if discount else "",
            "availability": "out_of_stock" if group % 5 == 4 else "in_stock",
            "material": str(rng.choice(_MATERIALS)),
        }
        for color in rng.choice(_COLORS, _VARIANT_COUNT, replace=False):
            rows.append({"id": f"G{group}-{color}", "title": f"{name} - {color}", **shared_cells, "color": str(color)})
    return pl.DataFrame(rows)


def simulate_catalog_ads(catalog: pl.DataFrame, ad_count: int = 20, seed: int = 0) -> pl.DataFrame:
    """Return ads with one claim each: `Headline`, and the truth as `attribute`, `is_false` and `is_sold_out`."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(ad_count):
        variants = catalog.slice(_VARIANT_COUNT * int(rng.integers(len(catalog) // _VARIANT_COUNT)), _VARIANT_COUNT)
        product = variants.row(0, named=True)
        price, current_price = (
            float(cell.split()[0]) for cell in (product["price"], product["sale_price"] or product["price"])
        )
        discount, is_sold_out = round(100 * (1 - current_price / price)), product["availability"] == "out_of_stock"
        true_and_false_values = {
            "price": (f"{current_price:g}", f"{current_price - 7:g}"),
            "discount": (str(discount), str(discount + 20)),
            "color": (product["color"], next(color for color in _COLORS if color not in variants["color"])),
            "material": (product["material"], _MATERIALS[_MATERIALS.index(product["material"]) - 1]),
            "stock": ("", ""),
        }
        attribute = str(rng.choice(list(_TEMPLATES)))
        is_false = (
            is_sold_out if attribute == "stock" else rng.random() < 0.3 or (attribute == "discount" and not discount)
        )
        name, value = product["title"].partition(" - ")[0], true_and_false_values[attribute][bool(is_false)].lower()
        headline = str(rng.choice(_TEMPLATES[attribute])).format(name=name, value=value)
        rows.append((f"Ad {index + 1}", headline, attribute, bool(is_false), is_sold_out))
    return pl.DataFrame(rows, ["Ad name", "Headline", "attribute", "is_false", "is_sold_out"], orient="row")
