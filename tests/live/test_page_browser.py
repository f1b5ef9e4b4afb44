"""The page in Chromium, on a laptop's screen and a phone's."""

import browser
import numpy as np
import pytest
from served import MARKUP, SCENE, eventually, lanes, page, readings, running, twin

from luxfix.demodulation import Capture, Demodulator
from luxfix.live import Engine, Sampling, Source
from luxfix.live.web.dashboard import Dashboard
from luxfix.live.web.demo import STOREROOM
from luxfix.methods.equipment import Equipment

pytestmark = [pytest.mark.slow, pytest.mark.skipif(bool(browser.missing()), reason=f"{browser.missing()}")]

# The middle of the pixels that have exactly one of the theme's colours, or null if there are none.
_FIND_COLOUR = """
const canvas = document.getElementById("plan"), { width, height } = canvas;
const pen = new OffscreenCanvas(width, height).getContext("2d");
pen.fillStyle = getComputedStyle(canvas).getPropertyValue(arguments[0]);
pen.fillRect(0, 0, 1, 1);
pen.drawImage(canvas, 0, 0);
const pixels = new Uint32Array(pen.getImageData(0, 0, width, height).data.buffer);
const found = [...pixels.keys()].filter((index) => index && pixels[index] === pixels[0]);
const mean = (of) => found.reduce((sum, index) => sum + of(index), 0) / found.length;
return found.length ? [mean((index) => index % width), mean((index) => Math.floor(index / width))] : null;
"""


class Tab:
    def __init__(self, driver):
        self.driver = driver

    def open(self, link, size=browser.DESKTOP, dark=False):
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        browser.imitate(self.driver, size, dark)
        self.driver.get(link)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def shows(self, selector, text, seconds=120):
        eventually(lambda: text in self.find(selector).text, seconds)

    def where(self, colour):
        return self.driver.execute_script(_FIND_COLOUR, colour)

    def check(self):
        """Nothing failed, was blocked, came from elsewhere, or is wider than the screen."""
        assert self.driver.get_log("browser") == []
        run = self.driver.execute_script
        assert run("return performance.getEntriesByType('resource').every(e => e.name.startsWith(origin))")
        assert run("return document.documentElement.scrollWidth") in (browser.DESKTOP[0], browser.PHONE[0])


@pytest.fixture(scope="module")
def tab():
    with browser.chromium() as driver:
        yield Tab(driver)


@pytest.mark.parametrize(("size", "dark"), [(browser.DESKTOP, False), (browser.PHONE, True)])
def test_a_fleet_is_shown_with_its_names_as_text(tab, tmp_path, monkeypatch, size, dark):
    monkeypatch.setenv("LUXFIX_TOKEN", "a-token/of+the&user's")
    cart = "<b>cart</b><script>alert(2)</script>"
    with page(tmp_path, twin(), scene=SCENE) as live:
        tab.open(live.server.link, size, dark)
        tab.shows("#source-state", "waiting")
        live.send(readings([(1, 1)], receiver=cart))
        tab.shows("#receivers", cart)
        tab.shows("#signals", MARKUP)
        assert not tab.driver.find_elements("css selector", "main :is(img, b, script)")
        assert tab.find("html").get_attribute("class") == ("dark" if dark else "")
        south_west = tab.where("--ok")
        live.send(readings([(5, 4)], receiver=cart))
        north_east = eventually(lambda: (now := tab.where("--ok")) != south_west and now)
        across, down = np.subtract(north_east, south_west)
        assert across > 0 and -down / across == pytest.approx(3 / 4, abs=0.05)

        live.send(readings([(2, 2)]).mul(0).assign(receiver="dark"))
        tab.shows("#fleet-summary", "1 no fix, 1 ok")
        assert tab.find(".receiver:nth-child(2) .reason").text
        tab.find(".receiver:nth-child(2)").click()
        tab.shows("#signals-of", "dark")
        tab.check()
    tab.shows("#source-state", "offline")
    tab.shows("#fleet-summary", "2 stale")
    assert tab.where("--ok") is None


