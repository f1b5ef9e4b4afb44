"""The guides and the README, run as written by a user whose room is simulated."""

import io
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.channel import random_poses, solve
from luxfix.demodulation import propose_plan
from luxfix.kernel_cache import KernelCache
from luxfix.rehearsal.routes import tour
from luxfix.rehearsal.wheels import odometry

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("bash"), reason="the guides are written for a POSIX shell"),
]

ROOT = Path(__file__).resolve().parents[1]
OFFICE = luxfix.preset("office")
NAMES = list(OFFICE.lamp_names)
RATE_HZ = 4000


@pytest.fixture(autouse=True)
def nothing_compiles(monkeypatch):
    """`make` runs these tests first after `luxfix compile`, which must have left no kernel for a guide."""
    kernels = []
    monkeypatch.setattr(KernelCache, "save_overload", lambda cache, *_: kernels.append(cache._function))
    yield
    assert not kernels


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def shell(script):
    """What a script prints, with the luxfix under test first on the path."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    assert "Warning" not in done.stdout + done.stderr and "Compiling for" not in done.stderr
    return done.stdout


def python(page):
    """The names that a page's Python leaves behind."""
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    return names


def commands(script, run):
    """What plain luxfix commands print. They need no shell, and in this process each saves its imports."""
    outcomes = [run(*shlex.split(line, comments=True)[1:]) for line in script.splitlines()]
    for outcome in outcomes:
        assert outcome.code == 0 and "Warning" not in outcome.out + outcome.err, outcome
    return "".join(outcome.out for outcome in outcomes)


class Guide:
    """A page's shell blocks, to be run one by one, with the user's own work between them."""

    def __init__(self, page, run):
        self.left, self.run = blocks(page, "sh"), run

    def skip(self, expected):
        script = self.left.pop(0)
        assert expected in script
        return script

    def step(self, expected):
        script = self.skip(expected)
        plain = re.fullmatch(r"(luxfix [\w .,=-]+\n)+", script)
        return commands(script, self.run) if plain else shell(script)


def write_lamps(**columns):
    """The lamp table, as a tape measure gives it."""
    taped = OFFICE.lamp_table().positions + np.random.default_rng(0).normal(0, 0.04, (len(NAMES), 3))
    table = pd.DataFrame(taped.round(2), columns=list("xyz"), index=pd.Index(NAMES, name="name"))
    table.assign(**columns).to_csv("lamps.csv")


def measure(positions, seed):
    """A table of noisy readings in microwatts."""
    table = luxfix.simulate(OFFICE, positions, seed=seed).to_frame()
    table[NAMES] *= 1e6
    return table


def write_drive(length_m):
    """A cart's log: the light and the odometry, and no position."""
    points = tour(OFFICE, np.random.default_rng(0), length_m, 0.2)
    light = measure(np.column_stack([points, np.full(len(points), 0.8)]), seed=3)[NAMES]
    light.join(odometry(points, np.random.default_rng(0))).to_csv("drive.csv", index=False)


def somewhere(count, seed):
    return random_poses(OFFICE, count, seed=seed)[0]


def median_error(fixes, truth):
    assert len(fixes) == len(truth)
    errors = np.linalg.norm(np.asarray(fixes)[:, :2] - truth[:, :2], axis=1)
    return np.median(np.nan_to_num(errors, nan=np.inf))


def check_fixes_and_report(truth):
    fixes = pd.read_csv("fixes.csv")
    errors = np.hypot(fixes.x - truth[:, 0], fixes.y - truth[:, 1])
    assert median_error(fixes[["x", "y"]], truth) < 0.06
    assert (fixes.status == "ok").mean() > 0.8
    assert (errors <= fixes.radius95).mean() >= 0.95
    assert "median" in Path("site.html").read_text(encoding="utf-8")


def printed_median_m(printed):
    return float(re.search(r"^ *median\D*([\d.]+)", printed, re.MULTILINE)[1]) / 100


def test_readme(run):
    truth = somewhere(200, seed=1)
    write_lamps()
    write_drive(60)
    measure(somewhere(100, seed=4), seed=5).to_csv("test.csv", index=False)
    measure(truth, seed=6)[NAMES].to_csv("readings.csv", index=False)

    lines = "".join(blocks("README.md", "sh")).splitlines()
    on_tables = [line for line in lines if re.match("luxfix (fit|locate|evaluate) ", line)]
    printed = commands("\n".join(on_tables), run)
    check_fixes_and_report(truth)
    assert 0.005 < printed_median_m(printed) < 0.06
    by_command = pd.read_csv("fixes.csv")[["x", "y"]]
    assert python("README.md")["fixes"].positions[:, :2] == pytest.approx(by_command, abs=1e-4, nan_ok=True)


