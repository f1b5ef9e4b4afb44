"""The twin's C against its Python, on every kind of reading. All sites but the lobby are simulated."""

import ctypes
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rooms
from firmware import library, missing_tools, on_cortex, on_host, sites
from firmware.comparison import agreement, assert_same_fixes, compiled, errors_of, faults, least_agreement
from scipy.spatial import KDTree

import luxfix
from luxfix.export import export_c
from luxfix.factors import outliers
from luxfix.positioning import hypotheses
from luxfix.positioning.correction import Correction
from luxfix.positioning.solution import Reason
from luxfix.ridge import Ridge

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")]

HYPOTHESES = "AS_CALIBRATED IN_SERVICE IN_SERVICE_DIMMER IN_SERVICE_BRIGHTER DISTURBED DIMMED TILTED"
HYPOTHESES += " LAMP_SHADED OTHER_LEVEL"


@pytest.fixture(scope="module")
def kinds():
    """Readings of the room, by what is wrong with them."""
    outside = np.random.default_rng(1).uniform([6.2, 0.5, 0.8], [9, 7, 0.8], (100, 3))
    return faults(rooms.clean_rows().readings[:100]) | {
        "tilted a little": rooms.rows(rooms.room(), 100, 3, tilt_deg=5).readings,
        "tilted": rooms.rows(rooms.room(), 100, 4, tilt_deg=25).readings,
        "outside": luxfix.simulate(rooms.room().with_changes({"room.size": [12, 9, 3]}), outside).readings,
    }


@pytest.fixture(scope="module")
def room_code():
    return sites.room().code


def test_c_agrees_on_every_kind_of_fault(room_code, kinds):
    share, kind = least_agreement(rooms.fitted(), room_code, kinds)
    assert share >= 0.95, kind
    reasons = set(on_host(room_code, np.concatenate(list(kinds.values()))).reasons)
    # The twin gives neither of the first two, and the third takes several photodiodes.
    assert reasons >= set(Reason) - {Reason.CLIPPED, Reason.LAMP_UNMEASURED, Reason.TURNED}


def test_that_comparison_fails_without_any_one_hypothesis(kinds, tmp_path):
    names, locator = HYPOTHESES.split(), rooms.fitted()
    assert len(names) == locator.model.positioner.hypotheses.shape[1]
    shutil.copytree(sites.room().folder, tmp_path, dirs_exist_ok=True)
    source, call = tmp_path / "luxfix_model.c", "solve(twin, reading, hypotheses, index, shaded, search);"
    source.write_text("int removed;\n" + source.read_text().replace(call, f"if (index != removed) {call}"))
    code = library(tmp_path)
    for name in names:
        ctypes.c_int.in_dll(code, "removed").value = getattr(hypotheses, name)
        assert least_agreement(locator, code, kinds)[0] < 0.9, name


def test_the_test_rows_may_be_a_file(tmp_path):
    rooms.clean_rows().to_frame().to_csv(tmp_path / "rows.csv", index=False)
    findings = export_c(rooms.fitted(), tmp_path / "c", test=tmp_path / "rows.csv").findings
    assert f"Error on {len(rooms.clean_rows())} rows of " in "".join(findings)


def test_c_agrees_when_steady_and_with_a_tuned_constant(kinds, tmp_path, monkeypatch):
    locator = rooms.fitted(steady=True).with_max_radius(0.03)
    share, kind = least_agreement(locator, compiled(locator, tmp_path), kinds)
    assert share >= 0.95, kind
    monkeypatch.setattr(outliers, "TAILS", 7.0)
    assert b"#define TAILS (7.0e+00f)" in export_c(locator, tmp_path).files[tmp_path / "luxfix_model.c"]


def test_c_agrees_in_three_dimensions_with_reflections_shadows_and_normals():
    scene = rooms.furnished()
    survey, test = (rooms.rows(scene, count, seed, (0.3, 1.5), 10) for count, seed in ((60, 1), (100, 2)))
    normals = 3 * test.normals
    normals[::4] = np.nan
    assert_same_fixes(sites.Export(luxfix.fit(survey, scene=scene)), faults(test.readings), normals)


def test_absurd_readings_are_never_ok(room_code):
    rng = np.random.default_rng(0)
    wild = rng.choice([-1, 1, 1, 1], (500, 8)) * 10 ** rng.uniform(-44, 38, (500, 8))
    done = on_host(room_code, wild)
    assert (done.status > 0).all() and (np.isfinite(done.fixes).all(axis=1) == (done.status == 1)).all()


def test_the_last_fix_changes_no_answer(room_code, kinds):
    test = rooms.clean_rows()
    fixes = on_host(room_code, test.readings).structs
    nearby = fixes[KDTree(test.positions).query(test.positions, 2)[1][:, 1]]
    assert agreement(rooms.fitted(), on_host(room_code, test.readings, last=nearby), test.readings) > 0.95
    no_fix = np.repeat(on_host(room_code, np.zeros((1, 8))).structs, 100)
    for kind, rows in kinds.items():
        cold = on_host(room_code, rows[:100])
        for last in (fixes[:100], fixes[100:200], np.zeros_like(no_fix), no_fix):  # here, elsewhere, and none
            warm = on_host(room_code, rows[:100], last=last)
            far = np.linalg.norm((warm.fixes - cold.fixes)[:, :3], axis=1) > warm.fixes[:, 3]
            assert np.mean(warm.status == cold.status) > 0.95 and not far.any(), kind


