"""Stored models keep their fixes, and a damaged one is refused before any kernel reads it."""

import io
import json
import re
import struct
import tracemalloc
import zipfile
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import luxfix
from luxfix import InputError
from luxfix.channel import random_poses
from luxfix.methods.registry import method_names, registered
from luxfix.site.fields import Field, no_field
from luxfix.storage.archive import FORMAT_VERSION, read_archive, write_archive
from luxfix.storage.schema import FIELD, from_stored, to_stored

STORED = Path(__file__).parents[1] / "data" / "models"
NAMES = sorted(path.relative_to(STORED).with_suffix("").as_posix() for path in STORED.rglob("*.lfx"))
FOLDERS = {1: STORED} | {version: STORED / f"format{version}" for version in range(2, FORMAT_VERSION + 1)}
OLD_RADIUS = {"difficulty", "difficulties", "multiple", "multiple_with_normal", "narrowing", "jitter"}
OLD_RADIUS |= {"slack", "rivalry", "usual_leeway", "dissent_weight", "resolution_m", "usual_distance"}
OLD_RADIUS |= {"distance_power", "extent_m", "level_noise"}


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, content, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in content.items():
            archive.writestr(name, data)
    return path


def leaves(part, route=()):
    if isinstance(part, dict | list):
        for key, value in part.items() if isinstance(part, dict) else enumerate(part):
            yield from leaves(value, (*route, key))
    else:
        yield route, part


def resealed(folder, name, route, value):
    """A stored model with one value changed and a right checksum, as a faulty writer would leave it."""
    version, content = read_archive(STORED / f"{name}.lfx")
    parent = reduce(getitem, route[:-1], content)
    parent[route[-1]] = value(parent[route[-1]]) if callable(value) else value
    write_archive(folder / "changed.lfx", content, version)
    return folder / "changed.lfx"


def is_refused(path):
    try:
        luxfix.load(path)
    except InputError as error:
        return f"{path} is damaged" in str(error)
    return False


@pytest.mark.parametrize(("version", "folder"), FOLDERS.items())
def test_every_method_and_every_part_of_the_twin_is_stored_in_every_format(version, folder):
    assert set(method_names()) - set(dict(registered())) <= {path.stem for path in folder.glob("*.lfx")}
    assert {read_archive(path)[0] for path in folder.glob("*.lfx")} == {version}
    optics = luxfix.load(folder / "twin-3d-scene.lfx").model.site.optics
    assert optics.luminaires.tables.size and optics.boxes.size and optics.reflections.values.shape[2] > 1
    corrected = luxfix.load(folder / "twin-corrected.lfx").model
    assert corrected.correction and corrected.site.optics.residual.values.size


def test_format_3_keeps_walls_kinds_and_a_floor_plan():
    locator = luxfix.load(FOLDERS[3] / "twin-walls.lfx")
    optics, (solid, _) = locator.model.site.optics, locator.model.solid_and_glass
    assert locator.lamps.kinds[:2] == ("wide", "narrow") and len(set(optics.luminaires.starts)) == 2
    assert_allclose(solid[..., 0], 1.05, atol=0.06)
    assert optics.transmission.values.min() < 0.1
    assert locator.floor_plan.is_free(np.array([[1.05, 0.5], [1.05, 1.5]])).tolist() == [False, True]