def test_tutorial(run, capsys):
    page = "docs/tutorial.md"
    guide = Guide(page, run)
    guide.skip("pip install")
    guide.step("luxfix simulate")
    Path("lamps.csv").write_text(*blocks(page, "csv"))
    guide.step("luxfix fit")
    guide.step("luxfix locate")
    printed = guide.step("luxfix evaluate")
    fixes, truth = pd.read_csv("fixes.csv"), pd.read_csv("test.csv")
    # The figures that the page quotes.
    assert printed_median_m(printed) == pytest.approx(0.03, abs=0.01)
    assert fixes.radius95.median() == pytest.approx(0.13, abs=0.03)
    assert (np.hypot(fixes.x - truth.x, fixes.y - truth.y) <= fixes.radius95).mean() >= 0.95

    python(page)
    assert capsys.readouterr().out.split() == blocks(page, "text")[0].split()
    assert Path("report.html").exists() and Path("errors.png").exists()
    guide.skip("luxfix demo --live")  # it never ends, and has tests of its own
    assert not guide.left


def test_drive_guide(run):
    guide, truth = Guide("docs/drive.md", run), somewhere(200, seed=1)
    write_lamps()
    write_drive(70)  # with odometry alone, a shorter one draws a warning of a weak map
    measure(truth, seed=6)[NAMES].to_csv("readings.csv", index=False)
    assert "The map may be off by" in guide.step("--lamps lamps.csv")
    assert median_error(pd.read_csv("fixes.csv")[["x", "y"]], truth) < 0.08 and Path("map.html").exists()
    assert python("docs/drive.md")["figure"].axes
    assert "The frame is set by L1" in guide.step("--anchor")
    assert median_error(luxfix.load("site.lfx").locate(pd.read_csv("readings.csv")).positions, truth) < 0.1
    assert not guide.left


def test_survey_guide(run):
    guide = Guide("docs/survey.md", run)
    write_lamps()
    guide.step("luxfix stops")
    sheet = pd.read_csv("survey.csv")
    assert len(sheet) == 16 and (sheet.z == 0.8).all() and sheet[NAMES].isna().all(axis=None)
    assert Path("stops.html").stat().st_size

    sheet = sheet[OFFICE.is_free(sheet[["x", "y", "z"]].to_numpy())].reset_index(drop=True)
    sheet[NAMES] = measure(sheet[["x", "y", "z"]].to_numpy(), seed=1)[NAMES]
    sheet.to_csv("survey.csv", index=False)
    printed = guide.step("luxfix fit")
    found = np.array(re.findall(r"^L\d +(\S+) +(\S+)", printed, re.MULTILINE), float)
    assert median_error(found, OFFICE.lamp_table().positions) < 0.1

    truth = somewhere(200, seed=2)
    measure(somewhere(30, seed=3), seed=4).to_csv("check.csv", index=False)
    measure(truth, seed=5)[NAMES].to_csv("readings.csv", index=False)
    assert 0.005 < printed_median_m(guide.step("luxfix evaluate")) < 0.06
    check_fixes_and_report(truth)
    assert not guide.left


def write_vehicle_log(name, scene, length_m, run):
    """The light that the guide's vehicle logs at 1 m/s. Returns its true poses."""
    points = tour(scene, np.random.default_rng(length_m), length_m, step_m=0.4)
    yaw_deg = np.degrees(np.angle(np.gradient(points, axis=0) @ [1, 1j]))
    poses = pd.DataFrame(points, columns=["x", "y"]).assign(t=0.4 * np.arange(len(points)), yaw_deg=yaw_deg)
    poses.to_csv("path.csv", index=False)
    log = commands("luxfix simulate shared.toml --receiver receiver.csv --poses path.csv --seed 0", run)
    pd.read_csv(io.StringIO(log)).drop(columns=["x", "y", "z", "yaw_deg"]).to_csv(name, index=False)
    return poses


def test_warehouse_guide(run):
    page = "docs/warehouse.md"
    guide, scene = Guide(page, run), python(page)["scene"]
    assert "The 12 lamps share 8 channels" in guide.step("luxfix frequencies")
    Path("receiver.csv").write_text(*blocks(page, "csv"))
    write_vehicle_log("drive.csv", scene, 70, run)
    guide.step("luxfix fit")

    truth = write_vehicle_log("readings.csv", scene, 30, run)
    assert "No change was found" in guide.step("luxfix health")
    track = pd.read_csv("track.csv")
    errors, ok = np.hypot(track.x - truth.x, track.y - truth.y), track.status == "ok"
    assert errors.median() < 0.05 and ok.mean() > 0.9 and (errors <= track.radius95)[ok].mean() >= 0.95
    turned_deg = (track.heading_deg - truth.yaw_deg + 180) % 360 - 180
    assert turned_deg.abs().median() < 1
    assert not guide.left


def walk(t):
    """Where the receiver is at these times, as it is carried about at some 25 cm/s."""
    return np.column_stack([3 + 2.3 * np.sin(t / 9), 2.4 + 1.6 * np.sin(t / 6 + 1), np.full(len(t), 0.8)])


