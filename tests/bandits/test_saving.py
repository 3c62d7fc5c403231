"""Saved policies resume exactly, and damaged ones are refused."""

import copy
import json
import pickle
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

import satcore as sc
from satcore import _state
from support import STORED, Variant, any_rule, any_variant, every_rule, needs_posix, play


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.json"


@any_variant
@pytest.mark.parametrize("threshold", [0.3, 0.9])
def test_a_copy_continues_with_the_same_choices(variant, threshold, path):
    policy = variant.policy([f"arm {i}" for i in range(20)], threshold, seed=0)
    for steps in (0, 7, 300):
        play(policy, steps)
        for arm in policy.arms[1:4]:  # a copy's trees are smaller, and have no history
            policy.remove_arm(arm)
        policy.update_totals([policy.arms[0]], [0.3], [0.1])
        policy.slate(3)
        copies = [copy.deepcopy(policy), copy.copy(policy), pickle.loads(pickle.dumps(policy))]
        if variant.saves:
            policy.save(path)
            copies.append(sc.load(path))
        choices = play(policy, 200)
        for twin in copies:
            assert repr(twin) == repr(policy)
            assert play(twin, 200) == choices
            assert twin.means.tobytes() == policy.means.tobytes()


@any_rule
@pytest.mark.parametrize("arms", [(7, 2**63 - 1, -(10**30)), ("7", "007", "", "é\n\ud800")])
def test_arms_keep_their_type_and_spelling(variant, arms, path):
    variant.policy(arms).save(path)
    assert sc.load(path).arms == sc.load(path, arm_type=type(arms[0])).arms == arms
    with pytest.raises(TypeError, match=f"of type {type(arms[0]).__name__}"):
        sc.load(path, arm_type=int if isinstance(arms[0], str) else str)


@every_rule
def test_format_version_1_still_opens(variant):
    folder = "v1-additions" if variant.name in ("SatGittins", "KLUCB") else "v1"
    policy = sc.load(STORED / folder / f"{variant.name}.json", arm_type=str)
    if variant.name == "SatThompson":  # which did not detect changes when it was saved
        variant = Variant(variant.name, {"detect_changes": False})
    assert repr(policy) == repr(variant.policy(3))
    assert policy.arms == ("007", "7", "é")
    assert policy.counts.tolist() == [10, 2.5, 0]
    assert policy.means[:2].tolist() == [0.7, 0.2]
    assert policy.select() in policy.arms


def test_a_pickle_of_format_version_1_still_opens():
    policy = pickle.loads((STORED / "v1" / "SatUCB.pickle").read_bytes())
    assert repr(policy) == "SatUCB(<3 arms>, threshold=0.6, exploit='fraction', scale=1.0)"
    assert policy.counts.tolist() == [10, 2.5, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editor_may_save_the_file_again(encoding, path):
    policy = sc.Thompson(["é", "b"], seed=0)
    policy.save(path)
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True, ensure_ascii=False)
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert play(sc.load(path), 20) == play(policy, 20)


def test_no_cut_or_changed_byte_goes_unnoticed(path):
    policy = sc.UncertainUCB(["a", "b"], 0.5, seed=0)
    play(policy, 9)
    policy.save(path)
    whole, rng = path.read_bytes().strip(), random.Random(0)
    for position in range(len(whole)):
        changed = bytearray(whole)
        changed[position] ^= rng.choice([1, 2, 4])
        for damaged in (whole[:position], changed):
            path.write_bytes(damaged)
            try:
                loaded = sc.load(path)
            except sc.StateError:
                continue
            assert pickle.dumps(loaded) == pickle.dumps(policy)  # such as 1.0 turned into 1e0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rule": "Future"}, "'Future', is unknown"),
        ({"options": {"threshold": 7}}, "threshold must lie"),
        ({"arms": ["a", "a"]}, "repeated"),
        ({"arms": ["a"]}, "1 arms, 2 counts"),
        ({"counts": [-1, 1]}, r"counts\[0\]"),
        ({"sums": [5, 0]}, "between 0 and its count"),
        ({"total": 99}, "do not add up"),
        ({"residuals": [1, -1, 0]}, "a residual must lie"),
        ({"residuals": [1]}, "damaged"),
        ({"stream": {}}, "missing"),
        ({"extras": 3}, "damaged"),
    ],
)
def test_nonsense_with_a_right_checksum(change, message, path):
    sc.SatThompson(["a", "b"], 0.5).save(path)
    _state.write(path, "policy", {**_state.read(path, "policy"), **change})
    with pytest.raises(sc.StateError, match=message):
        sc.load(path)