def test_the_plan_is_dragged_and_follows_and_a_point_is_marked(tab, tmp_path):
    from selenium.webdriver import ActionChains

    with page(tmp_path, twin()) as live:
        live.send(readings([(1, 1)]))
        tab.open(live.server.link)
        tab.shows("#receivers", "ok")
        plan, before = tab.find("#plan"), tab.where("--ok")
        ActionChains(tab.driver).click_and_hold(plan).move_by_offset(60, -30).release().perform()
        assert np.subtract(tab.where("--ok"), before) == pytest.approx([60, -30], abs=2)
        tab.find("#follow").click()
        middle = np.divide([plan.size["width"], plan.size["height"]], 2)
        eventually(lambda: np.abs(tab.where("--ok") - middle).max() < 20)
        tab.find("#zoom-all").click()
        assert tab.where("--ok") == pytest.approx(before, abs=2)

        tab.find("#record").click()
        tab.shows("#marking", "Mark")
        tab.find("#marking summary").click()
        tab.find("[name=x]").send_keys("1.5")
        tab.find("[name=y]").send_keys("2\n")
        eventually(lambda: live.send(readings([(1.5, 2)])) or "1 point" in tab.find("#recording").text)
        tab.check()
    assert ",1.5,2," in (tmp_path / "out" / "drive-1.csv").read_text()


def test_a_stalled_receiver_is_no_longer_drawn_as_a_fix(tab, tmp_path):
    with page(tmp_path, twin(), stall_s=0.2) as live:
        live.send(readings([(1, 1)]))
        tab.open(live.server.link)
        tab.shows("#receivers", "Last seen")
        tab.shows("#receivers", "stale")
        assert tab.where("--ok") is None and tab.where("--lamp")
        tab.check()


def test_an_installer_records_through_a_reload_calibrates_and_sees_the_dot(tab, tmp_path):
    drive = readings(lanes())
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "site-1.lfx").write_text("an older model")
    with page(tmp_path, lamps=SCENE.lamp_table()) as live:
        live.send(drive.head(1))
        tab.open(live.server.link, browser.PHONE)
        tab.shows("#receivers", "sending")
        tab.find("#record").click()
        tab.shows("#record", "Stop")
        live.send(drive[:70])
        tab.shows("#advice", "L7, L8")
        tab.driver.refresh()
        tab.shows("#record", "Stop")
        live.send(drive[70:])
        tab.shows("#drives", f"{len(drive)} rows")
        tab.find("#height").send_keys("0.8")
        tab.find("#fit").click()
        tab.shows("#outcome", ".", 600)
        assert "saved as site-2.lfx" in tab.find("#outcome").text
        tab.shows("#findings", MARKUP)
        live.send(readings([(3, 3)]))
        tab.shows("#receivers", "±")
        assert live.state()["receivers"][0]["position"] == pytest.approx([3, 3], abs=0.1)
        assert tab.where("--ok") or tab.where("--warn")
        tab.check()
    assert (tmp_path / "out" / "site-1.lfx").read_text() == "an older model"


def test_clipped_samples_are_flagged_beside_their_spectrum(tab, tmp_path):
    lamps = STOREROOM.lamp_table()
    wave = 2048 + 3000 * np.sin(2 * np.pi * lamps.frequencies_hz[0] * np.arange(8000) / 8000)
    sampling = Sampling(lambda rate: Demodulator(lamps, rate, 0.1, 0.1, adc_range=(0, 4095)))
    engine = Engine(Source(Capture(wave.clip(0, 4095), 8000), sampling=sampling, loop=True))
    dashboard = Dashboard(engine, Equipment.read(lamps, None, None), tmp_path)
    dashboard.start()
    with running(dashboard) as server:
        tab.open(server.link)
        tab.shows("#samples", "0 to 4095")
        assert tab.find("#clipping").text == "clipping"
        tab.shows("#messages", "clip")
        tab.check()
