"""A contextual policy resumes exactly, and no damaged file can crash it."""

import copy
import json
import pickle

import pytest

import satcore as sc
from satcore import _state, contextual
from support_contextual import SHOPS, means_of, shop, trade


def resumed(policy, path):
    policy.save(path)
    return contextual.load(path), pickle.loads(pickle.dumps(policy)), copy.deepcopy(policy)


@pytest.mark.parametrize("kind", SHOPS)
def test_a_policy_resumes_exactly(kind, tmp_path):
    """Saving adds the waiting sites to the sums early, which may change only the rounding."""
    policy, unsaved = shop(kind), shop(kind)
    for start, end in ((0, 25), (25, 611)):
        assert trade(policy, start, end) == trade(unsaved, start, end)
        copies = resumed(policy, tmp_path / "policy.json")
    assert policy.features.width > shop(kind).features.width
    assert "held" not in kind or policy._describe()["common"]["held"][0]
    expected = trade(policy, 611, 1000), policy._describe()
    assert policy.last_change
    assert trade(unsaved, 611, 1000) == expected[0]
    assert means_of(unsaved, {}) == pytest.approx(means_of(policy, {}), rel=1e-9)
    for each in copies:
        assert (trade(each, 611, 1000), each._describe()) == expected


def places_in(node, path=()):
    """Give the paths into a tree of JSON values, with only the ends of its long lists."""
    if isinstance(node, dict | list):
        keys = list(node) if isinstance(node, dict) else list(range(len(node)))
        is_whole = isinstance(node, dict) or path[-1] in ("changes", "watch", "features")
        for key in keys if is_whole else keys[: 9 if path[-1] == "held" else 1]:
            yield (*path, key)
            yield from places_in(node[key], (*path, key))


NEW_FIELDS = {"changes", "held", "watch", "columns", "arrivals", "vector", "newcomers", "values"}


@pytest.mark.parametrize("kind", ["values", "held"])
def test_a_damaged_file_is_refused_or_works(kind):
    trade(policy := shop(kind), 0, 300)
    body, met = json.loads(json.dumps(policy._describe())), set()
    for path in (each for each in list(places_in(body)) if NEW_FIELDS.intersection(each)):
        met.update(path)
        node = body
        for key in path[:-1]:
            node = node[key]
        whole = node[path[-1]]
        damages = (
            [-1, 0, 1e300, -1e300] if type(whole) is float else [None, "", [], 2, 2**62, "AAAA"]
        )
        for node[path[-1]] in damages:
            loaded = sc.ContextualSatThompson.__new__(sc.ContextualSatThompson)
            try:
                with _state.loading("it"):
                    loaded._resume(body)
            except sc.StateError:
                continue
            trade(loaded, 300, 310)
            assert sum(loaded.probabilities({}).values()) == pytest.approx(1), path
            assert 0 < loaded.select_many([{}]).propensities[0] <= 1, path
            repr(loaded.last_change)
        node[path[-1]] = whole
    assert met >= NEW_FIELDS - {"held" if kind == "values" else "values"}


@pytest.mark.parametrize("steps", ["", "AAAA", "AAAAAAAAAAA="])
def test_a_vector_without_whole_directions_is_refused(steps, tmp_path):
    body = shop("values")._describe()
    body["options"]["features"][1]["vector"]["steps"] = steps
    _state.write(path := tmp_path / "policy.json", sc.ContextualPolicy._KIND, body)
    with pytest.raises(sc.StateError, match="damaged"):
        contextual.load(path)
