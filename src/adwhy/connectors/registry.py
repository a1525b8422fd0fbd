"""The connector of each platform."""

from adwhy.connectors.base import Connector
from adwhy.connectors.google import GoogleConnector
from adwhy.connectors.meta import MetaConnector
from adwhy.connectors.tiktok import TikTokConnector

CONNECTOR_TYPES: dict[str, type[Connector]] = {
    "meta": MetaConnector,
    "google": GoogleConnector,
    "tiktok": TikTokConnector,
}
