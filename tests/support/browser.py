"""Headless Chromium, as a desktop or as a phone."""

import os
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.by import By

from benchmarks.harness.ports import reserve_port
from tests.support.programs import program

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1440,1000"
)
SCREENS = {"desktop": (1440, 1000), "phone": (390, 800)}


@contextmanager
def headless():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    service = webdriver.ChromeService(program("chromedriver"), reserve_port(options))
    with webdriver.Chrome(options, service) as driver:
        yield driver


def emulate(browser, screen):
    (width, height), is_phone = SCREENS[screen], screen == "phone"
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def text(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0]).innerText", selector)


def nodes(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def box(browser, selector):
    """Where it is in the window: `left`, `right`, `top`, `bottom`, `width` and `height`."""
    script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
    return browser.execute_script(script, selector)


def tap(browser, x, y):
    for kind, points in (("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])):
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
