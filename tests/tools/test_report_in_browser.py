"""scripts/checks/report.sh installs Chromium and runs this."""

import os

import onnx
import pytest
from support.onnx_graphs import GraphBuilder
from support.tool_models import HOSTILE_NAMES, hostile_names, small_classifier

import tidl_ep

pytestmark = pytest.mark.skipif("TIDL_TEST_BROWSER" not in os.environ, reason="scripts/checks/report.sh runs this")

CSS = "css selector"


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "disable-background-networking",
        "window-size=1400,900",
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(os.environ["TIDL_TEST_BROWSER"])) as driver:
        yield driver


@pytest.fixture
def visit(browser, tmp_path):
    def visit(command, g, model):
        path, folder, frames = tmp_path / "m.onnx", tmp_path / "art", g.frames(2)
        onnx.save(model, path)
        if command == "check":
            result = tidl_ep.check(path)
        else:
            tidl_ep.compile(path, frames, folder)
            result = (
                tidl_ep.inspect(folder) if command == "inspect" else tidl_ep.compare(path, folder, frames, advise=False)
            )
        tidl_ep.write_report(result, tmp_path / "report.html", HOSTILE_NAMES[0])
        browser.get((tmp_path / "report.html").as_uri())
        return result

    yield visit
    assert browser.get_log("browser") == []  # no script error, and nothing that the page's own policy had to block
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def is_in_view(browser, selector):
    script = """const e = document.querySelector(arguments[0]), r = e.getBoundingClientRect();
        return e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2))"""
    return browser.execute_script(script, selector)


def test_a_cpu_node_is_grey_and_tells_why_on_hover(browser, visit):
    from selenium.webdriver import ActionChains

    nodes = visit("check", *small_classifier()).nodes
    fills = [rect.get_attribute("fill") for rect in browser.find_elements(CSS, "[data-box] rect")]
    assert len(set(fills)) == len(set(zip(fills, (node.subgraph for node in nodes), strict=True))) == 3
    index = [node.subgraph for node in nodes].index(None)
    box = browser.find_element(CSS, f'[data-box="{index}"]')
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", box)
    ActionChains(browser).move_to_element(box).perform()
    assert nodes[index].reason in browser.find_element(CSS, "#details").text


def test_the_table_sorts_and_leads_to_the_graph(browser, visit):
    layers = visit("compare", *small_classifier()).layers
    assert len(texts(browser, "#chart g")) == len(texts(browser, ".histogram")) == len(layers)
    browser.find_element("xpath", "//button[.='Own dB']").click()
    first = browser.find_element(CSS, "section:last-child tbody td")
    assert first.text == min(layers, key=lambda layer: round(layer.own_db, 1)).tensor
    first.click()
    assert first.text in texts(browser, "[data-box].chosen title")[0] and is_in_view(browser, "[data-box].chosen")


@pytest.mark.parametrize("command", ["check", "compare", "inspect"])
def test_names_stay_text(command, browser, visit):
    visit(command, *hostile_names())
    for box in browser.find_elements(CSS, "[data-box]"):
        box.click()
    assert browser.execute_script("return [window.hacked, document.images.length, document.scripts.length]") == [
        None,
        0,
        2,
    ]
    for selector in ("td", "[data-box] title"):
        assert all(name in "".join(texts(browser, selector)) for name in HOSTILE_NAMES[:3])
    assert browser.execute_script("const m = document.querySelector('main'); return m.scrollWidth <= m.clientWidth")


def test_a_node_among_a_thousand_is_found(browser, visit):
    g = GraphBuilder()
    x = g.input([1, 4, 4, 4])
    for block in range(250):
        y = g.op("Tanh", g.conv(x, 4, 4, 1), name=f"block{block}.tanh")
        x = g.op("Add", x, g.conv(y, 4, 4, 1))
    visit("check", g, g.model(x))
    assert len(texts(browser, "[data-box]")) == 1000
    browser.find_element(CSS, "#search").send_keys("block217.t\n")
    assert texts(browser, "tbody tr:not([hidden]) td:first-child") == ["block217.tanh"]
    assert is_in_view(browser, "[data-box].chosen")
    browser.find_element(CSS, "[aria-label='Zoom out']").click()
    assert is_in_view(browser, "[data-box].chosen")
