"""`frequencies --keep`: a site that has grown."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import luxfix
from luxfix.demodulation import check_plan, propose_plan
from luxfix.demodulation.frequency_plans import crowded_lamps

RATE = ["--rate", 20000]


def ceiling(columns, rows):
    x, y = 2.0 * np.mgrid[:columns, :rows].reshape(2, -1)
    return pd.DataFrame({"name": [f"L{n + 1}" for n in range(len(x))], "x": x, "y": y, "z": 2.5})


def test_new_lamps_get_tones_that_are_clear_of_the_installed_ones(run):
    # These are the very tones that a fresh plan would start with, but on other lamps.
    installed = propose_plan(4, 20000)[::-1]
    ceiling(4, 2).assign(frequency_hz=pd.Series(installed, [1, 2, 5, 7])).to_csv("grown.csv", index=False)
    assert "--keep" in run("frequencies", "--lamps", "grown.csv", "--count", 8, *RATE).err
    assert run("frequencies", "--lamps", "grown.csv", "--keep", *RATE, "-o", "tuned.csv").code == 0
    tuned = luxfix.read_lamps("tuned.csv")
    assert tuned.frequencies_hz[[1, 2, 5, 7]].tolist() == installed.tolist()
    assert tuned.channels is None
    assert not check_plan(tuned, 20000)
    assert not crowded_lamps(tuned, 0.005)


def test_a_new_tone_avoids_the_harmonics_of_a_kept_one():
    plan = propose_plan(2, 40000, infrared=True, clock_error=0, offered_hz=[3390, 3530], keep_hz=[1130])
    assert plan.tolist() == [1130, 3530]


@pytest.mark.slow
def test_a_new_bay_shares_the_installed_tones_and_no_neighbours_get_the_same(run):
    old = luxfix.assign_frequencies(ceiling(4, 3), propose_plan(7, 20000, clock_error=0), one_clock=True)
    pd.concat([old.to_frame(), ceiling(6, 3)[12:]]).to_csv("grown.csv", index=False)
    options = ["frequencies", "--lamps", "grown.csv", "--keep", "--one-clock", *RATE]
    assert run(*options, "-o", "tuned.csv").code == 0
    tuned = luxfix.read_lamps("tuned.csv")
    assert tuned.frequencies_hz[:12].tolist() == old.frequencies_hz.tolist()
    assert tuned.channels[:12] == old.channels
    assert set(tuned.channels) == set(old.channels)
    neighbours = cdist(tuned.positions[12:], tuned.positions) == 2
    assert not (neighbours & (tuned.frequencies_hz[12:, None] == tuned.frequencies_hz)).any()

    assert run(*options, "--count", 9, "-o", "more.csv").code == 0
    more = luxfix.read_lamps("more.csv")
    assert more.channels[:12] == old.channels
    assert set(more.channels) - set(old.channels) == {"tone8", "tone9"}
    assert "7 frequencies are to be kept" in run(*options, "--count", 5).err


def test_a_scenes_lamp_on_an_installed_channel_takes_its_tone():
    tones = {"lamps.frequency_hz": None, "lamps.L2.frequency_hz": 3130, "lamps.L5.channel": "L2"}
    scene = luxfix.preset("office").with_changes(tones)
    tuned = luxfix.assign_frequencies(scene, [3010, 3130, 3250, 3370, 3490], keep=True)
    assert [lamp.frequency_hz for lamp in tuned.lamps] == [3010, 3130, 3250, 3370, 3130, 3490]
    assert tuned.lamps[1] == scene.lamps[1]


@pytest.mark.parametrize(
    ("installed", "code", "message"),
    [
        ([3130, 9390], 0, "third harmonic"),
        ([3130, 3130], 0, "one clock"),
        ([3130, 12000], 2, "half the rate"),
    ],
)
def test_faults_of_the_installed_tones_are_named(run, installed, code, message):
    ceiling(2, 2).assign(frequency_hz=pd.Series(installed)).to_csv("grown.csv", index=False)
    outcome = run("frequencies", "--lamps", "grown.csv", "--keep", *RATE)
    assert outcome.code == code
    assert message in outcome.err
