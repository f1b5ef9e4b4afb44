"""Photometric files against closed forms, and their beams in the channel, the twin and its C."""

import shutil

import numpy as np
import pytest
from firmware import on_host

import luxfix
from luxfix.channel import random_poses, solve
from luxfix.channel.direct import beams_of, intensity
from luxfix.export import export_c
from luxfix.photometry import read_photometry
from luxfix.scene import PRESETS, Scene, preset, read_scene
from luxfix.site.nominal import scene_optics
from luxfix.site.pose import OFFSET, POSE, poses_at
from luxfix.site.signals import expected_signals, illuminate, new_light

GAMMAS = np.arange(0, 181, 5.0)
CIRCLE = np.arange(0, 360, 15.0)
PLACES = [(1, 0.9, 2.6), (3.9, 0.7, 2.7), (4.2, 3.1, 2.5), (0.8, 2.9, 2.6), (2.4, 1.9, 2.7), (2.7, 3.4, 2.6)]


def beam(c_deg, gamma_deg, x=0.3, y=0.2, xx=0.3):
    """Candela with uplight, leaning to C0 by x, to C90 by y, and stretched along C0-C180 by xx."""
    c, gamma = np.radians(c_deg)[..., None], np.radians(gamma_deg)
    lean = np.sin(gamma) * (x * np.cos(c) + y * np.sin(c) + xx * np.cos(2 * c))
    return 100 * (0.1 + np.maximum(np.cos(gamma), 0) ** 2) * (1 + lean)


def ies(planes=CIRCLE, candela=None, gammas=GAMMAS, first="IESNA:LM-63-2002", tilt="NONE", **more):
    fields = {"multiplier": 1, "kind": 1, "factors": "1 1"} | more
    candela = beam(planes, gammas) if candela is None else candela
    head = "1 -1 {multiplier} {0} {1} {kind} 2 0 0 0\n{factors} 9".format(len(gammas), len(planes), **fields)
    rows = [" ".join(f"{value:.9g}" for value in row) for row in (gammas, planes, *candela)]
    return "\n".join([first, "[LUMINAIRE] Küche 30°", f"TILT={tilt}", head, *rows]) + "\n"


def ldt(symmetry=0, candela=None):
    """Of a lamp of 2,000 lm."""
    per_klm = (beam(CIRCLE, GAMMAS) if candela is None else candela) / 2
    head = ["Müller", 1, symmetry, 24, 15, 37, 5, "", "Küche", "", "a.ldt", "", *[0] * 9, 100, 100, 1, 0, 1]
    lamps = [2, "LED", 2000, "", "80", 9]
    return "\n".join(map(str, [*head, *lamps, *[0] * 10, *CIRCLE, *GAMMAS, *per_klm.ravel()])) + "\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="lamp.ies", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def room(*lamps, reflectance=0.5, bounces=0, **more):
    lamps = [{"name": f"L{n}", "position": PLACES[n], "power_w": 3} | lamp for n, lamp in enumerate(lamps)]
    return Scene(
        room={"size": [5, 4, 3], "reflectance": reflectance, "bounces": bounces}, lamps=lamps, **more
    )


def site(path, lean=0.0, **more):
    """Five luminaires, each mounted its own way, and a cosine lamp."""
    mounts = [{"spin_deg": 70 * n, "direction": (0.1 - lean, lean * (n - 2) / 2, -1)} for n in range(5)]
    return room({"half_power_deg": 50}, *({"photometry": path} | mount for mount in mounts), **more)


