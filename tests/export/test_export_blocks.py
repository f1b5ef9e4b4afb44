"""Models as blocks of data: updates that need no rebuild, and blocks that must be refused."""

import ctypes
import json
import re
import shutil
import struct
import subprocess
import zlib
from collections.abc import Mapping
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import rooms
from firmware import HERE, execute, on_host, sites
from firmware.blocks import Code, Device, block_for
from firmware.comparison import agreement, errors_of, faults

import luxfix
from luxfix.channel.luminaires import Luminaires
from luxfix.export import block, c_export
from luxfix.positioning.correction import Correction
from luxfix.positioning.search import CELL_HEADINGS
from luxfix.positioning.solution import Reason
from luxfix.ridge import Ridge
from luxfix.site.fields import uniform_field

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")]


def with_word(content, index, word, sealed=True):
    """A block with one word changed, and by default a CRC that hides it."""
    words = np.frombuffer(content, "<u4").copy()
    words[index] = word
    if sealed:
        words[3] = zlib.crc32(words[4:].tobytes())
    return words.tobytes()


@pytest.mark.parametrize("equipment", [None, *sites.EQUIPMENT])
def test_a_block_gives_the_built_in_fixes_bit_for_bit(equipment):
    export = sites.equipped(equipment) if equipment else sites.room()
    clean = (sites.site(equipment)[1] if equipment else rooms.clean_rows()).readings[:10]
    rows, device = np.concatenate(list(faults(clean).values())), Device.of(export)
    wanted, built_in = on_host(export.code, rows).structs.tobytes(), device.id
    assert device.locate_rows(rows).structs.tobytes() == wanted
    assert device.load(export.block + bytes(4000)) == Code.OK  # in a longer page of flash
    assert device.block and device.id == built_in == zlib.crc32(export.block[16:])
    assert device.locate_rows(rows).structs.tobytes() == wanted
    assert device.names == export.locator.lamp_names
    assert f"ID is {built_in:08X}" in "".join(export.bundle.findings)


def test_an_update_moves_dims_adds_and_retires_lamps_without_a_rebuild():
    export, new = sites.room(), [[2.0, 1.5, 2.9], [4.2, 1.6, 2.9]]
    lamps = [lamp.model_dump(exclude_unset=True) for lamp in rooms.room().lamps]
    lamps[4]["power_w"] *= 0.6
    lamps[6]["position"] = [1.7, 3.7, 2.9]
    lamps += [lamps[0] | {"name": name, "position": at} for name, at in zip(("K1", "L9"), new, strict=True)]
    scene = luxfix.Scene(**rooms.room().model_dump(exclude_unset=True) | {"lamps": lamps[:1] + lamps[2:]})
    table = luxfix.Lamps(("K1", "L9"), np.array(new), np.array([1676.0, 1724]))
    updated = luxfix.update(export.locator, rooms.rows(scene, 300, 5), lamps=table, retire="L2")
    test, device = rooms.rows(scene, 100, 6).with_lamps(updated.lamp_names), Device.of(export)
    stale = device.reading(rooms.clean_rows().readings[0])

    assert device.load(block_for(export, updated)) == Code.OK
    assert device.names == updated.lamp_names == ("K1", "L1", *rooms.NAMES[2:], "L9")
    assert [device.call("find_column", name) for name in (b"L1", b"L2", b"L9")] == [1, -1, 8]
    done = device.locate_rows(test.readings)
    assert agreement(updated, done, test.readings) > 0.9 and np.median(errors_of(done, test)) < 0.03
    assert device.locate([stale]).reasons[0] == Reason.UNEXPLAINED

    # The demodulator follows the block's tones, in the block's order.
    tones_hz = updated.lamps.with_lamps(updated.lamp_names).frequencies_hz
    fault, reading = device.demodulate(sites.samples_of(test.readings[0], tones_hz))
    assert not fault
    np.testing.assert_allclose(reading[1:10], test.readings[0], atol=1e-3 * test.readings[0].max())
    assert np.linalg.norm(device.locate([reading]).fixes[0, :3] - done.fixes[0, :3]) < 0.01


