"""What a new user meets first: the help, the version, missing extras, and the guards that commands share."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rooms
import typer

import luxfix
from luxfix.channel import grid_poses
from luxfix.cli import app
from luxfix.scene import preset_text

PROJECT = tomllib.loads((Path(__file__).resolve().parents[1] / "pyproject.toml").read_text())["project"]
OFFICE = luxfix.preset("office")
BEAM = "IESNA:LM-63-2002\nTILT=NONE\n1 -1 1 4 1 1 2 0 0 0\n1 1 9\n0 30 60 90\n0\n100 87 50 0\n"


def test_version(run):
    outcome = run("--version")
    assert (outcome.code, outcome.out) == (0, f"luxfix {PROJECT['version']}\n")


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "luxfix", "--help"], capture_output=True, text=True
    )
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "scipy", "numba", "pydantic", "matplotlib", "chardet"}


def test_help_lists_each_command_once_under_its_job(run):
    sections = dict(re.findall(r"^(\w.*):\n((?:  .*\n)+)", run("--help").out, re.MULTILINE))
    listed = {job: re.findall(r"^  (\w+)", rows, re.MULTILINE) for job, rows in sections.items()}
    assert listed["Stay calibrated"] == ["health", "update"]
    names = [name for names in listed.values() for name in names]
    assert sorted(names) == sorted(typer.main.get_command(app).commands)


@pytest.mark.parametrize("columns", [50, 80])
def test_no_summary_is_cut_short(run, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    printed = "".join(run("--help").out.split())
    for command in typer.main.get_command(app).commands.values():
        assert "".join(command.help.partition("\n\n")[0].split()) in printed


def python(script, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | environment
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done


def doubled(folder, first="", **environment):
    """Run a kernel from a file in this folder, with the user's own cache beside it."""
    source = "from luxfix.compiled import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"
    (folder / "example.py").write_text(source)
    script = f"{first}\nimport logging; logging.basicConfig(level='INFO')\n"
    script += "import example; print(example.double(21))"
    done = python(script, PYTHONPATH=os.pathsep.join([str(folder), *sys.path]), **environment)
    assert done.stdout == "42\n"
    return done.stderr


# Root may write anywhere, so the folders are closed to Python alone.
READ_ONLY = """
import sys
def refuse(event, details):
    if event == "os.mkdir" or (event == "open" and "w" in str(details[1])):
        raise PermissionError
sys.addaudithook(refuse)
"""


def test_a_kernel_runs_with_nowhere_to_keep_it(tmp_path):
    assert "NUMBA_CACHE_DIR" in doubled(tmp_path, READ_ONLY)


def test_an_install_that_cannot_be_written_to_uses_its_compiled_code(tmp_path):
    assert "Compiling" in doubled(tmp_path)
    assert not doubled(tmp_path, READ_ONLY)  # the source has been written again, as when an image is unpacked


def test_code_that_another_version_kept_is_not_read(tmp_path):
    """Its signatures name classes that this version may lack."""
    source = """
import typing
from luxfix import compiled, kernel_cache
kernel_cache._source = lambda module: b"{0}"
class {0}(typing.NamedTuple):
    x: int
@compiled.kernel
def first(pair):
    return pair.x
"""
    for name in "Old", "Newer":
        (tmp_path / "changing.py").write_text(source.format(name))
        doubled(tmp_path, f"import changing; assert changing.first(changing.{name}(1)) == 1")


def test_a_new_kernel_can_call_one_that_was_kept(tmp_path):
    doubled(tmp_path)
    caller = "from example import double, kernel\n@kernel\ndef quadruple(x):\n    return double(double(x))\n"
    (tmp_path / "caller.py").write_text(caller)
    first = "import caller, logging; logging.basicConfig(level='INFO'); assert caller.quadruple(3) == 12"
    assert "Compiling" in doubled(tmp_path, first)
    assert not doubled(tmp_path, first)


