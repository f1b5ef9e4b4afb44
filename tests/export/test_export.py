"""The exported C and ONNX are compiled or loaded, run, and compared with Python."""

import json
import re
import shutil
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import onnxruntime
import pytest
from firmware import STRICT, execute, needs_emulator, on_cortex, on_host
from firmware.sites import unchecked
from scipy.spatial import KDTree

import luxfix
from luxfix.export import export_c, export_onnx
from luxfix.records import STATUS_NAMES

NETWORKS = ["wknn-dnn", "axis-nets", "axis-regressor"]
QUICK = {"wknn-dnn": {"epochs": 30}, "axis-nets": {"iterations": 40}, "axis-regressor": {"epochs": 30}}
CEILING = np.array([[0.7, 0.9, 3], [3.9, 0.6, 3], [4.3, 3.1, 2.8], [0.5, 2.7, 3], [2.2, 1.9, 3.1]])
ODD_NAMES = ("*/ #error", 'a"b\\', "??/", "Küche 灯\n7", "$lamps %s /*")

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def room(rows, seed, flat=False):
    """Readings of about a microwatt under a lopsided ceiling."""
    rng = np.random.default_rng(seed)
    positions = rng.uniform([0, 0, 0.8], [4.6, 3.4, 0.8 if flat else 1.4], (rows, 3))
    rays = CEILING - positions[:, None]
    watts = 4e-6 * rays[..., 2] ** 2 / np.sum(rays**2, axis=2) ** 2 * rng.normal(1, 0.01, (rows, 5))
    return luxfix.Survey(lamp_names=tuple("ABCDE"), readings=watts, positions=positions)


def with_faults(readings):
    """The readings; then without their brightest lamp, with it blocked, and too bright; then no light."""
    brightest = readings == readings.max(axis=1, keepdims=True)
    faults = [np.where(brightest, value, readings) for value in (np.nan, np.inf, 0)]
    nothing = np.outer([0, -1, np.nan], np.ones(readings.shape[1]))
    return np.concatenate([readings, *faults, 1000 * readings, nothing])


def assert_agrees(locator, done, readings, sound):
    """To 1 mm on the first `sound` rows, and on nearly all of the faulty ones after them."""
    solution = locator.solve(readings)
    python = locator.fixes(solution)
    np.testing.assert_allclose(done.fixes[:sound, :3], python.positions[:sound], atol=1e-3, rtol=0)
    # Rounding can swap two neighbours that are all but tied.
    close = np.isclose(done.fixes, np.c_[python.positions, python.radius95], 0.01, 1e-3, equal_nan=True)
    assert np.mean(close.all(axis=1) & (STATUS_NAMES[done.status] == python.status)) > 0.995
    assert np.mean((done.reasons == solution.reasons) & (done.lamps == solution.lamps)) > 0.995
    room = 0.02 * np.trace(python.covariances, axis1=1, axis2=2)[:, None, None]
    apart = np.abs(done.covariances - python.covariances) > room
    assert apart.any(axis=(1, 2)).mean() < 0.005
    assert (np.isnan(done.covariances).all(axis=(1, 2)) == (done.status == 2)).all()


def assert_graph_agrees(locator, readings, sound):
    (content,) = export_onnx(locator, "unwritten.onnx").files.values()
    session = onnxruntime.InferenceSession(content)
    assert tuple(json.loads(session.get_modelmeta().custom_metadata_map["lamp_names"])) == locator.lamp_names
    *lengths, status = session.run(
        ["position", "radius95", "status"], {"readings": readings.astype(np.float32)}
    )
    fixes, python = np.column_stack(lengths), locator.locate(readings)
    np.testing.assert_allclose(fixes[:sound, :3], python.positions[:sound], atol=1e-3, rtol=0)
    close = np.isclose(fixes, np.c_[python.positions, python.radius95], 0.01, 1e-3, equal_nan=True)
    assert np.mean(close.all(axis=1) & (STATUS_NAMES[status] == python.status)) > 0.995
    assert np.isnan(fixes[-3:]).all() and (status[-3:] == 2).all()