@pytest.mark.parametrize("version", range(3, FORMAT_VERSION + 1))
def test_a_stored_map_of_summed_light_gives_the_track_that_it_gave(tmp_path, version):
    path = STORED.parent / "light_maps" / f"format{version}" / "ring.lfx"
    luxfix.load(path).save(tmp_path / "again.lfx")
    kept = pd.read_csv(path.with_suffix(".csv"))
    fixes = luxfix.Tracker(luxfix.load(tmp_path / "again.lfx")).track(kept.drop(columns=["x", "y", "status"]))
    ok = kept["status"] == "ok"
    assert ok.mean() > 0.3 and np.mean(fixes.status[ok] == "ok") > 0.9
    assert_allclose(fixes.positions[ok, :2], kept.loc[ok, ["x", "y"]], atol=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_model_gives_the_fixes_that_it_gave(name):
    locator, kept = luxfix.load(STORED / f"{name}.lfx"), pd.read_csv(STORED / f"{name}.csv")
    fixes = locator.locate(kept[list(locator.lamp_names)].to_numpy())
    assert_array_equal(fixes.status == "no_fix", kept["status"] == "no_fix")
    moves = np.linalg.norm(fixes.positions - kept[["x", "y", "z"]], axis=1)
    limits = np.full(len(kept), 1e-6)
    if locator.method == "twin":  # a fix that was in doubt may now be explained in another way
        limits = np.where(kept["status"] == "ok", 0.01, np.fmax(kept["radius95"] / 2, 0.01))
    assert np.all(np.nan_to_num(moves) < limits)
    assert fixes.status[-2] == "degraded"  # twenty times the light


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_model_is_saved_in_the_current_format_and_loses_nothing(tmp_path, name):
    locator, first, second = luxfix.load(STORED / f"{name}.lfx"), tmp_path / "a.lfx", tmp_path / "b.lfx"
    locator.save(first)
    luxfix.load(first).save(second)
    version, content = read_archive(first)
    assert version == FORMAT_VERSION and first.read_bytes() == second.read_bytes()

    # Every table and every word is still there. Only what set the old radius has changed its form.
    def held(value):
        return value.tobytes() if isinstance(value, np.ndarray) else value

    kept = {held(value) for _, value in leaves(content)}
    for route, value in leaves(read_archive(STORED / f"{name}.lfx")[1]):
        if not OLD_RADIUS & set(route):
            assert held(value) in kept, route


@pytest.mark.parametrize(("name", "level"), [("twin", 0.8), ("wknn", 0.97)])
def test_the_radius_of_a_format_1_model_holds_in_ordinary_service(name, level):
    scene = luxfix.read_scene(STORED / "scene.toml")
    positions = random_poses(scene, 200, seed=11)[0]
    tilt = np.radians(4)
    test = luxfix.simulate(scene, positions, np.tile([np.sin(tilt), 0, np.cos(tilt)], (200, 1)), seed=11)
    fixes = luxfix.load(STORED / f"{name}.lfx").locate(level * test.readings)
    outside = np.linalg.norm(fixes.positions - positions, axis=1) > fixes.radius95
    assert np.mean(fixes.status == "ok") > 0.5 and np.mean(outside & (fixes.status == "ok")) <= 0.05


def test_the_file_has_names_of_its_own_and_the_schema_misses_no_field():
    stored = to_stored(no_field(), FIELD)
    assert list(stored) == ["origin_m", "pitch_m", "values", "lamp_shifts_m"]
    assert list(from_stored(stored, FIELD)) == list(Field._fields)
    with pytest.raises(TypeError, match="pitch"):
        to_stored(no_field(), {"origin_m": "low", "values": "values"})


def test_a_file_may_lack_only_a_field_that_has_a_default(tmp_path):
    version, content = read_archive(STORED / "format2" / "twin.lfx")
    for name, sound in (("max_radius_m", True), ("lamp_names", False)):
        write_archive(tmp_path / "a.lfx", {key: content[key] for key in content if key != name}, version)
        assert is_refused(tmp_path / "a.lfx") != sound
    write_archive(tmp_path / "a.lfx", content | {"colour": 1}, version)
    assert is_refused(tmp_path / "a.lfx")


@pytest.mark.parametrize(("name", "version"), [("twin", 2), ("format2/twin", 1), ("format2/twin", 0)])
def test_the_version_alone_chooses_the_migration(tmp_path, name, version):
    write_archive(tmp_path / "a.lfx", read_archive(STORED / f"{name}.lfx")[1], version)
    assert is_refused(tmp_path / "a.lfx")


def test_the_stored_scene_gives_the_light_that_it_gave():
    scene = luxfix.read_scene(STORED / "scene.toml").model_copy(update={"noise": None})
    kept = luxfix.read_survey(STORED / "scene.csv")
    light = luxfix.simulate(scene, kept.positions, kept.normals).readings
    # Room for a finer solver. One pose is 20 cm from the cabinet, where no resolution agrees with the next.
    assert_allclose(np.delete(light, 9, axis=0), np.delete(kept.readings, 9, axis=0), rtol=0.005)
    assert_allclose(light[9], kept.readings[9], rtol=0.06)


def test_a_model_names_no_file(tmp_path):
    folder = tmp_path / "secret-site"
    folder.mkdir()
    for name in ("scene.toml", "luminaire.ies", "scene.csv"):
        (folder / name).write_bytes((STORED / name).read_bytes())
    scene, survey = luxfix.read_scene(folder / "scene.toml"), luxfix.read_survey(folder / "scene.csv")
    pd.DataFrame(scene.lamp_table().positions, scene.lamp_names, list("xyz")).to_csv(
        folder / "lamps.csv", index_label="name"
    )
    luxfix.fit(scene=scene).save(tmp_path / "a.lfx")
    luxfix.fit(survey, lamps=luxfix.read_lamps(folder / "lamps.csv"), method="wknn").save(tmp_path / "b.lfx")
    for path in (tmp_path / "a.lfx", tmp_path / "b.lfx", *STORED.rglob("*.lfx")):
        text = members(path)["model.json"].decode()
        assert not re.search(r"secret-site|\.(ies|csv|toml)|(?<!arrays)/\w", text)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_no_array_or_number_can_be_of_another_shape_or_kind(monkeypatch, name):
    (version, content), accepted = read_archive(STORED / f"{name}.lfx"), []
    monkeypatch.setattr("luxfix.methods.loading.read_archive", lambda _: (version, content))  # spares files
    for route, value in list(leaves(content)):
        wrong = [np.nan] if isinstance(value, float) else []
        if isinstance(value, np.ndarray):
            wrong = [value[None], value.astype(np.complex64)]
            if value.size and route != ("survey_digests",):
                wrong += [value[:0], value * np.nan]
                # Any number of heights, of walls, or of a field's nodes along an axis, is sound.
                free = {"heights": 1, "heights_m": 1, "walls": 1, "values": 3}.get(route[-1], 0)
                wrong += [np.delete(value, 0, axis) for axis in range(free, value.ndim)]
        parent = reduce(getitem, route[:-1], content)
        for change in wrong:
            parent[route[-1]] = change
            accepted += [] if is_refused(name) else [route]
        parent[route[-1]] = value
    # A site may have fewer obstacles, and no map of its errors.
    assert not [route for route in accepted if not {"boxes", "obstacles_m", "difficulty"} & set(route)]
    assert not is_refused(name)


@pytest.mark.parametrize(
    ("name", "route", "value"),
    [
        ("knn", "model.k", 0),
        ("wknn", "model.k", 121),
        ("wknn-dnn", "model.fingerprints.k", 17),
        ("wknn-dnn", "model.fingerprints", None),
        ("knn", "guard", None),
        ("knn", "guard.dims", 4),
        ("knn", "dims", 7),
        ("knn", "method", "trilateration"),
        ("knn", "lamp_names", ["L1", "L2", "L3", "L4"]),
        ("knn", "lamp_names", ["L2", "L1", "L3", "L4", "L10"]),
        ("axis-regressor", "model.networks", lambda networks: networks * 2),
        ("trilateration", "model.strongest", 10**30),
        ("format2/knn", "monitor", None),
        ("format2/knn", "monitor.dimensions", 4),
        ("format2/wknn-dnn", "model.wknn.k", 17),
        ("format2/twin", "max_radius_m", 0.0),
        ("format2/twin", "model.site.radius_scale", 0.0),
        ("format2/twin", "model.site.search_bounds_m", lambda bounds: bounds[::-1]),
        ("format2/twin", "model.site.prediction_variance.pitch_m", np.zeros(3)),
        ("format3/twin-walls", "model.walls", lambda walls: walls[:, :5]),
        ("format3/twin-walls", "model.walls", lambda walls: walls + np.eye(6)[5]),
        ("format3/twin-walls", "model.site.optics.transmission.values", lambda values: values[:, :, :, 1:]),
        ("format3/twin-walls", "lamps.kinds", ["wide"]),
        ("format3/twin-walls", "floor_plan.pixel_m", 0.0),
        ("format3/twin-walls", "floor_plan.origin_m", [0.0]),
        ("format3/twin-walls", "floor_plan.free", np.zeros_like),
        ("format3/twin-walls", "floor_plan.occupied", lambda mask: mask[1:]),
        ("format3/twin-walls", "floor_plan.picture", None),
        ("twin", "model.unit", 0.0),
        ("twin", "model.optics.height", 0.0),
        ("twin", "model.rules.bounds", lambda bounds: bounds * 1e300),
        ("twin", "model.rules.bounds", lambda bounds: bounds[::-1]),
        ("twin-3d-scene", "model.optics.reflections.pitch", np.zeros(3)),
        ("twin-3d-scene", "model.optics.luminaires.starts", np.full(5, 10**9)),
        ("twin-3d-scene", "model.optics.luminaires.starts", np.full(5, 3)),
        ("twin-3d-scene", "model.optics.luminaires.tables", lambda tables: tables * 1e6),
    ],
)
def test_values_that_would_take_a_kernel_out_of_bounds_are_refused(tmp_path, name, route, value):
    assert not is_refused(resealed(tmp_path, name, route.split("."), lambda same: same))
    assert is_refused(resealed(tmp_path, name, route.split("."), value))


def test_an_edit_that_would_only_move_the_fixes_is_refused(tmp_path):
    sound = members(STORED / "knn.lfx")
    assert not is_refused(zipped(tmp_path / "repacked.lfx", dict(reversed(sound.items()))))
    document = json.loads(sound["model.json"])
    document["lamp_names"].reverse()
    document["lamps"]["names"].reverse()
    name, moved = document["model"]["positions"]["$array"], io.BytesIO()
    np.save(moved, np.load(io.BytesIO(sound[name])) + 1)
    for edit in ({"model.json": json.dumps(document)}, {name: moved.getvalue()}):
        assert is_refused(zipped(tmp_path / "edited.lfx", sound | edit))


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
@pytest.mark.parametrize(("stated", "message"), [(100, "damaged"), (2**25, "damaged"), (2**32 - 2, "limit")])
def test_a_zip_is_refused_before_it_is_unpacked_whatever_size_it_states(
    tmp_path, compression, stated, message
):
    path = zipped(tmp_path / "huge.lfx", {"model.json": bytes(2**24)}, compression)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, stated)
    path.write_bytes(data)
    load = luxfix.load
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
