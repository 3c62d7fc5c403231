"""The history in the store, `satcore report`, and the overview of `satcore status`."""

import json
import random
import re
import shutil
import subprocess
from contextlib import closing
from html import escape

import pytest

import satcore as sc
from loopback import without_sanitizer
from satcore import serving
from satcore._core.serving.tickets import key_of
from satcore.serving._accumulators import history
from satcore.serving._ledger import rows
from satcore.serving._stores import store_at
from support_serving import WINDOW, experiments, worker

HOSTILE = ["<script>document.title='x'</script>", '"><img src=x>', "{{ 7*7 }}\u202e", "W" * 300]


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/clicks.db"


def stored_history(url, segment=""):
    with closing(store_at(url, "default")) as opened:
        key = f"{key_of(segment):x}"
        return opened.read(lambda reader: rows.get(reader, rows.HISTORY, [key]))[0]


def show(recommender, clock, arms, reward, size=300):
    for i in range(size):
        recommender.reward(recommender.decide(among=[arms[i % len(arms)]]).ticket, reward)
    clock.time += WINDOW
    recommender.sync()


@pytest.mark.parametrize("half_life", [None, 3 * WINDOW])
@pytest.mark.parametrize("arms", [3, 200])
def test_the_periods_have_their_own_shares_and_means(url, clock, half_life, arms):
    recommender, start = (
        worker(url, clock, sc.SatThompson(arms, 0.5), half_life=half_life),
        clock.time,
    )
    recommender.warm_start(sc.Totals([2], [10**6], [10**5]), key="earlier")
    show(recommender, clock, range(arms), 0, 600)
    show(recommender, clock, [0], 1)
    show(recommender, clock, [1, 1, 1, 2], 0.25)
    show(recommender, clock, [2], 0.5, 20)
    live, found = serving.read(url), history.History.decode(stored_history(url))
    stats = live._replica.segments[key_of("")]
    periods = found.up_to(live._replica.settings, stats, live._time, live._time)
    assert [(p.end / 1e6 - start, p.decisions, p.sum) for p in periods] == [
        (0, 600, 0),
        (WINDOW, 300, 300),
        (2 * WINDOW, 300, 75),
        (3 * WINDOW, 20, 10),
    ]
    shares = [{arm: share for arm, share in p.shares.items() if share} for p in periods[1:]]
    assert shares == [{1: 1}, {2: 0.75, 3: 0.25}, {3: 1}]


def test_the_history_is_bounded_loses_nothing_and_goes_with_its_segment(url, clock):
    recommender = worker(url, clock, sc.SatThompson(100, 0.5))
    for window in range(88):
        show(recommender, clock, range(window, window + 10), window % 2, 512)
    contents = stored_history(url)
    periods = history.History.decode(contents).periods
    assert (len(periods), len(contents) < 6000) == (history.MOST_PERIODS, True)
    assert sum(p.decisions for p in periods) == recommender.totals().counts.sum()
    assert sum(p.sum for p in periods) == recommender.totals().sums.sum()
    assert max(p.decisions for p in periods[:8]) > min(p.decisions for p in periods[-8:])
    recommender.delete_segment("")
    recommender.sync()
    assert stored_history(url) is None


def newsroom(url, clock):
    """Four tests, of which one has collapsed, one can stop and one has ended."""
    tests, rng = experiments(url, clock), random.Random(0)
    rates = {
        "even": [0.2, 0.2, 0.2],
        "clear": [0.1, 0.5],
        "ended": [0.1, 0.5],
        HOSTILE[0]: [0.1, 0.8, 0.1, 0.3],
    }
    for window in range(8):
        rates[HOSTILE[0]][1] = 0.8 if window < 6 else 0
        for id, own in rates.items():
            tests.open(id, HOSTILE[: len(own)])
            for _ in range(5 if id == "even" else 300):
                decision = tests.decide(id)
                tests.reward(decision.ticket, rng.random() < own[HOSTILE.index(decision.arm)])
        clock.time += WINDOW
        tests.sync()
    tests.finish("ended")
    tests.close()
    return tests


def test_status_opens_with_a_line_for_each_test_by_urgency(url, clock, satcore):
    newsroom(url, clock)
    worker(url, clock, name="shop").sync()
    lines = satcore("status", url)[1].splitlines()
    assert lines[0] == "Deployments in this store: 'default', 'shop'."
    assert [line.split()[:2] for line in lines[5:9]] == [
        [HOSTILE[0], "changed"],
        ["clear", "can"],
        ["even", "running"],
        ["ended", "finished"],
    ]
    assert len(lines) == 11
    assert satcore("status", url, "--details")[1].count("Chance best") == 4
    document = json.loads(satcore("status", url, "--json")[1])
    assert document["deployments"] == ["default", "shop"]
    assert [each["attention"] for each in document["segments"]] == [
        "changed",
        "can stop",
        None,
        None,
    ]


def test_the_page_has_each_verdict_and_keeps_names_as_text(url, clock, satcore, tmp_path):
    newsroom(url, clock)
    assert satcore("report", url, "--out", tmp_path / "it.html")[::2] == (0, "")
    page = (tmp_path / "it.html").read_text(encoding="utf-8")
    assert (page.count("<section"), page.count("Share of the traffic")) == (4, 3)
    assert "You can stop" in page
    assert "{{ 7*7 }}\\u202e" in page
    assert not re.search(r"<script|<img|\u202e|https?:|url\(", page)
    assert escape(HOSTILE[1]).replace("&quot;", "&#34;") in page


