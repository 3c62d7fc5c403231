"""`satcore rehearse`, and `satcore advise` with a window."""

import json

import pytest

COLUMNS = "--arm", "Ad", "--count", "Views", "--reward", "Clicks"
SMALL = *COLUMNS, "--per-second", 10, "--horizon", 3000, "--runs", 3


@pytest.fixture
def export(tmp_path):
    path = tmp_path / "ads.csv"
    path.write_text("Ad,Views,Clicks\nred,1000,100\ngreen,1000,200\nblue,1000,600\n")
    return path


def test_it_recommends_the_window_that_sees_the_clicks(satcore, export, tmp_path):
    lists = "--threshold", 0.4, "--window", "20,200", "--click-delay", 3, "--sync-every", 20
    status, out, err = satcore("rehearse", export, *SMALL, *lists, "--plot", tmp_path / "it.png")
    assert (status, err) == (0, "")
    assert "would earn 1,800" in out
    assert "earns most: threshold=0.4, window=20.0, half_life=None" in out
    assert (tmp_path / "it.png").stat().st_size > 10_000


@pytest.mark.parametrize("change", ["swap", "collapse"])
def test_after_a_change_it_recommends_detection(satcore, export, change):
    lists = "--threshold", 0.18, "--window", 20, "--detect-changes", "yes,no", "--change", change
    found = json.loads(satcore("rehearse", export, *SMALL, *lists, "--horizon", 6000, "--json")[1])
    assert found["recommended"]["detect_changes"]
    assert found["best_reward"] == pytest.approx({"swap": 3600, "collapse": 2400}[change])
    assert len(found["settings"]) == 2


def test_every_combination_of_the_lists_is_tried(satcore, export):
    lists = (
        "--threshold",
        "0.3,0.5",
        "--window",
        100,
        "--half-life",
        "none,500",
        "--explore",
        "0,0.1",
    )
    more = "--change", "fade", "--policy", "satgittins", "--json"
    settings = json.loads(satcore("rehearse", export, *SMALL, *lists, *more)[1])["settings"]
    assert len({(each["threshold"], each["half_life"], each["explore"]) for each in settings}) == 8
    rewards = [each["reward"] for each in settings]
    assert rewards == sorted(rewards, reverse=True)


def test_it_says_so_if_no_window_closes(satcore, export):
    status, out, err = satcore("rehearse", export, *SMALL, "--threshold", 0.4, "--window", 1000)
    assert status == 0
    assert "no window closes" in err
    assert "no setting is recommended" in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--per-second", 0), "per_second must be above 0"),
        (("--click-delay", -1), "click_delay, in seconds, must lie in"),
        (("--window", "soon"), "--window takes numbers"),
        (("--half-life", "0"), "--half-life must lie in"),
        (("--change", "rise"), "--change must be one of"),
        (("--change", "swap", "--change-at", 1), "on both sides"),
        (("--policy", "UCB1"), "SatThompson or SatGittins"),
        (("--explore", ",".join(str(i / 500) for i in range(201))), "201 settings"),
    ],
)
def test_mistakes(refusal, export, options, message):
    assert message in refusal(
        "rehearse", export, *SMALL, "--threshold", 0.4, "--window", 20, *options
    )


def test_advice_under_a_window_expects_more_traffic_to_settle(satcore, refusal, export):
    common = "advise", export, *COLUMNS, "--threshold", 0.4, "--horizon", 2000, "--runs", 5
    at_once, served = (
        json.loads(satcore(*common, "--json", *more)[1])["candidates"][0]["traffic"]
        for more in ((), ("--window", 20, "--per-second", 10))
    )
    assert at_once < 100 < 200 < served
    assert "together" in refusal(*common, "--window", 20)
    assert "no window closes" in refusal(*common, "--window", 900, "--per-second", 10)


def test_tied_settings_get_no_star(satcore, export):
    command = "rehearse", export, *SMALL, "--threshold", "0.4,0.401", "--window", 50
    out = satcore(*command)[1]
    assert "These 2 settings tie" in out
    assert "*" not in out
    assert json.loads(satcore(*command, "--json")[1])["recommended"] is None


def test_it_says_what_each_window_sees_and_puts_out_of_reach(satcore, export):
    lists = "--threshold", 0.55, "--window", "40,100", "--click-delay", 20
    out = satcore("rehearse", export, *SMALL, *lists)[1]
    assert "86.5%" in out
    assert "0.55 or more is out of reach in a window of 40 s" in out
    found = json.loads(satcore("rehearse", export, *SMALL, *lists, "--json")[1])["settings"]
    assert {each["window"]: each["in_reach"] for each in found} == {40: False, 100: True}


def test_given_traffic_it_advises_a_window(satcore, export):
    found = json.loads(satcore("advise", export, *SMALL, "--click-delay", 30, "--json")[1])
    assert found["window"] == 90
    assert 0.2 < found["threshold"] < 0.6 * found["seen"]
