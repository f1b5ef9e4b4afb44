"""The page in Chromium, on a laptop's screen and a phone's."""

import io
import re

import browser
import numpy as np
import offices
import pandas as pd
import pytest
from PIL import Image
from served import MARKUP, SCENE, eventually, lanes, page, readings, running, twin

import luxfix
from luxfix.demodulation import Capture, Demodulator
from luxfix.live import Engine, Sampling, Source
from luxfix.live.web.dashboard import Dashboard
from luxfix.live.web.demo import STOREROOM
from luxfix.methods.equipment import Equipment
from luxfix.scene.floor_plan_files import read_floor_plan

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
_VISIBLE_TEXT = """
const element = document.querySelector(arguments[0]);
return element?.checkVisibility() && element.innerText;
"""
_SPY_ON_LABELS = """
const pens = CanvasRenderingContext2D.prototype;
pens.usualFillText ??= pens.fillText;
window.written = [];
pens.fillText = function (text, x, y) {
  const { clientWidth, clientHeight } = this.canvas;
  const right = x + this.measureText(text).width;
  written.push([text, x >= 0 && right <= clientWidth && y > 6 && y < clientHeight - 6, y]);
  this.usualFillText(text, x, y);
};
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

    def shows(self, selector, text, seconds=60):
        eventually(lambda: text in (self.driver.execute_script(_VISIBLE_TEXT, selector) or ""), seconds)

    def all(self, selector, of="textContent"):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each[arguments[1]])"
        return self.driver.execute_script(script, selector, of)

    def press(self, selector, twice=False):
        from selenium.webdriver import ActionChains

        eventually(lambda: self.find(selector).is_enabled() and self.find(selector).is_displayed())
        element = self.find(selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        ActionChains(self.driver).double_click(element).perform() if twice else element.click()

    def labels(self):
        """Each text of the next frames on a canvas, with whether it is wholly inside that."""
        return {text: inside for text, inside, _ in self.written()}

    def written(self):
        self.driver.execute_script(_SPY_ON_LABELS)
        return eventually(lambda: self.driver.execute_script("return window.written"))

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
        tab.shows("#receivers", "<b>cart")
        tab.shows("#signals .name", "<img s")
        assert tab.all(".receiver", "title") == [cart] and MARKUP in tab.all("#signals .name", "title")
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


def test_the_plan_is_dragged_and_follows_and_a_point_is_marked_and_corrected(tab, tmp_path):
    from selenium.webdriver import ActionChains, Keys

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

        tab.press("#record", twice=True)
        tab.shows("#marking", "Mark")
        tab.find("#marking summary").click()
        tab.find("[name=x]").send_keys("1.5")
        tab.find("[name=y]").send_keys("20\n")
        eventually(lambda: live.send(readings([(1.5, 2)])) or "1 point" in tab.find("#recording").text)
        tab.shows("#wild", "P1 (1.5, 20)")
        tab.shows("#plan-keys", "doubtful point")
        assert tab.labels()["P1: check it"]
        tab.find("#points td:nth-child(3) input").send_keys(Keys.END, Keys.BACKSPACE, Keys.ENTER)
        eventually(lambda: not tab.find("#wild").is_displayed())
        tab.find("#height").send_keys(Keys.ENTER)
        tab.press("#stop")
        assert live.until(lambda state: not state["recording"])["calibration"] is None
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


def test_a_source_that_has_ended_looks_nothing_like_a_live_one(tab, tmp_path):
    with page(tmp_path, twin()) as live:
        tab.open(live.server.link, browser.PHONE)
        for x in 1, 2, 3:
            live.send(readings([(x, 1), (x, 2), (x, 3)], receiver=list("abc")))
        tab.shows("#fleet-summary", "3 ok")
        tab.shows("#receivers", "Hz")
        live.pipe.close()
        tab.shows("#fleet-summary", "3 stale")
        assert "Hz" not in tab.find("#receivers").text and "Last seen" in tab.find("#receivers").text
        assert tab.where("--ok") is None and not tab.all("#signals [data-tone=good]")
        tab.shows("#history-span", "last seen")
        chart, age = (
            (lambda: tab.driver.execute_script("return document.all.history.toDataURL()")),
            "#history-span",
        )
        before, said = chart(), tab.all(age)
        eventually(lambda: tab.all(age) != said)
        assert chart() == before
        tab.driver.execute_script("scrollTo(0, 9999)")
        assert (
            tab.driver.execute_script(
                "return scrollY > 500 && document.all['source-state'].getBoundingClientRect().top"
            )
            > 0
        )
        assert tab.find("#source-state").text == "ended"
        tab.check()


def test_thirty_long_names_are_told_apart_and_their_faults_found(tab, tmp_path):
    names = [f"warehouse-north/aisle-{n // 10}/forklift-{n % 10:02}/light-sensor" for n in range(30)]
    table = readings(lanes()[::7][:30], receiver=names, clipped=False)
    with page(tmp_path, twin(), scene=SCENE) as live:
        live.send(table)
        tab.open(live.server.link, browser.PHONE)
        tab.shows("#fleet-summary", "30 ok")
        shown, tops = tab.all(".receiver .name"), tab.all(".receiver", "offsetTop")
        assert len(set(shown)) == 30 and "2" in shown[27] and "07" in shown[27]
        assert tab.all(".receiver .name", "scrollWidth") == tab.all(".receiver .name", "clientWidth")
        assert all(re.fullmatch(r"[\d.]+e-\d", value) for value in tab.all("#signals .value"))

        table.loc[[0, 25], "clipped"] = True
        live.send(table)
        tab.shows("#receiver-alarm", "2 of 30 to check")
        assert tab.all(".receiver", "offsetTop") == tops and tab.all(".receiver .name") == shown
        tab.press("#only-faults")
        eventually(lambda: tab.all(".receiver .name") == [shown[0], shown[25]])
        tab.find("#filter").send_keys("AISLE-2")
        eventually(lambda: tab.all(".receiver .name") == [shown[25]])

        live.send(table.assign(clipped=False))
        eventually(lambda: not tab.all(".receiver"))
        tab.shows("#stretches", "the detector was saturated")
        labels = tab.labels()
        assert "the detector was saturated" in labels and all(labels.values())
        assert {"lamp", "wall", "rack", "was not ok"} <= set(tab.find("#plan-keys").text.splitlines())
        tab.check()


def test_a_receiver_off_the_plan_is_shown(tab, tmp_path):
    lamp = {"name": "L2", "position": (1, 1, 2.9), "power_w": 1}
    closet = luxfix.Scene(room={"size": (2, 2, 3), "reflectance": 0, "bounces": 0}, lamps=[lamp])
    with page(tmp_path, twin(), scene=closet) as live:
        live.send(readings([(5, 4)]))
        tab.open(live.server.link)
        tab.shows("#receivers", "m off the plan")
        tab.shows("#plan-keys", "out of view")
        assert [inside for text, inside in tab.labels().items() if "m off the plan" in text] == [True]
        tab.check()


def test_a_lamps_name_at_the_edge_does_not_cover_it(tab, tmp_path):
    lamp = {"name": "south", "position": (1, 0.01, 2.9), "power_w": 1}
    closet = luxfix.Scene(room={"size": (2, 2, 3), "reflectance": 0, "bounces": 0}, lamps=[lamp])
    with page(tmp_path, scene=closet) as live:
        tab.open(live.server.link)
        tab.shows("#plan-keys", "wall")
        name_y = {text: y for text, _, y in tab.written()}["south"]
        assert name_y < tab.where("--lamp")[1] - 12


def fleet(table, carts):
    """Each cart drives the table's rows, from a start of its own."""
    each = (table.take(np.roll(table.index, -20 * cart)).assign(receiver=f"c{cart}") for cart in range(carts))
    return pd.concat(part.reset_index(drop=True) for part in each).sort_index(kind="stable")


