"""Feeds `load` damaged files, which it must refuse or make work. See `make fuzz`."""

import json
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

sys.path.append(str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["satcore"]):
    import satcore as sc
    from satcore import _state, contextual, mdp
    from support_contextual import shop, trade

TEXTS = [path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("stored/v*/*.json"))]
TEXTS = [text for text in TEXTS if "kind" in json.loads(text)]  # The others are no saved objects.


def saved_with_metrics():
    """Gives files of the rules that keep the sums of metrics."""
    costs, limits = (
        {"a": 1, "b": 3},
        {"slow": sc.AtMost(0.1), "size": sc.AtLeast(2, family="revenue")},
    )
    with TemporaryDirectory() as folder:
        for policy in (
            sc.SatThompson(costs, 0.5, limits=limits, seed=0),
            sc.Cheapest(costs, sc.WithinBest(0.1), budget=2, limits=limits, seed=0),
            sc.ContextualCheapest(costs, 0.5, features=1, limits=limits, seed=0),
        ):
            context = [[0.5]] if isinstance(policy, sc.ContextualPolicy) else []
            for step in range(9):
                policy.update(*context, arm := policy.select(*context), step % 2)
                policy.record(*context, arm, {"slow": step % 3 == 0, "size": step})
            policy.save(file := Path(folder, "state.json"))
            yield file.read_bytes()


def saved_after_growth():
    """Gives files with values, revenue, vectors, grown categories, held rows and a change."""
    with TemporaryDirectory() as folder:
        for kind in ("values", "held revenue"):
            trade(policy := shop(kind), 0, 900)
            policy.save(file := Path(folder, "state.json"))
            yield file.read_bytes()


TEXTS += [*saved_with_metrics(), *saved_after_growth()]
VALUES = [
    None,
    True,
    0,
    1,
    -1,
    2,
    3,
    4,
    0.5,
    1e-300,
    1e15,
    1e100,
    -1e100,
    2**31,
    2**64,
    10**400,
    "",
    "a",
    [],
    {},
]


def damage(node, data):
    """Changes one place of a tree of JSON values."""
    if isinstance(node, dict | list) and node and data.ConsumeIntInRange(0, 9):
        key = data.PickValueInList(list(node if isinstance(node, dict) else range(len(node))))
        if not data.ConsumeIntInRange(0, 15):
            del node[key]
        else:
            node[key] = damage(node[key], data)
        return node
    doubled = node * 2 if isinstance(node, list | int | float | str) else node
    return json.loads(
        json.dumps(data.PickValueInList([*VALUES, doubled, [node], data.ConsumeRegularFloat()]))
    )


def use(loaded):
    for step in range(12):
        if isinstance(loaded, sc.Policy):
            loaded.update(loaded.select(), step % 2)
        elif isinstance(loaded, sc.ContextualPolicy):
            width = loaded._rule.pair_features
            pairs = [[0.5] * width] * len(loaded.arms) if width else None
            assert abs(sum(loaded.probabilities({}, pairs=pairs).values()) - 1) < 1e-3
            arm = loaded.slate({}, 2, pairs=pairs)[0]
            loaded.update({}, arm, step % 2, pair=pairs and pairs[0])
            assert width or 0 < loaded.select_many([{}]).propensities[0] <= 1
        else:
            state = step % loaded.n_states
            action = loaded.select(state)
            assert 0 <= action < loaded.n_actions
            with suppress(ValueError):  # a deterministic learner refuses a contradiction
                loaded.update(state, action, 0.5, (step + 1) % loaded.n_states)
    if isinstance(loaded, sc.Policy):
        assert abs(sum(loaded.probabilities().values()) - 1) < 1e-6
        loaded.status()
    pickle.dumps(loaded)


def try_one(raw):
    data = atheris.FuzzedDataProvider(raw)
    text = data.PickValueInList(TEXTS)
    saved = json.loads(text)
    if data.ConsumeIntInRange(0, 7):  # under a right checksum, which bytes alone would never reach
        for _ in range(data.ConsumeIntInRange(1, 3)):
            saved["body"] = damage(saved["body"], data)
        path.write_text(json.dumps({**saved, "checksum": _state._checksum(saved["body"])}))
    else:
        start = data.ConsumeIntInRange(0, len(text))
        end = data.ConsumeIntInRange(start, len(text))
        path.write_bytes(text[:start] + data.ConsumeBytes(200) + text[end:])
    try:
        loaded = {"policy": sc, "contextual policy": contextual, "learner": mdp}[
            saved["kind"]
        ].load(path)
    except sc.StateError:
        return
    use(loaded)


with TemporaryDirectory() as folder:
    path = Path(folder, "state.json")
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()
