"""Stores that released versions wrote. These files never change."""

import shutil

import pytest

import satcore as sc
from support import STORED
from support_serving import WINDOW, Clock, totals_of, worker


@pytest.mark.parametrize("name", ["store.sqlite", "store.rdb"])
def test_version_1_opens_whole(name, tmp_path, own_redis):
    shutil.copy(STORED / "v1" / name, tmp_path / name)
    url = f"sqlite:///{tmp_path / name}"
    if name.endswith(".rdb"):
        url = own_redis("--dbfilename", name).url
    rewarded, unrewarded = (STORED / "v1/store.tickets").read_text().split()
    clock = Clock(Clock().time + WINDOW)
    recommender = worker(url, clock, sc.SatThompson(["unused"], 0.5), half_life=WINDOW)
    recommender.warm_start(sc.serving.Totals(["a"], [100], [40]), key="start")
    recommender.sync()
    assert (recommender.arms, recommender.segments) == (("é", "a", "b"), ("", "sport"))
    assert totals_of(recommender) == {"a": (100, 40)}
    assert totals_of(recommender, "sport") == {"b": (4, 1)}
    assert recommender.status("sport").counts.tolist() == [0, 0, 2]

    assert recommender.reward(rewarded, 1) == recommender.reward(unrewarded, 0.5) == "accepted"
    clock.time += WINDOW
    recommender.sync()
    assert totals_of(recommender, "sport") == {"b": (4, 1), "é": (3, 0.75)}