def test_the_last_fix_hides_no_mirror_image_under_a_row_of_lamps(tmp_path):
    row = np.column_stack([np.linspace(0.5, 5.5, 8), np.full(8, 2.25), np.full(8, 2.9)])
    scene = rooms.room(positions=row)
    code, test = compiled(luxfix.fit(scene=scene), tmp_path), rooms.rows(scene, 200, 2)
    mirrored = on_host(code, test.readings).structs
    mirrored["fix"][:, 1], mirrored["fix"][:, 3], mirrored["reason"] = 4.5 - test.positions[:, 1], 0.2, 0
    done = on_host(code, test.readings, last=mirrored)
    assert np.mean(errors_of(done, test) < done.fixes[:, 3]) > 0.95


def test_c_finds_a_mirror_image_that_is_nearer_than_the_cells_can_show(tmp_path):
    locator, test = rooms.beside_a_row_of_lamps()
    done = on_host(compiled(locator, tmp_path), test.readings)
    assert np.mean(errors_of(done, test) < done.fixes[:, 3]) > 0.97


def test_a_warehouse_keeps_its_accuracy_and_no_ok_fix_is_far_off(tmp_path):
    locator, test = rooms.warehouse()
    code = compiled(locator, tmp_path)
    for readings in (test.readings, 0.7 * test.readings, test.readings * (np.arange(48) != 17)):
        done = on_host(code, readings)
        errors, ok = errors_of(done, test), done.status == 0
        assert np.median(errors) < 1.15 * rooms.median_error(locator, replace(test, readings=readings))
        assert ok.mean() > 0.97 and np.all(errors[ok] < 2 * done.fixes[ok, 3])


def test_with_less_flash_the_radius_takes_up_what_is_lost(tmp_path):
    scene = rooms.room(bounces=2, noise=0.002)
    survey, test = rooms.rows(scene, 40, 1), rooms.rows(scene, 500, 2)
    locator = luxfix.fit(survey, scene=scene, steady=True)
    whole, small = (
        on_host(compiled(locator, tmp_path / str(kb), flash_kb=kb), test.readings) for kb in (None, 40)
    )
    assert np.median(errors_of(small, test)) > 1.5 * np.median(errors_of(whole, test))
    assert np.mean(errors_of(small, test) < whole.fixes[:, 3]) < 0.8
    assert np.mean(errors_of(small, test) < small.fixes[:, 3]) > 0.93
    assert np.median(small.fixes[:, 3]) < 5 * np.median(errors_of(small, test))
    if not missing_tools():
        assert on_cortex(tmp_path / "40", test.readings[:1], from_block=True).flash <= 40 * 1024


def test_a_flash_limit_that_cannot_be_met_names_the_least(run, tmp_path):
    rooms.fitted().save("twin.lfx")
    shutil.copy(rooms.CASES.parent / "models/knn.lfx", "wknn.lfx")
    for model in ("twin.lfx", "wknn.lfx"):
        refused = run("export", model, "-o", "out", "--flash", 8)
        least = int(re.search(r"at least (\d+) KB", refused.err)[1])
        assert refused.code == 2 and not (tmp_path / "out").exists()
        assert f" {least} KB of flash" in run("export", model, "-o", model[:4], "--flash", least).out
    for options in (["out", "--flash", "nan"], ["out", "--flash", 0], ["out.onnx", "--flash", 64]):
        refused = run("export", "twin.lfx", "-o", *options)
        assert refused.code == 2 and "--flash is" in refused.err


@pytest.fixture(scope="module")
def lobby(shared):
    """The twin of a long survey, which has a learned correction, and the test rows."""
    lamps = luxfix.read_lamps(shared / "lobby/lamps.csv")
    locator = luxfix.fit(luxfix.read_survey(shared / "lobby/survey_all.csv"), lamps=lamps)
    return locator, luxfix.read_survey(shared / "lobby/test.csv", lamps.names).with_lamps(locator.lamp_names)


def test_the_learned_correction_is_carried(lobby, tmp_path):
    locator, test = lobby
    assert locator.model.correction
    done = on_host(compiled(locator, tmp_path), test.readings)
    assert np.nanmedian(errors_of(done, test)) < 1.05 * rooms.median_error(locator, test)
    bare = locator.model_copy(update={"model": locator.model.model_copy(update={"correction": None})})
    assert np.nanmedian(errors_of(done, test)) < 0.95 * rooms.median_error(bare, test)


def test_the_correction_is_left_out_where_a_far_lamp_is_not_measured(tmp_path):
    """Of more lamps than a fix uses, one can be missing while every slot is full. One centre is kept."""
    lamps = np.array([[x, y, 2.5] for x in range(0, 20, 2) for y in range(0, 8, 2)], float)
    survey, table = rooms.under_beams(lambda deg: np.cos(np.radians(deg)), 60, 0, 0.005, lamps, (18, 6))
    plain = luxfix.fit(survey, lamps=table)
    ridge = Ridge(centres=np.eye(2, 44), gamma=1e-3, weights=np.tile([0.05, 0, 0], (2, 1)))
    twin = plain.model.model_copy(update={"correction": Correction(scales=np.ones(44), ridge=ridge)})
    locator, whole = (
        plain.model_copy(update={"model": twin}),
        survey.with_lamps(plain.lamp_names).readings[:10],
    )
    partial = np.where(whole == whole.min(axis=1, keepdims=True), np.nan, whole)
    code = compiled(locator, tmp_path)
    for readings, move_m in ((whole, 0.1), (partial, 0)):
        for positions in (locator.locate(readings).positions, on_host(code, readings).fixes[:, :3]):
            moves = positions - plain.locate(readings).positions
            assert np.median(moves[:, 0]) == pytest.approx(move_m, abs=0.02)
