"""A mistake in a survey or a lamp table is named, and not fitted around."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rooms import (
    DOWN,
    NAMES,
    PLAN,
    TABLE,
    clean_rows,
    grid_survey,
    median_error,
    room,
)

import luxfix
from luxfix import InputError, Lamps


def test_an_offset_in_the_readings_is_not_taken_for_another_unit():
    survey, test_rows = grid_survey(), clean_rows()
    offset = survey.readings.max()
    locator = luxfix.fit(replace(survey, readings=survey.readings + offset), lamps=TABLE)
    assert median_error(locator, replace(test_rows, readings=test_rows.readings + offset)) < 0.1


def test_swapped_channels_are_named_and_followed():
    survey, test_rows = grid_survey(), clean_rows()
    wiring = [0, 5, 2, 3, 4, 1, 6, 7]
    locator = luxfix.fit(replace(survey, readings=survey.readings[:, wiring]), lamps=TABLE)
    assert "L2 and L6 look swapped" in locator.summary()
    assert median_error(locator, replace(test_rows, readings=test_rows.readings[:, wiring])) < 0.015


def test_centimetres_against_metres_are_named():
    survey = grid_survey()
    with pytest.raises(InputError, match="the survey is in centimetres"):
        luxfix.fit(replace(survey, positions=100 * survey.positions), lamps=TABLE)
    with pytest.raises(InputError, match="the lamps are in centimetres"):
        luxfix.fit(survey, lamps=Lamps(NAMES, 100 * TABLE.positions))


def test_points_on_one_line_are_named():
    line = luxfix.simulate(room(), np.linspace([0.5, 0.8, 0.8], [5.5, 3.6, 0.8], 12), seed=1)
    assert "all on one line" in luxfix.fit(line, lamps=TABLE).summary()
    with pytest.raises(InputError, match="all on one line"):
        luxfix.fit(line)


@pytest.mark.parametrize("z", [0.0, 0.8])
def test_a_lamp_table_without_its_heights_is_refused(z):
    survey = grid_survey()
    with pytest.raises(InputError, match="no higher than the receiver"):
        luxfix.fit(survey, lamps=Lamps(NAMES, np.column_stack([PLAN, np.full(8, z)])))


def test_readings_that_do_not_belong_to_their_positions_are_refused():
    survey = grid_survey()
    with pytest.raises(InputError, match="No arrangement of lamps explains"):
        luxfix.fit(replace(survey, readings=np.random.default_rng(0).permutation(survey.readings)))


def test_more_lamps_than_can_be_calibrated_are_refused():
    survey = grid_survey()
    many = replace(
        survey, lamp_names=tuple(f"L{n}" for n in range(504)), readings=np.tile(survey.readings, 63)
    )
    with pytest.raises(InputError, match="504 lamps"):
        luxfix.fit(many)


CASES = Path(__file__).parents[1] / "data" / "cases"


@pytest.mark.parametrize("method", ["twin", "kernel-ridge"])
@pytest.mark.parametrize(
    ("survey", "lamps", "cause"),
    [
        ("millimetres/survey", "millimetres/lamps", "the survey is in millimetres"),
        ("millimetres/survey", None, "seem to be in millimetres"),
        ("z_down/survey", None, "If z points down"),
        ("six_lamps/mirrored", "six_lamps/lamps", "y runs the other way .* wired in mirrored order"),
    ],
)
def test_a_wrong_unit_or_axis_is_refused_by_every_method(survey, lamps, cause, method):
    with pytest.raises(InputError, match=cause) as refusal:
        luxfix.fit(CASES / f"{survey}.csv", lamps=lamps and CASES / f"{lamps}.csv", method=method)
    assert "--method" not in str(refusal.value)


def test_a_reversed_axis_is_named_under_lamps_with_no_symmetry():
    with pytest.raises(InputError, match="x runs"):
        luxfix.fit(replace(grid_survey(), positions=grid_survey().positions * [-1, 1, 1]), lamps=TABLE)


def test_lamps_on_the_floor_are_found_from_the_normals_or_the_directions():
    survey, test = (luxfix.read_survey(CASES / f"floor_lamps/{name}.csv") for name in ("survey", "test"))
    table = luxfix.read_lamps(CASES / "floor_lamps/lamps.csv")
    with pytest.raises(InputError, match="dx, dy and dz"):
        luxfix.fit(survey, lamps=table)
    for lamps in (None, replace(table, directions=-DOWN[:4])):
        assert median_error(luxfix.fit(survey, lamps=lamps), test) < 0.016