@pytest.fixture(scope="module")
def lobby(shared):
    """A method's locator for the lobby, and the test rows."""
    lamps = luxfix.read_lamps(shared / "lobby/lamps.csv")
    test = luxfix.read_survey(shared / "lobby/test.csv", lamps.names)

    @cache
    def fit(method):
        rows = {"twin": 50, "wknn": "all"}.get(method, 200)
        survey = luxfix.read_survey(shared / f"lobby/survey_{rows}.csv")
        # One network has the simulated fingerprints of a sparse survey.
        fitter = luxfix.fit if method in ("twin", "wknn-dnn") else unchecked
        locator = fitter(survey, lamps=lamps, method=method, settings=QUICK.get(method))
        return locator, test.with_lamps(locator.lamp_names)

    return fit


@pytest.mark.slow
@needs_cc
@pytest.mark.parametrize("method", [*NETWORKS, "wknn"])
def test_c_agrees_over_the_lobby(lobby, method, tmp_path):
    locator, test = lobby(method)
    export_c(locator, tmp_path).save()
    readings = with_faults(test.readings)
    assert_agrees(locator, on_host(tmp_path, readings), readings, len(test))


@pytest.mark.parametrize("method", NETWORKS)
def test_onnx_agrees_over_the_lobby(lobby, method):
    locator, test = lobby(method)
    assert_graph_agrees(locator, with_faults(test.readings), len(test))


@needs_cc
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("knn", {"metric": "manhattan", "root": False}),
        ("wknn", {"k": 1}),
        ("wknn-dnn", {"epochs": 20, "hidden": (9,), "root": False, "activation": "tanh", "estimate": "knn"}),
        ("axis-nets", {"iterations": 10, "hidden": (9,), "blend": False, "root": False}),
    ],
)
def test_microwatts_in_three_dimensions(method, settings, tmp_path):
    locator = unchecked(room(1500, 0), method=method, settings=settings, steady=True, max_radius=0.6)
    export_c(locator, tmp_path).save()
    readings = with_faults(room(200, 1).readings)
    assert_agrees(locator, on_host(tmp_path, readings), readings, 200)
    if method in NETWORKS:
        assert_graph_agrees(locator, readings, 200)


@pytest.mark.slow
@needs_cc
def test_twin_uses_a_normal_and_gives_no_fix_in_the_dark(tmp_path):
    locator = luxfix.fit(room(40, 0, flat=True), lamps=luxfix.Lamps(tuple("ABCDE"), CEILING))
    export_c(locator, tmp_path).save()
    truth, normal = room(50, 1, flat=True).positions, np.array([0.2, -0.1, 0.95**0.5])
    rays = CEILING - truth[:, None]
    readings = 4e-6 * rays[..., 2] * (rays @ normal) / np.sum(rays**2, axis=2) ** 2
    fixes = on_host(tmp_path, readings, np.tile(3 * normal, (50, 1))).fixes
    assert np.median(np.linalg.norm(fixes[:, :3] - truth, axis=1)) < 0.03
    fixes, status, *_ = on_host(tmp_path, with_faults(readings)[-3:])
    assert np.isnan(fixes).all() and (status == 2).all()


