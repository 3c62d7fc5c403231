"""Says a verdict in sentences, and writes its figures for tables and plots."""

import math
from collections.abc import Iterable, Iterator

from satcore._stats.families import FAMILIES
from satcore._text import printable
from satcore.bandits._breakdown import EACH_ROW
from satcore.bandits._verdict.findings import AnyVerdict, Basis, Comparison

NO_PERIODS = (
    "No column of dates was used, so the split is taken to be steady (see the period option)."
)
NO_USERS = (
    "No column of users was used, so views are taken to be independent (see the user option)."
)

_TOO_EARLY = "There are too few views to name a leader."
_ARMS_SPELLED_OUT = 3  # of each outcome
_LONGEST_LIST = 80  # in characters, of the arms' shares
_LARGEST_LIFT = 100  # beyond which a bound says nothing
_NEARLY_INDEPENDENT = 0.85  # a view that is worth more may only seem to be worth less than 1


def paragraphs(verdict: AnyVerdict, *, names_leader: bool = True) -> list[str]:
    """Give what is proven, then the advice, and then what the verdict allowed for."""
    shipped, views = verdict.shipped, sum(verdict.counts.values())
    ending = [] if shipped is None else [f"The test has ended with {_name(shipped)}."]
    ending += _broken_limits(verdict)
    if len(verdict.broken_limits) == len(verdict.counts):
        return [" ".join([*ending, "No arm keeps the limits, so none can replace the control."])]
    if verdict.leader is None:
        success = "click" if FAMILIES[verdict.family].is_rate else "sale"
        success = "harm" if verdict.lower_is_better else success
        cause = f"there has been no {success} in {_views(views)}" if views else "it has no data"
        if verdict.broken_limits:
            cause = f"the other arms have had no {success}"
        yet = " yet" * (shipped is None)
        return [" ".join([*ending, f"There is no verdict{yet}: {cause}."])]
    parts = [
        [*ending, *_findings(verdict)],
        [_lead(verdict, verdict.leader), _advice(verdict)] if names_leader else [_TOO_EARLY],
        [] if verdict._basis is None else list(_allowances(verdict, verdict._basis)),
    ]
    return [" ".join(sentences) for sentences in parts if sentences]


def ranked(verdict: AnyVerdict) -> list[int | str]:
    """Give the control, the arms that are proven better, and the others by their chances."""

    def rank(arm: int | str) -> tuple[bool, bool, float]:
        is_better = arm in verdict.comparisons and verdict.comparisons[arm].outcome == "better"
        return arm != verdict.control, not is_better, -verdict.chance_best[arm]

    return sorted(verdict.counts, key=rank)


def _broken_limits(verdict: AnyVerdict) -> Iterator[str]:
    broken = list(verdict.broken_limits.items())
    spelled_out = broken if len(broken) <= _ARMS_SPELLED_OUT else broken[: _ARMS_SPELLED_OUT - 1]
    for arm, names in spelled_out:
        limits = f"limit{'s' * (len(names) > 1)} on {' and '.join(map(_name, names))}"
        yield f"{_name(arm)} breaks the {limits}, so it cannot lead."
    if rest := len(broken) - len(spelled_out):
        yield f"{rest:,} more arms break a limit."


def _findings(verdict: AnyVerdict) -> Iterator[str]:
    control, basis = f"the control, {_name(verdict.control)}", verdict._basis
    if str(verdict.control).casefold() == "control":
        control = "the control"
    if verdict.lower_is_better:
        yield "Lower is better."
    if verdict.split_fits is False and basis and basis.planned_shares:
        seen = _split(verdict, verdict.counts.values(), 1)
        planned = _split(verdict, basis.planned_shares, 1)
        yield (
            f"Nothing is proven, because the split was {seen}. The plan was {planned}, and chance "
            "cannot explain the difference: look for rows that were lost or repeated."
        )
        return
    if not verdict.counts[verdict.control]:
        yield f"No arm can be compared with {control}, which has had no views."
        return
    arms = [arm for arm in ranked(verdict) if arm in verdict.comparisons]
    if all(verdict.comparisons[arm].outcome != "better" for arm in arms):
        yield f"No arm is proven better than {control}."
        control = "the control"
    for outcome in ("better", "worse", "unproven"):
        own = [arm for arm in arms if verdict.comparisons[arm].outcome == outcome]
        spelled_out = own if len(own) <= _ARMS_SPELLED_OUT else own[: _ARMS_SPELLED_OUT - 1]
        for arm in spelled_out:
            yield _comparison(verdict, arm, control)
            control = "the control"
        if rest := len(own) - len(spelled_out):
            yield f"{rest:,} more arms are {outcome}."


