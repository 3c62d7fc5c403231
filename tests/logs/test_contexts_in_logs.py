"""Reading features, and judging contextual policies and slots on logs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import satcore as sc
from satcore import logs
from support import data_file

TABLE = pd.DataFrame(
    {
        "arm": ["a", "b", "a"],
        "reward": [1, 0, 0],
        "Age": [31.5, None, 1200.0],
        "zip": ["01234", "75001", None],
        "member": [True, False, True],
        "smoker": ["No", "Yes", "No"],
        "region": ["Total", "NA", "7"],
    }
)
EXPECTED = {
    "age": [31.5, "nan", 1200],
    "zip": ["01234", "75001", None],
    "member": [1, 0, 1],
    "smoker": ["No", "Yes", "No"],
    "region": ["Total", "NA", "7"],
}
WRITERS = {
    "log.csv": lambda path: TABLE.to_csv(path, index=False, na_rep=""),
    "german.csv": lambda path: TABLE.to_csv(path, index=False, sep=";", decimal=","),
    "log.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "log.parquet": TABLE.to_parquet,
    "log.xlsx": lambda path: TABLE.to_excel(path, index=False),
}


def plain(log):
    return {
        name: [x if x == x else "nan" for x in column.tolist()]
        for name, column in log.features.items()
    }


@pytest.mark.parametrize("name", [*WRITERS, "pandas", "polars"])
def test_every_source_gives_the_same_features(name, tmp_path):
    source = {"pandas": TABLE, "polars": pl.from_pandas(TABLE)}.get(name, tmp_path / name)
    if name in WRITERS:
        WRITERS[name](source)
    found = plain(logs.read(source, features=list(EXPECTED)[::-1]))
    assert list(found.items()) == list(EXPECTED.items())[::-1]


def test_a_stray_text_among_numbers_is_refused_and_a_spreadsheets_error_is_missing(saved):
    path = saved("arm,reward,age,income\na,1,#DIV/0!,about 70\n" + "a,1,30,5\n" * 10)
    with pytest.raises(ValueError, match=r"'income' is nearly all numbers.* in 1 cell.*categor"):
        logs.read(path, features=["age", "income"])
    found = plain(logs.read(path, features=["age", "income"], categorical="income"))
    assert found == {"age": ["nan", *[30] * 10], "income": ["about 70", *["5"] * 10]}


def test_patterns_missing_numbers_and_files_that_disagree(saved):
    first = saved("arm,reward,x_1,x_2,y\na,1,NA,7,0\nb,0,$5,8,0\n", "1.csv")
    second = saved("x_2,x_1,arm,reward\nmany,1e3,a,0\n", "2.csv")
    found = plain(logs.read([first, second], features="x_*"))
    assert found == {"x_1": ["nan", 5, 1000], "x_2": ["7", "8", "many"]}
    assert logs.read(first).features is None
    with pytest.raises(ValueError, match="there is no column 'y'"):
        logs.read([first, second], features=["y"])
    with pytest.raises(ValueError, match=r"row 2 .* feature '\{x\}' that is no finite number$"):
        logs.read(saved("arm,reward,{x}\na,1,1\na,1,inf\n"), features=["{x}"])


def test_a_pattern_skips_the_other_options_columns_and_a_frames_feature_may_have_a_unit():
    frame = pd.DataFrame({"arm": ["a", "b"], "reward": [0, 1], "price": ["$5", "$10"]})
    assert plain(logs.read(frame, features="*")) == {"price": [5, 10]}
    with pytest.raises(ValueError, match="categorical names 'arm'"):
        logs.read(frame, features="*", categorical=["arm"])


@pytest.mark.parametrize(
    "values",
    [["true", "false"], ["1.10", "1.1"], ["NA", "+49"], [7.0, 8.0], [True, False]],
    ids=str,
)
def test_categories_that_look_like_numbers_reach_the_policy(values, tmp_path):
    table = pd.DataFrame({"arm": "a", "reward": [1, 0] * 20, "f": values * 20})
    table.to_csv(tmp_path / "log.csv", index=False)
    features = sc.Features.from_sample(table[["f"]], categorical=["f"])
    direct, started = (
        sc.LinUCB(["a"], features=features, family="gaussian", prior_variance=1) for _ in "ab"
    )
    direct.update_many(table[["f"]], table.arm, table.reward)
    started.warm_start(
        logs.read(tmp_path / "log.csv", features=features.names, categorical=features.categories)
    )
    for value in values:
        assert started.predict([value])["a"].mean == pytest.approx(
            direct.predict([value])["a"].mean
        )
    unmarked = logs.read(tmp_path / "log.csv", features=["f"])
    if values[0] in ("1.10", "NA"):
        with pytest.raises(ValueError, match=r"feature 'f'.* read as numbers.*categorical"):
            started.warm_start(unmarked)
        assert started.counts.sum() == 40
    else:
        started.warm_start(unmarked)
        assert started.predict([values[0]])["a"].mean > direct.predict([values[0]])["a"].mean


def test_real_files():
    coupons = logs.read(
        data_file("contextual/coupons.csv.gz"),
        arm="coupon",
        reward="Y",
        features=["age", "time", "temperature", "Bar"],
    )
    expected = pd.read_csv(data_file("contextual/coupons.csv.gz"))
    features = sc.Features.from_sample(coupons.features)
    assert features == sc.Features.from_sample(expected[list(features.names)])
    policy = sc.ContextualThompson(coupons.arms, features=features)
    policy.warm_start(coupons)
    assert policy.counts.sum() == 12_684
    shop = logs.read(
        data_file("contextual/obd_random_men.csv.gz"),
        arm="item_id",
        reward="click",
        position="position",
        features="user*",
    )
    assert len(shop.features) == 4 + 34
    with pytest.raises(ValueError, match=r"position 3 has too few rewards.* from 0\.5\d to 3"):
        logs.position_effects(shop)


def means_at(ages):
    return expit(-1 + np.outer(ages - 40, [-0.1, 0, 0.1]))


def logged(size, seed, skew=0.0):
    rng = np.random.default_rng(seed)
    ages = rng.uniform(20, 60, size)
    chances = np.exp(skew * np.outer(ages - 40, [0.1, 0, -0.1]))
    chances /= chances.sum(axis=1, keepdims=True)
    arms, rows = (rng.random((size, 1)) > chances.cumsum(axis=1)).sum(axis=1), np.arange(size)
    clicks = rng.random(size) < means_at(ages)[rows, arms]
    return logs.Log(
        arms=(0, 1, 2),
        arm_indices=arms.astype(np.int32),
        rewards=clicks.astype(float),
        propensities=chances[rows, arms],
        features={"age": ages, "unused": ages},
    )


def trained(size=100):
    log = logged(size, 99)
    features = sc.Features.from_sample({"age": log.features["age"]})
    policy = sc.ContextualSatThompson(3, 0.4, features=features, seed=0)
    policy.warm_start(log)
    return policy


def test_estimates_of_a_contextual_policy_cover_its_value():
    policy, ages = trained(), np.linspace(20, 60, 400)
    chances = np.array([list(policy.probabilities([age]).values()) for age in ages])
    truth = (chances * means_at(ages)).sum(axis=1).mean()
    found = {
        method: [logs.estimate(logged(1500, seed, 0.5), policy, method) for seed in range(20)]
        for method in ("ipw", "snipw", "dm", "dr")
    }
    for estimates in found.values():
        assert np.mean([each.value for each in estimates]) == pytest.approx(truth, rel=0.05)
        assert sum(each.interval[0] < truth < each.interval[1] for each in estimates) >= 17
    spread = {method: np.std([each.value for each in found[method]]) for method in found}
    assert spread["dr"] < spread["ipw"]
    log = logged(1500, 0, 0.5)
    by_row = [
        policy.probabilities([age])[arm]
        for age, arm in zip(log.features["age"], log.arm_indices, strict=True)
    ]
    assert logs.estimate(log, by_row).value == pytest.approx(found["snipw"][0].value)


def test_the_reward_model_never_sees_the_row_that_it_predicts():
    """With an id among the features, a model that had seen a row would predict its reward."""
    from satcore.logs._contextual import judge

    rng, ids = np.random.default_rng(0), np.array([f"u{i}" for i in range(150)], object)
    clicks, arms = (rng.random(150) < 0.5).astype(float), np.zeros(150, np.int32)
    log = logs.Log(arms=(0,), arm_indices=arms, rewards=clicks, features={"id": ids})
    policy = sc.LinUCB(1, features=sc.Features.from_sample(log.features))
    assert np.corrcoef(judge(log, policy, clicks).of_logged_arm, clicks)[0, 1] < 0.1


def test_replay_does_what_calls_from_python_do():
    class Own(sc.ContextualSatThompson):
        def update(self, *arguments):
            super().update(*arguments)

    log, features = logged(6000, 0), trained().features
    policy = sc.ContextualSatThompson(3, 0.4, features=features, seed=0)
    played, own = logs.replay(log, policy), logs.replay(log, Own(3, 0.4, features=features, seed=0))
    assert played.matched_rows.tolist() == own.matched_rows.tolist()
    assert played.policy._describe() == own.policy._describe()
    assert (played.policy.counts.sum(), policy.counts.sum()) == (played.matched, 0)
    assert played.value > 1.3 * logs.replay(log, sc.Thompson(3, seed=0)).value


def test_a_log_that_cannot_judge_the_policy():
    log = logged(500, 0)
    for policy, message in [
        (
            sc.LinUCB(3, features=sc.Features.from_sample({"height": [1]})),
            "lacks the feature 'height'",
        ),
        (sc.LinUCB(4, features=trained().features), "plays 3, which the log never shows"),
        (sc.LinUCB(3, features=0, pair_features=1), "pair features"),
    ]:
        for judge in (logs.estimate, logs.replay):
            with pytest.raises(ValueError, match=message):
                judge(log, policy)
    with pytest.raises(ValueError, match="no features"):
        logs.estimate(logs.Log(**{**vars(log), "features": None}), trained())
    by_word = sc.LinUCB(3, features=sc.Features.from_sample({"age": ["young"]}))
    words = logs.Log(**{**vars(log), "features": {"age": np.full(500, "old", object)}})
    for judge in (logs.estimate, logs.replay):
        with pytest.raises(
            ValueError, match=r"100% of the values of the feature 'age'.*categorical"
        ):
            judge(log, by_word)
    with pytest.warns(logs.LogWarning, match="100% of the values of the feature 'age'"):
        logs.estimate(words, by_word)
    # A replay learns, and so gains a frequent category. It still warns of the rare ones.
    assert logs.replay(words, by_word).policy.features.categories["age"] == ("young", "old")
    assert by_word.features.categories["age"] == ("young",)
    ids = {"age": np.array([f"id{row}" for row in range(500)], object)}
    with pytest.warns(logs.LogWarning, match="100% of the values of the feature 'age'"):
        logs.replay(logs.Log(**{**vars(log), "features": ids}), by_word)


def slates(size, noise, with_features):
    """A policy that knows the ages ranks the arms, with some noise."""
    rng = np.random.default_rng(0)
    ages = rng.uniform(20, 60, size)
    means = means_at(ages) * [0.4, 0.2, 0.3]
    order = np.argsort(-np.log(means) + noise * rng.normal(size=means.shape), axis=1)
    chances = np.take_along_axis(means, order, 1) * [1, 0.5, 0.25]
    return logs.Log(
        arms=(0, 1, 2),
        arm_indices=order.ravel().astype(np.int32),
        rewards=(rng.random(chances.shape) < chances).ravel().astype(float),
        positions=np.tile([1, 2, 3], size),
        features={"age": np.repeat(ages, 3)} if with_features else None,
    )


def test_position_effects_allow_for_the_arms_and_for_the_context():
    effects = logs.position_effects(slates(100_000, 1, True))
    assert list(effects) == pytest.approx([1, 0.5, 0.25], rel=0.1)
    assert "Position" in repr(effects)
    assert logs.position_effects(slates(100_000, 1, False))[2] < 0.2
    shuffled = logs.position_effects(slates(20_000, 1e9, False))
    assert all(
        low <= w <= high for w, (low, high) in zip([1, 0.5, 0.25], shuffled.intervals, strict=True)
    )


def test_position_effects_cover_the_truth_where_a_ranker_sorted_the_slots():
    rng, truth, errors = np.random.default_rng(0), np.array([1, 0.5, 0.25]), []
    for _ in range(8):
        scores = -np.sort(-rng.normal(size=(30_000, 4)))[:, :3]
        log = logs.Log(
            arms=(0, 1),
            arm_indices=rng.integers(2, size=scores.size, dtype=np.int32),
            rewards=(rng.random(scores.shape) < truth * expit(scores - 1)).ravel().astype(float),
            positions=np.tile([0, 1, 2], len(scores)),
            features={"score": scores.ravel(), "blank": np.full(scores.size, np.nan)},
        )
        effects = logs.position_effects(log, confidence=0.999)
        assert all(
            low <= w <= high for w, (low, high) in zip(truth, effects.intervals, strict=True)
        )
        errors.append(effects.weights / truth - 1)
    assert np.abs(np.mean(errors, axis=0)).max() < 0.02


def test_position_effects_refuse_what_they_cannot_tell():
    log = slates(2000, 1, False)
    for changes, message in [
        (
            {"arm_indices": (log.positions - 1).astype(np.int32)},
            "cannot tell the slots from the arms",
        ),
        ({"positions": None}, "no positions"),
        ({"positions": log.positions * 2}, "no row in the position 3"),
        ({"rewards": log.rewards * (log.positions < 3)}, "position 3 has no reward"),
    ]:
        with pytest.raises(ValueError, match=message):
            logs.position_effects(logs.Log(**{**vars(log), **changes}))
