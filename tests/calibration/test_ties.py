"""Every tie to the building may be wrong: its frame, a tracker, a height, a table, the wheels."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rooms import TABLE, clean_rows, grid_survey, median_error, room, rows

import luxfix
from luxfix import InputError


def followed(locator, test):
    """The errors of a log's fixes, the fixes, and the share that mislead."""
    test = luxfix.read_survey(test)
    fixes = luxfix.Tracker(locator).locate(test)
    errors = np.linalg.norm((fixes.positions - test.positions)[:, : locator.dims], axis=1)
    return errors, fixes, np.mean((fixes.status == "ok") & (errors > fixes.radius95))


def in_frame(survey, turn_deg, shift):
    points = np.exp(1j * np.radians(turn_deg)) * (survey.positions[:, :2] @ [1, 1j]) + shift
    return replace(survey, positions=np.column_stack([points.real, points.imag, survey.positions[:, 2]]))


def frame_found(locator):
    words = re.search(r"turned by (\S+)° .* shifted by \((\S+), (\S+)\) m", locator.summary())
    turn_deg, x, y = map(float, words.groups())
    return turn_deg, complex(x, y)


@pytest.mark.parametrize(("turn_deg", "shift"), [(0, -3 - 2j), (-70, 40 + 5j), (179, 0j)])
def test_positions_in_a_robots_own_frame_give_a_model_in_that_frame(turn_deg, shift):
    locator = luxfix.fit(in_frame(grid_survey(), turn_deg, shift), lamps=TABLE)
    found_deg, found_shift = frame_found(locator)
    assert found_deg == pytest.approx(turn_deg, abs=0.5) and found_shift == pytest.approx(shift, abs=0.04)
    assert median_error(locator, in_frame(clean_rows(), turn_deg, shift)) < 0.015


@pytest.mark.slow
def test_a_scene_is_turned_into_the_robots_frame_with_its_racks(shared_cases):
    store = shared_cases / "store"
    locator = luxfix.fit(store / "other_frame.csv", scene=store / "scene.toml")
    turn_deg, shift = frame_found(locator)
    assert turn_deg == pytest.approx(23, abs=0.5) and "Warning" not in locator.summary()
    test = in_frame(luxfix.read_survey(store / "test.csv"), turn_deg, shift)
    errors, _, misleading = followed(locator, test.to_frame())
    assert np.median(errors) < 0.04 and misleading <= 0.05


def test_position_sd_weighs_the_rows():
    survey, rng = rows(room(), 80, 3), np.random.default_rng(0)
    sds = np.where(np.arange(80) < 30, 0.005, 0.3)
    vague = survey.to_frame()
    vague[["x", "y"]] += sds[:, None] * rng.standard_normal((80, 2))
    weighed, alike = (luxfix.fit(table, lamps=TABLE) for table in (vague.assign(position_sd=sds), vague))
    assert median_error(weighed, clean_rows()) < min(0.015, median_error(alike, clean_rows()))


def test_a_tracker_that_writes_zeros_when_lost_bends_nothing(shared_cases):
    store = shared_cases / "store"
    log = pd.read_csv(store / "other_frame.csv")
    lost = log.copy()
    lost.loc[log.index // 7 % 10 == 3, ["x", "y", "z"]] = 0
    locator = luxfix.fit(lost, lamps=store / "lamps.csv")
    errors, fixes, _ = followed(locator, log)
    assert locator.dims == 2 and np.median(errors) < 0.05 and np.mean(fixes.status == "ok") > 0.9


@pytest.mark.slow
def test_rows_that_a_lidar_missed_are_used_where_no_others_are(shared_cases):
    store = shared_cases / "store"
    locator = luxfix.fit(store / "lidar_gaps.csv", lamps=store / "lamps.csv")
    errors, _, misleading = followed(locator, store / "test.csv")
    assert np.median(errors) < 0.04 and np.quantile(errors, 0.9) < 0.08 and misleading <= 0.05


def test_a_flight_with_no_heights_is_solved_in_the_tables_frame(shared_cases):
    store = shared_cases / "store"
    locator = luxfix.fit(store / "flight.csv", lamps=store / "lamps.csv", three_d=True)
    errors, fixes, misleading = followed(locator, store / "flight_test.csv")
    assert np.median(errors) < 0.25 and misleading <= 0.05 and np.mean(fixes.status == "ok") > 0.9
    assert np.median(locator.model.site.optics.positions[:, 2]) == pytest.approx(4, abs=0.02)


def test_a_height_that_the_light_contradicts_is_named(shared_cases):
    drive, lamps = (shared_cases / "store" / name for name in ("drive.csv", "lamps.csv"))
    with pytest.raises(InputError, match="only 5 cm under the lamps"):
        luxfix.fit(drive, lamps=lamps, height=3.95)
    summary = luxfix.fit(drive, lamps=lamps, height=2.5).summary()
    assert float(re.search(r"about (\S+) m from the receiver, not 1.5", summary)[1]) == pytest.approx(
        3.5, abs=0.5
    )
    assert "taken to be in metres" in summary


def test_a_table_that_may_be_in_feet_is_warned_of():
    log = rows(room(), 300, 1).to_frame().drop(columns=["x", "y", "z"])
    feet = replace(TABLE, positions=TABLE.positions / 0.3048)
    assert "If it is in feet" in luxfix.fit(log, lamps=feet, height=0.8).summary()


def test_a_swap_in_the_table_that_mirrors_the_room_is_refused(shared_cases):
    folder = shared_cases / "swapped_table"
    with pytest.raises(InputError, match="mirror image, with the places of L1 and L5"):
        luxfix.fit(folder / "drive.csv", lamps=folder / "lamps.csv")
    mended = pd.read_csv(folder / "lamps.csv").replace({"L1": "L5", "L5": "L1"})
    assert followed(luxfix.fit(folder / "drive.csv", lamps=mended), folder / "test.csv")[2] <= 0.05


@pytest.mark.slow
def test_worn_wheels_give_a_radius_that_grows_from_the_start(shared_cases):
    locator = luxfix.fit(shared_cases / "worn_wheels/drive.csv", height=0.6)
    _, fixes, misleading = followed(locator, shared_cases / "worn_wheels/test.csv")
    far = np.linalg.norm(fixes.positions[:, :2], axis=1) > 8
    assert misleading <= 0.05 and np.median(fixes.radius95[far]) > 1.5 * np.median(fixes.radius95[~far])
    assert "nothing checks its distances" in locator.summary()