@pytest.mark.parametrize(
    ("symmetry", "planes", "shape"),
    [
        (0, CIRCLE, {}),
        (None, np.append(CIRCLE, 360), {}),
        (1, CIRCLE[:1], {"x": 0, "y": 0, "xx": 0}),
        (2, CIRCLE[:13], {"y": 0}),
        (3, CIRCLE[:13] - 90, {"x": 0}),
        (None, CIRCLE[6:19], {"x": 0}),
        (4, CIRCLE[:7], {"x": 0, "y": 0}),
    ],
)
def test_every_symmetry_unfolds(saved, symmetry, planes, shape):
    stored = beam(planes, GAMMAS, **shape)
    texts = {"a.ies": ies(planes, stored)} | ({} if symmetry is None else {"a.ldt": ldt(symmetry, stored)})
    for name, text in texts.items():
        table = read_photometry(saved(text, name))
        assert list(table.c_deg) == ([0, 360] if symmetry == 1 else [*CIRCLE, 360])
        np.testing.assert_allclose(table.candela, beam(table.c_deg, GAMMAS, **shape), rtol=1e-7)
        assert table.flux_lm == pytest.approx(100 * (0.4 * np.pi + 2 * np.pi / 3), rel=1e-3)


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"tilt": "INCLUDE\n1\n3\n0 45 90\n1 .9 .8"}, 1),
        ({"tilt": "lamp.tlt", "multiplier": 2.5}, 2.5),
        ({"first": "A lamp of 1986", "factors": "0.9 0.5"}, 0.45),
        ({"first": "IES:LM-63-2019", "factors": "0.9 1.11100"}, 0.9),
    ],
)
def test_editions_and_multipliers(saved, options, scale):
    plain = read_photometry(saved(ies()))
    np.testing.assert_allclose(read_photometry(saved(ies(**options))).candela, scale * plain.candela)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(saved, encoding):
    for name, text, local in (("a.IES", ies(), (" ", ",")), ("a.LDT", ldt(), (".", ","))):
        other = text.replace(*local).replace("\n", "\r\n") + "\x1a"
        assert read_photometry(saved(other, name, encoding)) == read_photometry(saved(text, name))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.ies", ies(kind=2), "type B photometry"),
        ("a.ies", ies(kind=3), "type A photometry"),
        ("a.ies", "", "no TILT="),
        ("a.ies", ies()[:-200], "need 962 numbers"),
        ("a.ies", ies().replace(".", ","), "need 962 numbers"),
        ("a.ies", ies(multiplier="l"), "line 4 has 'l'"),
        ("a.ies", ies(multiplier="inf"), "not finite"),
        ("a.ies", ies(tilt="INCLUDE\n1\nnan"), "TILT=INCLUDE"),
        ("a.ies", ies().replace(" 37 24 ", " 1e9 24 "), "vertical angles"),
        ("a.ies", ies(CIRCLE[:4]), "no symmetry"),
        ("a.ies", ies(gammas=GAMMAS[::-1]), "do not rise"),
        ("a.ies", ies(candela=0 * beam(CIRCLE, GAMMAS)), "zero"),
        ("a.ies", ies(candela=beam(CIRCLE, GAMMAS) - 50), "negative"),
        ("a.ies", " " * (8 * 2**20 + 1), "limit"),
        ("a.ldt", "<html>", "too short"),
        ("a.ldt", ldt()[:-200], "need 959 numbers"),
        ("a.ldt", ldt(symmetry=4), "need 330 numbers"),
        ("a.ldt", ldt(symmetry=7), "symmetry 7"),
        ("a.ldt", ldt().replace("\n1\n2\nLED", "\n1e12\n2\nLED"), "sets of lamps"),
        ("a.ldt", ldt().replace("2000\n", "much\n", 1), "much"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_file_and_the_cause(saved, name, text, cause):
    with pytest.raises(luxfix.InputError, match=f"{name}.*{cause}"):
        read_photometry(saved(text, name))


def test_makers_files_give_their_stated_light(shared):
    tables = {path.name: read_photometry(path) for path in (shared / "photometry").iterdir()}
    stated = {
        "erco_iku_downlight.ldt": 611.9,
        "philips_bn126c.ldt": 10_002,
        "regent_traq.ldt": 4600,
        "zumtobel_tecton.ldt": 5540,
        "rab_led_downlight_2002.ies": 532,
        "erco_downlight_1986.ies": 2200 * 0.5912,
    }
    assert {name: tables[name].flux_lm for name in stated} == pytest.approx(stated, rel=0.005)
    for table in tables.values():
        beams = beams_of(room({"photometry": table, "power_w": table.flux_lm}))
        c, gamma = np.meshgrid(np.radians(table.c_deg), np.radians(table.gamma_deg[:-1]), indexing="ij")
        ways = np.stack([np.sin(gamma) * np.cos(c), np.sin(gamma) * np.sin(c), -np.cos(gamma)], axis=-1)
        found = [intensity(beams, 0, *way) for way in ways.reshape(-1, 3)]
        np.testing.assert_allclose(found, table.candela[:, :-1].ravel(), atol=1e-6)


@pytest.mark.parametrize(
    ("mount", "c0", "c90"),
    [
        ({}, (1, 0, 0), (0, 1, 0)),
        ({"spin_deg": 90}, (0, 1, 0), (-1, 0, 0)),
        ({"direction": (3, 0, -4)}, (0.8, 0, 0.6), (0, 1, 0)),
        ({"direction": (0, 1, 0), "spin_deg": -90}, (0, 0, -1), (1, 0, 0)),
        ({"direction": (0, 0, 1)}, (1, 0, 0), (0, -1, 0)),
    ],
)
def test_direct_light_is_turned_as_mounted(saved, mount, c0, c90):
    fine = ies(np.arange(0, 360, 3.0), gammas=np.arange(181.0))
    scene = room({"photometry": saved(fine), "position": (2, 2, 1.5)} | mount)
    ways = np.random.default_rng(0).normal(size=(300, 3))
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    c, gamma = np.arctan2(ways @ c90, ways @ c0), np.arccos(ways @ np.cross(c90, c0))
    shares = beam(np.degrees(c), np.degrees(gamma)[:, None]) / (100 * (0.4 * np.pi + 2 * np.pi / 3))
    found = solve(scene).direct(np.array([2, 2, 1.5]) + 1.2 * ways, -ways)
    np.testing.assert_allclose(found, 3 * shares * 1e-4 / 1.2**2, rtol=0.003)


def test_uplight_reaches_the_floor_by_the_ceiling(saved):
    gammas, poses = np.arange(90, 181.0), [(1, 1, 0.8), (4, 3, 1)]
    upward = saved(ies([0], [-np.cos(np.radians(gammas)).round(9)], gammas))
    lamps = {"photometry": upward, "position": (2, 1, 2)}, {"direction": (0, 0, 1), "position": (2, 1, 2)}
    channel = solve(room(*lamps, bounces="all"))
    assert not channel.direct(poses).any()
    np.testing.assert_allclose(*channel.reflected(poses).T, rtol=2e-3)


def test_first_reflection_follows_the_spin(saved):
    floor = {"walls": 0, "ceiling": 0, "floor": 0.5}
    scene = room({"photometry": saved(ies()), "spin_deg": 130}, reflectance=floor, bounces=1)
    channel, eye = solve(scene), np.array([3.5, 2.5, 1.5])
    spots = np.mgrid[0.025:5:0.05, 0.025:4:0.05, 0:1].reshape(3, -1).T
    radiance = 0.5 / np.pi * channel.direct(spots)[:, 0]
    due = radiance @ (1.5**2 / np.sum((spots - eye) ** 2, axis=1) ** 2) * 0.05**2
    assert channel.reflected(eye, (0, 0, -1))[0, 0] == pytest.approx(due, rel=0.01)


def test_lumens_come_from_the_key_the_file_or_the_power(saved):
    path = saved(ies([0], [[10, 10]], [0, 180]))
    scene = room({"photometry": path, "lumens": 70}, {"photometry": path}, {})
    assert [lamp.flux_lm for lamp in scene.lamps] == pytest.approx([70, 40 * np.pi, 900])


def test_scenes_are_written_to_read_back_equal(saved, tmp_path):
    (folder := tmp_path / "plans").mkdir()
    real = room({"photometry": saved(ies()), "spin_deg": 30, "lumens": 800, "name": 'Küche "1" 💡'}, {})
    for scene in (*map(preset, PRESETS), real):
        assert read_scene(saved(scene.to_toml(folder), "plans/room.toml")) == scene
        assert Scene.model_validate(scene.model_dump()) == scene
    text = real.to_toml(folder)
    assert 'photometry = "../lamp.ies"' in text
    for change, cause in (
        ('"no.ies"', "no file"),
        ("3", "quotes"),
        ('"../lamp.ies"\nhalf_power_deg = 60', "both"),
    ):
        with pytest.raises(luxfix.InputError, match=f"room.toml: lamps #1.*{cause}"):
            read_scene(saved(text.replace('"../lamp.ies"', change), "plans/room.toml"))


def test_trilateration_does_not_take_a_table_for_a_cosine(saved):
    scene = site(saved(ies()))
    survey = luxfix.simulate(scene, random_poses(scene, 30, seed=0)[0])
    with pytest.raises(luxfix.InputError, match="photometry of L1"):
        luxfix.fit(survey, scene=scene, method="trilateration", paper=True)


def test_twin_has_the_channels_light_and_true_slopes(saved):
    scene = site(saved(ies()), lean=0.8)
    names, points = scene.lamp_names[::-1], random_poses(scene, 40, seed=1)[0]
    optics = scene_optics(scene, names, np.array([[0, 0, 0.8], [5, 4, 0.8]]), 2.0, np.array([0, 0, 1.0]))
    np.testing.assert_allclose(
        expected_signals(optics, poses_at(points)), solve(scene).direct(points)[:, ::-1], 1e-6
    )
    optics = optics._replace(orders=optics.orders + 0.3, beam2=0.2, beam3=-0.3)
    light = new_light(optics, 6)
    for pose in poses_at(points):
        illuminate(optics, np.arange(6), pose, np.array([0, 0, 1.0]), light)
        steps = 1e-6 * np.eye(POSE)[:OFFSET]
        slopes = (expected_signals(optics, pose + steps) - expected_signals(optics, pose - steps)) / 2e-6
        np.testing.assert_allclose(light.direct, slopes.T, rtol=1e-4, atol=1e-12)


@pytest.mark.slow
def test_twin_finds_tilts_and_carries_its_tables(saved, tmp_path):
    path, noise = saved(ies()), {"relative": 0.003}
    planned, built = site(path, noise=noise), site(path, lean=0.06, noise=noise)
    survey, test = (luxfix.simulate(built, random_poses(built, 150, seed=s)[0], seed=s) for s in (0, 1))
    luxfix.fit(survey, scene=planned, settings={"residual": False}).save(tmp_path / "site.lfx")
    path.unlink()
    locator = luxfix.load(tmp_path / "site.lfx")
    np.testing.assert_allclose(locator.model.site.optics.axes, beams_of(built).axes, atol=0.005)
    fixes = locator.locate(test).positions
    assert np.median(np.linalg.norm(fixes - test.positions, axis=1)) < 0.01
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    export_c(locator, tmp_path).save()
    assert (
        np.percentile(np.linalg.norm(on_host(tmp_path, test.readings)[0][:, :3] - fixes, axis=1), 90) < 0.003
    )