def _comparison(verdict: AnyVerdict, arm: int | str, control: str) -> str:
    found = verdict.comparisons[arm]
    low, high = found.interval
    if low <= -1 and high >= _LARGEST_LIFT:
        cause = "there is too little data"
        if math.isnan(found.lift) and verdict._basis and not verdict._basis.all_arms_met:
            cause = "it was never shown in the same period as the control"
        return f"{_name(arm)} is not proven better or worse: {cause}."
    span = f"between {percent(low)} and {percent(high)}"
    span = span if high < _LARGEST_LIFT else f"{percent(low)} or more"
    span = span if low >= -1 else f"{percent(high)} or less"
    estimate = f"about {percent(found.lift)}" if math.isfinite(found.lift) else "too large to tell"
    if found.outcome == "unproven":
        doubt = f"the lift is {estimate}, but may be {span}"
        return f"{_name(arm)} is not proven better or worse: {doubt}."
    return (
        f"{_name(arm)} is {found.outcome} than {control}, with {100 * verdict.confidence:g}% "
        f"confidence: the lift is {estimate}, and is {span}."
    )


def _lead(verdict: AnyVerdict, leader: int | str) -> str:
    mean = mean_text(verdict, verdict.means[leader])
    rate = f"a rate of {mean}" if FAMILIES[verdict.family].is_rate else f"{mean} a view"
    return f"{_name(leader)} leads, with {rate} over {_views(verdict.counts[leader])}."


def _advice(verdict: AnyVerdict) -> str:
    """Advise on stopping. Only a proven result gets "You can stop", which reads as a win."""
    basis, goes_on = verdict._basis, verdict.shipped is None and not verdict.fixed_horizon
    if verdict.split_fits is False:
        return "Do not act on that before the split is explained."
    if basis and not basis.all_arms_met:
        return (
            "But some arm was never shown at the same time as another, so a difference may be due "
            "to the time alone."
        )
    chance = (
        f"the chance that it is within {100 * verdict.slack:g}% of the best arm is "
        f"{_chance(verdict.chance_within_slack)}"
    )
    if verdict._doubts_limits:
        advice = "Keep testing" if goes_on else "It is not a safe choice"
        return f"{advice}: there is too little data to tell that it keeps the limits."
    if not verdict.done:
        advice = "Keep testing" if goes_on else "It is not certain to be the best"
        if verdict.chance_within_slack >= verdict.confidence:
            return f"{advice}: there is too little data to tell."
        return f"{advice}: {chance}, short of {100 * verdict.confidence:g}%."
    if verdict.beats_control:
        return f"{'You can stop' if goes_on else 'It is a safe choice'}: {chance}."
    if verdict.leader == verdict.control:
        return f"Keeping the control risks little: {chance}."
    return f"That is not a win, but choosing it risks little: {chance}."