def test_firmware_for_shared_channels_takes_fewer_lamps_and_none_shared():
    export, readings = sites.equipped("channels"), sites.site("channels")[1].readings
    for retired in (["L8"], ["L6", "L7", "L8"]):
        updated, device = luxfix.update(export.locator, retire=retired), Device.of(export)
        rows = updated.model.draw(len(readings), seed=3)[1]
        assert device.load(block_for(export, updated)) == Code.OK
        assert agreement(updated, device.locate_rows(rows), rows) > 0.9


def test_a_tone_that_the_rate_cannot_measure_gives_no_reading():
    export, device = sites.room(), Device.of(sites.room())
    first = export.block.rindex(np.float32(sites.TONES_HZ[0]).tobytes()) // 4
    assert device.load(with_word(export.block, first, np.float32(2500).view("<u4"))) == Code.OK
    fault, reading = device.demodulate(sites.samples_of(rooms.clean_rows().readings[0]))
    assert fault == 2 and device.locate([reading]).status[0] == 2


def test_a_refused_block_leaves_the_model_in_use_and_an_erased_one_gives_no_fix():
    export, rows = sites.room(), rooms.clean_rows().readings[:5]
    device = Device.of(export)
    assert device.load(export.block) == Code.OK
    before = device.locate_rows(rows).structs.tobytes()
    assert device.load(with_word(export.block, 500, 1, sealed=False)) == Code.DAMAGED
    assert device.load(sites.equipped("channels").block) == Code.FOREIGN
    assert device.call("load_model", None, ctypes.c_size_t(1000)) == Code.NOT_A_MODEL
    assert device.locate_rows(rows).structs.tobytes() == before
    device.places[0][:] = 0xFF
    assert (device.locate_rows(rows).status == 2).all() and device.call("column_name", 0) is None


def test_the_command_writes_a_block_or_says_why_none_fits(run):
    export = sites.room()
    luxfix.update(export.locator, retire="L2").save("new.lfx")
    done = run("export", "new.lfx", "--block-for", export.folder, "-o", "new.bin")
    device = Device.of(export)
    assert device.load(Path("new.bin").read_bytes()) == Code.OK and device.columns == 7
    assert f"Block {device.id:08X} fits" in done.out

    manifest = json.loads((export.folder / "luxfix_firmware.json").read_text())
    for name, change in {"few": {"room": manifest["room"] | {"lamps": 6}}, "old": {"layout": 0}}.items():
        Path(f"{name}.json").write_text(json.dumps(manifest | change))
    sites.site("both")[0].save("both.lfx")
    rooms.fitted().save("silent.lfx")
    for model, options, cause in [
        ("new.lfx", ["few.json"], "7 lamps, and the firmware has room for 6"),
        ("new.lfx", ["old.json"], "this version"),
        ("new.lfx", ["new.lfx"], "is not a luxfix_firmware.json"),
        ("new.lfx", ["."], "has no luxfix_firmware.json"),
        ("new.lfx", [export.folder, "--window", 1], "from the firmware"),
        ("new.lfx", [export.folder, "--flash", 2], "needs at least"),
        ("both.lfx", [export.folder], "3 lamps on one channel"),
        ("both.lfx", [export.folder], "has front, left, right, and the firmware's has one photodiode"),
        ("silent.lfx", [export.folder], "no frequencies"),
        (rooms.CASES.parent / "models/knn.lfx", [export.folder], "Only a twin"),
    ]:
        done = run("export", model, "-o", "out.bin", "--block-for", *options)
        assert done.code == 2 and cause in done.err and not Path("out.bin").exists()
    for options, cause in [(["out.bin"], "--block-for"), (["out", "--spare-lamps", -1], "from 0 to")]:
        assert cause in run("export", "new.lfx", "-o", *options).err


