"""Drafts whose numbers, offers, brands, conditions and negations are known."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import regex

from adwhy.simulate.ad_copy import Language

_FACT_PATTERN = regex.compile(r"<([^>]*)>")


@dataclass(frozen=True)
class _DraftTemplates:
    """A fact is in angle brackets."""

    brands: tuple[str, ...]
    products: tuple[str, ...]
    openings: tuple[str, ...]
    statements: tuple[str, ...]
    separator: str


_TEMPLATES: dict[Language, _DraftTemplates] = {
    "en": _DraftTemplates(
        brands=("Nordvik", "Summit", "BrightPath", "Maple & Co", "Oak Harbor", "ZEPHYR", "Target", "luma.io"),
        products=("boots", "mugs", "tents", "pillows", "headphones", "jackets"),
        openings=(
            "Meet the really plain {product} from <{brand}>.",
            "<{brand}> {product} help you enjoy the trip.",
            "Looking for {product} that last? Try <{brand}>.",
            "Over <{count} people> like the {product} that <{brand}> makes.",
            "Our {product} are <not made for> the shelf, says <{brand}>.",
        ),
        statements=(
            "<Get {percent}% off> when you order.",
            "<Now ${price}.99> in our store.",
            "<Free shipping on orders over ${price}>.",
            "You <won't need a> second look to decide.",
            "<Members only>, so join the club.",
            "<If you order by Friday>, we get to work.",
            "They come in <{digit} colors> that look great.",
            "<No subscription>, and it is very easy to begin.",
            "<Buy two, get one free>.",
            "We <never test on animals>, and it shows.",
        ),
        separator=" ",
    ),
    "ja": _DraftTemplates(
        brands=("ノルドビク", "山本工房", "BrightPath", "さくら堂", "無印良品", "ZEPHYR"),
        products=("ブーツ", "マグカップ", "テント", "布団", "財布", "ケトル"),
        openings=(
            "<{brand}>の普通の{product}が登場。",
            "{product}をお探しですか？<{brand}>がお届けします。",
            "<{count}人>が選んだ<{brand}>の{product}を販売しています。",
            "<{brand}>の{product}は<型崩れしません>。",
        ),
        statements=(
            "今なら<{percent}%オフ>でお届けします。",
            "<{price}00円>でご用意しました。",
            "<{price}00円以上で送料無料>。",
            "<会員限定>なので、登録してください。",
            "<金曜日までに>注文してください。",
            "<{digit}色>から選べます。",
            "<契約は不要>です。気軽に試してください。",
            "<二つ買うと一つ無料>。",
        ),
        separator="",
    ),
}


def simulate_drafts(count: int, language: Language = "en", seed: int = 0) -> pl.DataFrame:
    """Return each draft's `text`, and its `facts`: the substrings that a rewrite must keep.

    A third of the English drafts are in title case, where capitals mark no brand.
    """
    rng, templates, rows = np.random.default_rng(seed), _TEMPLATES[language], []
    for index in range(count):
        template = templates.separator.join([rng.choice(templates.openings), rng.choice(templates.statements)])
        if index % 3 == 2:
            template = regex.sub(r"(?<=[ <])[a-z]|(?<=\{)p(?=roduct)", lambda match: match[0].upper(), template)
        product = str(rng.choice(templates.products))
        marked_text = template.format(
            brand=rng.choice(templates.brands),
            product=product,
            Product=product.title(),
            count=f"{rng.integers(2, 90) * 500:,}",
            percent=rng.integers(2, 14) * 5,
            price=rng.integers(15, 99),
            digit=rng.integers(3, 10),
        )
        rows.append({"text": _FACT_PATTERN.sub(r"\1", marked_text), "facts": _FACT_PATTERN.findall(marked_text)})
    return pl.DataFrame(rows)
