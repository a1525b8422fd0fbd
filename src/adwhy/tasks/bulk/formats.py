"""Each platform's bulk format, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from adwhy.data.text_limits import get_text_limit
from adwhy.tasks.bulk.config import PlatformName

Level = Literal["campaign", "ad group", "ad"]
LEVELS: tuple[Level, ...] = ("campaign", "ad group", "ad")


@dataclass(frozen=True)
class LevelHeaders:
    """The headers of a campaign's, ad set's or ad's columns. None where the format has no such column."""

    id: str | None
    name: str | None
    status: str
    daily_budget: str | None = None
    id_prefix: str = ""


@dataclass(frozen=True)
class DraftField:
    header: str
    aliases: tuple[str, ...] = ()
    """Other headers under which a table of drafts may have it."""
    is_copy: bool = False
    max_width: int | None = None
    """The length that the platform accepts, where a full-width character counts two."""


@dataclass(frozen=True)
class BulkFormat:
    name: str
    """The `name` in `data/platforms/`."""
    levels: Mapping[Level, LevelHeaders]
    active_status: str
    paused_status: str
    draft_fields: tuple[DraftField, ...]
    suffixes: tuple[str, ...]
    """The kinds of file that the platform imports, the preferred one first."""
    separator: str = ","
    encoding: str = "utf-8-sig"
    formula_escape: str = ""
    """The prefix that keeps a cell from being a formula, and that the importer removes."""
    template_use: Literal["required", "optional", "budgets"] = "optional"
    """With `budgets`, a template gives only the current budgets."""
    min_text_counts: Mapping[str, int] = field(default_factory=dict)
    """How many of a draft's fields must start with each word."""
    cleared_draft_headers: tuple[str, ...] = ()
    """Columns of a copied row that would tie a new ad to the existing post, and so to its copy."""


_HEADLINE_ALIASES, _DESCRIPTION_ALIASES = ("Headline", "Title", "見出し"), ("Description", "説明", "説明文")
_BODY_ALIASES = (
    "Primary text",
    "Body",
    "Text",
    "Ad text",
    "Ad copy",
    "Copy",
    "メインテキスト",
    "本文",
    "テキスト",
    "広告文",
)
_URL_ALIASES = ("Link", "URL", "Final URL", "Website URL", "Web URL", "リンク", "最終ページURL")
_HEADLINE_WIDTH = get_text_limit("google", "headline").max_length
_DESCRIPTION_WIDTH = get_text_limit("google", "description").max_length
_PATH_WIDTH = get_text_limit("google", "path").max_length

META_FORMAT = BulkFormat(
    name="Meta",
    levels={
        "campaign": LevelHeaders("Campaign ID", "Campaign Name", "Campaign Status", "Campaign Daily Budget", "cg:"),
        "ad group": LevelHeaders("Ad Set ID", "Ad Set Name", "Ad Set Run Status", "Ad Set Daily Budget", "c:"),
        "ad": LevelHeaders("Ad ID", "Ad Name", "Ad Status", id_prefix="a:"),
    },
    active_status="ACTIVE",
    paused_status="PAUSED",
    draft_fields=(
        DraftField("Title", _HEADLINE_ALIASES, is_copy=True),
        DraftField("Body", _BODY_ALIASES, is_copy=True),
        DraftField("Link Description", _DESCRIPTION_ALIASES, is_copy=True),
        DraftField("Link", _URL_ALIASES),
        *map(DraftField, ("Link Object ID", "Image Hash", "Image File Name", "Video ID", "Creative Type")),
        DraftField("Call to Action"),
    ),
    suffixes=(".txt", ".csv", ".xlsx"),
    separator="\t",
    encoding="utf-16",
    formula_escape="< > ",
    cleared_draft_headers=("Story ID", "Creative ID", "Permalink", "Preview Link", "Instagram Preview Link"),
)
GOOGLE_FORMAT = BulkFormat(
    name="Google Ads",
    levels={
        "campaign": LevelHeaders(None, "Campaign", "Campaign status", "Campaign daily budget"),
        "ad group": LevelHeaders(None, "Ad group", "Ad group status"),
        "ad": LevelHeaders("ID", None, "Status"),
    },
    active_status="Enabled",
    paused_status="Paused",
    draft_fields=(
        *(
            DraftField(f"Headline {number}", (f"広告見出し {number}",), True, _HEADLINE_WIDTH)
            for number in range(1, 16)
        ),
        *(
            DraftField(f"Description {number}", (f"説明文 {number}",), True, _DESCRIPTION_WIDTH)
            for number in range(1, 5)
        ),
        *(DraftField(f"Path {number}", (f"パス {number}",), max_width=_PATH_WIDTH) for number in (1, 2)),
        DraftField("Final URL", _URL_ALIASES),
    ),
    suffixes=(".csv",),
    template_use="budgets",
    min_text_counts={"Headline": 3, "Description": 2, "Final URL": 1},
)
TIKTOK_FORMAT = BulkFormat(
    name="TikTok",
    levels={
        "campaign": LevelHeaders("Campaign ID", "Campaign Name", "Campaign Status", "Campaign Budget Amount"),
        "ad group": LevelHeaders("Ad Group ID", "Ad Group Name", "Ad Group Status", "Ad Group Budget Amount"),
        "ad": LevelHeaders("Ad ID", "Ad Name", "Ad Status"),
    },
    active_status="On",
    paused_status="Off",
    draft_fields=(
        DraftField("Text", (*_BODY_ALIASES, *_HEADLINE_ALIASES), True, get_text_limit("tiktok", "body").max_length),
        DraftField("Web URL", _URL_ALIASES),
        *map(DraftField, ("Video Name", "Image Name", "Call to Action")),
    ),
    suffixes=(".csv", ".xlsx"),
    template_use="required",
)
FORMATS: dict[PlatformName, BulkFormat] = {"meta": META_FORMAT, "google": GOOGLE_FORMAT, "tiktok": TIKTOK_FORMAT}
