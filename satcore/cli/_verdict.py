"""`satcore verdict`: judge a test, or each of many, from its export."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from satcore import _checks as check
from satcore.bandits._thresholds import checked_slack
from satcore.bandits._totals import Totals
from satcore.bandits._verdict import from_totals
from satcore.bandits._verdict.words import paragraphs
from satcore.cli import _counts, _options, _output, _verdict_output
from satcore.cli._verdict_output import FileVerdict
from satcore.logs._reading.request import AUTO
from satcore.logs._totals import ColumnNames

_SHARE = r"(?>(.+?)=\s*(\d+\.?\d*|\.\d+)\s*%?(?:,|$))"
_BY_HELP = (
    "The column that names each row's test. Each test is judged separately, with its own control."
)


def verdict(
    files: _options.CountFiles,
    *,
    arm: _options.Arm = "arm",
    count: _options.Trials = None,
    reward: Annotated[
        list[str] | None,
        Option(help="The column of successes or of revenue, by default 'reward'. Repeatable."),
    ] = None,
    control: _options.Control = None,
    period: _options.Period = AUTO,
    user: _options.User = AUTO,
    by: Annotated[str | None, Option(help=_BY_HELP)] = None,
    lower_is_better: Annotated[
        bool | None,
        Option("--lower-is-better/--higher-is-better", help="Which way is better: by default, up."),
    ] = None,
    harm: Annotated[
        list[str] | None, Option(help="A further metric, in which lower is better. Repeatable.")
    ] = None,
    fixed_horizon: Annotated[
        bool, Option("--fixed-horizon", help="The test ran to a planned size, and is read once.")
    ] = False,
    split: Annotated[
        list[str] | None, Option(help="The planned split, such as old=0.9,new=0.1; or 'even'.")
    ] = None,
    slack: Annotated[
        float, Option(help="The share by which the leader may miss the best arm.")
    ] = 0.1,
    confidence: Annotated[
        float,
        Option(help="The confidence level of the intervals, the proof and the advice to stop."),
    ] = 0.95,
    family: Annotated[
        str | None, Option(help="bernoulli for successes, or revenue. By default the file tells.")
    ] = None,
    nonzero: _options.Sales = None,
    squares: _options.Squares = None,
    reward_cap: _options.RewardCap = None,
    top: _options.Top = 20,
    plot: Annotated[Path | None, Option(help="Draw the verdict into this image file.")] = None,
    encoding: _options.Encoding = "utf-8",
    decimal: _options.DecimalMark = None,
    columns: _options.ArmColumns = None,
    sheet: _options.Sheet = None,
    missing: _options.MissingCells = None,
    summaries: _options.SummaryRows = None,
    reward_unit: _options.RewardUnit = None,
    as_json: _options.AsJson = False,
) -> None:
    """Say which arms are better or worse than the control, and whether the test can stop.

    It finds the file's dates and users, compares the arms within periods, and counts the rows of a
    user as one unit.
    """
    kind, slack = None if family is None else _counts.checked_family(family), checked_slack(slack)
    if kind is None and (nonzero or squares):
        kind = "revenue"
    check.confidence(confidence)
    check.whole("--top", top, 0)
    shares = _shares(split or [])
    metrics = dict.fromkeys(reward or ([] if harm else ["reward"]), lower_is_better)
    metrics |= dict.fromkeys(harm or [], True)
    if plot is not None:
        if by is not None or len(metrics) > 1:
            raise ValueError("--plot draws one verdict, so it takes no --by and only one metric")
        _output.prepare_plot(plot, files)
    options = _counts.options(encoding, decimal, sheet, missing, summaries, reward_unit)
    periods, users = map(_options.column_or_none, (period, user))

    def judged(is_lower_better: bool | None, totals: Totals[int | str]) -> FileVerdict:
        planned = _counts.split_in(totals, shares) if isinstance(shares, dict) else shares
        return from_totals.verdict(
            totals,
            _counts.control_in(totals, control),
            slack,
            confidence,
            family=kind,
            lower_is_better=is_lower_better,
            fixed_horizon=fixed_horizon,
            split=planned,
        )

    documents, texts, said = {}, {}, set[str]()
    for metric, direction in metrics.items():
        names = ColumnNames(arm, count, metric, nonzero, squares, periods, users, by)
        sums = _counts.read_counts(
            files,
            _counts.without_defaults(names, columns),
            options,
            columns=columns,
            family=kind,
            reward_cap=reward_cap,
            said=said,
        )
        if by is not None:
            found = _each_test(sums.tests, partial(judged, direction))
            verdicts = [each for each in found.values() if not isinstance(each, str)]
            read_as = verdicts[0].family
            document = _verdict_output.tests_document(found) if as_json else {}
            text = "" if as_json else _verdict_output.tests_text(found, by, top)
        else:
            one = judged(direction, sums.totals)
            verdicts = [one]
            read_as, document = one.family, _verdict_output.document(one)
            words = map(_output.paragraph, paragraphs(one))
            text = "\n\n".join([_verdict_output.arm_table(one, top), *words])
            if plot is not None:
                _output.save_plot(one.plot(), plot)
        if control is None:
            _counts.note_controls([each.control for each in verdicts], said)
        documents[metric] = document | _counts.document(sums, read_as)
        texts[metric] = f"{_counts.describe(sums, read_as)}\n\n{text}"
    _verdict_output.show_metrics(documents, texts, as_json)


def _each_test(
    tests: Mapping[str, Totals[int | str]], judged: Callable[[Totals[int | str]], FileVerdict]
) -> dict[str, FileVerdict | str]:
    """Give each test's verdict, or why it has none. If no test has one, the first says why."""
    found: dict[str, FileVerdict | str] = {}
    with _output.progress("Judging") as report:
        for test, totals in tests.items():
            try:
                found[test] = judged(totals)
            except ValueError as error:
                found[test] = str(error)
            report(100 * len(found) / len(tests))
    if all(isinstance(each, str) for each in found.values()):
        test = max(tests, key=lambda each: len(tests[each].arms) > 1)
        raise ValueError(f"no test can be judged; in {test!r}, {found[test]}")
    return found


def _shares(given: list[str]) -> dict[str, float] | Literal["even"] | None:
    """Read --split, in which a name may itself hold commas or signs of equality."""
    if not given or given == ["even"]:
        return "even" if given else None
    shares: dict[str, float] = {}
    for text in given:
        if not re.fullmatch(f"(?:{_SHARE})+", text):
            raise ValueError(f"--split takes shares such as old=0.9,new=0.1, not {text!r}")
        shares |= {name.strip(): float(share) for name, share in re.findall(_SHARE, text)}
    return shares
