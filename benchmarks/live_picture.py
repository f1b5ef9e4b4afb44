"""Takes the manual's picture of the live page: the demo in Chromium, once its dim lamp has been found."""

import io
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import browser
from PIL import Image

from luxfix.live.web.demo import Demo
from luxfix.live.web.serving import open_server

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "live.png"
SCREEN = (1280, 720)


def is_ready(state):
    """Whether a lamp is dim, and the cart is on its way past it, where the signals show that best."""
    x, y = next((receiver.get("position", (0, 0)) for receiver in state["receivers"]), (0, 0))
    return any(lamp["state"] == "dim" for lamp in state["health"]) and 3.5 < x < 4.3 and y > 4.8


def main():
    with TemporaryDirectory() as folder, Demo(Path(folder)) as demo, open_server("127.0.0.1", 0) as server:
        serving = threading.Thread(target=server.run, args=(demo.dashboard,), daemon=True)
        serving.start()
        demo.start()
        while not demo.dashboard.engine.locator:
            time.sleep(1)
        with browser.chromium() as driver:
            browser.imitate(driver, SCREEN)
            driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
            driver.get(server.link)
            time.sleep(30)  # for the chart of signals to fill
            while not is_ready(demo.dashboard.state()):
                time.sleep(0.05)
            picture = Image.open(io.BytesIO(driver.get_screenshot_as_png()))
        server.stop()
        serving.join()
    picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
