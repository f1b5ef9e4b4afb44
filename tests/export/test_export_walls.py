"""Exports of a twin with walls, glass and kinds of lamp."""

import json
import re
import shutil
from functools import cache

import numpy as np
import offices
import pytest
import rooms
from firmware import needs_emulator, on_cortex, on_host, sites
from firmware.blocks import Code, Device, block_for
from firmware.comparison import agreement, errors_of

from luxfix import InputError
from luxfix.export import export_block
from luxfix.export.compact import compact
from luxfix.export.firmware import MANIFEST
from luxfix.site.fields import no_field

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")]


@cache
def walled():
    return sites.Export(offices.locator())


def with_twin(locator, twin):
    return locator.model_copy(update={"model": twin})


def test_the_c_follows_the_walls_when_dimmed_and_tilted_too():
    locator = offices.locator()
    level, tilted = offices.rows(locator, 200), offices.rows(locator, 200, tilt_deg=5)
    for readings in (level.readings, 0.7 * level.readings, tilted.readings):
        assert agreement(locator, on_host(walled().code, readings), readings) > 0.9
    assert np.median(errors_of(on_host(walled().code, level.readings), level)) < 0.02


def test_a_block_has_walls_or_none():
    export, readings = walled(), offices.rows(offices.locator(), 50).readings
    device, site = Device.of(export), export.locator.model.site
    assert device.load(export.block) == Code.OK
    assert device.locate_rows(readings).structs.tobytes() == on_host(export.code, readings).structs.tobytes()

    bare = offices.locator_of(site._replace(optics=site.optics._replace(transmission=no_field())))
    readings = offices.rows(bare, 50).readings
    assert device.load(block_for(export, bare)) == Code.OK
    assert agreement(bare, device.locate_rows(readings), readings) > 0.9


def test_firmware_from_before_walls_gets_no_block_with_them(tmp_path):
    manifest = json.loads((walled().folder / MANIFEST).read_text())
    del manifest["room"]["walls"]
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="fit the firmware: it has walls"):
        export_block(offices.locator(), tmp_path, "unwritten.bin")


def test_coarser_walls_and_shadows_widen_the_radius():
    locator = offices.locator(tabulated_shadows=True)
    small, test = compact(locator.model, 14), offices.rows(locator, 300)
    for table in ("transmission", "shadows"):
        sizes = [getattr(twin.site.optics, table).values.size for twin in (small, locator.model)]
        assert sizes[0] < sizes[1] / 4
    errors, fixes = rooms.located(with_twin(locator, small), test)
    whole_radii = locator.locate(test).radius95
    assert np.mean(errors < fixes.radius95) > max(0.95, np.mean(errors < whole_radii))


@needs_emulator
def test_the_estimates_of_flash_and_ram_hold():
    export, readings = walled(), offices.rows(offices.locator(), 10).readings
    flash_kb, ram_kb = map(float, re.findall(r"([\d.]+) KB", export.bundle.findings[0]))
    done = on_cortex(export.folder, readings, from_block=True)
    assert 0.85 * flash_kb < done.flash / 1024 <= flash_kb
    assert 0.8 * ram_kb < done.ram / 1024 <= ram_kb
    assert agreement(export.locator, done, readings) >= 0.9
