"""The report's page, in Chromium."""

import os
import shutil

import made_run
import pytest
from made_run import MARKUP
from selenium import webdriver
from selenium.webdriver.common.by import By

from sublet.report import writing

FLAGS = "headless disable-gpu no-first-run disable-background-networking disable-component-update disable-sync"


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        (pytest.fail if os.environ.get("SUBLET_REQUIRE_LAB") else pytest.skip)("run scripts/setup --browser")
    options = webdriver.ChromeOptions()
    for flag in FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.binary_location = shutil.which("chromium") or ""
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    """Alone in its folder, so that it can lean on no other file."""
    folder = made_run.write(tmp_path_factory.mktemp("run"), text=MARKUP, label="earlier")
    made_run.append(folder / "node-a/benches.jsonl", [made_run.bench("two", label=MARKUP)])
    made_run.append(folder / "node-a/requests.jsonl", made_run.requests(bench="two", text=MARKUP)[1:])
    written = writing.write([folder], folder)[0]["html"]
    browser.get(f"file://{shutil.move(written, tmp_path_factory.mktemp('alone'))}")
    return browser


def test_it_is_whole_by_itself(page):
    assert page.execute_script("return [...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert page.get_log("browser") == []


def test_text_from_models_and_logs_is_shown_as_text(page):
    assert page.title == "Trial big"
    assert page.find_elements(By.CSS_SELECTOR, "script, [onerror], a") == []
    assert [each.text for each in page.find_elements(By.TAG_NAME, "pre")].count(MARKUP) == 2
    assert MARKUP in [each.text for each in page.find_elements(By.TAG_NAME, "td")]
    assert MARKUP in page.find_element(By.TAG_NAME, "h2").text


def test_measured_estimated_and_published_figures_look_different(page):
    cells = (page.find_element(By.CSS_SELECTOR, f".{kind} td") for kind in ("measured", "estimated", "published"))
    assert len({cell.value_of_css_property("color") for cell in cells}) == 3


def test_an_earlier_benchmark_unfolds_and_nothing_overflows_a_phone(page):
    chart = page.find_element(By.CSS_SELECTOR, "details img")
    assert not page.execute_script("return arguments[0].checkVisibility()", chart)
    page.find_element(By.TAG_NAME, "summary").click()
    assert page.execute_script("return arguments[0].checkVisibility()", chart)
    page.set_window_size(420, 800)
    assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")
