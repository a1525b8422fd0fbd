"""Extraction of the copy and picture from a Meta creative, which keeps them in one of four structures."""

from typing import Any

from adwhy.connectors.base import PICTURE_KEY, PICTURE_URL
from adwhy.readers.formats.api_responses import JsonObject

CREATIVE_FIELDS = "id,title,body,object_story_spec,asset_feed_spec,image_url,thumbnail_url"


def extract_creative_attributes(creative: JsonObject) -> dict[str, str | None]:
    """A carousel gives its first card, and a creative with several texts the first of each kind."""
    story = creative.get("object_story_spec") or {}
    link, video, photo = (story.get(f"{kind}_data") or {} for kind in ("link", "video", "photo"))
    card = _get_first_item(link, "child_attachments")
    title, body, description = (
        _get_first_item(creative.get("asset_feed_spec") or {}, key).get("text")
        for key in ("titles", "bodies", "descriptions")
    )
    picture_url = creative.get("image_url") or creative.get("thumbnail_url")
    return {
        "Headline": creative.get("title") or link.get("name") or video.get("title") or card.get("name") or title,
        "Primary text": (
            creative.get("body") or link.get("message") or video.get("message") or photo.get("caption") or body
        ),
        "Description": (
            link.get("description") or video.get("link_description") or card.get("description") or description
        ),
        PICTURE_KEY: creative.get("id") or picture_url,  # A creative is immutable: an edit gives the ad a new one.
        PICTURE_URL: picture_url,
    }


def _get_first_item(parent: JsonObject, key: str) -> Any:
    return next(iter(parent.get(key) or ()), {})
