"""Writes verdicts as tables and as JSON."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import TypeAlias

from satcore._text import printable, table
from satcore.bandits._verdict import words
from satcore.bandits._verdict.record import Verdict
from satcore.cli import _output
from satcore.logs._reading.notes import counted, listed, shortened

_KINDS = "better", "worse", "unproven"

FileVerdict: TypeAlias = Verdict[int | str]


def document(found: FileVerdict) -> dict[str, object]:
    """Give a verdict for JSON."""
    return {
        "leader": found.leader,
        "control": found.control,
        "done": found.done,
        "beats_control": found.beats_control,
        "lift": found.lift,
        "lift_interval": found.lift_interval,
        "comparisons": {arm: asdict(each) for arm, each in found.comparisons.items()},
        "expected_loss": found.expected_loss,
        "chance_within_slack": found.chance_within_slack,
        "chance_best": dict(found.chance_best),
        "slack": found.slack,
        "confidence": found.confidence,
        "lower_is_better": found.lower_is_better,
        "fixed_horizon": found.fixed_horizon,
        "split_fits": found.split_fits,
        "period": found.period,
        "user": found.user,
        "shipped": found.shipped,
        **({"broken_limits": dict(found.broken_limits)} if found.broken_limits else {}),
        "text": str(found),
        "arms": [
            {"arm": arm, "count": count, "mean": found.means[arm], "interval": found.intervals[arm]}
            for arm, count in found.counts.items()
        ],
    }


def arm_table(found: FileVerdict, top: int) -> str:
    """List the control, the arms that are proven better, and then those likeliest to be best."""
    ranked = words.ranked(found)
    interval = f"{100 * found.confidence:g}% interval"
    rows = [["Arm", "Outcome", "Views", "Mean", interval, "Lift", interval, "Chance best"]]
    for arm in ranked[: top or None]:
        figures, against = ["", ""], found.comparisons.get(arm)
        if found.counts[arm] and found.leader is not None:
            span = (words.mean_text(found, bound) for bound in found.intervals[arm])
            figures = [words.mean_text(found, found.means[arm]), " to ".join(span)]
        rows.append(
            [
                str(arm),
                against.outcome if against else "control",
                f"{found.counts[arm]:,.0f}",
                *figures,
                *(words.lift_texts(against) if against else ("", "")),
                words.rounded_chance(found.chance_best[arm]),
            ]
        )
    if rest := len(ranked) + 1 - len(rows):
        rows.append([f"({rest:,} more: see --top)", *[""] * 7])
    return table(rows, text_columns=2)


def tests_document(found: Mapping[str, FileVerdict | str]) -> dict[str, object]:
    return {
        "tests": [
            {"test": test, **({"error": each} if isinstance(each, str) else document(each))}
            for test, each in found.items()
        ]
    }


def tests_text(found: Mapping[str, FileVerdict | str], column: str, top: int) -> str:
    """Give a table with each test's arms against its control, and a summary of all the tests."""
    judged = {test: each for test, each in found.items() if not isinstance(each, str)}
    first = next(iter(judged.values()))
    interval = f"{100 * first.confidence:g}% interval"
    rows = [[column, "Control", "Arm", "Outcome", "Lift", interval]]
    for test, each in judged.items():
        for arm in words.ranked(each)[1 : top + 1 if top else None]:
            against = each.comparisons[arm]
            outcome = "split is off" if each.split_fits is False else against.outcome
            names = (shortened(str(name)) for name in (test, each.control, arm))
            rows.append([*names, outcome, *words.lift_texts(against)])
    failures = [
        f"{test!r} has no verdict: {why}." for test, why in found.items() if test not in judged
    ]
    summary = _output.paragraph(printable(" ".join(_summary(judged, len(failures)))))
    parts = [table(rows, text_columns=4), "\n".join(map(printable, failures)), summary]
    return "\n\n".join(part for part in parts if part)


def _summary(judged: Mapping[str, FileVerdict], failures: int) -> Iterator[str]:
    first, tests = next(iter(judged.values())), judged.values()
    outcomes = ({each.outcome for each in test.comparisons.values()} for test in tests)
    kinds = Counter(next(kind for kind in _KINDS if kind in own) for own in outcomes)
    if first.lower_is_better:
        yield "Lower is better."
    yield (
        f"Of {counted(len(judged), 'test')}, an arm is better than the control in "
        f"{kinds['better']:,}; one is worse and none better in {kinds['worse']:,}; and nothing is "
        f"proven in {kinds['unproven']:,}."
    )
    if failures:
        yield f"Another {failures:,} could not be judged."
    if misfits := sum(test.split_fits is False for test in tests):
        yield f"In {misfits:,}, the counts do not fit the planned split."
    by_chance = math.ceil(round((1 - first.confidence) * len(judged), 6))
    yield (
        f"Each test has {100 * first.confidence:g}% confidence by itself, so chance alone may give "
        f"a proof in about {by_chance:,} at most."
    )
    periods = sorted({test.period for test in tests if test.period})
    users = sorted({test.user for test in tests if test.user})
    yield f"Arms are compared within periods of {listed(periods)}." if periods else words.NO_PERIODS
    yield f"{words.units(users)}." if users else words.NO_USERS


def show_metrics(
    documents: Mapping[str, dict[str, object]], texts: Mapping[str, str], as_json: bool
) -> None:
    """Print the verdicts on one metric, or on each of several under its name."""
    if len(texts) == 1:
        (document,), (text,) = documents.values(), texts.values()
    else:
        document = {"metrics": [{"metric": name, **each} for name, each in documents.items()]}
        text = "\n\n".join(f"== {printable(name)} ==\n\n{each}" for name, each in texts.items())
        text += "\n\nEach metric is judged by itself, so more metrics give chance more tries."
    if as_json:
        _output.print_json(document)
    else:
        print(text)
