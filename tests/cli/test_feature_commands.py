"""`satcore compare --features`, and `estimate` of a saved contextual policy."""

import json

import pytest

import satcore as sc
from support import data_file

OPTIONS = "--columns", "r_*", "--features", "x_*", "--threshold", 0.2


@pytest.fixture
def pets(tmp_path):
    rows = ["cat,1,0.9,0", "dog,2,0,0.8"] * 10
    (path := tmp_path / "pets.csv").write_text("\n".join(["Export", "x_pet,x_zone,r_a,r_b", *rows]))
    return path


def test_context_wins_on_real_visits(satcore, tmp_path):
    command = "compare", data_file("contextual/msweb.csv.gz"), *OPTIONS, "--runs", 2
    found = json.loads(satcore(*command, "--json", "--plot", tmp_path / "context.png")[1])
    assert (found["rows"], found["arms"], len(found["features"])) == (32_710, 30, 30)
    regrets = {name: each["regret"]["mean"] for name, each in found["policies"].items()}
    assert regrets["ContextualSatThompson"] < 0.85 * min(
        regrets["SatThompson"], regrets["Thompson"]
    )
    assert (tmp_path / "context.png").exists()


def test_categories_and_the_choice_of_policies(satcore, pets):
    options = "--categorical", "x_zone", "--policy", "linucb", "--policy", "UCB1", "--horizon", 300
    status, out, err = satcore("compare", pets, *OPTIONS, *options)
    assert (status, "left out 1 line above the header" in err) == (0, True)
    assert "Read 20 rows, with 2 features and the rates of 2 arms." in out
    assert "The best fixed arm earns 0.45, and each row's best arm 0.85." in out
    assert ("LinUCB" in out, "Thompson" in out) == (True, False)


def test_mistakes(refusal, tmp_path):
    (path := tmp_path / "bad.csv").write_text("x_1,r_a,r_b\n1,0,1\n2,,1\n")
    assert "row 2 has a blank for the arm 'r_a'" in refusal("compare", path, *OPTIONS)
    assert "--columns" in refusal("compare", path, *OPTIONS[2:])
    assert "both name" in refusal("compare", path, *OPTIONS, "--features", "r_b")
    assert "no column 'age'" in refusal("compare", path, *OPTIONS, "--features", "age")
    assert "--features" in refusal(
        "compare", "--means", "0.1,0.2", *OPTIONS[4:], "--policy", "LinUCB"
    )
    path.write_text("x_1,r_a,r_b\n1,0,1\n2,3,1\n")
    assert "row 2 has 3" in refusal("compare", path, *OPTIONS)


def test_estimate_takes_a_saved_contextual_policy(satcore, tmp_path):
    rows = [f"{pet},{arm},{int(pet[0] == arm)},0.5" for pet in ("cat", "dog") for arm in "cd"] * 100
    (tmp_path / "log.csv").write_text("\n".join(["pet,arm,reward,propensity", *rows]))
    pets = [{"pet": "cat"}, {"pet": "dog"}]
    policy = sc.ContextualSatThompson(["c", "d"], 0.5, features=sc.Features.from_sample(pets))
    policy.update_many(pets * 20, ["c", "c", "d", "d"] * 10, [1, 0, 0, 1] * 10)
    policy.save(tmp_path / "policy.json")
    out = satcore("estimate", tmp_path / "log.csv", "--policy", tmp_path / "policy.json", "--json")[
        1
    ]
    assert [each["value"] for each in json.loads(out)["estimates"]] == pytest.approx(
        [1] * 3, abs=0.03
    )


@pytest.mark.parametrize("threshold", [("--within-best", 0.1), ("--above-control", 0.1)])
def test_relative_thresholds_and_vectors(satcore, tmp_path, threshold):
    """No vector comes twice, so it would teach nothing as a category."""
    rows = [f'"[{(-1) ** i}, {i / 1000}]",{i % 2},{1 - i % 2}' for i in range(1000)]
    (path := tmp_path / "tastes.csv").write_text("\n".join(["x_taste,r_a,r_b", *rows]))
    options = *OPTIONS[:4], *threshold, "--horizon", 500, "--runs", 2, "--json"
    found = json.loads(satcore("compare", path, *options)[1])["policies"]
    assert found["ContextualSatThompson"]["regret"]["mean"] < 50
    assert found["SatThompson"]["regret"]["mean"] > 200


@pytest.fixture
def shop(tmp_path):
    """Give a log, and a saved policy that plays the arm 1, which earns 10 at every other view."""
    rows = [f"0,{arm},{int(arm == 0 or i % 2)},0.5" for i in range(200) for arm in (0, 1)]
    (tmp_path / "log.csv").write_text("\n".join(["x0,arm,reward,propensity", *rows]))
    policy = sc.ContextualSatThompson(2, 3, features=1, values={0: 1, 1: 10}, seed=0)
    policy.update_many([[0]] * 40, [0, 0, 1, 1] * 10, [1, 1, 0, 1] * 10)
    policy.save(tmp_path / "policy.json")
    return tmp_path / "log.csv", tmp_path / "policy.json"


def test_estimate_gives_the_target_and_the_log_in_one_unit(satcore, shop):
    log, policy = shop
    status, out, err = satcore("estimate", log, "--policy", policy)
    assert (status, err, out.count("snipw")) == (0, "", 1)
    assert "its mean reward times value is 3.\n" in out
    assert "would have had, in reward times value:" in out
    for options, unit, logged, mean in (
        (("--policy", policy), "reward times value", 3, 5),
        (("--policy", policy, "--values", "none"), "reward", 0.75, 0.5),
        (("--target", "0=1", "--values", policy), "reward times value", 3, 1),
    ):
        found = json.loads(satcore("estimate", log, *options, "--json")[1])
        assert (found["unit"], found["logged_mean"]) == (unit, logged)
        assert [each["value"] for each in found["estimates"]] == pytest.approx([mean] * 3, rel=0.03)


def test_estimate_makes_up_no_value(satcore, refusal, shop):
    log, path = shop
    sc.ContextualSatThompson([1], 3, features=1, values={1: 10}, seed=0).save(path)
    assert "is unknown, since 0 has no value" in satcore("estimate", log, "--policy", path)[1]
    found = json.loads(satcore("estimate", log, "--policy", path, "--json")[1])
    assert (found["logged_mean"], found["estimates"][0]["value"]) == (None, pytest.approx(5))
    assert "whose value is missing" in refusal("estimate", log, "--values", path)
    sc.SatThompson(2, 0.5, seed=0).save(path)
    assert "has none" in refusal("estimate", log, "--values", path)
    assert "nowhere.json" in refusal("estimate", log, "--values", log.with_name("nowhere.json"))
