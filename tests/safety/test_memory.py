"""The memory guard sees each platform's limits, and refuses inputs that would fill the memory."""

import ctypes
import itertools
import struct
import sys
from types import SimpleNamespace

import pytest

import satcore as sc
from satcore import _memory
from satcore._memory import TooLargeError, fits_in_memory
from support import run_python

GIB = 2**30
PAGE = 4096
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and rlimits")


def assert_room(size, limit):
    fits_in_memory("it", size)
    with pytest.raises(TooLargeError, match=f"it would take .* of memory, and {limit}"):
        fits_in_memory("it", size + 1)


@pytest.fixture
def unix(monkeypatch, tmp_path):
    """Simulates a Unix with 64 GiB, no rlimits, and an empty folder for /proc/self."""
    resource = SimpleNamespace(
        RLIMIT_AS=9,
        RLIMIT_DATA=2,
        RLIM_INFINITY=-1,
        getpagesize=lambda: PAGE,
        getrlimit=lambda kind: (-1, -1),
    )
    monkeypatch.setitem(sys.modules, "resource", resource)
    monkeypatch.setattr(_memory, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 64 * GIB // PAGE}.get, raising=False)
    monkeypatch.setattr(_memory, "_PROCESS", tmp_path)


@pytest.mark.parametrize(("commit_limit", "room"), [(12 * GIB, 8 * GIB), (2 * GIB, 2 * GIB)])
def test_windows(commit_limit, room, monkeypatch):
    def report(status):
        assert ctypes.string_at(status, 4) == struct.pack("I", 64)
        filled = struct.pack("2I7Q", 64, 50, 8 * GIB, GIB, commit_limit, GIB, 2**47, 2**47, 0)
        ctypes.memmove(status, filled, 64)
        return 1

    monkeypatch.setattr(_memory, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(
        "ctypes.CDLL", {"kernel32": SimpleNamespace(GlobalMemoryStatusEx=report)}.get
    )
    monkeypatch.setitem(sys.modules, "resource", None)
    monkeypatch.delattr("os.sysconf", raising=False)
    assert_room(room, "this machine")
    with pytest.raises(ValueError, match="GiB of memory"):
        sc.UCB1(10**12)


def test_macos(unix, monkeypatch):
    def sysctlbyname(name, value, width, new_value, new_width):
        assert (name, width[0], new_value, new_width.value) == (b"hw.memsize", 8, None, 0)
        value[0] = 16 * GIB
        return 0

    monkeypatch.setattr(_memory, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("ctypes.CDLL", lambda name: SimpleNamespace(sysctlbyname=sysctlbyname))
    monkeypatch.delattr("os.sysconf")
    assert_room(16 * GIB, "this machine")


def test_what_the_process_uses_is_taken_off(unix, tmp_path):
    pages = GIB // PAGE
    (tmp_path / "statm").write_text(f"{9 * pages} {5 * pages} {pages} 1 0 {6 * pages} 0\n")
    assert_room(60 * GIB, "this machine")


V1 = "cgroup cgroup rw,cpu,memory", "4:cpu,memory:", "memory.limit_in_bytes", 2**63 - PAGE
V2 = "cgroup2 cgroup2 rw", "0::", "memory.max", "max"


@needs_linux
@pytest.mark.parametrize("version", [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("root", "group", "limits", "room"),
    [
        ("/", "/a/b", {"a/b": 2, "a": 3}, 2),
        ("/", "/a/b/c", {"a/b/c": None, "a/b": 5, "a": 3, "other": 1}, 3),
        ("/", "/", {"": 2}, 2),
        ("/docker/x", "/docker/x", {"": 2}, 2),
        ("/docker/x", "/docker/x/job", {"": 4, "job": 2}, 2),
        ("/docker/x", "/elsewhere", {"": 2}, 64),
        ("/", "/../outside", {"": 2}, 64),
        ("/", "/a", {"a": None}, 64),
    ],
)
def test_cgroups(version, root, group, limits, room, unix, tmp_path):
    filesystem, prefix, file, unlimited = version
    mount = tmp_path / "mount"
    (tmp_path / "cgroup").write_text(f"7:pids:/other\n{prefix}{group}\n")
    (tmp_path / "mountinfo").write_text(
        "27 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"40 27 0:36 {root} {mount} rw,relatime shared:9 - {filesystem}\n"
    )
    for folder, size in limits.items():
        (mount / folder).mkdir(parents=True, exist_ok=True)
        (mount / folder / file).write_text(f"{size * GIB if size else unlimited}\n")
    assert_room(room * GIB, "this machine" if room == 64 else "this process's cgroup")


def refusals(calls, limit="RLIMIT_AS"):
    """Makes the calls in a process that may grow by 256 MiB, and gives each one's message."""
    code = f"""
        import resource
        from itertools import count, repeat
        import numpy as np
        import satcore as sc
        from satcore import bounds, logs, mdp
        from satcore._memory import TooLargeError
        from satcore.serving import Recommender, Totals

        N, policy, env = 10**12, sc.UCB1(2), sc.BernoulliBandit([0.2, 0.9])
        recommender, totals = Recommender(policy, window=1), Totals([0, 1], [99, 99], [5, 9])
        results = sc.Evaluator(env, 10, 2, workers=1).run(dict(it=policy))
        pages = open("/proc/self/statm").read().split()[{0 if limit == "RLIMIT_AS" else 5}]
        resource.setrlimit(resource.{limit}, [int(pages) * resource.getpagesize() + 2**28] * 2)
        for call in {list(calls)!r}:
            try:
                eval(call)
                print("accepted")
            except TooLargeError as error:
                print(error)
        assert not policy.counts.any()
    """
    return dict(zip(calls, run_python(code).splitlines(), strict=True))


@needs_linux
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_real_process_limit(limit):
    large, small = refusals(["sc.UCB1(4_000_000)", "sc.UCB1(200_000)"], limit).values()
    assert large.startswith(
        f"4,000,000 arms would take 572 MiB of memory, and this process's {limit}"
    )
    assert small == "accepted"


TOO_LARGE = {
    "policy.select(among=range(N))": "1,000,000,000,000 items of among",
    "policy.select(among=range(N**3))": "items of among",
    "policy.select(among=np.broadcast_to(0, N))": "entries of among",
    "policy.select(among=repeat(0))": "among gave more than 10,000,000 items",
    "policy.select(exclude=count())": "exclude, which gave",
    "policy.slate(2, exclude=range(N))": "items of exclude",
    "policy.probabilities(among=range(N))": "items of among",
    "policy.select_many(N)": "choices",
    "policy.update_many(range(N), range(N))": "items of arms",
    "policy.update_many([0], range(N))": "items of rewards",
    "policy.update_many([0], count())": "rewards, which gave",
    "policy.update_totals([0], range(N), [0])": "items of counts",
    "policy.update_totals([0], [1], np.broadcast_to(0.0, N))": "entries of sums",
    "sc.UCB1(range(N**3))": "arms",
    "sc.UCB1(f'{i:500}' for i in count())": "arms, which gave",
    "recommender.decide(among=range(N))": "items of among",
    "recommender.slate(2, exclude=count())": "exclude, which gave",
    "recommender.set_arms(range(N))": "arms",
    "recommender.set_arms(count())": "arms, which gave",
    "Totals(range(N), [1], [1])": "items of arms",
    "Totals(count(), [1], [1])": "arms, which gave",
    "Totals([0], range(N), [1])": "entries of counts",
    "sc.BernoulliBandit(np.broadcast_to(0.5, N))": "entries of means",
    "sc.GaussianBandit([0], range(N))": "entries of std",
    "sc.CategoricalBandit([1], [[1] * 10**6] * 10**6)": "entries of weights",
    "sc.Evaluator(env, N, checkpoints=range(1, N**3))": "checkpoints",
    "sc.Evaluator(env, N, checkpoints=repeat(1))": "checkpoints gave more than",
    "sc.Evaluator(env, runs=N, checkpoints=[1]).run(dict(it=policy))": "runs",
    "results.plot(repeat('regret'))": "measures gave more than",
    "results.plot(bounds=range(N))": "items of bounds",
    "logs.advise_threshold(totals, runs=N)": "1,000,000,000,000 runs",
    "logs.advise_threshold(totals, thresholds=repeat(0.1))": "thresholds gave more than",
    "logs.advise_threshold(totals, thresholds=np.linspace(0, 1, 10**5))": "100,000 thresholds",
    "bounds.michel_theorem_1(range(N), 0.5)": "entries of means",
    "sc.max_mean_cycle(range(N), range(N), range(N))": "entries of sources",
    "mdp.DeterministicMDP([[0]], [range(N)])": "entries of rewards",
    "mdp.gain(mdp.DeterministicMDP([[0]], [[0]]), range(N))": "entries of policy",
    "mdp.river_swim(N)": "transitions",
    "mdp.PSRL(N, 2)": "states",
}


@needs_linux
@pytest.mark.parametrize("fills_the_limit", [False, True])
def test_inputs_that_would_fill_the_memory_are_refused(fills_the_limit):
    # What fills the limit leaves the heap too scattered for the others, so it runs apart.
    calls = [
        call for call, words in TOO_LARGE.items() if ("which gave" in words) == fills_the_limit
    ]
    for call, message in refusals(calls).items():
        assert TOO_LARGE[call] in message, call


@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_a_long_iterable_is_read_whole(extra):
    size = 2 * _memory.CHECK_EVERY + extra
    assert _memory.read_list("it", iter(range(size))) == list(range(size))
    policy = sc.UCB1(iter(range(size)))
    policy.update_many(range(size), itertools.repeat(1.0, size))
    assert policy.counts.tolist() == [1] * size


def test_the_limit_on_items_spares_an_iterable_with_a_length(monkeypatch):
    monkeypatch.setattr(_memory, "MOST_ITEMS", 100)
    policy = sc.UCB1(100_000)
    assert policy.select(exclude=range(99_999)) == 99_999
    with pytest.raises(ValueError, match="exclude gave more than 100 items, and may be endless"):
        policy.select(exclude=iter(range(99_999)))


def test_a_saved_file_that_cannot_fit_is_not_called_damaged(unix, monkeypatch, tmp_path):
    monkeypatch.setattr("os.sysconf", lambda name: 2**20 // PAGE)
    (tmp_path / "large.json").write_bytes(b" " * 2**24)
    with pytest.raises(sc.StateError, match=r"large\.json': reading it would take 32 MiB"):
        sc.load(tmp_path / "large.json")
