import json

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import adwhy
from adwhy.simulate.link_graphs import simulate_site_links
from adwhy.tasks.links.bubbles import LinkGraph, RandomWalk

CHAIN = pl.DataFrame(
    {"From": ["a1", "a2", "a2", "b1", "b1", "a1", "a1"], "To": ["a2", "a1", "b1", "a1", "b2", "a2", "a1"]}
)


def compute_radius_by_enumeration(targets_by_page, page, step_count):
    """Follow every walk. A page's group is its first letter, and a dead end keeps the walk."""
    targets = targets_by_page.get(page, [page])
    remaining = [
        compute_radius_by_enumeration(targets_by_page, target, step_count - 1) if target[0] == page[0] else 0
        for target in targets
        if step_count > 1
    ]
    return 1 + sum(remaining) / len(targets)


def test_radii_match_enumeration_before_and_after_new_links():
    targets_by_page = {"a1": ["a2"], "a2": ["a1", "b1"], "b1": ["a1", "b2"]}
    plan = adwhy.links(CHAIN, match="b", steps=6, count=2)

    for page, radius in plan.pages.select("page", "radius").iter_rows():
        assert radius == pytest.approx(compute_radius_by_enumeration(targets_by_page, page, 6))
    for link in plan.links:
        targets_by_page.setdefault(link.source, []).append(link.target)
    for page, radius in plan.pages.select("page", "radius_after").iter_rows():
        assert radius == pytest.approx(compute_radius_by_enumeration(targets_by_page, page, 6))
    assert {group.group: group.dead_end_count for group in plan.groups} == {"b": 1, "not b": 0}


@pytest.mark.parametrize("seed", range(3))
def test_first_link_is_near_brute_force_optimum(seed):
    generator = np.random.default_rng(seed)
    groups = np.arange(40) >= 20
    adjacency = generator.random((40, 40)) < np.where(groups[:, None] == groups, 0.2, 0.01) * (1 - np.eye(40))
    walk = RandomWalk(LinkGraph(sparse.csr_array(adjacency.astype(float)), groups), 10)
    total, gains = walk.compute_radii().sum(), []
    for page in range(40):
        walk.link_counts[page] += 1
        gains.append(total - walk.compute_radii().sum())
        walk.link_counts[page] -= 1

    assert gains[walk.estimate_gains(np.ones(40)).argmax()] >= 0.95 * max(gains)


def test_links_are_new_cross_groups_and_beat_published_rule():
    site = simulate_site_links()
    plan, published = (
        adwhy.links(site, match="/products/", count=30, method=name) for name in ("gradient", "repbublik")
    )
    pairs = {(link.source, link.target) for link in plan.links}
    before, after = plan.pages.filter("is_parochial").select("radius", "radius_after").mean().row(0)

    assert len(pairs) == 30
    assert pairs.isdisjoint(site.rows())
    assert all(("products" in source) != ("products" in target) for source, target in pairs)
    assert sum(link.gain for link in plan.links) == pytest.approx(before - after)
    assert before - after > sum(link.gain for link in published.links) > 0


def test_proposals_end_when_no_new_link_helps():
    assert len(adwhy.links(CHAIN, match="b", steps=3, count=50).links) == 5


def test_site_without_bubbles_gets_no_links():
    plan = adwhy.links(pl.DataFrame({"from": ["a", "b"], "to": ["b", "a"]}), match="b")

    assert plan.links == ()
    assert "No page is in a bubble" in repr(plan)


def test_command_reads_page_table_under_title_and_skips_unknown_pages(run_cli, write_file, caplog):
    links = write_file(
        "All inlinks\n\nSOURCE;Destination\n" + "".join(f"{a};{b}\n" for a, b in [*CHAIN.rows(), ("a1", "x")])
    )
    pages = write_file("Title,URL,Kind\nw,a1,article\nx,a2,article\ny,b1,product\nz,b2,product\n")
    exit_code, output, _ = run_cli("links", links, "--pages", pages, "--json")

    assert exit_code == 0
    assert json.loads(output)["links"] == adwhy.links(CHAIN, match="b").to_dict()["links"]
    assert "Skipped 1 link" in caplog.text


@pytest.mark.parametrize(
    ("options", "expected_code"),
    [
        ({}, "links.groups_required"),
        ({"match": "z"}, "links.one_group"),
        ({"pages": pl.DataFrame({"page": ["x", "y"], "kind": ["a", "b"]})}, "links.no_known_links"),
        ({"pages": pl.DataFrame({"page": ["a1", "a1"], "kind": ["a", "b"]})}, "links.conflicting_groups"),
        ({"pages": pl.DataFrame({"page": ["a1", "a2", "b1"], "kind": list("abc")})}, "links.group_column_required"),
        (
            {"pages": pl.DataFrame({"page": ["a1", "b1"], "kind": list("aa")}), "group": "kind"},
            "links.two_groups_required",
        ),
    ],
)
def test_invalid_groups_are_rejected(options, expected_code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.links(CHAIN, **options)
    assert error.value.message.code == expected_code