def record(name, path, seconds, frequencies, channel):
    """Save an ADC's samples of square-wave lamps, low-pass filtered, over daylight and mains flicker."""
    t, knots = np.arange(seconds * RATE_HZ) / RATE_HZ, np.linspace(0, seconds, 10 * seconds + 1)
    samples = 300 + 20 * np.sin(2 * np.pi * 100 * t) + np.random.default_rng(1).normal(0, 3, len(t))
    for lamp, (watts, hertz) in enumerate(zip(channel.power(path(knots)).T, frequencies, strict=True)):
        harmonics = range(1, int(RATE_HZ / 2 / hertz) + 1, 2)
        wave = 0.5 + sum(2 / np.pi / n * np.sin(n * (2 * np.pi * hertz * t + lamp)) for n in harmonics)
        samples += 8e6 * np.interp(t, knots, watts) * wave
    Path(name).write_text("".join(f"{sample}\n" for sample in samples.round().astype(int)))


@pytest.mark.skipif(not shutil.which("cc"), reason="the guide ends with a C compiler")
def test_hardware_guide(run):
    guide, channel = Guide("docs/hardware.md", run), solve(OFFICE)
    frequencies = propose_plan(len(NAMES), RATE_HZ, 1.0)
    write_lamps(frequency_hz=frequencies)
    *proposal, verdict = guide.step("luxfix frequencies").splitlines()
    assert [float(line.split(",")[1]) for line in proposal[1:]] == pytest.approx(frequencies)
    assert verdict == "No collisions."

    record("capture.csv", walk, 60, frequencies, channel)
    guide.step("luxfix demodulate")
    readings = pd.read_csv("readings.csv")
    truth = walk(readings.t.to_numpy())
    assert readings[NAMES].to_numpy() == pytest.approx(
        8e6 * 2 / np.pi * channel.power(truth), rel=0.03, abs=1
    )

    places = np.array([(x, y, 0.8) for x in np.linspace(0.5, 5.5, 4) for y in np.linspace(0.7, 4.1, 4)])
    stops = pd.DataFrame(places, columns=list("xyz")).assign(capture=[f"stop{n}.csv" for n in range(16)])
    stops.to_csv("stops.csv", index=False)
    for place, name in zip(places, stops.capture, strict=True):
        record(name, lambda t, place=place: np.tile(place, (len(t), 1)), 2, frequencies, channel)
    guide.step("luxfix survey")

    t = np.arange(0, 60, 0.05)
    pd.DataFrame(walk(t), columns=list("xyz")).assign(t=t).to_csv("tracker.csv", index=False)
    guide.step("--truth")
    for model in ("site.lfx", "walked.lfx"):
        fixes = luxfix.load(model).locate(luxfix.read_readings("readings.csv"))
        assert median_error(fixes.positions, truth) < 0.04

    for command in ("--track", "./example"):
        printed = guide.step(command)
        fixes = pd.read_csv(io.StringIO(printed[printed.index("t,x,y") :]))
        assert fixes.t.to_numpy() == pytest.approx(readings.t)
        assert median_error(fixes[["x", "y"]], truth) < 0.04
        assert (fixes.status == "ok").mean() > 0.8

    assert "fits the firmware" in guide.step("--block-for")
    assert Path("site.bin").read_bytes() == Path("firmware/luxfix_model.bin").read_bytes()
    assert not guide.left


def test_plan_guide(run):
    guide = Guide("docs/plan.md", run)
    guide.step("room.toml")
    printed = [line.split() for line in guide.step("luxfix plan").splitlines()]
    errors, radii = blocks("docs/plan.md", "text")
    assert all(line.split() in printed for line in [*errors.splitlines(), *radii.splitlines()])
    [before] = [line for line in printed if line[:1] == ["level"]]

    printed = [line.split() for line in guide.step("luxfix layout").splitlines()]
    [after] = [line for line in printed if line[:1] == ["level"]]
    [proposed] = [line for line in printed if line[:1] == ["proposed"]]
    better = luxfix.read_scene("better.toml")
    assert len(better.lamps) == 8 and float(proposed[-2]) >= 200
    assert float(after[1].rstrip("%")) > max(95, float(before[1].rstrip("%")))

    guide.step("luxfix stops")
    places = pd.read_csv("survey.csv")[["x", "y", "z"]].drop_duplicates().to_numpy()
    assert len(places) == 12 and better.is_free(places).all()
    for name in ("plan", "better", "stops"):
        assert re.search("<svg|<img", Path(f"{name}.html").read_text(encoding="utf-8"))

    arrival_ns = float(re.search(r"first arrival, ns +([\d.]+)", guide.step("luxfix impulse"))[1])
    assert arrival_ns == pytest.approx(math.dist(better.lamps[0].position, (2, 2, 0.8)) / 0.2998, abs=0.2)
    assert not guide.left

    names = python("docs/plan.md")
    assert 1 - len(names["weak"]) / len(names["plan"].points) == pytest.approx(
        names["plan"].accuracy.share_within
    )
