"""The page, as Chromium shows it."""

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

import nbgraph as ng
from tests.graphs import S1, noise
from tests.runtime.page import functions
from tools.browser import chromium, missing, resize

pytestmark = pytest.mark.skipif(bool(missing()), reason=f"needs {' and '.join(missing())} on PATH")


class Tab:
    def __init__(self, browser, folder):
        self.browser, self.file = browser, folder / "plan.html"

    def open(self, text):
        self.file.write_text(text)
        self.browser.get(self.file.as_uri())

    def one(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent.toWellFormed())"
        return self.browser.execute_script(script, selector)

    def pointer(self, selector, x=0, y=0):
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(self.one(selector), x, y)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        resize(browser, 1100, 700)
        yield browser


@pytest.fixture
def tab(browser, tmp_path):
    """The log would have any error of the script, and any fetch that the page's policy has stopped."""
    yield Tab(browser, tmp_path)
    assert browser.get_log("browser") == []


def test_the_arena_is_drawn_to_scale_under_its_lower_bound(tab):
    tab.open(functions.products().to_html())
    floor, bound = tab.one(".floor").rect, tab.one("line.bound").rect
    first, second = (tab.one(f'.tile[data-tile="{at}"]').rect for at in range(2))
    assert (first["width"], second["width"]) == pytest.approx((floor["width"], floor["width"] * 2 / 3), abs=2)
    assert [first["height"], second["height"], abs(first["y"] - second["y"])] == pytest.approx(
        [floor["height"] / 2] * 3, abs=2
    )
    assert bound["y"] == pytest.approx(floor["y"], abs=2)
    assert tab.one("text.bound").text == "lower bound 512 B"
    assert not tab.one("th.time").is_displayed()


def test_pointing_at_a_buffer_shows_who_writes_and_reads_it(tab):
    tab.open(functions.products().to_html())
    tab.pointer('.tile[data-tile="0"]').perform()
    written, read = tab.one("#tip").text.split("read by")
    assert all(words in written for words in ("float32[8, 8]", "256 bytes", "step 0 matmul", "first = x @ x"))
    assert all(words in read for words in ("step 1 matmul+TANH+ADD", "step 2 matmul", "return second @ first"))
    assert (tab.texts("tr.writes b"), tab.texts("tr.reads b")) == (["0"], ["1", "2"])
    tab.pointer("h1").perform()
    assert not tab.one("#tip").is_displayed()
    assert tab.texts("tr.writes, tr.reads") == []


def test_pointing_at_a_step_shows_its_buffers(tab):
    tab.open(functions.products().to_html())
    tab.pointer('tr[data-row="1"] b').perform()
    for kind, tile in (("reads", 0), ("writes", 1)):
        assert tab.one(f".outline.{kind}").rect == pytest.approx(tab.one(f'.tile[data-tile="{tile}"]').rect, abs=2)


def test_a_profiled_function_has_times_to_sort_by(tab):
    def profiler(event):
        if isinstance(event, ng.events.StepFinished):
            event = ng.events.StepFinished(*list(vars(event).values())[:4], 0, [2_000, 500, 3_000_000][event.position])
        real(event)

    real = ng.plugins.Profiler()
    profiler._timings = real._timings
    function = functions.products(plugins=[profiler])
    for _ in range(2):
        function(noise(8, 8))
    tab.open(function.to_html())
    assert tab.one(".times").get_attribute("d").count("z") == 3
    tab.one("#order").click()
    assert (tab.texts("td b"), tab.texts("td.time")) == (["2", "0", "1"], ["3 ms", "2 \u00b5s", "500 ns"])


def test_a_thousand_steps_can_be_zoomed_into_narrowed_down_and_searched(tab):
    tab.open(functions.chain(1000).to_html())
    rows, tiles = len(tab.texts("tbody tr")), len(tab.texts(".tile"))
    assert (rows, tiles) == (1001, 999)
    assert tab.one("main").rect["y"] < 450  # the picture stays while the steps scroll

    tab.pointer(".floor", -10, 60).click_and_hold().move_by_offset(20, 30).release().perform()
    assert 0 < len(tab.texts(".tile")) < 50
    assert tab.texts(".name")
    tab.pointer(".tile").click().perform()
    assert 2 <= len(tab.texts("tbody tr")) == len(tab.texts("tr.writes, tr.reads")) < 12
    ActionChains(tab.browser).send_keys(Keys.ESCAPE).perform()
    assert (len(tab.texts("tbody tr")), len(tab.texts(".tile"))) == (rows, tiles)

    tab.one("#search").send_keys("RESULT add")
    assert (tab.texts("td b"), tab.one("#count").text) == (["1000"], "1 of 1,001 rows")


@pytest.mark.parametrize("function", [np.exp, lambda x: x])
def test_an_empty_arena_is_said_to_be_so(tab, function):
    compiled = ng.jit(function).compile(noise(8))
    tab.open(compiled.to_html())
    assert tab.one("#empty").is_displayed()
    assert not tab.one("#chart").is_displayed()
    assert len(tab.texts("tbody tr")) == len(compiled.sequence)


def test_stages_bodies_and_streams_are_shown(tab):
    function = functions.stages()
    tab.open(function.to_html())
    kinds = []
    for number in (1, 2):
        tab.one(f"#stages :nth-child({number})").click()
        kinds += tab.texts(".kind")
    assert kinds == [step.kind for step in function.sequence]
    tab.open(functions.loops().to_html())
    assert (len(tab.texts(".tile.body")), tab.texts(".remark")) == (2, ["3 turns"])
    tab.open(functions.streams().to_html())
    assert sorted(tab.texts("text.over")) == ["cpu", S1]


def test_names_stay_text(tab):
    name = functions.HOSTILE.replace("\ud800", "\ufffd")
    tab.open(functions.hostile().to_html())
    tab.pointer(".tile").perform()
    assert tab.texts("#tip b")[0] == name
    assert name in tab.texts("h1")[0]
    assert '</script><b id="bold">' in tab.texts("td .source")[0]
    assert tab.texts("img, #bold") == []


def test_two_in_a_notebook_do_not_clash(tab):
    shown = {"three_products": functions.products(), "settle": functions.loops()}
    tab.open("<h1>notebook</h1>" + "".join(function._repr_html_() for function in shown.values()))
    for at, name in enumerate(shown):
        tab.browser.switch_to.frame(at)
        assert tab.texts("h1") == [name]
        assert tab.texts(".tile")
        tab.browser.switch_to.default_content()
    assert (tab.texts("h1"), tab.texts(".tile, style")) == (["notebook"], [])
