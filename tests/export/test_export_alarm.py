"""The C's alarm, on a simulated drive during which two lamps' wires are swapped and then put right."""

import shutil
from functools import cache

import numpy as np
import pytest
import rooms
from firmware import on_host, sites, watched
from firmware.comparison import errors_of

import luxfix
from luxfix.learning.watch import CHANGED
from luxfix.positioning.solution import Reason
from luxfix.records import STATUS_NAMES

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")]

CASE = rooms.CASES / "in_service"
REASON_CHANGED = max(Reason) + 1
BEFORE, SWAPPED, DARK, MENDED = slice(0, 300), slice(300, 600), slice(450, 453), slice(-100, None)


@pytest.fixture(scope="module")
def drive():
    t = np.arange(1200) / 10
    path = np.column_stack([3 + 2.5 * np.sin(0.23 * t), 2.25 + 1.8 * np.sin(0.37 * t), np.full(len(t), 0.8)])
    drive = luxfix.simulate(rooms.room(), path, seed=3)
    drive.readings[SWAPPED, [0, 1]] = drive.readings[SWAPPED, [1, 0]]
    drive.readings[DARK], drive.readings[500:510, 4] = 0, np.nan
    return drive


def test_it_is_raised_in_the_same_rows_as_pythons(drive):
    export = sites.Export(sites.unchecked(rooms.rows(rooms.room(), 1000, 1), method="wknn"))
    done, python = watched(export.code, drive.readings), luxfix.Tracker(export.locator).locate(drive)
    raised = done.reasons == REASON_CHANGED
    assert raised.tolist() == (python.reason == CHANGED).tolist()
    assert STATUS_NAMES[done.status].tolist() == python.status.tolist()
    assert raised[SWAPPED].mean() > 0.7 and not raised[BEFORE].any() and not raised[MENDED].any()
    assert (done.status[DARK] == 2).all()


def test_it_rises_for_a_twin_and_falls_again(drive):
    done = watched(sites.room().code, drive.readings)
    assert np.mean(done.reasons[SWAPPED] == REASON_CHANGED) > 0.9
    assert not done.status[BEFORE].any() and not done.status[MENDED].any()


@pytest.mark.parametrize("change", ["swapped", "crosstalk", "leaning"])
def test_under_few_lamps_it_catches_most_wrong_places_that_fit(change):
    code, clean, changed = four_lamps(), *map(log, ("clean", change))
    announced = watched(code, clean.readings).reasons == REASON_CHANGED
    by_themselves = on_host(code, clean.readings).structs["changed"] != 0
    assert announced.mean() < 0.01 and not (announced & ~by_themselves).any()  # so the alarm never rose
    alone, together = (
        np.mean((done.status == 0) & (errors_of(done, changed) > done.fixes[:, 3]))
        for done in (on_host(code, changed.readings), watched(code, changed.readings))
    )
    assert together < 0.05 < alone


@cache
def four_lamps():
    return sites.Export(luxfix.fit(CASE / "survey.csv", lamps=CASE / "lamps.csv")).code


def log(name):
    return luxfix.read_survey(CASE / f"{name}.csv")
