"""The dashboard, in headless Chromium."""

import os
import re
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from selenium import webdriver
from selenium.webdriver import Keys

from benchmarks.harness.service import Service, eventually
from benchmarks.harness.streams import states
from streamcl import Regressor
from streamcl.client import Refused
from streamcl.monitor.exposure import Exposure
from streamcl.monitor.history import History
from streamcl.monitor.server import Monitor
from streamcl.monitor.view import Mark, ModelView, ServiceView
from streamcl.results import Alarm, Report, Silence, Suspect, TargetScore, Trace
from streamcl.wire.replies import SnapshotInfo
from tests.support.browser import SCREENS, box, emulate, headless, nodes, tap, text
from tests.support.monitor import classifier_view, fetch, period

MARKUP = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
KEPT, LOST, UNLEARNED = "rgb(58,128,194)", "rgb(178,24,43)", "#98a2b0"
on_each_screen = pytest.mark.parametrize("screen", SCREENS)


@pytest.fixture(scope="module")
def chromium():
    with headless() as driver:
        yield driver


@pytest.fixture
def screen():
    return "desktop"


@pytest.fixture
def browser(published, chromium, screen):
    """Fails the test on any script error, blocked content, failed request or sideways scroll."""
    chromium.get_log("browser")
    emulate(chromium, screen)
    yield chromium
    errors = chromium.get_log("browser")
    width = chromium.execute_script("return document.documentElement.scrollWidth")
    chromium.get("about:blank")
    assert errors == []
    assert width <= SCREENS[screen][0]


def visit(browser, url, selector="#title h2"):
    browser.get(url)
    eventually(lambda: nodes(browser, selector))


def last_fills(browser):
    return [each.get_attribute("fill") for each in nodes(browser, ".period rect:last-of-type")]


def open_charts(browser, published, model):
    """Keep the model's total rising until there is a history to draw."""
    browser.get(published.url)
    totals = count(model.samples_total)

    def drawn():
        published.show(replace(model, samples_total=next(totals)))
        return nodes(browser, "#throughput svg")

    eventually(drawn)


def test_with_no_models_it_says_what_to_do_and_notices_the_first(browser, published):
    published.show()
    browser.get(published.url)
    eventually(lambda: "arm --connect tcp://127.0.0.1:5599" in text(browser, "body"))
    reasons = {"retained_accuracy": "too few probes"}
    published.show(ModelView(name="new", report=Report(kind="classifier", reasons=reasons)))
    eventually(lambda: "too few probes" in text(browser, "#figures"))
    assert "streamcl feed" not in text(browser, "body")
    assert "0.0%" not in text(browser, "#figures")


def test_it_draws_scores_periods_sigma_and_marks(browser, published):
    marks = [Mark(time=time.time() + 60, kind="drift", message="the loss rose")]
    open_charts(browser, published, replace(classifier_view(forgetting=0.42), marks=marks))
    assert all(figure in text(browser, "#figures") for figure in ("90.0%", "80.0%", "42.0%"))
    assert "clearly worse" in text(browser, "#alerts")
    eventually(lambda: "the loss rose" in text(browser, "#marks"))
    assert len(nodes(browser, "#scores .line")) == 3
    assert len(nodes(browser, "#heat .period:has(rect)")) == 2
    assert len(nodes(browser, "#scores .mark.drift, #sigma .median")) == 2
    webdriver.ActionChains(browser).move_to_element(nodes(browser, "#scores")[0]).perform()
    assert len(nodes(browser, "line.cursor")) == 3


@pytest.mark.parametrize("seen_empty", [False, True])
def test_a_model_that_was_scored_only_once_is_drawn(browser, published, seen_empty):
    model = classifier_view()
    browser.get(published.url)
    if seen_empty:
        published.show(ModelView(name=model.name, report=Report(kind="classifier")))
        eventually(lambda: nodes(browser, "#throughput svg"))
    published.show(model)
    eventually(lambda: nodes(browser, "#heat .period:has(rect)"))
    widths = browser.execute_script(
        "return [...document.querySelectorAll('.line.retained')].map((l) => l.getBBox().width)"
    )
    assert [width > 0 for width in widths] == [True, True]  # Lines, and not dots.


