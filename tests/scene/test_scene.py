import re

import pytest

from luxfix.errors import InputError
from luxfix.scene import preset, preset_text, read_scene

OFFICE = preset_text("office")


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "room.toml").write_bytes(text.encode(encoding))
        return read_scene(tmp_path / "room.toml")

    return read


def test_the_papers_presets_carry_their_settings():
    first, second = preset("wknn-dnn"), preset("axis-nets")
    assert (first.receiver.gain, first.heights, first.room.bounces, len(first.lamps)) == (1.5, (0.7,), 1, 4)
    assert (second.receiver.gain, second.heights, second.room.bounces) == (10, (0.75, 1, 1.25), 3)


def test_lamps_are_in_natural_order(read):
    table = read(OFFICE.replace('"L1"', '"L10"')).lamp_table()
    assert table.names == ("L2", "L3", "L4", "L5", "L6", "L10")
    assert table.positions[-1].tolist() == [1.0, 1.1, 2.8]
    assert table.frequencies_hz[-1] == 1130


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    text = "# Büro, 60°\n" + OFFICE.replace("[room]", "[Room]").replace("power_w", "Power_W")
    assert read(text.replace("\n", "\r\n"), encoding) == preset("office")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fov_deg", "fov", "receiver: unknown key 'fov'. Did you mean 'fov_deg'?"),
        ("[[lamps]]", "[[lamp]]", "Did you mean 'lamps'?"),
        ('"L2"', '"l1"', "two lamps are named"),
        ('"L2"', '"X"', "lamps #2.name: 'X' has another meaning"),
        ('"L2"', '"#2"', "cannot head a column"),
        ("[1.3, 3.5, 2.8]", "[1.3, 3.5, 2.9]", "lamp L2 at (1.3, 3.5, 2.9) is outside the room"),
        ("[1.3, 3.5, 2.8]", "[5, 0.2, 1]", "inside obstacle 1"),
        ("[1.3, 3.5, 2.8]", "[1.3, 3.5]", "lamps #2.position: it needs three numbers"),
        ("[1.3, 3.5, 2.8]", "[1,3, 3,5, 2,8]", "lamps #2.position: it needs three numbers"),
        ("[5.7, 0.5, 1.8]", "[4, 0.5, 1.8]", "low must be below high"),
        ("[5.7, 0.5, 1.8]", "[7, 0.5, 1.8]", "obstacle 1 reaches outside"),
        ("[5.7, 0.5, 1.8]", "[57, 0.5, 1.8]\nturn_deg = 5", "obstacle 1 reaches outside"),
        ("reflectance = 0.4", "transparency = 40", "transparency is 40"),
        ("[room]", "[room]\norigin = [-6, 0]", "runs from (-6, 0, 0) to (0, 4.5, 2.8)"),
        ("[room]", "[room]\norigin = [5e5, 0]", "the limit is 10,000 m"),
        ("walls = 0.65", "walls = 65", "room.reflectance.walls is 65"),
        ("power_w = 9.0", "power_w = nan", "lamps #3.power_w is nan"),
        ("power_w = 9.0", "power_w = true", "lamps #3.power_w is True"),
        ("power_w = 9.0", "", "lamps #3.power_w is missing"),
        ("power_w = 9.0", "power_w = 9,0", "not valid TOML"),
        ("[0, 0, -1]", "[0, 0, 0]", "points nowhere"),
        ("[6.0, 4.5, 2.8]", "[6000, 4500, 2800]", "room.size #1 is 6000"),
        ("heights = [0.8]", "heights = [80]", "receiver.heights reaches outside"),
        ('bounces = "all"', "bounces = -1", "bounces is -1"),
        ("[[obstacles]]", "[obstacles]", "one [[obstacles]] table for each"),
    ],
)
def test_a_fault_is_named_with_its_file_and_key(read, old, new, message):
    with pytest.raises(InputError, match=f"room.toml.*{re.escape(message)}"):
        read(OFFICE.replace(old, new))


def test_free_space_includes_open_surfaces_but_not_hidden_ones(read):
    scene = read(OFFICE + "[[obstacles]]\nlow = [4, 0, 0]\nhigh = [4.9, 0.5, 1.8]")
    assert scene.is_free([(0, 0, 0), (6, 4.5, 2.8), (5, 0.2, 1.8), (5, 0.5, 1)]).all()
    assert not scene.is_free([(5, 0.2, 0), (4.9, 0.2, 1), (5, 0, 1), (1, 1, -0.001)]).any()


def test_kinds_reach_the_lamp_table_and_turns_survive_a_file(tmp_path):
    assert preset("office").lamp_table().kinds is None
    changes = {
        "lamps.L2.kind": " batten",
        "lamps.L3.kind": 2,
        "obstacles.turn_deg": 5,
        "obstacles.transparency": 0.5,
    }
    scene = preset("office").with_changes(changes)
    assert scene.lamp_table().kinds == ("", "batten", "2", "", "", "")
    (tmp_path / "room.toml").write_text(scene.to_toml())
    assert read_scene(tmp_path / "room.toml") == scene
