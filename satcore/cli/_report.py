"""`satcore report`: one self-contained page on a live deployment."""

import math
from collections import Counter
from contextlib import closing
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from satcore import _state
from satcore._extras import needs_extra
from satcore._text import printable, utc_text
from satcore.bandits._verdict.words import lift_texts, percent, rounded_chance
from satcore.cli import _charts, _output
from satcore.cli._contributions.segments import estimates_of
from satcore.cli._numbers import interval_text, reward_text, share_text
from satcore.cli._options import DeploymentName, Segments, StoreURL
from satcore.cli._segments import (
    Segment,
    arm_columns,
    busiest_first,
    by_urgency,
    heading,
    segments_of,
)
from satcore.cli._slots import Slots
from satcore.serving import Deployment
from satcore.serving._accumulators.history import History
from satcore.serving._attention import EXPLANATIONS
from satcore.serving._deployment import read_from
from satcore.serving._ledger import rows
from satcore.serving._stores import store_at

_MOST_ARMS = 8  # in a segment's table, each with a colour of its own


class Arm(NamedTuple):
    """A row of a segment's table. `bar` has its interval's ends and its mean, in percent."""

    name: str
    share: float
    views: float
    mean: float
    interval: tuple[float, float]
    bar: tuple[int, int, int] | None
    chance_best: str | None
    lift: tuple[str, str]  # over a test's control, with its interval
    more: list[str]  # its cells for any values, costs and limits


class Section(NamedTuple):
    segment: Segment
    arms: list[Arm]
    more: list[str]  # the titles of those cells
    charts: _charts.Charts | None
    span: tuple[str, str] | None  # of the charts' time


def report(
    store: StoreURL,
    *,
    out: Annotated[Path, Option(help="The file to write.")] = Path("report.html"),
    name: DeploymentName = "default",
    segment: Segments = None,
) -> None:
    """Write one page with each segment's or test's verdict, arms and history. It only reads.

    It also shows what a slate's slots and a model's features contribute. The page needs no other
    file and no network, so it can be mailed.
    """
    with needs_extra("cli"):
        import jinja2

    _output.require_writable(out)
    with closing(store_at(store, name)) as opened:
        deployment = read_from(opened, name)
        segments = by_urgency(segments_of(deployment, segment, _MOST_ARMS))
        keys = [f"{each.key:x}" for each in segments]
        with _state.loading(f"the store {opened}"):
            found = opened.read(partial(rows.get, table=rows.HISTORY, keys=keys))
            histories = [None if each is None else History.decode(each) for each in found]
            slots = Slots.of(deployment)
            estimates = estimates_of(opened, deployment, segments, slots.worths, bool(segment))
    settings = deployment._replica.settings
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["text"] = lambda value: printable(str(value))
    environment.filters |= {
        "reward": partial(reward_text, is_rate=settings.family.is_rate),
        "earned": partial(reward_text, is_rate=settings.family.is_rate and not settings.has_values),
        "interval": lambda ends: interval_text(*ends, is_rate=settings.family.is_rate),
        "share": lambda share: "" if math.isnan(share) else share_text(share),
        "lift": percent,
    }
    source = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    page = environment.from_string(source).render(
        name=name,
        heading=heading(deployment),
        time=utc_text(deployment._time / 1e6),
        kind="test" if settings.kind == "tests" else "segment",
        concerns=Counter(each.concern for each in segments if each.concern),
        explanations=EXPLANATIONS,
        slots=slots.rows(),
        position_weights=settings.position_weights,
        estimates=estimates,
        has_values=settings.has_values,
        has_pairs=bool(settings.model and settings.model["pair_features"]),
        sections=[_section(deployment, *each) for each in zip(segments, histories, strict=True)],
    )
    out.write_text(page, encoding="utf-8")
    print(printable(f"Wrote {out}."))


def _section(deployment: Deployment, segment: Segment, history: History | None) -> Section:
    replica, status = deployment._replica, segment.status
    places = busiest_first(status, segment.leader)[:_MOST_ARMS].tolist()
    arms, more = _arms(segment, places), list(arm_columns(status, segment.values))
    if history is None:
        return Section(segment, arms, more, None, None)
    stats, now = replica.segments[segment.key], deployment._time
    periods = history.up_to(replica.settings, stats, now, replica.head.closed_by(now))
    ids, rule = segment.arm_ids[places].tolist(), status.threshold_rule
    # The chart has no threshold if there are values, since it is then in another unit.
    level = None
    if isinstance(rule, float) and segment.values is None:
        level = rule * status.served_weight
    start, end = (utc_text(time / 1e6)[:16] for time in (history.start, periods[-1].end))
    charts = _charts.draw(
        history.start, periods, ids, level, is_rate=replica.settings.family.is_rate
    )
    return Section(segment, arms, more, charts, (start, end))


def _arms(segment: Segment, places: list[int]) -> list[Arm]:
    """A test's means and intervals are those of its verdict, which allows for rates that fade."""
    status, verdict, arms = segment.status, segment.verdict, []
    columns = arm_columns(status, segment.values)
    for i in places:
        name, count, chance = str(status.arms[i]), float(status.counts[i]), None
        lift = "", ""
        mean, interval = float(status.means[i]), (float(status.lower[i]), float(status.upper[i]))
        if verdict is not None and name in verdict.counts:  # A removed arm has only raw figures.
            count, chance = verdict.counts[name], rounded_chance(verdict.chance_best[name])
            mean = verdict.means[name] if verdict.leader is not None else math.nan
            interval = verdict.intervals[name]
            if verdict.leader is not None and name in verdict.comparisons:
                lift = lift_texts(verdict.comparisons[name])
        more = [cell(i) for cell in columns.values()]
        share = float(status.shares[i])
        arms.append(Arm(name, share, count, mean, interval, None, chance, lift, more))
    tried = [arm for arm in arms if not math.isnan(arm.mean)]
    means = [0, *(arm.mean for arm in tried)]
    reach = max(means) - min(means)  # a wider interval is cut off, or it would hide the others
    low = max(min([0, *(arm.interval[0] for arm in tried)]), min(means) - reach)
    high = min(max([0, *(arm.interval[1] for arm in tried)]), max(means) + reach)

    def place(value: float) -> int:
        return round(100 * (min(max(value, low), high) - low) / (high - low or 1))

    return [
        arm
        if math.isnan(arm.mean)
        else arm._replace(bar=(place(arm.interval[0]), place(arm.interval[1]), place(arm.mean)))
        for arm in arms
    ]
