"""The page in headless Chromium."""

import shutil
from dataclasses import replace

import duckdb
import msgspec
import pytest

import sqlfe
from sqlfe import demo
from sqlfe.features.records import Pair
from tests import servers
from tests.report import samples


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        servers.missing("Chromium is missing: it is not on PATH")
    servers.require_module("playwright", "Chromium's driver")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, and fails the test if the page logs an error or asks for any other file."""
    context, troubles = browser.new_context(offline=True), []

    def open_report(features, wh=None):
        features.report(tmp_path / "report.html", wh)
        page = context.new_page()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on(
            "request", lambda request: request.url.endswith("/report.html") or troubles.append(request.url)
        )
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_report
    context.close()
    assert not troubles


def shown(page, key="name"):
    return page.eval_on_selector_all("details:not([hidden])", f"rows => rows.map(row => row.dataset.{key})")


def test_the_page_has_the_scores_the_schema_and_every_feature(opened, churn, shop):
    page, holdout = opened(churn, shop), churn.findings.holdout
    scores = [f"{score:.3f}" for score in (holdout.without_features, holdout.with_features)]
    assert page.locator("#score strong").all_inner_texts() == scores
    assert page.locator("#curve .point").all_inner_texts() == [f"{score:.3f}" for _, score in holdout.curve]
    assert "started_at < cutoff" in page.locator(".box", has_text="sessions").inner_text()
    assert shown(page) == churn.summary()["name"].to_pylist()


def test_a_feature_opens_to_its_parts_and_to_sql_that_computes_it(opened, churn, shop, tmp_path):
    row, best = opened(churn).locator("details").first, churn.features[0]
    row.locator("summary").click()
    assert row.locator(".parts code").all_inner_texts() == [part.label for part in best.parts]
    row.locator("pre .keyword").first.wait_for()
    demo.build(tmp_path / "copy.duckdb").close()
    with duckdb.connect(tmp_path / "copy.duckdb") as connection:
        computed = (
            connection.sql(row.locator("pre").text_content()).order("as_of, customer_id").to_arrow_table()
        )
    assert computed[best.name].to_pylist() == pytest.approx(churn.transform(shop)[best.name].to_pylist())


def test_searching_filtering_and_sorting(opened, churn):
    page = opened(churn)
    page.fill("#search", "TICKETS.tone")
    assert (
        shown(page) == [name for name in churn.names if "tone" in churn.reads(name).get("tickets", ())] != []
    )
    page.fill("#search", "no such thing")
    assert page.is_visible("#nothing")
    page.fill("#search", "")
    page.select_option("#stage", "native")
    assert shown(page) == [column.name for column in churn.native]
    page.select_option("#stage", "")
    costs = sorted(churn.summary()["construction_cost"].to_pylist())
    for expected in (costs, costs[::-1]):
        page.click("[data-sort=cost]")
        assert list(map(float, shown(page, "cost"))) == expected


def test_hostile_names_and_values_stay_text(opened, hostile):
    features, wh = hostile
    pairs = (Pair(samples.SCRIPT, samples.CHILD, 0.1),)
    findings = msgspec.structs.replace(features.findings, interactions=pairs, notes=(samples.SCRIPT,))
    features = replace(features, findings=findings).rename({features.names[0]: samples.CHILD})
    page = opened(features, wh)
    page.evaluate("document.querySelectorAll('details').forEach(row => row.open = true)")
    page.locator("pre .keyword").first.wait_for()
    assert page.evaluate("window.harmed") is None
    assert (page.locator("script").count(), page.locator("img, u, s, h1 b, h1 i").count()) == (1, 0)
    assert page.inner_text("h1 code") == f"{samples.ROOT}.{samples.TARGET}"
    assert shown(page)[0] == samples.CHILD
    for section, text in {
        "#schema": samples.CHILD,
        "#features": "{{ 7*7 }}",
        "#suspected": "<u>copy",
        "#interactions": samples.SCRIPT,
        "#checks": "<s>list",
    }.items():
        assert text in page.text_content(section)


def test_in_a_notebook_the_page_works_inside_its_own_frame(browser, hostile):
    page = browser.new_page(offline=True)
    page.set_content(f"<h1>Notebook</h1>{hostile[0]._repr_html_()}")
    frame = page.frame_locator("iframe")
    frame.locator("#search").fill("no such thing")
    frame.locator("#nothing").wait_for()
    assert page.eval_on_selector_all("body *", "all => all.map(each => each.tagName)") == ["H1", "IFRAME"]


def test_it_follows_the_colour_scheme_and_fits_a_phone(opened, churn):
    page = opened(churn)
    background = "getComputedStyle(document.documentElement).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_predictor_shows_its_curve_and_importances(opened, shop):
    predictor = sqlfe.fit_predictor(shop, **demo.QUESTION, stages=[sqlfe.Aggregates(60)])
    page = opened(predictor.inputs)
    importances = predictor.importances()["importance"].to_pylist()
    assert page.locator("#importances .number").all_inner_texts() == [f"{share:.1%}" for share in importances]
    titles = [curve.title for curve in predictor.inputs.findings.model.curves]
    assert page.locator("#model figcaption").all_inner_texts() == titles != []


def test_a_search_that_found_nothing_says_so(opened, shop):
    features = sqlfe.discover(shop, table="products", target="price", stages=[], holdout=0)
    page = opened(features)
    assert page.inner_text("#score h2") == "No held-out score"
    assert shown(page) == ["category"]