def test_no_reading_waits_for_a_kernel_after_warming_up(tmp_path):
    rooms.fitted().save(tmp_path / "site.lfx")
    script = f"""
import luxfix
from luxfix.kernel_cache import KernelCache
locator = luxfix.load({str(tmp_path / "site.lfx")!r})
readings = locator.model.draw(60, 1)[1]
luxfix.Tracker(locator).warm_up_learning()
KernelCache.load_overload = None
print(len(luxfix.Tracker(locator).locate(readings)))
"""
    assert python(script).stdout == "60\n"


def test_a_fix_leaves_other_peoples_numba_alone_and_loads_no_calibration(tmp_path):
    rooms.fitted().save(tmp_path / "site.lfx")
    script = f"""
import sys, luxfix, numba
luxfix.Tracker(luxfix.load({str(tmp_path / "site.lfx")!r})).locate([1.0] * 8)
assert not {{"luxfix.calibration", "scipy.spatial", "scipy.ndimage", "sklearn", "PIL"}} & set(sys.modules)
exec("def own(x): return x + 1", names := {{}})
print(numba.njit(names["own"])(1))
"""
    assert python(script).stdout == "2\n"


def test_a_fix_is_the_same_with_numba_switched_off(tmp_path):
    rooms.fitted().save(tmp_path / "site.lfx")
    reading = rooms.rows(rooms.room(), 1, 5).readings
    script = f"import luxfix; locator = luxfix.load({str(tmp_path / 'site.lfx')!r})\n"
    script += f"print(*locator.locate({reading.tolist()}).positions[0])"
    printed = python(script, NUMBA_DISABLE_JIT="1").stdout.split()
    assert list(map(float, printed)) == pytest.approx(rooms.fitted().locate(reading).positions[0], abs=1e-4)


@pytest.fixture
def survey(run):
    table = luxfix.simulate(OFFICE, grid_poses(OFFICE, 0.5)[0], seed=1).to_frame()
    table.to_csv("survey.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("method", "output"),
    [
        ("twin", "firmware"),
        ("wknn-dnn --set epochs=300", "net.onnx"),
        ("axis-nets --set iterations=100", "net.onnx"),
    ],
)
def test_the_twin_and_both_papers_methods_go_from_a_survey_to_an_export(run, survey, method, output):
    assert run("fit", "survey.csv", "--method", *method.split(), "-o", "site.lfx").code == 0
    between = luxfix.simulate(OFFICE, grid_poses(OFFICE, 0.7)[0], seed=2)
    misses = luxfix.load("site.lfx").locate(between.readings).positions - between.positions
    assert np.median(np.linalg.norm(misses, axis=1)) < 0.25  # half of the survey's spacing
    assert run("export", "site.lfx", "-o", output).code == 0 and Path(output).exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "extra", "command"),
    [
        ("onnx", "onnx", "export net.lfx -o net.onnx"),
        ("rosbags", "ros", "locate net.lfx survey.csv -o fixes.mcap"),
        ("serial", "serial", "locate net.lfx COM999"),
        ("distributed", "cluster", "sweep survey.csv --method wknn --vary k=2 -o out --scheduler inproc://"),
    ],
)
def test_a_missing_extra_names_its_install_command(run, survey, monkeypatch, module, extra, command):
    method = "axis-regressor --set epochs=1" if extra == "onnx" else "wknn"
    run("fit", "survey.csv", "--method", *method.split(), "-o", "net.lfx")
    monkeypatch.setitem(sys.modules, module, None)
    outcome = run(*command.split())
    assert outcome.code == 2 and extra in PROJECT["optional-dependencies"]
    assert f'{sys.executable} -m pip install "luxfix[{extra}]"' in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "simulate site/room.toml --grid 1 -o",
        "plan site/room.toml --report",
        "layout site/room.toml --count 4 -o",
        "impulse site/room.toml --lamp L1 --at 2,2,1 -o",
        "stops site/room.toml --report",
        "fit --scene site/room.toml -o",
        "compare survey.csv --scene site/room.toml --report",
        "sweep survey.csv --scene site/room.toml --method wknn --vary k=2 -o",
    ],
)
def test_a_scenes_photometric_file_is_never_replaced(run, survey, command):
    Path("site").mkdir()
    beam = Path("site/results.csv")  # a name that every command can be asked to write
    beam.write_text(BEAM)
    scene = preset_text("office").replace("half_power_deg = 55", f'photometry = "{beam.name}"')
    Path("site/room.toml").write_text(scene)
    outcome = run(*command.split(), beam.parent if command.startswith("sweep") else beam)
    assert outcome.code == 2 and "is also an input" in outcome.err
    assert beam.read_text() == BEAM


