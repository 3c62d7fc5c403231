"""Imports point one way only. docs/contributors/architecture.md lists the layers.

Every import counts: those in stubs, in functions and under TYPE_CHECKING, and Cython's cimports.
The .pyx, .pxd and .pyi files of one name are one module.
"""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# The plain shared modules. They and the core may import each other, though not in a cycle.
SHARED = "_checks _extras _memory _notebook _resumable _seeding _state _text"
# Each package's parts from the lowest layer up. The parts in one string share a layer.
ORDERS = {
    "satcore": [
        f"_core {SHARED}",
        *("_stats", "graph", "bandits", "contextual", "mdp", "bounds", "evaluation", "serving"),
        *("logs", "_papers", "__init__", "cli", "__main__"),
    ],
    "satcore._core": [
        "__init__ rewards statistics stream structures values workspace",
        *("models", "simulation.run", "selection", "rules", "simulation", "contextual", "routing"),
        *("serving", "graphs", "mdp"),
    ],
    "satcore.serving": ["_stores", "_ledger", "_accumulators"],
}
STATEMENT = re.compile(r"^ *(?:from +([\w.]+) +)?c?import +(\([^)]*|.*)", re.M)
FILES = {
    path: ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "satcore").rglob("*"))
    if path.suffix in (".py", ".pyx", ".pxd", ".pyi")
}
MODULES = set(FILES.values())


def module_named(name):
    return next((each for each in (name, f"{name}.__init__") if each in MODULES), None)


def imports(text):
    """Gives the modules of satcore that a source imports."""
    for source, names in STATEMENT.findall(re.sub(r"#.*|\\\n", "", text)):
        assert not source.startswith("."), f"a relative import from {source}"
        for name in re.findall(r"([\w.]+|\*)(?: +as +\w+)?", names):
            whole = f"{source}.{name}" if source else name
            if whole.split(".")[0] == "satcore":
                found = module_named(whole) or module_named(source)
                assert found, f"there is no module for {whole}"
                yield found


@pytest.fixture(scope="module")
def graph():
    """Maps each module to those that it imports."""
    found = defaultdict(set)
    for path, module in FILES.items():
        found[module] |= set(imports(path.read_text(encoding="utf-8"))) - {module}
    assert sum(map(len, found.values())) > 1000
    return found


def layer(module, package):
    """Gives the module's place in the package's order, or None if it has none."""
    for place, parts in enumerate(ORDERS[package]):
        if f"{module}.".startswith(tuple(f"{package}.{part}." for part in parts.split())):
            return place
    return None


def test_every_form_of_import_is_seen():
    text = """
        import numpy, satcore.graph as graph
        from satcore import _text as text, Policy
        from satcore.logs import (  # a comment (with brackets)
            _join,
            _log as log,
        )
        from satcore._core.stream cimport Stream
        cimport satcore._core.values
    """
    expected = "graph _text __init__ logs._join logs._log _core.stream _core.values"
    assert list(imports(text)) == [f"satcore.{name}" for name in expected.split()]


@pytest.mark.parametrize("package", ORDERS)
def test_every_part_has_a_layer(package):
    """In serving only the subpackages need one: the test for cycles keeps the rest in order."""
    own = [module for module in MODULES if module.startswith(f"{package}.")]
    if package == "satcore.serving":
        own = [module for module in own if module.count(".") > 2]
    assert own
    assert sorted(module for module in own if layer(module, package) is None) == []


@pytest.mark.parametrize("package", ORDERS)
def test_no_layer_imports_a_later_one(package, graph):
    places = {each: place for each in MODULES if (place := layer(each, package)) is not None}
    pairs = [(a, b) for a in places for b in graph[a] if b in places]
    assert len(pairs) > 50
    upwards = sorted(f"{a} imports {b}" for a, b in pairs if places[b] > places[a])
    assert not upwards, "\n".join(upwards)


def test_no_modules_import_each_other_in_a_cycle(graph):
    rest, cycles = {module: sorted(imported) for module, imported in graph.items()}, []
    while True:
        try:
            TopologicalSorter(rest).prepare()
            break
        except CycleError as error:
            cycle = error.args[1][::-1]
            cycles.append(" imports ".join(cycle))
            rest[cycle[0]].remove(cycle[1])  # so that one run lists them all
    assert not cycles, "\n".join(cycles)