def test_eight_carts_find_a_dead_lamp_and_a_shadow_is_never_green(tab, tmp_path):
    drive = readings(lanes())
    with page(tmp_path, twin()) as live:
        live.send(fleet(drive, 8)[: 8 * 60])
        tab.open(live.server.link, browser.PHONE)
        tab.shows("#signals .signal:nth-child(5) [data-tone=good]", "ok")
        live.send(drive[60:61].eval("L5 = 0.1 * L5").assign(receiver="c0"))
        tab.shows("#signals .signal:nth-child(5) [data-tone=warn]", "low now")
        assert not tab.find("#lamp-alarm").is_displayed()

        live.send(fleet(drive, 8)[8 * 61 : 8 * 160].assign(L5=0.0))
        tab.shows("#signals .signal:nth-child(5) [data-tone=bad]", "dead")
        tab.shows("#lamp-alarm", "1 lamp fault")
        tab.shows("#messages", "L5 is dead.")
        assert tab.labels()["L5: dead"]
        tab.check()


def test_a_lamp_that_dies_over_a_parked_receiver_is_seen_at_once(tab, tmp_path):
    parked = readings([(3, 2.6)] * 20)
    with page(tmp_path, twin()) as live:
        live.send(parked)
        tab.open(live.server.link, browser.PHONE)
        tab.shows("#receivers", "ok")
        assert not tab.find("#receiver-alarm").is_displayed()
        live.send(parked.assign(L5=0.0))
        tab.shows("#receivers", "little light from L5")
        tab.shows("#signals .signal:nth-child(5)", "−100%")
        assert tab.find("#receiver-alarm").is_displayed()
        tab.check()