def with_every_table():
    """The furnished twin, with a planted beam, shadows, walls and correction, so that no table is empty."""
    locator, test = sites.furnished()
    twin, rng = locator.model, np.random.default_rng(0)
    beam = np.array([2, 3, 0, 2 * np.pi, 0, 0.8, np.pi / 2, 1, 0.9, 0.8, 1, 0.9, 0.8])
    luminaires = Luminaires(np.array([0, -1] * 4), np.tile([1.0, 0, 0], (8, 1)), beam)
    optics = twin.site.optics._replace(luminaires=luminaires, shadows=uniform_field(1.0, 8))
    optics = optics._replace(transmission=uniform_field(0.9, 8))
    inputs = 4 + len(locator.lamp_names)
    ridge = Ridge(centres=rng.random((10, inputs)), gamma=0.1, weights=rng.normal(0, 0.1, (10, 3)))
    changes = {
        "site": twin.site._replace(optics=optics),
        "correction": Correction(scales=np.ones(inputs), ridge=ridge),
    }
    return locator.model_copy(update={"model": twin.model_copy(update=changes)}), test.readings


def members_of(value, path=""):
    """Each number and table of a block, by its name."""
    if not isinstance(value, Mapping | list):
        yield path, np.asarray(value)
        return
    for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from members_of(part, f"{path}.{key}")


