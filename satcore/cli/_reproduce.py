"""`satcore reproduce`: rerun the papers' experiments."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from satcore import _checks as check
from satcore._papers._catalogue import EXPERIMENTS
from satcore._papers._claims import Verdict
from satcore._papers._experiment import Experiment
from satcore._text import printable
from satcore.cli import _output
from satcore.cli._options import RandomSeed
from satcore.evaluation import Results
from satcore.evaluation._results import Recorded

_WIDTH = 100


def reproduce(
    name: Annotated[
        str | None, Argument(help=f"One of {', '.join(EXPERIMENTS)}. By default all.")
    ] = None,
    *,
    out: Annotated[Path, Option(help="The folder for figures and numbers.")] = Path("figures"),
    runs: Annotated[int | None, Option(help="The runs. By default the paper's.")] = None,
    seed: RandomSeed = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Rerun the papers' experiments, draw their figures, and say which claims hold."""
    names = list(EXPERIMENTS)
    if name is not None:
        names = [check.one_of("the experiment", name, names)]
    if runs is not None:
        check.whole("--runs", runs, 2)  # a claim needs standard errors
    check.whole("--seed", seed, 0)
    _prepare(out, [EXPERIMENTS[name] for name in names])

    reports = []
    for experiment in map(EXPERIMENTS.__getitem__, names):
        size = runs or experiment.runs
        outcomes = experiment.run(size, seed, _output.shows_progress())
        verdicts = [claim.test(outcomes) for claim in experiment.claims]
        reports.append(_report(experiment, size, seed, verdicts))
        _write(out, experiment, outcomes, reports[-1])
        if not as_json:
            _print(experiment, size, verdicts)
    if as_json:
        _output.print_json(reports)
    else:
        print(f"The figures and their numbers are in {printable(str(out))}.")


def _file(out: Path, *parts: str) -> Path:
    return out / "-".join(parts).lower()


def _prepare(out: Path, experiments: list[Experiment]) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {out}: {error.strerror}") from None
    for experiment in experiments:
        _output.prepare_plot(_file(out, f"{experiment.name}.png"))
        _output.require_writable(_file(out, f"{experiment.name}.json"))
        for race in experiment.races:
            _output.require_writable(_file(out, experiment.name, f"{race}.csv"))


def _report(
    experiment: Experiment, runs: int, seed: int, verdicts: list[Verdict]
) -> dict[str, object]:
    return {
        "name": experiment.name,
        "title": experiment.title,
        "horizon": experiment.horizon,
        "runs": runs,
        "seed": seed,
        "note": experiment.note,
        "claims": [
            {"claim": claim.text, "in_paper": claim.in_paper, **verdict._asdict()}
            for claim, verdict in zip(experiment.claims, verdicts, strict=True)
        ],
    }


def _write(
    out: Path,
    experiment: Experiment,
    outcomes: Mapping[str, Results[Recorded]],
    report: Mapping[str, object],
) -> None:
    from satcore._papers import _figure

    _output.save_plot(_figure.draw(experiment, outcomes), _file(out, f"{experiment.name}.png"))
    for race, results in outcomes.items():
        results.to_csv(_file(out, experiment.name, f"{race}.csv"))
    for race in (
        panel.race for row in experiment.panels for panel in row if panel.measure == "pulls"
    ):
        pulls = _figure.first_pulls(outcomes[race])
        report = {**report, "pulls": {name: row.tolist() for name, row in pulls.items()}}
    _file(out, f"{experiment.name}.json").write_text(json.dumps(report, indent=2) + "\n")


def _print(experiment: Experiment, runs: int, verdicts: list[Verdict]) -> None:
    print(f"{experiment.name}: {experiment.title}")
    print(
        textwrap.fill(f"{runs:,} runs of {experiment.horizon:,} steps. {experiment.note}", _WIDTH)
    )
    print()
    for claim, (holds, evidence) in zip(experiment.claims, verdicts, strict=True):
        label = f"  {'holds' if holds else 'DOES NOT HOLD':<15}"
        indent = " " * len(label)
        text = claim.text + ("" if claim.in_paper else " (Not in the paper.)")
        print(textwrap.fill(text, _WIDTH, initial_indent=label, subsequent_indent=indent))
        for line in evidence.split("; "):
            print(textwrap.indent(textwrap.fill(line, _WIDTH - len(indent) - 2), indent + "  "))
    print(flush=True)