@on_each_screen
def test_a_regressor_shows_errors_and_coverage_and_a_classifier_calibration(browser, published):
    errors = {"recent_error": 1234.5, "baseline_error": 2e7, "retained_error": 0.0}
    targets = [TargetScore(name="knee", count=9, **errors)]
    errors |= {"interval_coverage": 0.885, "periods": [period(0, 9, 3.5)]}
    torque = ModelView(name="torque", report=Report(kind="regressor", targets=targets, **errors))
    published.show(classifier_view(calibration_error=0.031), torque)
    visit(browser, f"{published.url}/#torque")
    assert "Recent error\n1230" in text(browser, "#figures")
    assert "Interval coverage\n88.5%" in text(browser, "#figures")
    assert "knee" in text(browser, "#parts")
    browser.get(f"{published.url}/#arm")
    eventually(lambda: "Calibration error\n3.1%" in text(browser, "#figures"))


def test_users_text_stays_text(browser, published):
    model = classifier_view(
        MARKUP,
        labels=("<script>", MARKUP, 2**63 - 1),
        task=MARKUP,
        suspects=[Suspect(source=MARKUP, feature=MARKUP, reason="out_of_range", readings=1200)],
        tasks=["default", MARKUP],
        matrix=[[0.9, None], [0.8, 0.7]],
        periods=[period(0, 9, 0.8), period(9, 20, 0.7, task=MARKUP)],
    )
    model = replace(model, marks=[Mark(time=time.time() + 60, kind="boundary", message=MARKUP)])
    published.show(model, failed_models={MARKUP: MARKUP})
    visit(browser, published.url, "#marks .event")
    assert MARKUP in text(browser, "#alarms")
    for part in ("#title", "#models", "#parts", "#tasks", "#marks", "#sensors"):
        assert MARKUP in text(browser, part)
    assert str(2**63 - 1) in text(browser, "#parts")
    assert "out of range\t1,200" in text(browser, "#sensors")
    assert "suspect sensor" in text(browser, "#models")
    assert browser.title == f"1 model set aside · suspect sensor: {MARKUP} · streamcl"
    assert nodes(browser, "body script, img") == []


def test_a_model_is_chosen_by_a_click_or_found_by_name(browser, published):
    awkward = "b/c?d=e&f #%+"
    published.show(classifier_view("arm"), classifier_view(awkward))
    browser.get(published.url)
    eventually(lambda: nodes(browser, "#models a"))[1].click()
    eventually(lambda: text(browser, "#title h2") == awkward)
    nodes(browser, "#find")[0].send_keys("AR")
    eventually(lambda: len(nodes(browser, "#models a")) == 1)
    assert text(browser, "#models strong") == "arm"


@on_each_screen
def test_the_address_holds_the_model_the_search_and_the_span(browser, published):
    published.show(classifier_view("leg"), classifier_view("wrist"))
    visit(browser, published.url)
    published.show(classifier_view("arm"), classifier_view("leg"), classifier_view("wrist"))
    nodes(browser, "#find")[0].send_keys("r")
    nodes(browser, "[data-span=hour]")[0].click()
    eventually(lambda: text(browser, "#models strong") == "arm")
    assert browser.current_url == f"{published.url}/?find=r&span=hour#leg"
    browser.refresh()
    eventually(lambda: len(nodes(browser, "#models a")) == 2)
    assert (text(browser, "#title h2"), text(browser, "[aria-pressed=true]")) == ("leg", "Hour")
    browser.get(f"{published.url}/?find=r&span=hour#knee")
    eventually(lambda: "no model named knee" in text(browser, "#missing"))
    assert not nodes(browser, "#model")[0].is_displayed()


@on_each_screen
def test_models_in_trouble_are_first_and_counted_and_any_card_opens(browser, published, screen):
    fleet = [classifier_view(f"robot{n:02}") for n in range(64)]
    worse = classifier_view("yak", recent_accuracy=0.2), classifier_view("zebra", forgetting=0.5)
    published.show(*fleet, *worse)
    visit(browser, published.url)
    assert [card.text for card in nodes(browser, "#models strong")[:2]] == ["zebra", "yak"]
    assert text(browser, "#troubled") == "2 of 66 in trouble"
    nodes(browser, "#models a")[11].click()
    eventually(lambda: text(browser, "#title h2") == "robot09")
    eventually(lambda: -1 < box(browser, "#title")["top"] < SCREENS[screen][1] / 4)


