import json
import sys
import time

import pytest

import satcore as sc
from satcore.serving import Totals
from support_serving import WINDOW, shared_stores, worker

NAMES = ["=1+1", "[red]", "\x1b[2J", "$x$"]


def deploy(store, clock):
    policy = sc.SatThompson(NAMES, 0.5)
    with worker(store, clock, policy, thresholds={"sport": 0.9}, half_life=1e9) as recommender:
        for segment, arm, size in (("", "=1+1", 300), ("", "\x1b[2J", 100), ("sport", "[red]", 2)):
            for _ in range(size):
                recommender.reward(recommender.decide(segment, among=[arm]).ticket, size == 300)
        clock.time += WINDOW
        recommender.decide("sport")
    return recommender


@shared_stores
def test_it_shows_each_segment(store, clock, satcore):
    deploy(store, clock)
    code, out, err = satcore("status", store, "--top", 2)
    assert (code, err) == (0, "")
    assert "The default segment: confident at threshold 0.5; the leader is '=1+1'." in out
    assert "Segment 'sport': exploring at threshold 0.9" in out
    assert "Mean reward served 0.75 (" in out
    assert ["=1+1", "75.0%", "300"] in [line.split()[:3] for line in out.splitlines()]
    assert "\x1b" not in out
    assert "(2 more" in out


@shared_stores
def test_its_json_is_the_recommenders_status(store, clock, satcore):
    clock.time = time.time() + 3600  # so that the command finds the last window still open
    status = deploy(store, clock).status("sport")
    (shown,) = json.loads(satcore("status", store, "--json", "--segment", "sport")[1])["segments"]
    assert (shown["leader"], shown["open_decisions"]) == (status.leader, 1)
    assert [arm["arm"] for arm in shown["arms"]] == NAMES
    assert [arm["share"] for arm in shown["arms"]] == status.shares.tolist()
    assert shown["served_interval"] == list(status.served_interval)


def test_it_changes_no_file_and_creates_none(tmp_path, clock, satcore, refusal):
    path = tmp_path / ("a b#%41.db" if sys.platform == "win32" else "a b?c#%41.db")
    assert "no such file" in refusal("status", f"sqlite:///{path}")
    assert list(tmp_path.iterdir()) == []
    deploy(f"sqlite:///{path}", clock)
    before = path.read_bytes()
    assert satcore("status", f"sqlite:///{path}")[0] == 0
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_it_writes_no_key(own_redis, refusal):
    server = own_redis()
    assert "no deployment named 'default'" in refusal("status", server.url)
    with server.client() as client:
        assert client.info()["rdb_changes_since_last_save"] == 0


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "no such table"), (b"arm,clicks\n" * 99, "not a database")]
)
def test_another_kind_of_file(content, message, tmp_path, refusal):
    (tmp_path / "x").write_bytes(content)
    assert message in refusal("status", f"sqlite:///{tmp_path}/x")
    assert (tmp_path / "x").read_bytes() == content


def test_the_leader_is_shown_however_small_its_share(tmp_path, clock, satcore):
    with worker(store := f"sqlite:///{tmp_path}/x", clock) as recommender:
        recommender.warm_start(Totals(["d"], [100], [90]), key="old")
        recommender.decide(among=["a"])
    assert satcore("status", store, "--top", 1)[1].splitlines()[-2].split()[0] == "d"


def test_an_unknown_segment(tmp_path, clock, refusal):
    deploy(store := f"sqlite:///{tmp_path}/x", clock)
    assert "no segment 'news'" in refusal("status", store, "--segment", "news")