def _allowances(verdict: AnyVerdict, basis: Basis) -> Iterator[str]:
    if basis.is_live and basis.worth_of_a_view < _NEARLY_INDEPENDENT:
        yield f"Users return, so {_worth(basis)}."
    if basis.is_live and basis.planned_shares and not verdict.split_fits:
        yield (
            f"The views were {_split(verdict, verdict.counts.values(), 1)}, so one arm's users "
            "have more of them. Each interval holds both for a view and for a user."
        )
    if verdict.split_fits or (verdict.split_fits is None and not basis.is_live):
        change = ", and it changed over time" if basis.split_has_changed else ""
        plan = ", which fits the plan" if verdict.split_fits else ""
        yield f"The split was {_split(verdict, verdict.counts.values())}{plan}{change}."
    if verdict.period is not None:
        is_adjusted = basis.split_has_changed and basis.all_arms_met
        adjusted = ", and their means allow for that change" if is_adjusted else ""
        yield f"Arms are compared within periods of {_name(verdict.period)}{adjusted}."
    elif basis.is_from_rows:
        yield NO_PERIODS
    if verdict.user is not None:
        worth = f", so {_worth(basis)}" if basis.worth_of_a_view < _NEARLY_INDEPENDENT else ""
        yield f"{units([verdict.user])}{worth}."
    elif basis.is_from_rows:
        yield NO_USERS
    if verdict.fixed_horizon:
        yield "The lifts' intervals are for one reading, at a size that was fixed beforehand."


def _worth(basis: Basis) -> str:
    return f"100 views tell as much as {100 * basis.worth_of_a_view:.2g} independent ones"


def units(columns: Iterable[str]) -> str:
    """Say what counts as one unit, given the columns of users."""
    if not (names := [_name(column) for column in columns if column != EACH_ROW]):
        return "The views of each row count as one unit"
    return f"Repeated rows of one {' or '.join(names)} count as one unit"


def _split(verdict: AnyVerdict, sizes: Iterable[float], decimals: int = 0) -> str:
    """Give each arm's share or, where that would be long, the least and the largest."""
    shares = dict(zip(verdict.counts, sizes, strict=True))
    total = sum(shares.values())

    def text(size: float) -> str:
        share = size / total
        return f"{share:.{decimals}%}" if share >= 0.01 else f"{100 * share:.1g}%"

    arms = sorted(shares, key=lambda arm: arm != verdict.control)
    *most, last = (f"{text(shares[arm])} for {_name(arm)}" for arm in arms)
    if len(most) == 1 or sum(map(len, most)) <= _LONGEST_LIST:
        return f"{', '.join(most)} and {last}"
    least, largest = text(min(shares.values())), text(max(shares.values()))
    return f"{least} an arm" if least == largest else f"from {least} to {largest} an arm"


def _name(arm: object) -> str:
    return f'"{printable(arm)}"' if isinstance(arm, str) else f"arm {arm}"


def _views(count: float) -> str:
    return f"{count:,.0f} view{'' if round(count) == 1 else 's'}"


def mean_text(verdict: AnyVerdict, mean: float) -> str:
    """Write a rate or an amount, with enough decimals that a small one keeps its digits."""
    shown = abs(100 * mean if FAMILIES[verdict.family].is_rate else mean)
    decimals = min(max(1 - math.floor(math.log10(shown)), 2), 12) if 0 < shown < 1 else 2
    return f"{mean:.{decimals}%}" if FAMILIES[verdict.family].is_rate else f"{mean:,.{decimals}f}"


def percent(lift: float) -> str:
    """Write a lift with its sign, and with decimals where it would otherwise read as 0."""
    lift = round(lift, 5) + 0.0  # so that it is never -0
    decimals = 0 if abs(lift) >= 0.095 or not lift else 1 if abs(lift) >= 0.001 else 3
    return f"{lift:+,.{decimals}%}"


def lift_texts(found: Comparison) -> tuple[str, str]:
    """Write a lift and its interval for a table. What is not known is left blank."""
    low, high = found.interval
    span = f"{percent(low)} to {percent(high)}" if low >= -1 else f"{percent(high)} or less"
    if high >= _LARGEST_LIFT:
        span = f"{percent(low)} or more" if low > -1 else ""
    return percent(found.lift) if math.isfinite(found.lift) else "", span


def rounded_chance(chance: float) -> str:
    """Give a chance for a table or a plot, which never reads as certain."""
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"


def _chance(chance: float) -> str:
    """Round down, so that a chance that falls short never reads as if it did not."""
    return "over 99%" if chance > 0.99 else f"{math.floor(100 * chance)}%"