@needs_emulator
@pytest.mark.parametrize("method", ["twin", "wknn-dnn"])
def test_on_a_cortex_m4(lobby, method, tmp_path):
    locator, test = lobby(method)
    bundle = export_c(locator, tmp_path)
    bundle.save()
    done = on_cortex(tmp_path, test.readings, from_block=method == "twin")
    flash_kb, ram_kb = map(float, re.findall(r"([\d.]+) KB", bundle.findings[0]))
    assert (done.flash / 1024, done.ram / 1024) == pytest.approx((flash_kb, ram_kb), rel=0.2)
    if method != "twin":
        assert_agrees(locator, done, test.readings, len(test))
        return
    python = locator.locate(test)
    errors = np.linalg.norm((done.fixes[:, :3] - test.positions)[:, :2], axis=1)
    assert np.nanmedian(errors) < 1.05 * luxfix.evaluate(locator, test).scores.median_m
    assert np.mean(STATUS_NAMES[done.status] == python.status) > 0.98
    assert np.nanmedian(done.fixes[:, 3] / python.radius95) == pytest.approx(1, abs=0.05)
    assert np.nanquantile(done.fixes[:, 3] / python.radius95, [0.05, 0.95]) == pytest.approx(1, abs=0.15)
    assert done.flash <= 64 * 1024 and done.ram <= 8.5 * 1024
    assert done.instructions.max() < 2_000_000
    nearby = KDTree(test.positions).query(test.positions, 2)[1][:, 1]
    from_last = on_cortex(tmp_path, test.readings, last=done.structs[nearby])
    assert np.median(from_last.instructions) < 0.6 * np.median(done.instructions)  # exact counts


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_any_lamp_name_stays_text_and_cpp_links(tmp_path):
    export_c(unchecked(replace(room(300, 0), lamp_names=ODD_NAMES), method="wknn"), tmp_path).save()
    (tmp_path / "main.cpp").write_text(
        '#include <cstdio>\n#include "luxfix_model.h"\n'
        "int main() { const char *names[] = LUXFIX_LAMP_NAMES; float rss[LUXFIX_LAMPS] = {}; luxfix_fix fix;"
        'for (auto name : names) std::printf("%s|", name);'
        "return luxfix_locate(rss, nullptr, &fix) != LUXFIX_NO_FIX; }"
    )
    execute(tmp_path, "cc", *STRICT, "-c", "luxfix_model.c")
    execute(tmp_path, "c++", "-Wall", "-Wextra", "-Werror", "main.cpp", "luxfix_model.o", "-o", "main")
    assert sorted(execute(tmp_path, "./main", encoding="utf-8").split("|")[:-1]) == sorted(ODD_NAMES)


def test_command_reports_size_and_loss(run, tmp_path):
    luxfix.fit(room(1200, 0), method="wknn").save("site.lfx")
    room(20, 1).to_frame().to_csv("test.csv", index=False)
    done = run("export", "site.lfx", "--format", "c", "-o", "out", "--test", "test.csv")
    # Per row, 8 floats of the method and 10 halves of the monitor; then scaling, steps and a covariance.
    assert f"{1200 * (8 * 4 + 10 * 2) + 29 * 4:,} bytes of tables" in done.out
    assert "20 rows of test.csv" in done.out
    names = "CMakeLists.txt library.json library.properties luxfix_model.c luxfix_model.h"
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == names.split()


def test_command_loses_nothing(run, tmp_path):
    unchecked(room(300, 0), method="wknn").save("luxfix_model.c")
    before = (tmp_path / "luxfix_model.c").read_bytes()
    for options, cause in [
        (["-o", "."], "also an input"),
        (["-o", "luxfix_model.c"], "is a file"),
        (["-o", "luxfix_model.c", "--format", "onnx"], "also an input"),
        (["-o", "site.onnx"], "wknn has no ONNX form"),
        (["-o", "no/such"], "no folder"),
    ]:
        done = run("export", "luxfix_model.c", *options)
        assert done.code == 2 and cause in done.err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_refusals_name_the_cause(tmp_path):
    survey = room(300, 0)
    with pytest.raises(luxfix.InputError, match="kernel-ridge cannot be exported"):
        export_c(unchecked(survey, method="kernel-ridge"), tmp_path)
    far = replace(survey, positions=survey.positions + np.array([9000, 0, 0]))
    with pytest.raises(luxfix.InputError, match="from its origin"):
        export_c(unchecked(far, method="wknn"), tmp_path)


def test_missing_onnx_names_its_extra(lobby, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(luxfix.InputError, match=r"\[onnx\]"):
        export_onnx(lobby("axis-nets")[0], "unwritten.onnx")