def test_one_faulty_cart_is_named_and_the_lamp_is_not_blamed(tab, tmp_path):
    rows = fleet(readings(lanes()), 5)[: 5 * 90]
    with page(tmp_path, twin()) as live:
        live.send(rows.assign(L2=rows["L2"] * np.where(rows["receiver"] == "c3", 21, 1)))
        tab.open(live.server.link)
        tab.shows("#receiver-alarm", "1 of 5 to check")
        tab.press("#only-faults")
        tab.shows(".receiver", "unlike the fleet")
        assert re.search(r"^c3.*reads L2 at 2\d×", tab.find("#receivers").text, re.DOTALL)
        tab.press(".receiver")
        tab.shows("#signals .signal:nth-child(2) [data-tone=warn]", "odd here")
        assert not tab.find("#lamp-alarm").is_displayed()
        tab.check()


def test_on_shared_tones_only_the_dead_lamp_is_marked(tab, tmp_path):
    lamps = [
        {"name": f"L{n + 1}", "position": (1 + 2 * (n // 2), 1 + 2 * (n % 2), 2.9), "frequency_hz": tone}
        | {"power_w": 10, "half_power_deg": 45}
        for n, tone in enumerate(1000 + 100 * np.array([0, 1, 2, 3, 4, 5, 6, 7, 1, 0, 5, 2, 3, 4]))
    ]
    room = {"size": (14, 4, 3), "reflectance": 0, "bounces": 0}
    scene = luxfix.Scene(room=room, lamps=lamps, noise={"relative": 0.005})
    path = [(x, y) for way, y in ((1, 1.4), (-1, 2.6)) for x in np.arange(0.5, 13.5, 0.15)[::way]]
    with page(tmp_path, luxfix.fit(scene=scene)) as live:
        live.send(readings(path, scene.with_changes({"lamps.L10.power_w": 1e-6})))
        tab.open(live.server.link)
        tab.shows("#signals .signal:first-child", "L10 dead")
        labels = tab.labels()
        assert [text for text in labels if re.match(r"L\d+:", text)] == ["L10: dead"] and "L1" in labels
        tab.check()


def test_the_floor_plans_picture_lies_to_scale_under_the_dot(tab, tmp_path, monkeypatch):
    monkeypatch.setenv("LUXFIX_TOKEN", "a-token-of-the-user")
    picture = Image.new("RGB", (80, 60), "white")
    picture.paste("blue", (55, 15, 65, 25))  # a square metre about (5, 3)
    picture.save(tmp_path / "plan.png")
    with page(tmp_path, twin(), floor_plan=read_floor_plan(tmp_path / "plan.png", 0.1, (-1, -1))) as live:
        assert live.request("/floor-plan.png").status == 401
        live.send(readings([(5, 3)]))
        tab.open(live.server.link)
        tab.shows("#plan-keys", "floor plan")
        shot = np.asarray(Image.open(io.BytesIO(tab.find("#plan").screenshot_as_png)).convert("RGB"), int)
        rows, columns = np.nonzero(shot[..., 2] - shot[..., 1] > 90)
        middle = [(own.min() + own.max()) / 2 for own in (columns, rows)]
        assert tab.where("--ok") == pytest.approx(middle, abs=5)
        tab.check()


def test_the_first_screen_is_a_checklist(tab, tmp_path):
    table = readings([(3, 2.2)] * 30, clipped=False)[["L2", "L5", "L6", "clipped"]]
    with page(tmp_path, lamps=SCENE.lamp_table().with_lamps(["L2", "L5", "L6"])) as live:
        tab.open(live.server.link, browser.PHONE)
        tab.shows("#next-step", "Check that the receiver is on")
        assert tab.find("#checklist-card").rect["y"] < 100
        live.send(table.assign(L6=0, clipped=True))
        tab.shows("#next-step", "Lower the receiver's gain")
        live.send(table.assign(L6=0))
        tab.shows("#next-step", "Carry the receiver under L6.")
        assert tab.all("#check-each .badge") == ["L2 seen", "L5 seen", "L6 missing"]
        live.send(table)
        tab.shows("#next-step", "Press Record a drive")
        live.pipe.close()
        tab.shows("#check-readings", "stopped")
        assert not tab.all("#checklist-card [data-tone=good]")
        tab.check()


def test_an_update_takes_the_new_drive_alone_and_a_bad_model_replaces_nothing(tab, tmp_path):
    from selenium.webdriver import Keys
    from selenium.webdriver.support.select import Select

    drive = readings(lanes())
    dimmed = drive.eval("L2 = 0.7 * L2\nL5 = 0.7 * L5\nL7 = 0.7 * L7")
    with page(tmp_path, twin()) as live:
        live.record(drive)
        live.record(dimmed)
        tab.open(live.server.link)
        eventually(lambda: tab.all("#drives input", "checked") == [True, True, True, False])
        tab.press("#update", twice=True)
        tab.shows("#verdict", "not in use yet", 600)
        gains = re.findall(r"(L\d) gives (\d+)%", tab.find("#findings").text)
        assert {name: int(gain) for name, gain in gains} == pytest.approx(
            dict.fromkeys(["L2", "L5", "L7"], 70), abs=3
        )
        tab.shows("#model-name", "given.lfx")
        tab.press("#take")
        tab.shows("#model-name", "site-1.lfx")
        assert not tab.find("#update").is_enabled()
        live.send(dimmed[90:91])
        signals = live.state()["signals"]
        assert signals["expected"] == pytest.approx(signals["measured"], rel=0.05)

        live.record(dimmed[:62])
        tab.shows("#drives", "drive-3.csv")
        for older in 2, 3:
            tab.press(f"#drives tr:nth-child({older}) input")
        tab.find("#height").send_keys(Keys.CONTROL, "a", Keys.NULL, "2.85")
        live.until(lambda state: state["height"] == 2.85)
        tab.driver.refresh()
        eventually(lambda: tab.all("#drives input", "checked") == [True] * 2 + [False] * 4)
        tab.press("#fit", twice=True)
        tab.shows("#outcome", "Under Height")  # the light contradicts that one
        tab.find("#height").send_keys(Keys.CONTROL, "a", Keys.NULL, "1.3")
        live.until(lambda state: state["height"] == 1.3)
        tab.press("#fit")
        tab.shows("#verdict", "worse")
        assert "Height0.80 m⚠ 1.30 m" in tab.all("#figures .flagged")
        eventually(lambda: tab.where("--fresh"), 20)
        assert not re.search(r"--|luxfix |/tmp", " ".join(tab.all("#review-card")))
        tab.press("#leave")
        tab.shows("#outcome", "dropped")
        assert live.state()["models"] == ["site-1.lfx"] and "site-1.lfx" in tab.find("#model-name").text
        tab.find("#height").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE)
        live.until(lambda state: state["height"] is None)
        Select(tab.find("#models")).select_by_visible_text("given.lfx (at the start)")
        tab.shows("#model-name", "given.lfx")
        tab.check()


def test_an_installer_records_through_a_reload_calibrates_and_sees_the_dot(tab, tmp_path):
    drive = readings(lanes())
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "site-1.lfx").write_text("an older model")
    with page(tmp_path, lamps=SCENE.lamp_table()) as live:
        live.send(drive.head(1))
        tab.open(live.server.link, browser.PHONE)
        tab.shows("#receivers", "sending")
        tab.press("#record")
        tab.shows("#stop", "Stop")
        live.send(drive[:70])
        tab.shows("#advice", "L7, L8")
        tab.driver.refresh()
        tab.shows("#stop", "Stop")
        live.send(drive[70:])
        tab.shows("#drives", f"{len(drive)}")
        tab.find("#height").send_keys("0.8")
        tab.press("#fit")
        assert live.until(lambda state: state["calibration"] and state["calibration"]["state"] != "running")
        tab.shows("#verdict", "saved as site-2.lfx")
        tab.shows("#figures", "0.80 m")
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


def test_the_walls_that_a_fit_found_are_drawn_with_their_key(tab, tmp_path):
    with page(tmp_path, offices.locator()) as live:
        tab.open(live.server.link)
        tab.shows("#plan-keys", "glass")
        tab.shows("#plan-keys", "solid wall")
        (solid_x, solid_y), (glass_x, glass_y) = tab.where("--solid"), tab.where("--glass")
        assert glass_x - solid_x > 100 and glass_y == pytest.approx(solid_y, abs=20)
        tab.check()