class TestAfterTenIdleMinutes:
    @pytest.fixture
    def spoiled(self):
        return classifier_view(samples=3000, periods=[period(0, 500, 0.1), period(500, 1000, 0.9)])

    @pytest.fixture
    def past(self, tmp_path, spoiled):
        history, start = History(tmp_path / "history"), time.time() - 610
        models = [classifier_view(samples=1000 + 500 * min(n, 2)) for n in range(605)] + [spoiled]
        for second, model in enumerate(models):
            history.record(ServiceView(ready=True, models=[model]), start + second)

    @on_each_screen
    def test_new_forgetting_is_wide_and_throughput_lies_flat(self, browser, published, spoiled):
        published.show(spoiled)
        visit(browser, published.url, "#throughput .idle")
        assert nodes(browser, "#throughput .idle")[0].text.split() == ["idle", "10", "min"]
        assert last_fills(browser) == [LOST, KEPT]
        assert box(browser, ".period rect:last-of-type")["width"] > 40
        path = nodes(browser, "#throughput .line.samples")[0].get_attribute("d")
        corners = np.array(re.findall(r"([\d.]+) ([\d.]+)", path), float)
        assert (np.diff(corners, axis=0) == 0).any(axis=1).all()  # No step slopes.
        nodes(browser, "#throughput")[0].send_keys(Keys.END)
        assert "samples a second: 0" in text(browser, "#throughput")
        shown = time.strptime(text(browser, "#throughput .legend").split()[-1], "%H:%M:%S")
        assert (time.localtime().tm_sec - shown.tm_sec) % 60 < 5  # The chart ends at the present.

    @on_each_screen
    def test_charts_answer_a_tap_and_the_keyboard(self, browser, published, spoiled, screen):
        published.show(spoiled, classifier_view("leg"))
        visit(browser, published.url, "#scores svg")
        browser.execute_script("document.getElementById('heat').scrollIntoView()")
        plot = box(browser, ".period rect")
        tap(browser, plot["left"] + 2, plot["top"] + 2)
        eventually(lambda: len(nodes(browser, "line.cursor")) == 3)
        assert nodes(browser, "#heat .value")[0].text == "85.0%"
        heat = nodes(browser, "#heat")[0]
        heat.send_keys(Keys.END, Keys.LEFT)
        assert nodes(browser, "#heat .value")[0].text == "10.0%"
        heat.send_keys(Keys.ESCAPE)
        assert nodes(browser, "line.cursor") == []
        assert box(browser, "#scores .grid")["width"] > 0.7 * min(SCREENS[screen][0], 700)
        nodes(browser, "#models a")[1].send_keys(Keys.ENTER)
        eventually(lambda: text(browser, "#title h2") == "leg")
        assert text(browser, ":focus strong") == "leg"


@on_each_screen
def test_a_period_at_zero_is_never_painted_as_kept(browser, published):
    periods = [period(0, 9, 0.0), replace(period(9, 20, 0.0), reference=0.0), period(20, 30, 0.9)]
    published.show(classifier_view(periods=periods))
    visit(browser, published.url, ".period rect")
    assert last_fills(browser) == [LOST, UNLEARNED, KEPT]


@on_each_screen
def test_commands_are_whole_and_a_frozen_model_in_trouble_says_both(browser, published):
    model = replace(classifier_view("left arm", forgetting=0.4), frozen=True)
    published.show(model)
    visit(browser, published.url)
    reach = "--model 'left arm' --connect tcp://127.0.0.1:5599"
    for part in ("#title", "#models"):
        assert [each.text for each in nodes(browser, f"{part} .badge")] == ["forgetting", "frozen"]
    assert "no snapshot to roll back to" in text(browser, "#alerts")
    offered = [each.text for each in nodes(browser, "#alerts code")]
    assert offered == [f"streamcl accept-drift {reach}", f"streamcl freeze --off {reach}"]
    taken = {"reason": "schedule", "time": time.time(), "samples": 9, "task": "default"}
    snapshots = [SnapshotInfo(name=f"s@{n}", retained=n, merit=n, **taken) for n in (0.9, 0.5)]
    published.show(replace(model, snapshots=snapshots))
    restore = f"streamcl freeze --discard {reach} && streamcl rollback s@0.9 {reach}"
    eventually(lambda: text(browser, "#alerts code") == restore)


