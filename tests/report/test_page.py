"""The page in headless Chromium."""

import shlex
import shutil
from dataclasses import replace

import duckdb
import msgspec
import pyarrow as pa
import pytest

import sqlfe
from sqlfe import cli, demo
from sqlfe.features.records import Holdout, Pair, SelectionPoint
from sqlfe.formula.context import Context
from sqlfe.remarks import Remark
from tests import servers
from tests.formulas import close_to, feature_set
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

    def open_report(features, wh=None, drift=None):
        features.report(tmp_path / "report.html", wh, drift=drift)
        page = context.new_page()
        page.set_default_timeout(20_000)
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
    return page.eval_on_selector_all(
        "#features > :not([hidden])", f"rows => rows.map(row => row.dataset.{key})"
    )


def with_findings(features, **changes):
    return replace(features, findings=msgspec.structs.replace(features.findings, **changes))


def values_of(sql):
    with duckdb.connect() as fresh:
        return fresh.sql(sql).order("as_of, customer_id").to_arrow_table()


def test_the_counts_scores_and_time_rules_are_the_feature_set_s(opened, churn, shop):
    page, holdout = opened(churn, shop), churn.findings.holdout
    scores = [f"{score:.3f}" for score in (holdout.without_features, holdout.with_features)]
    assert page.locator("#score strong").all_inner_texts() == scores
    assert page.inner_text("#ranking h2").strip() == f"{len(churn)} features and 1 own column"
    assert shown(page) == churn.summary()["name"].to_pylist()
    readers = sum("sessions" in churn.reads(name) for name in churn.names)
    rule = page.locator("#schema dt", has_text=f"sessions read by {readers} feature").locator("+ dd")
    assert rule.inner_text() == "started_at < cutoff"
    bases = churn.summary()["basis"].to_pylist()[: len(churn)]
    assert page.locator(".words .pill").all_text_contents() == bases


def test_it_opens_with_how_many_to_keep_and_what_was_left_out(opened, churn):
    steps = [
        SelectionPoint(0, 0),
        SelectionPoint(1, 0.1, 0.02),
        SelectionPoint(3, 0.19, 0.02),
        SelectionPoint(6, 0.2, clear=False),
        SelectionPoint(len(churn), 0.17, 0.01),
    ]
    holdout = Holdout("auc", "time", 400, 0.5, 0.8, interval=(0.75, 0.85), dated_only=0.71)
    leak = Remark("customers.life value", "is a total", "trust=['customers.life value']")
    features = with_findings(churn, selection=tuple(steps), holdout=holdout, suspected=(leak,))
    page, keep = opened(features), features.findings.enough
    assert page.locator("main section").evaluate_all("all => all.map(each => each.id)")[:2] == [
        "verdict",
        "suspected",
    ]
    assert page.inner_text("#verdict h2") == f"Keep the first {keep} of {len(churn)} features"
    assert page.locator("#curve .marked").all_inner_texts() == ["19.0%", "3"]
    assert page.locator("#score b").all_inner_texts() == ["0.750", "0.850", "0.710"]
    assert page.locator("#suspected .line").all_inner_texts() == [
        "--trust 'customers.life value'",
        leak.remedy,
    ]
    assert page.text_content("#export .command pre").endswith(f" --best {keep}")


def test_a_feature_opens_to_its_parts_and_to_sql_that_reads_the_files(opened, churn, lake):
    row, best = opened(churn, lake).locator("details").first, churn.features[0]
    row.locator("summary").click()
    assert row.locator(".parts .label").count() == len(best.parts) > 1
    row.locator("pre .keyword").first.wait_for()
    expected = churn.keep(best.name).transform(lake)[best.name].to_pylist()
    assert values_of(row.locator("pre").text_content())[best.name].to_pylist() == close_to(expected)


def test_chosen_features_give_a_command_python_and_sql_for_just_those(
    opened, churn, lake, tmp_path, monkeypatch, capsys
):
    features = churn.rename({churn.names[4]: "it's $odd, too"})
    names = [features.names[position] for position in (1, 4, -1)]
    page = opened(features, lake)
    page.click("#none")
    assert page.is_visible("#no-choice")
    page.click("[data-sort=name]")
    for name in names:
        page.get_by_label(f"Choose {name}", exact=True).check()
    command, python, sql = page.locator("#export pre").all_text_contents()
    monkeypatch.chdir(tmp_path)
    features.save("features.json")
    assert cli.run(shlex.split(command)[1:]) == 0
    exported = capsys.readouterr().out
    exec(python, {"features": features, "wh": lake})
    expected = features.keep(names).transform(lake)
    for query in (sql, exported, capsys.readouterr().out):
        result = values_of(query)
        assert result.column_names == expected.column_names
        assert [result[n].to_pylist() for n in names] == [close_to(expected[n].to_pylist()) for n in names]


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


