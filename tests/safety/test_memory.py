"""The memory guard sees each platform's limits, and refuses inputs that would fill the memory."""

import itertools
import sys
import sysconfig
from importlib.util import find_spec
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
    """Simulates a Linux with 64 GiB, none in use, no rlimits, and an empty /proc/self."""
    machine = SimpleNamespace(total=64 * GIB, vms=0, rss=0, shared=0, data=0, limits={})
    resource = SimpleNamespace(
        RLIMIT_AS="AS",
        RLIMIT_DATA="DATA",
        RLIM_INFINITY=-1,
        getrlimit=lambda kind: (machine.limits.get(kind, -1), -1),
    )
    monkeypatch.setitem(sys.modules, "resource", resource)
    monkeypatch.setattr(_memory, "sys", SimpleNamespace(platform="linux", maxsize=sys.maxsize))
    monkeypatch.setattr("psutil.virtual_memory", lambda: machine)
    monkeypatch.setattr("psutil.Process.memory_info", lambda self: machine)
    monkeypatch.setattr(_memory, "_PROCESS", tmp_path)
    return machine


def test_windows(unix, monkeypatch):
    _memory.sys.platform = "win32"
    monkeypatch.setitem(sys.modules, "resource", None)
    del unix.shared, unix.data
    assert_room(64 * GIB, "this machine")
    with pytest.raises(ValueError, match="GiB of memory"):
        sc.UCB1(10**12)


def test_macos(unix):
    _memory.sys.platform, unix.vms = "darwin", 400 * GIB
    del unix.shared, unix.data
    assert_room(64 * GIB, "this machine")
    unix.limits["AS"] = 16 * GIB
    assert_room(16 * GIB, "this process's RLIMIT_AS")


def test_what_the_process_uses_is_taken_off(unix):
    vars(unix).update(vms=9 * GIB, rss=5 * GIB, shared=GIB, data=6 * GIB)
    assert_room(60 * GIB, "this machine")
    unix.limits["AS"] = 20 * GIB
    assert_room(11 * GIB, "this process's RLIMIT_AS")
    unix.limits["DATA"] = 8 * GIB
    assert_room(2 * GIB, "this process's RLIMIT_DATA")


@needs_linux
def test_a_sandbox_that_hides_proc(monkeypatch, tmp_path):
    monkeypatch.setattr("psutil.PROCFS_PATH", str(tmp_path))
    monkeypatch.setattr(_memory, "_PROCESS", tmp_path)
    fits_in_memory("it", 2**25)
    monkeypatch.setattr("resource.getrlimit", lambda kind: (GIB, GIB))
    assert_room(GIB, "this process's RLIMIT_AS")


def test_a_small_request_does_not_import_psutil():
    code = "import sys, satcore; satcore.UCB1(1000).select(); print('psutil' in sys.modules)"
    assert run_python(code) == "False\n"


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
        recommender.decide()  # Python waits for ever for a thread that finds no memory to start in.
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
if find_spec("matplotlib"):  # The core's tests also run where matplotlib has no wheel.
    TOO_LARGE["results.plot(repeat('regret'))"] = "measures gave more than"
    TOO_LARGE["results.plot(bounds=range(N))"] = "items of bounds"


@needs_linux
@pytest.mark.parametrize("fills_the_limit", [False, True])
def test_inputs_that_would_fill_the_memory_are_refused(fills_the_limit):
    # What fills the limit leaves the heap too scattered for the others, so it runs apart.
    calls = [
        call for call, words in TOO_LARGE.items() if ("which gave" in words) == fills_the_limit
    ]
    for call, message in refusals(calls).items():
        words = TOO_LARGE[call]
        if sysconfig.get_config_var("Py_GIL_DISABLED") and "gave more than" in message:
            # That build reserves its heap early, so the limit on items can come before the other.
            words = words.replace(", which gave", " gave more than")
        assert words in message, call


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


def test_a_saved_file_that_cannot_fit_is_not_called_damaged(unix, tmp_path):
    unix.total = 2**20
    (tmp_path / "large.json").write_bytes(b" " * 2**24)
    with pytest.raises(sc.StateError, match=r"large\.json': reading it would take 32 MiB"):
        sc.load(tmp_path / "large.json")
