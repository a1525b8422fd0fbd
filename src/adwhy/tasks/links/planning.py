"""Measure a site's bubbles, and choose the links out of them."""

from itertools import islice

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.tasks.links.bubbles import MAX_CENTRALITY_COST, RandomWalk, add_links, choose_targets, find_parochial_pages
from adwhy.tasks.links.config import LinksConfig
from adwhy.tasks.links.reading import Site
from adwhy.tasks.links.results import GroupRadii, Link, LinkPlan


def plan_links(site: Site, config: LinksConfig) -> LinkPlan:
    walk = RandomWalk(site.graph, config.steps)
    radii, is_dead_end = walk.compute_radii(), walk.link_counts == 0
    is_parochial = find_parochial_pages(radii, config.steps)
    centrality_cost = is_parochial.sum() * (walk.internal_links.nnz + len(radii)) * config.steps
    if config.method == "repbublik" and centrality_cost > MAX_CENTRALITY_COST:
        raise InputError(Message("links.too_large", count=int(is_parochial.sum())))
    sources, mean_radii = [], []
    if is_parochial.any():
        mean_radii.append(radii[is_parochial].mean())
        for source in islice(add_links(walk, is_parochial, config.method), config.count):
            sources.append(source)
            mean_radii.append(walk.compute_radii()[is_parochial].mean())
    names = site.pages["page"]
    links = tuple(
        Link(names[source], names[target], float(gain))
        for source, target, gain in zip(sources, choose_targets(site.graph, sources), -np.diff(mean_radii), strict=True)
    )
    pages = site.pages.with_columns(radius=radii, radius_after=walk.compute_radii(), is_parochial=is_parochial)
    groups = (
        pages.with_columns(is_dead_end=is_dead_end)
        .group_by("group")
        .agg(
            pl.len(),
            pl.sum("is_parochial", "is_dead_end"),
            pl.col("radius", "radius_after").filter("is_parochial").mean(),
        )
        .sort("group")
    )
    pages = pages.sort("radius", descending=True, maintain_order=True)
    return LinkPlan(config.steps, tuple(GroupRadii(*row) for row in groups.iter_rows()), links, pages)