@pytest.mark.parametrize("unswept", [3, 0.5])
def test_an_impossible_sweep(unswept, path):
    sc.CandidateSat(2, 0.5).save(path)
    _state.write(path, "policy", {**_state.read(path, "policy"), "extras": {"unswept": unswept}})
    with pytest.raises(sc.StateError, match="a sweep of 2 arms cannot"):
        sc.load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "damaged"),
        ("[]", "not saved by satcore"),
        ("[" * 100_000, "damaged"),
        ('{"format": "satcore", "version": 99}', "version 99.*upgrade"),
        ('{"format": "satcore", "version": 1, "kind": "other"}', "holds a 'other'"),
    ],
    ids=range(5),
)
def test_other_files(text, message, path):
    path.write_text(text)
    with pytest.raises(sc.StateError, match=f"policy.json.*{message}"):
        sc.load(path)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    sc.UCB1(["old"]).save(path)
    with pytest.raises(ValueError, match="callable potential cannot be saved"):
        sc.PotentialSat(2, 0.5, potential=abs).save(path)
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*policy\.json"):
        sc.UCB1(["new"]).save(path)
    assert sc.load(path).arms == ("old",)
    assert list(path.parent.iterdir()) == [path]


@needs_posix
def test_saving_keeps_links_and_permissions(path):
    link = path.with_name("link.json")
    path.touch(0o600)
    link.symlink_to(path)
    sc.UCB1(2).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert sc.load(path).arms == (0, 1)


def test_a_subclass_copies_as_itself_and_saves_as_its_rule(path):
    class Named(sc.UCB1):
        pass

    policy = Named(2)
    policy.name = "mine"
    policy.save(path)
    assert (type(copy.deepcopy(policy)), copy.deepcopy(policy).name) == (Named, "mine")
    assert type(sc.load(path)) is sc.UCB1


@any_rule
def test_loading_with_a_seed_starts_a_new_stream(variant, path):
    policy = variant.policy(50)
    policy.update_totals([0], [5], [1])
    policy.save(path)
    first, again, second = (sc.load(path, seed=seed) for seed in (1, 1, 2))
    assert first.counts.tolist() == policy.counts.tolist()
    choices = first.select_many(30)
    assert choices == again.select_many(30)
    assert choices not in (second.select_many(30), policy.select_many(30))


def test_a_bad_seed_is_not_blamed_on_the_file(path):
    sc.UCB1(2).save(path)
    with pytest.raises(TypeError, match="seed must be"):
        sc.load(path, seed="worker")


@pytest.fixture
def in_use(monkeypatch):
    """Simulates Windows, where a method of Path is refused that many times."""

    def refuse(method, times):
        real, refusals = getattr(Path, method), iter(range(times))

        def call(*arguments):
            if next(refusals, None) is not None:
                raise PermissionError(13, "Access is denied")
            return real(*arguments)

        monkeypatch.setattr(Path, method, call)

    monkeypatch.setattr(_state, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(_state, "_PAUSE", 0)
    return refuse


def test_on_windows_saving_and_loading_wait_for_each_other(path, in_use):
    sc.UCB1(["old"]).save(path)
    in_use("replace", 20)
    sc.UCB1(["new"]).save(path)
    in_use("read_bytes", 20)
    assert sc.load(path).arms == ("new",)


def test_on_windows_a_file_that_stays_open_is_kept(path, in_use):
    sc.UCB1(["old"]).save(path)
    in_use("replace", 10**6)
    with pytest.raises(PermissionError, match=r"may have the file open.*policy\.json"):
        sc.UCB1(["new"]).save(path)
    assert sc.load(path).arms == ("old",)
    assert list(path.parent.iterdir()) == [path]