def pumps(*order):
    """A detector whose sources are in alarm, worst first, and of which two are silent."""
    now, flows = time.time(), [30.0, 30.2, None, 29.9, 12.5, 12.25]
    trace = Trace(
        times=[now - 50 + 10 * n for n in range(6)],
        measured={"flow": flows, MARKUP: [-flow if flow else None for flow in flows]},
        expected={"flow": [30.1] * 6, MARKUP: [-30.1] * 6},
    )
    values = {
        "measured": {"flow": 12.25, MARKUP: -12.25},
        "expected": {"flow": 30.1, MARKUP: -30.1},
    }
    shared = {"causes": ["flow", MARKUP], "readings": 300, "since": now - 10, "trace": trace}
    alarms = [Alarm(source=name, anomaly=245.0, **shared, **values) for name in order]
    silent = [Silence(source=name, since=now) for name in ("pump 7", "pump9")]
    counts = {"sources": 4, "sources_in_alarm": len(alarms), "sources_silent": 2}
    report = Report(kind="detector", anomaly=245.0, alarms=alarms, silent=silent, **counts)
    marks = [Mark(time=now, kind="alarm", message="flow is 12.25", source=order[0])]
    return ModelView(name="pumps", report=report, marks=marks)


@on_each_screen
def test_each_source_in_alarm_has_a_steady_row_a_plot_and_a_command(browser, published):
    published.show(pumps("pump8", "pump 7"))
    visit(browser, published.url, "#scores .line.anomaly")
    first, second, third = (row.text for row in nodes(browser, ".source"))
    assert re.match(r"pump 7\salarm since \d\d:.*\ssilent since", first)
    assert "flow is 12.25, expected 30.1" in second
    assert f"{MARKUP} is -12.25, expected -30.1" in second
    assert "silent" not in second
    assert re.fullmatch(r"pump9\ssilent since .*", third)
    assert len(nodes(browser, ".source .line.measured, .source .line.expected")) == 8
    offered = [code.text for code in nodes(browser, ".source code")]
    assert [line.split(" --")[0] for line in offered] == [
        "streamcl accept 'pump 7'",
        "streamcl accept pump8",
    ]
    assert browser.title == "alarm: pumps · streamcl"
    assert "silent source" in text(browser, "#title")
    assert "accuracy" not in text(browser, "body")
    published.show(replace(pumps("pump 7", "pump8"), frozen=True))
    eventually(lambda: "frozen" in text(browser, "#title"))
    assert [code.text for code in nodes(browser, ".source code")] == offered


def test_readings_stay_off_a_page_that_may_not_show_them(browser):
    view = ServiceView(ready=True, models=[pumps("pump8")])
    with Monitor(Exposure("127.0.0.1", 0, show_readings=False), lambda: view) as monitor:
        visit(browser, monitor.url, "#marks .event")
        assert "flow" in text(browser, "#sources")
        for path in ("api/model?name=pumps", "api/models", "metrics"):
            assert not re.search(r"\b(12\.25|30\.1)\b", fetch(f"{monitor.url}/{path}"))
        browser.get("about:blank")


@on_each_screen
def test_the_keyboard_skips_the_list_and_the_last_drop_leaves_the_first_steps(browser, published):
    published.show(classifier_view())
    visit(browser, published.url)
    webdriver.ActionChains(browser).send_keys(Keys.TAB, Keys.ENTER, Keys.TAB).perform()
    assert (text(browser, ":focus"), text(browser, "#title h2")) == ("2 min", "arm")
    published.show()
    eventually(lambda: "No models yet" in text(browser, "body"))
    assert "No name matches" not in text(browser, "body")


def test_only_a_class_that_is_being_forgotten_is_marked(browser, published):
    model = classifier_view()
    model.report.classes[1].forgetting = 0.3
    published.show(model)
    visit(browser, published.url)
    assert [cell.text for cell in nodes(browser, "#parts td:first-child")] == [
        "worn forgetting",
        "healthy",
    ]


