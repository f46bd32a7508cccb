"""A forecaster's report compares each source's forecasts with its best naive forecast."""

from collections.abc import Mapping

import numpy as np

from streamcl.measures.prequential import CALIBRATION_MIN, SCORED_MIN
from streamcl.measures.scores import mean_of
from streamcl.model import series_kernels as kernels
from streamcl.model.series import LAGS, Series
from streamcl.numerics.arrays import Doubles, Integers
from streamcl.results import Curve, Forecast, Report, TargetScore
from streamcl.sensing.seasons import naive_name

FORECASTS_MAX = 12  # In a report.
POINTS_MAX = 200  # Of the readings that a forecast is plotted against.


def report_on_series(
    each: Mapping[str, Series], names: list[str], leads: tuple[int, ...]
) -> Report:
    """Errors are means over the leads that have been scored often enough, and then over sources."""
    shape = len(each), len(leads), len(names), kernels.SCORE_FIELDS
    scores = np.array([series.arrays.scores for series in each.values()]).reshape(shape)
    counts = scores[..., kernels.SCORED]
    is_scored = counts[..., None] >= SCORED_MIN
    with np.errstate(divide="ignore", invalid="ignore"):
        means = (scores * is_scored).sum(axis=1) / is_scored.sum(axis=1)
        errors, naive = means[..., kernels.ERROR], means[..., kernels.NAIVE_ERRORS :]
        baselines = naive.min(axis=-1)
        ratios = np.where(baselines > 0, errors / baselines, np.nan)
    report = Report(
        kind="regressor", recent_error=mean_of(errors), baseline_error=mean_of(baselines)
    )
    report.error_over_naive = mean_of(ratios)
    if counts.max(axis=(1, 2), initial=0).sum() >= CALIBRATION_MIN:
        report.interval_coverage = mean_of(means[..., kernels.COVERED])
    for target, name in enumerate(names):
        score = TargetScore(
            name=name,
            count=int(scores[:, 0, target, kernels.TAUGHT].sum()),
            recent_error=mean_of(errors[:, target]),
            baseline_error=mean_of(baselines[:, target]),
            retained_error=None,
        )
        report.targets.append(score)
    sources = [*each]
    for place in np.argsort(-ratios, axis=None, kind="stable")[:FORECASTS_MAX].tolist():
        source, target = divmod(place, len(names))
        series, best = each[sources[source]], int(naive[source, target].argmin())
        forecast = Forecast(
            source=sources[source],
            target=names[target],
            error=mean_of(errors[source, target, None]),
            baseline_error=mean_of(baselines[source, target, None]),
            baseline=naive_name([None, *series.seasons[:, 0].tolist()][: best + 1][-1]),
            measured=_measured(series, target, leads[-1]),
            curves=[_curve(series, target, leads, back) for back in (leads[-1], 0)],
        )
        report.forecasts.append(forecast)
    few = "it needs {} forecasts whose truth has come"
    reasons = dict.fromkeys(
        ("recent_error", "baseline_error", "error_over_naive"), few.format(SCORED_MIN)
    )
    reasons["interval_coverage"] = few.format(CALIBRATION_MIN)
    reasons |= dict.fromkeys(("retained_error", "forgetting"), "a forecaster sets no probes aside")
    report.reasons = {name: why for name, why in reasons.items() if getattr(report, name) is None}
    return report


def _measured(series: Series, target: int, horizon: int) -> Curve:
    """The latest readings. The ring's other places hold the coming steps."""
    actual, span = series.arrays.actual, horizon + LAGS[-1]
    steps = np.arange(0, -span - 1, -(span // POINTS_MAX + 1), dtype=np.int64)[::-1]
    return _at(series, steps, actual[None, (series.step + steps) % len(actual), target])


def _curve(series: Series, target: int, leads: tuple[int, ...], back: int) -> Curve:
    return _at(series, np.array(leads) - back, series.curve(series.step - back)[target])


def _at(series: Series, steps: Integers, rows: Doubles) -> Curve:
    """The known points of values, and maybe their bounds, at so many steps from the latest."""
    times, is_known = series.grid.time + steps * (series.grid.every or 1), ~np.isnan(rows[0])
    return Curve(times[is_known].tolist(), *rows[:, is_known].tolist())
