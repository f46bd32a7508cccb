"""A summary has an evaluation's scores side by side, and the reasons to doubt them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import asdict, replace
from streamcl_adapters.tables.header import listed

from streamcl.commands import display
from streamcl.commands.evaluate.prequential import STREAMCL, Evaluator
from streamcl.commands.evaluate.scores import ErrorScore, Figures, Score, main_figure
from streamcl.commands.terminal import print_json, say
from streamcl.monitor.alerts import Alert
from streamcl.results import Report

SAMPLES_MIN = 50  # In a score, before it is held against the prompt one.
ACCURACY_GAP = 0.05
ERROR_FACTOR = 1.5
_HEADS = {"balanced_accuracy": "Balanced accuracy", "f1": "F1", "rmse": "RMSE"}


class Summary:
    """The main score is the one on held-out rows, if there are any, and else the prequential."""

    def __init__(self, evaluator: Evaluator, features: list[str], targets: list[str]) -> None:
        self.evaluator, self._features, self._targets = evaluator, features, targets
        self._prequential, self._holdout = evaluator.scores[STREAMCL], evaluator.holdout
        self._late = evaluator.late.score if evaluator.late else None
        self._main = self._holdout.score if self._holdout else self._prequential
        self.report: Report = evaluator.model.report()
        if len(self.report.targets) == len(targets) == 1:
            self.report = replace(
                self.report, targets=[replace(self.report.targets[0], name=targets[0])]
            )
        self.findings = display.Findings(self._figures(), [self._table()], [*self._warnings()])

    def fields(self) -> dict[str, Any]:
        """Give the fields that --json prints."""
        fields = asdict(self.report) | {"features": self._features} | self._main.figures()
        fields["prequential"] = _counted(self._prequential) | {"delay": self.evaluator.delay}
        fields["late"] = _counted(self._late) if self._late and self._late.samples else None
        if holdout := self._holdout:
            fields["test"] = _counted(holdout.score) | {"interval_coverage": holdout.coverage}
        fields["constant"] = self._main.constant()
        if baselines := [main_figure(score) for score in self.evaluator.scores.values()][1:]:
            fields["compare"] = dict(zip(("forest", "no_change"), baselines, strict=True))
        return fields | {"warnings": [": ".join(alert) for alert in self.findings.warnings]}

    def _figures(self) -> list[Sequence[str]]:
        kind, delay = self.report.kind, self.evaluator.delay
        name, shown = display.score_name(kind), display.score_format(kind)
        rows: list[Sequence[str]] = []
        if holdout := self._holdout:
            rows.append((f"Test {name}", shown(main_figure(holdout.score)), f"On {holdout.title}"))
            if holdout.coverage is not None:
                meaning = "Share of those targets inside their 90% interval"
                rows.append(("Test coverage", display.percent(holdout.coverage), meaning))
        if (overall := main_figure(self._prequential)) is not None:
            then = f"then learn {delay:,} readings later" if delay else "then learn"
            rows.append((f"Overall {name}", shown(overall), f"On the whole file: predict, {then}"))
        for who, score in [*self.evaluator.scores.items()][1:]:
            rows.append((f"Beside it: {who}", shown(main_figure(score)), "On the same samples"))
        return rows

    def _table(self) -> display.Listing:
        def row(title: str, score: Score, figures: Figures) -> list[str]:
            return [title, f"{score.samples:,}", *map(shown, figures.values())]

        evaluator, shown = self.evaluator, display.score_format(self.report.kind)
        delay = evaluator.delay
        labels = f"labels {delay:,} readings late" if delay else "prompt labels"
        scores = {f"With {labels}": self._prequential}
        if evaluator.late and evaluator.late.score.samples:
            scores[f"With labels up to {evaluator.late.delay:,} rows late"] = evaluator.late.score
        if self._holdout:
            scores[f"On {self._holdout.title}"] = self._holdout.score
        rows = [row(title, score, score.figures()) for title, score in scores.items()]
        where = " on those" * bool(self._holdout)
        rows.append(row(f"The best constant{where}", self._main, self._main.constant()))
        heads = [_HEADS.get(name, name.capitalize()) for name in self._main.figures()]
        return ["Scored", "Samples", *heads], rows

    def _warnings(self) -> Iterator[Alert]:
        constant = self._prequential.constant().get("rmse") == 0 and self._prequential.samples > 1
        if constant or len(self.report.classes) == 1:
            advice = "has one value throughout, so no score means anything. Check --target."
            yield Alert("constant target", f"{listed(self._targets)} {advice}")
            return
        if leaks := self.evaluator.leaks.leaks():
            advice = (
                f"{listed(leaks)} alone {'gives' if len(leaks) == 1 else 'each give'} the label "
                "away. Leave out with --ignore whatever will not be known when you predict."
            )
            yield Alert("possible leak", advice)
        holdout, kind = self._holdout, self.report.kind
        other = holdout.score if holdout else self._late
        if other and not self.report.forecasts and _is_much_worse(other, self._prequential):
            name, shown = display.score_name(kind), display.score_format(kind)
            where = f"on {holdout.title}" if holdout else "with late labels"
            overall, worse = shown(main_figure(self._prequential)), shown(main_figure(other))
            advice = (
                f"The {name} is {overall} overall, but {worse} {where}. Expect the first only "
                "where labels keep coming as they did here."
            )
            more = "" if holdout else " To score unseen machines, use --holdout-sources or --test."
            yield Alert("prompt labels flatter", advice + more)
        if holdout and holdout.untaught:
            advice = f"{holdout.untaught:,} of the test rows have a class that was never taught."
            yield Alert("untaught class", advice)


def show(summaries: dict[str, Summary], as_json: bool, several: bool) -> None:
    if as_json:
        models = {name: summary.fields() for name, summary in summaries.items()}
        for name, fields in models.items():
            for warning in fields["warnings"]:
                say(f"Warning{f' for {name}' * several}: {warning}")
        print_json({"models": models} if several else models.popitem()[1])
        return
    for at, (name, each) in enumerate(summaries.items()):
        if at:
            print()
        display.show_report(name, each.report, each.findings)


def _counted(score: Score) -> dict[str, Any]:
    return {"samples": score.samples} | score.figures()


def _is_much_worse(score: Score, prompt: Score) -> bool:
    """An accuracy must be lower by three standard errors as well."""
    value, reference = main_figure(score), main_figure(prompt)
    if value is None or reference is None or score.samples < SAMPLES_MIN:
        return False
    if isinstance(score, ErrorScore):
        return value > ERROR_FACTOR * reference
    return reference - value > max(ACCURACY_GAP, 3 * math.sqrt(value * (1 - value) / score.samples))
