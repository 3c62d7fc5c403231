"""An estimate allows for users who return."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from satcore import logs

TARGET = {"a": 0.2, "b": 0.8}
TRUTH = 0.2 * 0.05 + 0.8 * 0.1


def visits(rng, users=400, is_sticky=False):
    """Gives ten visits a user on average, of which one user in five earns all the rewards."""
    who = rng.permutation(np.repeat(np.arange(users), rng.geometric(0.1, users)))
    arms = rng.integers(2, size=users)[who] if is_sticky else rng.integers(2, size=len(who))
    chances = np.array([0.05, 0.1])[arms] * 5 * (rng.random(users) < 0.2)[who]
    return pd.DataFrame(
        {
            "arm": np.array(["a", "b"])[arms],
            "reward": 1.0 * (rng.random(len(who)) < chances),
            "propensity": 0.5,
            "user_id": who + 1,
        }
    )


def as_log(frame):
    return logs.Log(
        arms=("a", "b"),
        arm_indices=(frame.arm == "b").to_numpy(np.int32),
        rewards=frame.reward.to_numpy(),
        propensities=frame.propensity.to_numpy(),
        users=frame.user_id.to_numpy(np.int32),
    )


def width(log, method="snipw"):
    lower, upper = logs.estimate(log, TARGET, method).interval
    return upper - lower


@pytest.mark.filterwarnings("ignore::satcore.logs.LogWarning")
@pytest.mark.parametrize("is_sticky", [False, True])
@pytest.mark.parametrize("method", ["ipw", "snipw", "dr"])
def test_intervals_cover_although_users_return(method, is_sticky):
    rng = np.random.default_rng(0)
    found = [
        logs.estimate(as_log(visits(rng, 1000, is_sticky)), TARGET, method) for _ in range(150)
    ]
    assert sum(each.interval[0] < TRUTH < each.interval[1] for each in found) >= 138
    spread = np.std([each.value for each in found])
    assert np.median([each.interval[1] - each.interval[0] for each in found]) < 6 * spread


@pytest.mark.parametrize("method", ["ipw", "snipw", "dr"])
def test_rows_that_repeat_add_no_certainty(method):
    frame = visits(np.random.default_rng(1)).assign(user_id=lambda rows: rows.index + 1)
    once, fourfold = as_log(frame), as_log(pd.concat([frame] * 4))
    assert width(once, method) == width(replace(once, users=None), method)
    assert width(fourfold, method) == pytest.approx(width(once, method), rel=1e-6)
    assert width(replace(fourfold, users=None), method) < 0.55 * width(once, method)
    sizes = [logs.estimate(log, TARGET, method).effective_size for log in (once, fourfold)]
    assert sizes[1] == pytest.approx(sizes[0])


@pytest.mark.parametrize("name", ["user_id", "Visitor ID", "session"])
def test_the_column_is_found_by_its_name(tmp_path, name):
    frame, path = visits(np.random.default_rng(2)), tmp_path / "log.csv"
    frame.rename(columns={"user_id": name}).to_csv(path, index=False)
    assert width(logs.read(path)) == pytest.approx(width(as_log(frame)), rel=0.01)
    assert logs.read(path, user=None).users is None


def test_users_who_keep_their_arm_are_found_under_any_name():
    frame = visits(np.random.default_rng(2), is_sticky=True)
    found = logs.read(frame.rename(columns={"user_id": "Kunde"}))
    assert np.array_equal(found.users, logs.read(frame).users)
    assert width(found) > 1.1 * width(replace(found, users=None))


def test_neither_a_feature_nor_the_time_of_a_batch_is_taken_for_users():
    rng = np.random.default_rng(2)
    frame = visits(rng).drop(columns="user_id")
    country, batch = rng.integers(30, size=len(frame)), frame.index // 10
    by_country = frame.assign(arm=np.array(["a", "b"])[country % 2], country=country)
    assert logs.read(by_country).users is None
    sent = pd.Timestamp("2026-01-01") + pd.to_timedelta(batch, "min")
    by_batch = frame.assign(arm=rng.choice(["a", "b"], len(frame))[batch], sent=sent)
    assert logs.read(by_batch).users is None


def test_any_column_can_be_named_and_a_wrong_one_is_refused():
    frame = visits(np.random.default_rng(3))
    named = frame.rename(columns={"user_id": "Kunde"})
    assert logs.read(named).users is None
    assert np.array_equal(logs.read(named, user="kunde").users, logs.read(frame).users)
    with pytest.raises(ValueError, match="no column 'Gast'"):
        logs.read(named, user="Gast")
    with pytest.raises(ValueError, match="'arm' is in use"):
        logs.read(named, user="arm")


def test_the_largest_unit_is_taken():
    frame = visits(np.random.default_rng(4))
    both = frame.assign(account_id=frame.user_id // 4)
    assert len(set(logs.read(both).users.tolist())) == both.account_id.nunique()


def test_rows_without_a_user_stand_alone(tmp_path):
    frame = visits(np.random.default_rng(5))
    frame.assign(user_id=frame.user_id.where(frame.user_id > 200)).to_csv(tmp_path / "1.csv")
    frame.drop(columns="user_id").to_csv(tmp_path / "2.csv")
    log = logs.read([tmp_path / "1.csv", tmp_path / "2.csv"])
    assert (log.users < 0).tolist() == [*(frame.user_id <= 200), *[True] * len(frame)]
    apart = np.where(log.users < 0, (1 << 20) + np.arange(len(log)), log.users)
    assert width(log) == pytest.approx(width(replace(log, users=apart)))


def test_a_join_keeps_each_decisions_user():
    frame = visits(np.random.default_rng(6))
    frame = frame.assign(ticket=frame.index.astype(str), time=1.7e9 + frame.index)
    clicks = frame.loc[frame.reward > 0, ["ticket", "time"]]
    joined = logs.read(frame.drop(columns="reward"), rewards=clicks, window=100)
    assert joined.open_rows
    assert np.array_equal(joined.users, logs.read(frame).users[joined.source_rows])


def test_too_few_users_are_reported():
    frame = visits(np.random.default_rng(7))
    log = as_log(frame.assign(user_id=frame.user_id % 3))
    with pytest.warns(logs.LogWarning, match="the same users fill so many rows"):
        assert width(log) > 3 * width(as_log(frame))


def test_users_who_keep_their_arms_do_not_look_like_wrong_propensities():
    frame = visits(np.random.default_rng(8), is_sticky=True)
    crowd = frame[frame.user_id == frame.user_id[frame.arm == "b"].iloc[0]].iloc[[0] * 1500]
    log = as_log(pd.concat([frame, crowd]))
    with pytest.raises(ValueError, match="biases the estimate"):
        logs.estimate(replace(log, users=None), TARGET)
    with pytest.warns(logs.LogWarning, match="the same users"):
        lower, upper = logs.estimate(log, TARGET).interval
    assert lower < TRUTH < upper
    with pytest.raises(ValueError, match="biases the estimate"):
        logs.estimate(as_log(frame.assign(propensity=0.25)), TARGET)
