"""The results of `links`. Radii are exact expectations, so they have no intervals."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    gain: float
    """How much it lowers the parochial pages' mean radius, after the links before it."""


@dataclass(frozen=True)
class GroupRadii:
    group: str
    page_count: int
    parochial_count: int
    dead_end_count: int
    """The pages without any outbound link."""
    mean_radius: float | None
    mean_radius_after: float | None
    """The mean over the pages that were parochial, before and after the new links."""


@dataclass(frozen=True)
class LinkPlan:
    step_count: int
    groups: tuple[GroupRadii, ...]
    links: tuple[Link, ...]
    pages: pl.DataFrame
    """`page`, `group`, `radius`, `radius_after` and `is_parochial`, largest radius first."""

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each new link, best first."""
        rows = [(rank, link.source, link.target, link.gain) for rank, link in enumerate(self.links, 1)]
        schema = {"rank": pl.Int64, "source": pl.String, "target": pl.String, "radius_gain": pl.Float64}
        return pl.DataFrame(rows, schema=schema, orient="row")
