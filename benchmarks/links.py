"""Measure `links` on the political blogs against random links, and time it on a large simulated site."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import adwhy
from adwhy.simulate.link_graphs import simulate_site_links
from adwhy.tasks.links.bubbles import LinkGraph, RandomWalk

LINK_COUNT, STEP_COUNT, RANDOM_DRAW_COUNT = 100, 10, 20


def compute_random_gain(graph: LinkGraph, seed: int) -> float:
    walk = RandomWalk(graph, STEP_COUNT)
    radii = walk.compute_radii()
    parochial_pages = np.flatnonzero(radii >= STEP_COUNT / 2)
    np.add.at(walk.link_counts, np.random.default_rng(seed).choice(parochial_pages, LINK_COUNT), 1)
    return float((radii - walk.compute_radii())[parochial_pages].mean())


def benchmark_polblogs(data_directory: Path) -> None:
    """Use the largest strongly connected component."""
    links, pages = (pl.read_csv(data_directory / "polblogs" / f"{name}.csv.gz") for name in ("edges", "nodes"))
    adjacency = sparse.csr_array((np.ones(len(links)), links.to_numpy().T - 1), shape=(len(pages), len(pages)))
    components = connected_components(adjacency, connection="strong")[1]
    indices = np.flatnonzero(components == np.bincount(components).argmax())
    pages = pages[indices]
    links = links.filter(pl.all_horizontal(pl.all().is_in(pages["node"].to_list())))
    graph = LinkGraph(adjacency[indices][:, indices], (pages["leaning"] == "liberal").to_numpy())
    rows = [("random", f"{np.mean([compute_random_gain(graph, seed) for seed in range(RANDOM_DRAW_COUNT)]):.3f}", "")]
    with tempfile.TemporaryDirectory() as directory:
        links.write_csv(link_path := Path(directory, "links.csv"))
        pages.write_csv(page_path := Path(directory, "pages.csv"))
        for method in ("repbublik", "gradient"):
            plan = adwhy.links(link_path, pages=page_path, count=LINK_COUNT, method=method)
            usage = run_command("links", link_path, "--pages", page_path, "--count", LINK_COUNT, "--method", method)
            rows.append((method, f"{sum(link.gain for link in plan.links):.3f}", str(usage)))
    print_table(("Method", "Fall in the mean radius", "Whole command"), rows)


def benchmark_large(_: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        simulate_site_links(page_count=100_000, links_per_page=10).write_csv(path := Path(directory, "links.csv"))
        print("A million links:", run_command("links", path, "--match", "/products/", "--count", LINK_COUNT))


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_polblogs, benchmark_large])
