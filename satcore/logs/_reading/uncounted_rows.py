"""Refuses a table without a count whose rows seem to be totals, and not single views.

A verdict would compare such rows' sums, so the arm with the most traffic would win.
"""

import re

import numpy as np

from satcore.bandits._breakdown import Cells
from satcore.logs._reading.samples import Column, Sample

_NAME_OF_A_COUNT = re.compile(
    r"((total|unique|active|n|num|number of) )?(sessions|visits|visitors|users|(page ?)?views"
    r"|impressions|impr|exposures|trials|recipients|besuche|besucher|sitzungen|nutzer|aufrufe"
    r"|impressionen|visites|visiteurs|visitas|visitantes|sesiones|usuarios)( count)?"
)
_HUNDREDS = re.compile(r"[1-9]\d\d+(\.0)?|[1-9]\d{0,2}(\D\d{3})+")
_ABOVE_ONE = re.compile(r"\D*([2-9]|1\d|1[.,]\d*[1-9]).*")
_FEWEST_PERIODS = 3
_REMEDY = (
    "name the column of views in the count option (the command's --count) or, if each row is one "
    "view, set the period option to None (--period none)"
)


def refusal_of_unnamed_count(columns: list[Column], sample: Sample) -> str:
    """Say why the rows are no views, if most have a reward and a column counts many views."""
    if sample.counts is not None or not sample.is_whole:
        return ""
    counts = [
        each.name
        for each in columns
        if _NAME_OF_A_COUNT.fullmatch(each.words)
        and 3 * sum(bool(_HUNDREDS.fullmatch(text)) for text in each.filled) > len(each.texts)
    ]
    rewards = [text for text in sample.rewards if text]
    if not counts or 2 * sum(bool(_ABOVE_ONE.fullmatch(text)) for text in rewards) <= len(rewards):
        return ""
    return f"the rows look like totals of many views, as {counts[0]!r} suggests: {_REMEDY}"


def refusal_of_period_totals(periods: Cells) -> str:
    """Say why the rows are no views, if the arms have one in each period, mostly with a reward."""
    arms_met = np.bincount(periods.groups)[periods.groups]
    if (
        len(np.unique(periods.groups)) < _FEWEST_PERIODS
        or np.mean(periods.counts == 1) < 0.9
        or np.mean(arms_met > 1) < 0.75
        or np.mean(periods.sums > 0) < 0.5
        or (periods.sums <= periods.counts).all()
    ):
        return ""
    return (
        f"the rows look like totals of many views, since each arm has one for each "
        f"{periods.column!r}, and most have a reward: {_REMEDY}"
    )
