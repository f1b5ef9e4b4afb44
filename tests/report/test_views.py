"""What results show of themselves: at a prompt, in a notebook, on paper and on a phone."""

import html
import os
import re
import shutil
import subprocess
from io import BytesIO
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import luxfix
from luxfix.channel import random_poses
from luxfix.report import plan_charts, plan_words
from luxfix.report.accuracy import comparison_report
from luxfix.report.error_charts import error_cdf
from luxfix.report.floor_maps import power_chart
from luxfix.report.names import ACCURACY_CHARTS, PLAN_CHARTS

ROOM = """
[room]
size = [4, 3, 2.5]
reflectance = 0
bounces = 0
[receiver]
heights = [0.5]
[noise]
bandwidth_hz = 1e7
"""
PLACES = [(0.6, 0.5), (3.1, 0.9), (1.0, 2.4), (3.6, 2.6)]


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    path = tmp_path_factory.mktemp("views") / "room.toml"
    lamps = (f'[[lamps]]\nname = "L{x}"\nposition = [{x}, {y}, 2.5]\npower_w = 5\n' for x, y in PLACES)
    path.write_text(ROOM + "".join(lamps))
    return path


@pytest.fixture(scope="module")
def plan(room):
    return luxfix.plan(str(room))


@pytest.fixture(scope="module")
def comparison(room):
    survey = luxfix.simulate(room, random_poses(room, 400, seed=0)[0], seed=0)
    return luxfix.compare(survey, scene=room, methods="knn,wknn", repeats=2)


@pytest.mark.slow
def test_results_are_short_at_a_prompt_and_in_a_notebook(comparison, plan):
    evaluation = luxfix.evaluate(comparison.results[0].locator, comparison.survey)
    for result in (comparison, plan, evaluation, evaluation.fixes, comparison.survey):
        assert len(repr(result).splitlines()) < 25
        assert 2 < result._repr_html_().count("<tr") < 25
        assert result.plot()._repr_png_().startswith(b"\x89PNG")
    assert len(repr(comparison.results)) < 200


@pytest.mark.slow
def test_every_chart_fits_a_journals_column(comparison, plan):
    for figure in [*map(comparison.plot, ACCURACY_CHARTS), *map(plan.plot, PLAN_CHARTS)]:
        figure.savefig(file := BytesIO(), format="pdf")
        drawn = figure.get_tightbbox()
        assert figure.get_figwidth() == 3.5 and drawn.x0 > -0.02 and drawn.x1 < 3.52
        assert figure.axes[0].get_ylabel() and b"/Type3" not in file.getvalue()
    with pytest.raises(luxfix.InputError, match="Did you mean 'error-map'"):
        comparison.plot("errormap")
    own = Figure(figsize=(7, 1))
    assert comparison.plot(figure=own) is own and own.get_figwidth() == 7


def test_charts_read_in_grey(comparison):
    first, second = comparison.plot().axes[0].lines
    assert first.get_marker() != second.get_marker() and first.get_linestyle() != second.get_linestyle()
    greys = np.array([to_rgb(shade) for shade in plan_charts._SHADES]) @ (0.299, 0.587, 0.114)
    assert (np.diff(greys) < -0.04).all()


def test_a_legend_of_long_names_stays_inside_its_figure():
    chart = error_cdf({f"a method with rather a long name, {n}": np.ones(3) for n in range(6)})
    for width_in in (3.5, 10):
        (figure := chart.drawn(width_in)).draw_without_rendering()
        drawn = figure.get_tightbbox()
        assert drawn.x0 > -0.02 and drawn.x1 < width_in + 0.02


@pytest.mark.parametrize("dbm", [(-63.7, -48.3), (-21.0, -20.9), (-110, 3)])
def test_a_map_shows_people_and_the_whole_label_of_its_colour_bar(dbm):
    scene = luxfix.preset("office").with_changes({"people": [{"position": (3, 2)}]})
    tiles = SimpleNamespace(scene=scene, points=np.array([[1, 2, 0.8], [5, 2, 0.8]]), cells=(2, 1))
    (figure := power_chart(tiles, 1e-3 * 10 ** (np.array(dbm) / 10)).drawn()).draw_without_rendering()
    assert figure.axes[1].yaxis.label.get_window_extent().x1 <= figure.bbox.x1
    assert [(*shape.center, shape.radius) for shape in figure.axes[0].findobj(Circle)] == [(3, 2, 0.2)]


def test_the_power_map_is_in_dbm(plan):
    numbers = plan_charts.power_chart(plan).numbers
    squares = sum(((numbers.x - x) ** 2 + (numbers.y - y) ** 2 + 4) ** -2 for x, y in PLACES)
    milliwatts = 1000 * 5 / np.pi * 1e-4 * 4 * squares  # P A h² / (π d⁴), 2 m below lamps of order 1
    assert numbers.power_dbm.to_numpy() == pytest.approx(10 * np.log10(milliwatts), abs=0.01)


def test_the_plan_names_its_noise_as_people_do(plan):
    told = " ".join(plan_words.assumptions(plan))
    assert "10 MHz, no daylight, and perfectly steady lamps" in told


def test_planning_takes_paths_and_names_a_missing_one(room):
    assert len(luxfix.propose_stops(room, 5).plot().axes[0].texts) >= 5
    for function, more in ((luxfix.plan, ()), (luxfix.propose_layout, (4,)), (luxfix.propose_stops, (5,))):
        with pytest.raises(luxfix.InputError, match=r"absent\.toml"):
            function("absent.toml", *more)


@pytest.mark.skipif(not shutil.which("chromium"), reason="the page is laid out by Chromium")
def test_a_phone_shows_every_number_and_a_chart_drawn_for_it(comparison, tmp_path):
    page = html.escape(comparison_report(comparison).html())
    measure = """
        const page = this.contentDocument, images = [...page.images];
        const ends = [...page.querySelectorAll('td, img')].map(part => part.getBoundingClientRect().right);
        document.title = [Math.max(...ends), ...images.map(image => image.width / image.naturalWidth)]"""
    frame = tmp_path / "phone.html"
    frame.write_text(
        f'<iframe width="360" height="9000" onload="{measure}" srcdoc="{page}"></iframe>', "utf-8"
    )
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    options = [
        "--headless",
        "--no-first-run",
        f"--user-data-dir={tmp_path}",
        *(f"--disable-{x}" for x in quiet),
    ]
    options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        ["chromium", *options, "--dump-dom", frame.as_uri()], capture_output=True, timeout=120
    )
    right, *scales = map(float, re.search(rb"<title>([\d.,]+)</title>", shown.stdout)[1].split(b","))
    assert right <= 360 and len(scales) == 3 and min(scales) > 0.9