@pytest.mark.slow
def test_clipped_rows_do_not_shape_a_fit(run, survey):
    names = list(OFFICE.lamp_names)
    clipped = survey[::5].assign(clipped=True)
    clipped[names] *= 0.7
    pd.concat([survey.assign(clipped=False), clipped]).to_csv("mixed.csv", index=False)
    clipped.to_csv("all.csv", index=False)

    outcome = run("fit", "mixed.csv", "--method", "wknn", "-o", "mixed.lfx")
    assert re.search(rf"Left out {len(clipped)} .*clipped", outcome.out + outcome.err)
    run("fit", "survey.csv", "--method", "wknn", "-o", "clean.lfx")
    mixed, clean = (luxfix.load(f"{name}.lfx").locate(clipped[names].values) for name in ("mixed", "clean"))
    np.testing.assert_array_equal(mixed.positions, clean.positions)
    outcome = run("fit", "all.csv", "--method", "wknn", "-o", "all.lfx")
    assert outcome.code == 2 and "clipped" in outcome.err


@pytest.fixture
def walk(run):
    """A walk, with a tracker on the readings' clock and another whose clock is 0.2 s ahead."""
    t = np.arange(0, 30, 0.125)
    path = np.column_stack([3 + 2.3 * np.sin(t / 3), 2.4 + 1.6 * np.sin(t / 2 + 1), np.full(len(t), 0.8)])
    table = luxfix.simulate(OFFICE, path, seed=1).to_frame().assign(t=t)
    table[["t", *OFFICE.lamp_names]].to_csv("walk.csv", index=False)
    table[["t", "x", "y", "z"]].to_csv("true.csv", index=False)
    table[["x", "y", "z"]].assign(t=t + 0.2).to_csv("ahead.csv", index=False)
    steps = np.diff(path[:, 0] + 1j * path[:, 1])
    turns = np.r_[0, np.angle(steps[1:] / steps[:-1], deg=True)]
    pd.DataFrame({"t": t[1:], "distance": abs(steps), "turn_deg": turns}).to_csv("wheels.csv", index=False)
    run("init", "-o", "office.toml")


@pytest.mark.slow
def test_the_offset_that_fit_names_mends_the_scores(run, walk):
    fit = ("fit", "walk.csv", "--scene", "office.toml", "--truth", "ahead.csv", "-o", "site.lfx")
    [offset] = re.findall(r"--truth-offset (-?[\d.]+)", run(*fit).out)
    assert float(offset) == pytest.approx(-0.2)
    assert "--truth-offset" not in run(*fit, "--truth-offset", offset).out
    run("locate", "site.lfx", "walk.csv", "-o", "fixes.csv")

    def median(command, *truth):
        result = json.loads(run(*command.split(), "--json", "--truth", *truth).out)
        return (result["methods"]["wknn"] if "methods" in result else result)["median_m"]

    for command in (
        "evaluate site.lfx walk.csv",
        "evaluate site.lfx walk.csv --odometry wheels.csv",
        "evaluate --fixes fixes.csv",
        "compare walk.csv --test walk.csv --methods wknn",
    ):
        right = median(command, "true.csv")
        assert median(command, "ahead.csv", "--truth-offset", offset) == pytest.approx(right, abs=1e-4)
        assert command.startswith("compare") or median(command, "ahead.csv") > 2 * right


@pytest.mark.parametrize("options", ["--truth-offset 0.2", "--truth true.csv --truth-offset nan"])
@pytest.mark.parametrize("command", ["fit walk.csv -o a.lfx", "evaluate a.lfx walk.csv", "compare walk.csv"])
def test_an_offset_that_cannot_apply_is_refused(run, command, options):
    outcome = run(*command.split(), *options.split())
    assert outcome.code == 2 and "--truth-offset" in outcome.err
