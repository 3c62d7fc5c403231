import csv
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import satcore as sc
from reference.planning import best_cycle_mean
from support import assert_answers_ctrl_c, data_file

both_methods = pytest.mark.parametrize("method", ["howard", "karp"])
SCALES = (1, 1e-9, 1e6)


def checked_cycle(sources, targets, weights, method):
    cycle = sc.max_mean_cycle(sources, targets, weights, method)
    if cycle is not None:
        assert cycle.nodes.tolist() == np.take(sources, cycle.edges).tolist()
        assert np.roll(cycle.nodes, -1).tolist() == np.take(targets, cycle.edges).tolist()
        assert len(set(cycle.nodes)) == len(cycle.nodes)
        assert cycle.nodes[0] == cycle.nodes.min()
        exact = sum(map(Fraction, np.take(weights, cycle.edges).tolist())) / len(cycle.edges)
        assert cycle.mean == pytest.approx(float(exact), rel=1e-15, abs=0)
    return cycle


@both_methods
@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(-5, 5)), max_size=18))
def test_small_graphs_against_enumeration_at_any_scale(method, arcs):
    sources, targets, weights = np.array(arcs, dtype=int).reshape(-1, 3).T
    best = best_cycle_mean(sources.tolist(), targets.tolist(), weights.tolist())
    cycles = [checked_cycle(sources, targets, weights * s, method) for s in (*SCALES, 1e-3, 1e90)]
    if best is None:
        assert cycles == [None] * 5
    else:
        assert cycles[0].mean == float(best)
        assert all(cycle.edges.tolist() == cycles[0].edges.tolist() for cycle in cycles)


@pytest.mark.parametrize(
    "weigh",
    [
        lambda rng, size: rng.normal(size=size),
        lambda rng, size: rng.integers(-1, 2, size) / 10,
        lambda rng, size: 1e6 + rng.random(size),
        lambda rng, size: np.where(rng.random(size) < 0.1, -1e7, rng.random(size)),
        lambda rng, size: np.full(size, 0.1),
    ],
)
def test_the_methods_agree_on_larger_graphs(weigh):
    rng = np.random.default_rng(0)
    for _ in range(60):
        nodes = rng.integers(20, 400)
        sources = rng.integers(nodes, size=rng.integers(2 * nodes, 5 * nodes))
        reach = rng.choice([3, nodes])
        targets = (sources + rng.integers(-reach, reach + 1, len(sources))) % nodes
        weights = weigh(rng, len(sources))
        howard, karp = (checked_cycle(sources, targets, weights, m) for m in ("howard", "karp"))
        assert howard.mean == pytest.approx(karp.mean, rel=1e-11, abs=1e-14)


@both_methods
def test_a_cycle_through_every_node(method):
    nodes = np.arange(1000)
    sources, targets = np.tile(nodes, 2), np.concatenate([np.roll(nodes, -1), nodes])
    weights = np.concatenate([np.sin(nodes * np.pi / 500), np.full(1000, -1e-6)])
    assert checked_cycle(sources, targets, weights, method).edges.tolist() == nodes.tolist()


def test_howard_on_a_long_path_with_a_cycle_at_every_step():
    rng = np.random.default_rng(0)
    path, weights = rng.permutation(200_000), rng.random((2, 199_999))
    cycle = sc.max_mean_cycle([*path[1:], *path[:-1]], [*path[:-1], *path[1:]], weights.ravel())
    assert cycle.mean == weights.mean(axis=0).max()


@both_methods
def test_nodes_may_have_any_numbers(method):
    cycle = checked_cycle([2**63 - 1, 5, 5], [5, 2**63 - 1, 5], [3, 1, 1], method)
    assert (cycle.nodes.tolist(), cycle.edges.tolist()) == ([5, 2**63 - 1], [1, 0])
    assert sc.max_mean_cycle(np.array([1.0, 0.0]), (0, 1), [1, 2], method).mean == 1.5


def circuit(name):
    lines = data_file(f"graphs/{name}.d").read_text().splitlines()
    with data_file("graphs/expected.csv").open() as file:
        expected = next(row for row in csv.DictReader(file) if row["file"] == f"{name}.d")
    return np.array([line.split()[1:] for line in lines if line[:1] == "a"], dtype=int), expected


CIRCUITS = pytest.mark.parametrize("name", ["s27", "s208", "s1423", "s5378", "bigkey", "s38417"])


@both_methods
@CIRCUITS
@pytest.mark.parametrize(("sign", "column"), [(1, "max_mean"), (-1, "min_mean")])
def test_circuits(method, name, sign, column):
    arcs, expected = circuit(name)
    for scale in SCALES:
        cycle = checked_cycle(arcs[:, 0], arcs[:, 1], sign * scale * arcs[:, 2], method)
        mean = Fraction(int(arcs[cycle.edges, 2].sum()), len(cycle.edges))
        assert mean == Fraction(expected[column])


@CIRCUITS
@pytest.mark.parametrize(("sign", "column"), [(1, "max"), (-1, "min")])
def test_circuits_published_ratios(name, sign, column):
    """An arc of transit t becomes a path of t arcs. Karp gets the graphs that stay small."""
    arcs, expected = circuit(name)
    expanded, spare = [], arcs[:, :2].max() + 1
    for source, target, weight, transit in arcs.tolist():
        path = [source, *range(spare, spare + transit - 1), target]
        expanded += zip(path, path[1:], [sign * weight] + [0] * (transit - 1), strict=False)
        spare += transit - 1
    sources, targets, weights = np.array(expanded).T
    for method in ["howard", "karp"][: 1 + (spare < 30_000)]:
        for scale in SCALES:
            ratio = sign * checked_cycle(sources, targets, weights * scale, method).mean / scale
            assert ratio == pytest.approx(float(expected[f"{column}_ratio_published"]), abs=0.006)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([0, 1], [1], [1, 1]), ValueError, "2 sources, 1 targets and 2 weights"),
        (([0, 1], [1, -1], [1, 1]), ValueError, r"targets\[1\] must be at least 0, not -1"),
        (([0, 0.5], [1, 1], [1, 1]), ValueError, r"sources\[1\] must be an integer, not 0.5"),
        (([np.nan], [1], [1]), ValueError, r"sources\[0\] must be an integer, not nan"),
        (([2**63], [1], [1]), ValueError, r"sources\[0\] must be at most"),
        (([0, 1], [1, 0], [1, np.nan]), ValueError, r"weights\[1\] must be a finite number"),
        (([0], [0], [-np.inf]), ValueError, r"weights\[0\] must be a finite number"),
        ((["a"], ["b"], [1]), TypeError, "sources must be an array of numbers"),
        (([[0]], [0], [1]), ValueError, "1-dimensional"),
        (([0], [0], [1], "bellman"), ValueError, "'howard', 'karp', not 'bellman'"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        sc.max_mean_cycle(*arguments)


def test_karp_refuses_only_a_large_component():
    nodes = np.arange(300_000)
    with pytest.raises(ValueError, match=r"300,000 nodes .* Karp's table .* use Howard"):
        sc.max_mean_cycle(nodes, np.roll(nodes, 1), nodes, "karp")
    assert sc.max_mean_cycle(nodes, nodes ^ 1, nodes, "karp").mean == 299_998.5


def test_karp_answers_ctrl_c():
    assert_answers_ctrl_c(
        "ends = np.random.default_rng(0).integers(60_000, size=(2, 1_500_000))",
        "sc.max_mean_cycle(*ends, ends[0], 'karp')",
    )