class Sanitized:
    """An export's loader under the address and undefined-behaviour sanitizers."""

    def __init__(self, locator, readings, **options):
        with patch.object(c_export, "pack", wraps=block.pack) as pack:
            self.export = sites.Export(locator, **options)
        self.members, self.places, start = dict(members_of(pack.call_args.args[0])), {}, 5
        for name, values in self.members.items():
            words = -(-values.nbytes // 4) if values.ndim and values.dtype.kind != "f" else values.size
            self.places[name], start = range(start, start + words), start + words
        assert 4 * start == len(self.export.block)
        checks = [
            "-fsanitize=address,undefined,float-cast-overflow",
            "-fno-sanitize-recover=all",
            "-O1",
            "-g",
        ]
        execute(
            self.export.folder, "cc", *checks, "-I.", HERE / "loader.c", "luxfix_model.c", "-lm", "-oloader"
        )
        kinds = faults(readings[:1])
        np.vstack([kinds["clean"], kinds["shaded"]]).astype("<f4").tofile(self.export.folder / "in.bin")

    def codes(self, blocks, offset=0, demodulates=False):
        stream = b"".join(struct.pack("3I", len(each), offset, demodulates) + each for each in blocks)
        done = subprocess.run(
            "./loader", cwd=self.export.folder, input=stream, capture_output=True, timeout=300
        )
        assert done.returncode == 0, f"block {len(done.stdout.split())}: {done.stderr.decode()}"
        return [Code(int(code)) for code in done.stdout.split()]

    def changed(self, name, value, index=0):
        word = np.array(value, "<f4" if isinstance(value, float) else "<i4").view("<u4")
        return with_word(self.export.block, self.places[name][index], word)


@pytest.fixture(scope="module")
def plain():
    readings = rooms.clean_rows().readings
    return Sanitized(sites.room().locator, readings, rate_hz=sites.RATE_HZ, window_s=sites.WINDOW_S)


@pytest.fixture(scope="module")
def full():
    return Sanitized(*with_every_table())


def test_each_kind_of_bad_block_gets_its_code(plain):
    good, rng = plain.export.block, np.random.default_rng(0)
    most = json.loads((plain.export.folder / "luxfix_firmware.json").read_text())["block_bytes"]
    words, bits = np.frombuffer(good, "<u4"), rng.integers(96, 8 * len(good), 100)
    cases = {
        Code.OK: [good, good + b"\xff"],
        Code.TRUNCATED: [good[:size] for size in (*range(24), len(good) // 2, len(good) - 1)],
        Code.NOT_A_MODEL: [b"\xff" * 100, bytes(100), words.byteswap().tobytes()],
        Code.OTHER_LAYOUT: [with_word(good, 1, block.LAYOUT + 1)],
        Code.DAMAGED: [
            *(with_word(good, bit // 32, int(words[bit // 32]) ^ 1 << int(bit) % 32, False) for bit in bits),
            *(with_word(good, 2, length) for length in (0, 19, len(good) - 1, len(good) - 4)),
        ],
        Code.FOREIGN: [sites.equipped("channels").block, with_word(good, 4, 0)],
        Code.TOO_LARGE: [
            with_word(good + bytes(most), 2, most + 4),
            with_word(good, 2, 2**32 - 4),
            plain.changed(".twin.site.optics.columns", 11),
            plain.changed(".twin.site.optics.luminaires.length", 12),
            plain.changed(".twin.cells.shape.1", 1000),
            plain.changed(".twin.starts", 8),
            plain.changed(".tones.count", 1000),
        ],
        Code.INVALID: [
            *(with_word(good[:size], 2, size) for size in range(20, len(good), 396)),
            with_word(good + bytes(4), 2, len(good) + 4),
            plain.changed(".twin.site.optics.gains", np.nan),
            plain.changed(".twin.cells.spans", 10**6, 1),
            plain.changed(".twin.names", 0x41414141),
            plain.changed(".tones.channels", 7),
        ],
    }
    for code, blocks in cases.items():
        assert plain.codes(blocks) == [code] * len(blocks)
    assert [plain.codes([good], offset) for offset in (1, 2, 3)] == [[Code.MISALIGNED]] * 3
    header = (plain.export.folder / "luxfix_model.h").read_text()
    assert re.findall(r"^    LUXFIX_BLOCK_(\w+)", header, re.MULTILINE) == list(Code.__members__)


def test_every_index_is_checked(full):
    optics = ".twin.site.optics"
    blocks = [
        full.changed(f"{optics}.luminaires.starts", 1),
        full.changed(f"{optics}.luminaires.starts", -2),
        full.changed(f"{optics}.luminaires.tables", 3.0),
        full.changed(f"{optics}.channel_starts", 0, 1),
        full.changed(f"{optics}.channel_starts", 9, -1),
        full.changed(".twin.cells.profile_numbers", 0xFFFF, -1),
        full.changed(".twin.cells.spans", -1),
        full.changed(".twin.hypotheses.1.8.reason", 99),
        full.changed(".transmission.lamps", 7),
        full.changed(".transmission.shape.0", 2),
    ]
    assert full.codes([full.export.block, *blocks]) == [Code.OK] + [Code.INVALID] * len(blocks)


def mutants(loader, share, names=""):
    """Blocks with a good CRC and one wild word: each number, and the ends and one more word of each table."""
    rng, good = np.random.default_rng(0), loader.export.block
    wild_floats = np.array([0, -1, 1e-42, 1e-20, 1e9, 3e38, -3e38, np.nan], "<f4").view("<u4").tolist()
    for name, places in loader.places.items():
        if not places or not name.startswith(names):
            continue
        for place in sorted({places[0], places[-1], rng.choice(places)}):
            word = int.from_bytes(good[4 * place : 4 * place + 4], "little")
            wild = [0, word - 1, word + 1, 2 * word, 2**16, 2**23, 2**31 - 1, 2**31, -1]
            for value in wild_floats if loader.members[name].dtype.kind == "f" else wild:
                if rng.random() < share:
                    yield with_word(good, place, value % 2**32)


@pytest.mark.parametrize(("kind", "share"), [("plain", 1), ("full", 0.1)])
def test_no_mutated_block_leads_out_of_bounds(kind, share, request):
    loader = request.getfixturevalue(kind)
    codes = loader.codes(mutants(loader, share))
    assert {Code.OK, Code.INVALID, Code.TOO_LARGE} == set(codes) and len(codes) > 200
    if kind == "plain":
        assert Code.OK in loader.codes(mutants(loader, 1, ".tones"), demodulates=True)


def test_the_layout_is_counted_up_when_a_block_changes(full, plain):
    """Firmware in the field reads blocks in this order, with these constants compiled in."""
    members = [
        (name, values.dtype.kind, values.ndim > 0) for name, values in (full.members | plain.members).items()
    ]
    members = [member for member in members if not member[0].startswith(".transmission")]
    assert list(full.members)[-1] == ".transmission.values"  # past the end of what such firmware reads
    meaning = members, CELL_HEADINGS, [(reason.name, reason.value) for reason in Reason]
    assert (block.LAYOUT, zlib.crc32(json.dumps(meaning).encode())) == (1, 3242762685)