def test_a_search_or_sort_shows_the_top_of_the_list_and_back_undoes_it(opened, churn):
    page = opened(churn)
    top = "Math.round(document.getElementById('ranking').getBoundingClientRect().top)"
    for act in (lambda: page.click("[data-sort=level]"), lambda: page.fill("#search", "orders")):
        page.locator("#features > li").last.scroll_into_view_if_needed()
        assert page.evaluate(top) < 0
        act()
        assert page.evaluate(top) >= 0
    orders = shown(page)
    page.fill("#search", "tick")
    assert shown(page) != orders
    page.go_back()
    page.wait_for_function("() => document.getElementById('search').value === 'orders'")
    assert shown(page) == orders
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#search"), shown(page)) == ("orders", orders)


def test_the_keyboard_reaches_the_terms_and_follows_the_navigation(opened, churn):
    page = opened(churn)
    page.press("nav a[href='#ranking']", "Enter")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "search"
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    explained = page.locator("#glossary dt:visible").all_inner_texts()
    assert {"Strength", "Complexity", "dated", "assumed", "summary", "own column"} <= set(explained)


def test_hostile_names_and_values_stay_text(opened, hostile):
    features, wh = hostile
    pairs = (Pair(samples.SCRIPT, samples.CHILD, 0.1),)
    features = with_findings(features, interactions=pairs, notes=(samples.SCRIPT,))
    features = features.rename({features.names[0]: samples.CHILD})
    page = opened(features, wh)
    page.evaluate("document.querySelectorAll('details').forEach(row => row.open = true)")
    page.locator("details pre .keyword").first.wait_for()
    assert page.evaluate("window.harmed") is None
    assert (page.locator("script:not([type])").count(), page.locator("img, u, s, h1 b, h1 i").count()) == (
        1,
        0,
    )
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
    frame, steps = page.frame_locator("iframe"), page.evaluate("history.length")
    frame.locator("#search").fill("no such thing")
    frame.locator("#nothing").wait_for()
    frame.locator("nav a[href='#export']").click()
    assert frame.locator("#export:focus .sql pre").text_content().startswith("WITH")
    assert page.evaluate("history.length") == steps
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
    page.evaluate("document.querySelectorAll('details').forEach(row => row.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    boxes = page.eval_on_selector_all(
        ".label, .words > :last-child, #schema dt, #schema dd",
        "all => all.map(each => [each.clientWidth, each.scrollWidth])",
    )
    assert boxes and all(100 <= width == needed for width, needed in boxes)


def test_a_predictor_shows_its_curve_and_importances(opened, shop):
    predictor = sqlfe.fit_predictor(shop, **demo.QUESTION, stages=[sqlfe.Aggregates(60)])
    page = opened(predictor.inputs)
    importances = predictor.importances()["importance"].to_pylist()
    assert page.locator("#importances .number").all_inner_texts() == [f"{share:.1%}" for share in importances]
    titles = [curve.title for curve in predictor.inputs.findings.model.curves]
    assert page.locator("#model figcaption").all_inner_texts() == titles != []


def test_a_search_that_found_nothing_gives_the_reason_first(opened, shop):
    features = sqlfe.discover(shop, table="products", target="product_id % 2", stages=[sqlfe.Aggregates(5)])
    page = opened(features)
    first = page.locator("main section").first
    assert first.locator("h2").inner_text() == "No feature was found"
    assert "formulas tried" in first.inner_text()
    assert page.locator("#score, #export").count() == 0


def test_hand_written_features_without_a_target_show_their_drift(opened, shop):
    features = feature_set(
        Context(shop.schema, "labels", "as_of"), ["Count(customers.orders)", "customers.plan"]
    )
    drift = {
        "name": features.names,
        "shift": [0.4, 0.02],
        "null_share_then": [0, 0.1],
        "null_share_now": [0, 0.3],
    }
    page = opened(features, shop, pa.table(drift))
    assert (page.inner_text("h1"), page.inner_text("#verdict h2")) == ("Features for labels", "2 features")
    assert "1 feature has drifted" in page.inner_text("#verdict")
    assert page.locator(".words .pill").all_inner_texts() == ["dated", "drift 0.40", "assumed", "drift 0.02"]
    assert page.locator("#score, [data-sort=level]").count() == 0
