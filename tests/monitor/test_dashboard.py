"""The dashboard, in headless Chromium."""

import os
import time
from itertools import count

import pytest
from msgspec.structs import replace
from selenium import webdriver
from selenium.webdriver.common.by import By

from benchmarks.harness.service import eventually
from streamcl.monitor.server import Monitor
from streamcl.monitor.view import Mark, ModelView, ServiceView
from streamcl.results import Report, Suspect, TargetScore
from tests.support.monitor import classifier_view, period
from tests.support.programs import program

MARKUP = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1440,1000"
)


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def browser(published, chromium):
    """Fails the test on any script error, blocked content or failed request."""
    chromium.get_log("browser")
    yield chromium
    errors = chromium.get_log("browser")
    chromium.get("about:blank")
    assert errors == []


def text(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0]).innerText", selector)


def nodes(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def open_charts(browser, published, model):
    """Keep the model's total rising until there is a history to draw."""
    browser.get(published.url)
    totals = count(model.samples_total)

    def drawn():
        published.show(replace(model, samples_total=next(totals)))
        return nodes(browser, "#throughput svg")

    eventually(drawn)


def test_with_no_models_it_says_what_to_do_and_notices_the_first(browser, published):
    browser.get(published.url)
    eventually(lambda: "streamcl feed" in text(browser, "body"))
    reasons = {"retained_accuracy": "too few probes"}
    published.show(ModelView(name="new", report=Report(kind="classifier", reasons=reasons)))
    eventually(lambda: "too few probes" in text(browser, "#figures"))
    assert "streamcl feed" not in text(browser, "body")
    assert "0.0%" not in text(browser, "#figures")


def test_it_draws_scores_periods_sigma_and_marks(browser, published):
    marks = [Mark(time=time.time() + 60, kind="drift", message="the loss rose")]
    open_charts(browser, published, replace(classifier_view(forgetting=0.42), marks=marks))
    assert all(figure in text(browser, "#figures") for figure in ("90.0%", "80.0%", "42.0%"))
    assert "streamcl rollback" in text(browser, "#alerts")
    assert "the loss rose" in text(browser, "#marks")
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


def test_a_regressor_shows_errors(browser, published):
    errors = {"recent_error": 1234.5, "baseline_error": 2e7, "retained_error": 0.0}
    targets = [TargetScore(name="knee", count=9, **errors)]
    report = Report(kind="regressor", targets=targets, periods=[period(0, 9, 3.5)], **errors)
    open_charts(browser, published, ModelView(name="torque", report=report))
    assert "Recent error\n1230" in text(browser, "#figures")
    assert "knee" in text(browser, "#parts")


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
    open_charts(browser, published, model)
    published.show(model, failed_models={MARKUP: MARKUP})
    eventually(lambda: MARKUP in text(browser, "#alarms"))
    for part in ("#title", "#models", "#parts", "#tasks", "#marks", "#sensors"):
        assert MARKUP in text(browser, part)
    assert str(2**63 - 1) in text(browser, "#parts")
    assert "out of range\t1,200" in text(browser, "#sensors")
    assert "suspect sensor" in text(browser, "#models")
    assert browser.title == "streamcl"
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


def test_it_says_when_the_service_is_gone(chromium):
    with Monitor("127.0.0.1", 0, lambda: ServiceView(ready=True)) as monitor:
        chromium.get(monitor.url)
        eventually(lambda: "Live" in text(chromium, "#service"))
    eventually(lambda: "does not answer" in text(chromium, "#alarms"))
    chromium.get("about:blank")