@pytest.mark.parametrize(
    "policy",
    [
        sc.SatGittins(30, 0.9),
        sc.UCB1(2),
        sc.Thompson(2, family="revenue"),
        sc.Thompson(2, family="gaussian"),
    ],
    ids=repr,
)
def test_every_kind_of_segment_has_a_page(url, clock, satcore, tmp_path, policy):
    recommender, page = worker(url, clock, policy), tmp_path / "it.html"
    recommender.sync()
    assert satcore("report", url, "--out", page)[0] == 0
    assert "No decision has been synced yet" in page.read_text()
    recommender.decide("quiet")
    show(recommender, clock, [0], 0)
    assert satcore("report", url, "--out", page)[::2] == (0, "")
    text = page.read_text()
    assert (text.count("no history yet"), text.count("<figure"), "nan" in text) == (1, 2, False)
    assert ("1 below threshold" in text) == (policy.threshold is not None)


def test_an_unwritable_file(url, clock, refusal, tmp_path):
    worker(url, clock).sync()
    assert "cannot write" in refusal("report", url, "--out", tmp_path / "no/it.html")


def test_no_spelling_of_a_stores_path_is_written_over(url, clock, refusal, tmp_path, monkeypatch):
    worker(url, clock).sync()
    store = tmp_path / "clicks.db"
    contents = store.read_bytes()
    (tmp_path / "below").mkdir()
    (tmp_path / "linked.html").hardlink_to(store)
    monkeypatch.chdir(tmp_path / "below")
    for out in (store, "../clicks.db", "../linked.html"):
        assert "such as a store" in refusal("report", url, "--out", out)
    assert store.read_bytes() == contents


@pytest.mark.parametrize("command", ["verdict", "advise", "compare", "rehearse"])
def test_no_plot_replaces_a_store_or_its_own_input(command, clock, refusal, tmp_path):
    store, counts = tmp_path / "store.png", tmp_path / "counts.csv"
    worker(f"sqlite:///{store}", clock).sync()
    counts.write_text("arm,views,clicks\na,100,5\nb,100,9\n")
    (tmp_path / "linked.png").hardlink_to(counts)
    options = ["--arm", "arm", "--count", "views", "--reward", "clicks"]
    options += OPTIONS_NEEDED.get(command, [])
    assert "such as a store" in refusal(command, counts, *options, "--plot", store)
    assert "also an input" in refusal(command, counts, *options, "--plot", tmp_path / "linked.png")


OPTIONS_NEEDED = {
    "advise": ["--horizon", 1000],
    "compare": ["--threshold", 0.05],
    "rehearse": ["--per-second", 10, "--threshold", 0.05, "--window", 10],
}


PROBE = """<iframe src="it.html" style="width: {}px; height: 9000px" onload="
    const page = contentDocument, root = page.documentElement;
    const drawn = [...page.querySelectorAll('figure path')].map(path => path.getBBox().width);
    const widths = [...page.querySelectorAll('table')].map(table => table.offsetWidth);
    const overflow = Math.max(...widths) - page.querySelector('section').offsetWidth;
    document.body.textContent = JSON.stringify([root.scrollWidth - root.clientWidth + overflow,
        page.querySelectorAll('script, img').length, Math.max(...drawn),
        page.querySelector('h2 bdi').textContent.length])"></iframe>"""


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is missing")
@pytest.mark.parametrize("width", [360, 1280])
def test_a_browser_draws_the_page_within_its_width(url, clock, satcore, tmp_path, width):
    newsroom(url, clock)
    satcore("report", url, "--out", tmp_path / "it.html")
    (tmp_path / "probe.html").write_text(PROBE.format(width))
    options = "--headless --no-sandbox --disable-gpu --allow-file-access-from-files --dump-dom"
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    command = ["chromium", *options.split(), *offline, f"--user-data-dir={tmp_path}/profile"]
    command.append((tmp_path / "probe.html").as_uri())
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=100, env=without_sanitizer()
    )
    assert json.loads(re.search(r"<body>(.*)</body>", done.stdout)[1]) == [
        0,
        0,
        300,
        len(HOSTILE[0]),
    ]


def test_fixed_splits_and_unproven_leaders_have_their_own_words(url, clock, satcore, tmp_path):
    tests, rates = experiments(url, clock), {"same": [0.8, 0.8], "clear": [0.1, 0.5]}
    rng = random.Random(0)
    for id, own in rates.items():
        tests.open(id, ["a", "b"], split={"a": 0.5, "b": 0.5})
        for _ in range(2000):
            decision = tests.decide(id)
            tests.reward(decision.ticket, rng.random() < own[decision.arm == "b"])
    clock.time += WINDOW
    tests.sync()
    assert satcore("report", url, "--out", tmp_path / "it.html")[0] == 0
    for text in (satcore("status", url)[1], (tmp_path / "it.html").read_text(encoding="utf-8")):
        assert ": a fixed split on 2 tests," in text
        assert re.search(r"same.*can stop\S* +no proven win", text)
        assert re.search(r"clear.*can stop\S* +proven win", text)
    tests.open("moving", ["a", "b"])
    tests.close()
    assert "SatThompson on 1 test and a fixed split on 2 tests," in satcore("status", url)[1]