class TestAfterSeveralPauses:
    @pytest.fixture
    def past(self, tmp_path):
        history, start = History(tmp_path / "history"), time.time() - 2400
        for second in range(2400):
            samples = 100 * (3 * (second // 600) + min(second % 600, 3))
            history.record(
                ServiceView(ready=True, models=[classifier_view(samples=samples)]), start + second
            )

    @on_each_screen
    def test_the_axis_still_has_clock_times(self, browser, published):
        published.show(classifier_view(samples=1200))
        visit(browser, published.url, "#scores .idle")
        labels = [each.text for each in nodes(browser, "#scores text")]
        assert sum(bool(re.search(r"\d\d:\d\d", label)) for label in labels) >= 2


def test_unusable_input_is_an_alert_while_it_comes(browser, published):
    published.show(replace(classifier_view(), unknown_inputs_total=12))
    visit(browser, published.url, "#alerts .banner")
    assert "12 unusable inputs" in text(browser, "#title")
    eventually(lambda: text(browser, "#models .badge") == "unusable input")


@pytest.fixture(scope="module")
def restarted(tmp_path_factory):
    """A service whose young model was spoiled before a kill, and its accuracy before that."""
    with Service(tmp_path_factory.mktemp("service")) as service:
        (xs, ys), (later_xs, later_ys) = states(3000), states(2400, seed=1)
        with service.client("left arm", kind="classifier") as client:
            for rows in np.split(np.arange(3000), 10):
                client.learn_many(xs[rows], ys[rows])
            sound = accuracy_of(client)
            client.status()
            eventually(
                lambda: re.search(r'"points":\[.*"retained":[01]', service.get("/api/models"))
            )
            for rows in np.split(np.arange(2400), 8):
                client.learn_many(later_xs[rows], (later_ys[rows] + 1) % 4)
            assert accuracy_of(client) < sound - 0.2
            client.status()
        (log,) = eventually(lambda: list(service.state.glob("history/*.log")))
        eventually(lambda: b"forgetting" in log.read_bytes())
        service.kill()
        service.start()
        yield service, sound


def accuracy_of(client):
    xs, ys = states(500, seed=2)
    return np.mean([answer.y for answer in client.predict_many(xs)] == ys)


@on_each_screen
def test_charts_and_events_survive_a_kill(browser, restarted):
    visit(browser, restarted[0].http, "#scores .mark.restart")
    kinds = [kind.text for kind in nodes(browser, "#marks b")]
    assert {"drift", "forgetting"} <= set(kinds[1:])
    assert kinds[0] == "restart"
    assert box(browser, "#scores .line.retained")["height"] > 30
    assert nodes(browser, "#scores .line.retained")[0].get_attribute("d").count("M") == 2  # A gap.
    assert last_fills(browser)[0] != KEPT


def test_the_command_on_the_page_restores_a_young_model(browser, restarted):
    service, sound = restarted
    visit(browser, service.http, "#alerts code")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    pasted = text(browser, "#alerts code")
    subprocess.run(pasted, shell=True, check=True, env=os.environ | {"PATH": path})
    with service.client("left arm") as client:
        xs, ys = states(2400, seed=3)
        with pytest.raises(Refused, match="discards"):  # The wrong labels are still coming.
            client.learn_many(xs, (ys + 1) % 4) or client.flush()
        assert accuracy_of(client) > sound - 0.05
    eventually(lambda: "forgetting alert is over" in text(browser, "#marks"))
    eventually(lambda: text(browser, "#title .badge") == "retaining")


def test_it_says_when_the_service_is_gone(chromium):
    with Monitor(Exposure("127.0.0.1", 0), lambda: ServiceView(ready=True)) as monitor:
        chromium.get(monitor.url)
        eventually(lambda: "Live" in text(chromium, "#service"))
    eventually(lambda: "does not answer" in text(chromium, "#alarms"))
    chromium.get("about:blank")


@on_each_screen
def test_a_forecaster_shows_its_horizon_and_its_curves_and_says_when_it_loses(browser, published):
    model = Regressor(forecast="kw", ahead=range(1, 25), hidden=[8])
    hours, noise = np.arange(400), np.random.default_rng(0).normal(size=400)
    for source, size in ((MARKUP, 1), ("large", 900)):
        xs = [{"kw": kw} for kw in size * (50 + 9 * np.sin(hours * np.pi / 12) + noise)]
        model.observe_many(xs, 1.7e9 + 3600 * hours, source=source)
    view = ModelView(name="meters", report=model.report(), leads=[*model.ahead])
    open_charts(browser, published, view)
    assert "forecaster of 1 to 24 steps ahead" in text(browser, "#title")
    assert "beats the best naive forecast" in text(browser, "#figures")
    assert MARKUP in text(browser, "#forecasts")
    assert len(nodes(browser, "#forecasts .interval")) == 4
    published.show(ModelView(name="meters", report=replace(view.report, error_over_naive=2.8)))
    eventually(lambda: "loses to the best naive forecast" in text(browser, "#alerts"))
