"""Templates for the copy of simulated ads, and the true effects of their words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Language = Literal["en", "ja"]


@dataclass(frozen=True)
class TrueEffect:
    """A word's effect on the log-odds of a click and on the log of conversions per click."""

    word: str
    ctr: float
    cvr: float = 0.0
    audience: str | None = None
    """The only audience that it affects, or None for all."""


@dataclass(frozen=True)
class AdCopyTemplates:
    headers: dict[str, str]
    """The export's header for each of the simulator's columns."""
    cpm: float
    audiences: tuple[str, ...]
    products: dict[str, tuple[str, ...]]
    """By genre."""
    adjectives: tuple[str, ...]
    headlines: tuple[str, ...]
    value_propositions: tuple[str, ...]
    calls_to_action: tuple[str, ...]
    sentence_separator: str
    true_effects: tuple[TrueEffect, ...]

    def generate_copy(self, genre: str, rng: np.random.Generator) -> tuple[str, str]:
        """Return a random headline and description."""

        def sample_choice(choices: tuple[str, ...]) -> str:
            return choices[rng.integers(len(choices))]

        headline = sample_choice(self.headlines).format(
            adjective=sample_choice(self.adjectives), product=sample_choice(self.products[genre])
        )
        sentences = sample_choice(self.value_propositions), sample_choice(self.calls_to_action)
        return headline[0].upper() + headline[1:], self.sentence_separator.join(sentences)


_DIMENSION_COLUMNS = ("day", "campaign", "ad_set", "ad", "audience", "genre", "headline", "description")
_METRIC_COLUMNS = ("impressions", "clicks", "conversions", "spend")

ENGLISH_TEMPLATES = AdCopyTemplates(
    headers=dict(
        zip(
            _DIMENSION_COLUMNS + _METRIC_COLUMNS,
            (
                *("Day", "Campaign name", "Ad set name", "Ad ID", "Audience", "Genre", "Headline", "Description"),
                *("Impressions", "Link clicks", "Purchases", "Amount spent (USD)"),
            ),
            strict=True,
        )
    ),
    cpm=9.0,
    audiences=("Students", "Parents", "Retirees"),
    products={
        "Footwear": ("sneakers", "boots", "sandals", "slippers"),
        "Bedding": ("pillows", "duvets", "mattresses", "sheets"),
        "Kitchen": ("kettles", "knives", "pans", "mugs"),
        "Outdoor": ("tents", "backpacks", "jackets", "lanterns"),
    },
    adjectives=("affordable", "washable", "handmade", "stylish", "standard", "lightweight", "classic", "modern"),
    headlines=(
        "{adjective} {product} for every day",
        "{adjective} {product}, made to last",
        "{adjective} {product} on sale this week",
        "{adjective} {product} from our catalogue",
        "meet our {adjective} {product}",
        "looking for {adjective} {product}?",
        "time for new {product}? Try our {adjective} range",
        "the {adjective} {product} you will reach for first",
    ),
    value_propositions=(
        "Free shipping on every order.",
        "Covered by a two-year warranty.",
        "Designed in our own studio.",
        "Available in six colours.",
        "Subscription required.",
        "Packed and sent within a day.",
    ),
    calls_to_action=("Shop now.", "See the range.", "Find yours today.", "Order online.", "Take a look."),
    sentence_separator=" ",
    true_effects=(
        TrueEffect("free", 0.3, 0.25),
        TrueEffect("sale", 0.3, 0.2),
        TrueEffect("standard", -0.3, -0.1),
        TrueEffect("subscription", -0.3, -0.4),
        TrueEffect("warranty", 0.0, 0.3),
        TrueEffect("affordable", 0.6, 0.3, "Students"),
        TrueEffect("washable", 0.6, 0.3, "Parents"),
        TrueEffect("handmade", 0.6, 0.3, "Retirees"),
        TrueEffect("stylish", 0.4, 0.2, "Students"),
        TrueEffect("stylish", -0.4, -0.2, "Retirees"),
    ),
)

JAPANESE_TEMPLATES = AdCopyTemplates(
    headers=dict(
        zip(
            _DIMENSION_COLUMNS + _METRIC_COLUMNS,
            (
                *("日", "キャンペーン名", "広告セット名", "広告ID", "オーディエンス", "ジャンル", "見出し", "説明文"),
                *("インプレッション", "リンクのクリック", "購入", "消化金額 (JPY)"),
            ),
            strict=True,
        )
    ),
    cpm=1200.0,
    audiences=("学生", "子育て世帯", "シニア"),
    products={
        "靴": ("スニーカー", "ブーツ", "サンダル", "スリッパ"),
        "寝具": ("まくら", "布団", "マットレス", "シーツ"),
        "キッチン": ("ケトル", "包丁", "フライパン", "マグカップ"),
        "アウトドア": ("テント", "リュック", "ジャケット", "ランタン"),
    },
    adjectives=("格安の", "丈夫な", "手作りの", "おしゃれな", "普通の", "軽量の", "定番の", "最新の"),
    headlines=(
        "毎日使える{adjective}{product}",
        "長く愛せる{adjective}{product}",
        "{adjective}{product}が今週セール",
        "カタログ掲載の{adjective}{product}",
        "{adjective}{product}が登場",
        "{adjective}{product}をお探しですか？",
        "買い替えるなら{adjective}{product}",
        "つい手に取る{adjective}{product}",
    ),
    value_propositions=(
        "全品送料無料でお届け。",
        "安心の2年保証つき。",
        "自社工房でデザインしました。",
        "選べる6色をご用意。",
        "ご利用には契約が必要です。",
        "ご注文の翌日に発送します。",
    ),
    calls_to_action=(
        "今すぐチェック。",
        "一覧はこちら。",
        "お気に入りを見つけよう。",
        "ネットで簡単注文。",
        "ぜひご覧ください。",
    ),
    sentence_separator="",
    true_effects=(
        TrueEffect("無料", 0.3, 0.25),
        TrueEffect("セール", 0.3, 0.2),
        TrueEffect("普通", -0.3, -0.1),
        TrueEffect("契約", -0.3, -0.4),
        TrueEffect("保証", 0.0, 0.3),
        TrueEffect("格安", 0.6, 0.3, "学生"),
        TrueEffect("丈夫", 0.6, 0.3, "子育て世帯"),
        TrueEffect("手作り", 0.6, 0.3, "シニア"),
        TrueEffect("おしゃれ", 0.4, 0.2, "学生"),
        TrueEffect("おしゃれ", -0.4, -0.2, "シニア"),
    ),
)

TEMPLATES_BY_LANGUAGE: dict[Language, AdCopyTemplates] = {"en": ENGLISH_TEMPLATES, "ja": JAPANESE_TEMPLATES}
