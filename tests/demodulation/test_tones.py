"""Clocks that are off, pulses whose harmonics alias, and lost samples, against planted amplitudes."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from waves import SATURATIONS, free_running, lamps_at, saturated

import luxfix
from luxfix.demodulation import check_plan, propose_plan

CASES = Path(__file__).parents[1] / "data" / "captures"
HEIGHTS = np.array([100, 50, 30, 20, 10, 5.0])


def pulse_waves(hertz, heights, rate, seconds, duty=0.5, noise=0.05, light=lambda t: 1):
    """Samples taken with no filter at all, and the amplitudes of the waves' fundamentals."""
    rng, t = np.random.default_rng(0), np.arange(round(rate * seconds)) / rate
    on = (np.outer(hertz, t) + rng.random((len(hertz), 1))) % 1 < duty
    samples = 500 + heights @ (on * light(t)) + rng.normal(0, noise, len(t))
    return samples, heights * 2 / np.pi * np.sin(np.pi * duty)


@pytest.mark.parametrize(("case", "window", "tolerance"), [("clock", 1, 0.002), ("beacons16", 0.1, 0.02)])
def test_cases(run, case, window, tolerance):
    folder = CASES / case
    options = ("--lamps", folder / "lamps.csv", "--rate", 10_000, "--window", window, "--step", 0.1)
    done = run("demodulate", folder / "capture.txt", *options)
    answer = pd.read_csv(folder / "answer.csv").iloc[0]
    readings = pd.read_csv(io.StringIO(done.out))[answer.index]
    assert readings.mean(skipna=False).to_numpy() == pytest.approx(answer.to_numpy(), rel=tolerance)
    assert ("true rate at 10005 Hz" in done.err) == (case == "clock") == ("true rate" in done.err)


@pytest.mark.parametrize("error", [-0.009, 0.0005, 0.006])
@pytest.mark.parametrize("lit", [np.ones(6), np.eye(6)[2]])
def test_the_true_rate_is_found_in_a_stream(error, lit):
    plan, true_rate = propose_plan(6, 4000), 4000 * (1 + error)
    samples, amplitudes = pulse_waves(plan, HEIGHTS * lit, true_rate, 2.1)
    demodulator = luxfix.Demodulator(lamps_at(plan), 4000, step_s=1)
    readings = np.vstack([part.readings for part in demodulator.stream(np.array_split(samples, 50))])
    assert readings == pytest.approx(np.tile(amplitudes, (2, 1)), rel=0.01, abs=0.05)
    assert demodulator.measured_rate_hz == pytest.approx(true_rate, abs=0.05)


def test_the_lamps_may_be_a_file(tmp_path):
    (tmp_path / "lamps.csv").write_text("name,x,y,z,frequency_hz\nA,0,0,2,1130\nB,1,0,2,1270\n")
    samples = np.sin(2 * np.pi * np.outer(np.arange(8000) / 8000, [1130, 1270])) @ [0.3, 0.1]
    readings = luxfix.demodulate(samples, tmp_path / "lamps.csv", 8000).readings
    assert readings[0] == pytest.approx([0.3, 0.1], rel=0.01)


def test_a_plan_to_check_may_be_a_file(tmp_path):
    (tmp_path / "lamps.csv").write_text("name,x,y,z,frequency_hz\nA,0,0,2,1130\nB,1,0,2,3390\n")
    assert "third harmonic" in luxfix.demodulation.check_plan(tmp_path / "lamps.csv", 20_000)[0].message


def test_lamps_with_crystals_of_their_own():
    plan = propose_plan(6, 20_000, lowest_hz=4000)
    hertz, t = plan * (1 + 1e-6 * np.array([90, -100, 40, -70, 100, -90])), np.arange(20_000) / 20_000
    samples = HEIGHTS @ np.sin(2 * np.pi * np.outer(hertz, t)) + np.random.default_rng(0).normal(0, 1, len(t))
    assert luxfix.demodulate(samples, lamps_at(plan), 20_000).readings[0] == pytest.approx(HEIGHTS, rel=0.01)


@pytest.mark.parametrize("mains", [None, 50])
def test_flicker_near_a_lamp_is_not_taken_for_a_clock_error(mains):
    t = np.arange(4000) / 4000
    samples = 2 * np.sin(2 * np.pi * 605 * t) + 50 * np.sin(2 * np.pi * 600 * t)
    readings = luxfix.demodulate(samples, lamps_at([605]), 4000, mains_hz=mains).readings
    assert readings[0, 0] == pytest.approx(2, rel=0.001)


@pytest.mark.parametrize("duty", [0.5, 0.3])
@pytest.mark.parametrize(("count", "rate", "window"), [(6, 4000, 1), (8, 10_000, 0.1), (12, 48_000, 0.1)])
def test_a_proposed_plan_reads_within_2_percent_over_30_to_1(count, rate, window, duty):
    plan = propose_plan(count, rate, window)
    heights = np.random.default_rng(1).permutation(np.geomspace(4, 120, count))
    samples, amplitudes = pulse_waves(plan, heights, rate, 3 * window, duty)
    readings = luxfix.demodulate(samples, lamps_at(plan), rate, window, window).readings
    assert readings == pytest.approx(np.tile(amplitudes, (3, 1)), rel=0.02)


def test_an_even_harmonic_is_named_and_removed():
    lamps = lamps_at([215, 860])
    assert [(c.lamp, c.culprit, c.harmonic) for c in check_plan(lamps, 2000)] == [("L2", "L1", 4)]
    samples, amplitudes = pulse_waves([215, 860], np.array([100, 10]), 2000, 1, duty=0.3)
    assert luxfix.demodulate(samples, lamps, 2000).readings[0] == pytest.approx(amplitudes, rel=0.03)


@pytest.mark.parametrize("duty", [0.5, 0.3])
def test_harmonics_that_a_filter_removed_are_not_subtracted(duty):
    hertz, heights, t = (
        np.array([310, 1210]),
        np.array([100, 3]),
        np.arange(4000) / 4000,
    )  # 9 × 310 folds to 1210
    samples = sum(
        height * 2 / np.pi / k * np.sin(np.pi * k * duty) * np.cos(2 * np.pi * k * frequency * t)
        for frequency, height in zip(hertz, heights, strict=True)
        for k in range(1, 2000 // frequency + 1)
    )
    readings = luxfix.demodulate(samples, lamps_at(hertz), 4000).readings
    assert readings[0] == pytest.approx(heights * 2 / np.pi * np.sin(np.pi * duty), rel=0.002)


@pytest.mark.parametrize("lost", [1, 2, 64])
def test_lost_samples_empty_the_windows_that_they_would_spoil(lost):
    plan = propose_plan(6, 4000)
    samples, amplitudes = pulse_waves(plan, HEIGHTS, 4000, 3.1)
    readings = luxfix.demodulate(np.delete(samples, 6000 + np.arange(lost)), lamps_at(plan), 4000).readings
    kept = readings[~np.isnan(readings[:, 0])]
    assert 5 <= len(readings) - len(kept) <= 10
    assert kept == pytest.approx(np.tile(amplitudes, (len(kept), 1)), rel=0.01)


@pytest.mark.parametrize("place", [1500, 3000, 4500, 5000, 8000])
def test_one_lost_sample_is_noticed_even_where_it_could_pass_for_a_clock_error(place):
    samples = np.delete(np.loadtxt(CASES / "clock" / "capture.txt", max_rows=10_001), place)
    lamps = luxfix.read_lamps(CASES / "clock" / "lamps.csv")
    assert np.isnan(luxfix.demodulate(samples, lamps, 10_000).readings).all()


@pytest.mark.parametrize("share", [0.002, 0.02])
def test_a_link_that_keeps_losing_samples_gives_no_readings(share):
    plan = propose_plan(6, 4000)
    samples, _ = pulse_waves(plan, HEIGHTS, 4000, 3)
    arrived = samples[np.random.default_rng(1).random(len(samples)) > share]
    assert np.isnan(luxfix.demodulate(arrived, lamps_at(plan), 4000, step_s=0.5).readings).all()


@pytest.mark.parametrize(
    "conditions",
    [
        {"noise": 150},
        {"noise": 1, "light": lambda t: 0},
        {"light": lambda t: 1 + 0.8 * np.sin(2 * t + np.arange(6)[:, None])},
        {"light": lambda t: np.abs(t - 1.5) > np.eye(6)[:, :1] / 6},
    ],
    ids=["noise", "darkness", "movement", "shadow"],
)
def test_changing_light_is_not_taken_for_lost_samples(conditions):
    plan = propose_plan(6, 4000)
    samples, _ = pulse_waves(plan, HEIGHTS, 4000, 3, **conditions)
    assert np.isfinite(luxfix.demodulate(samples, lamps_at(plan), 4000).readings).all()


def test_each_tone_is_followed_where_every_lamp_is_off_by_its_own_clock(run, shared_cases):
    folder = shared_cases / "off_tones"
    done = run("demodulate", folder / "capture.txt", "--lamps", folder / "lamps.csv", "--rate", 8000)
    answer = pd.read_csv(folder / "answer.csv")
    readings = pd.read_csv(io.StringIO(done.out))[answer.columns].to_numpy()
    assert readings == pytest.approx(np.tile(answer, (21, 1)), rel=0.01)
    assert "clocks of their own" in done.err and "rate" not in done.err


@pytest.mark.parametrize("dark", [0, 2])
@pytest.mark.parametrize("filtered", [False, True])
def test_resonators_on_a_proposed_plan(filtered, dark):
    plan = propose_plan(4, 8000)
    for seed in range(8):
        samples, amplitudes = free_running(plan, 8000, 1, seed, filtered, dark)
        readings = luxfix.demodulate(samples, lamps_at(plan), 8000).readings[0]
        assert readings == pytest.approx(amplitudes, rel=0.01, abs=0.05)


def test_a_clock_that_drifts_through_its_whole_tolerance():
    plan, t = propose_plan(4, 8000), np.arange(8000 * 30) / 8000
    errors = np.outer([0.005, -0.005, 0, 0.002], np.linspace(-1, 1, len(t)))
    samples = HEIGHTS[:4] @ np.sin(2 * np.pi * np.cumsum(plan[:, None] * (1 + errors), axis=1) / 8000)
    samples += np.random.default_rng(0).normal(0, 1, len(t))
    readings = luxfix.demodulate(samples, lamps_at(plan), 8000, 0.25, 1).readings
    assert readings == pytest.approx(np.tile(HEIGHTS[:4], (30, 1)), rel=0.01)


@pytest.mark.parametrize(("count", "rate"), [(4, 8000), (6, 4000), (24, 8000)])
def test_a_plan_keeps_each_tone_nearest_to_its_own_frequency(count, rate):
    plan = propose_plan(count, rate)
    for error in (-0.01, 0.01):  # a lamp's clock and the receiver's, both at their limits
        assert np.abs(plan[:, None] * (1 + error) - plan).argmin(axis=1).tolist() == list(range(count))
    assert plan.min() * 0.995 >= 1250


@pytest.mark.parametrize("shape", [np.positive, np.sign])
@pytest.mark.parametrize("limits", SATURATIONS)
def test_clipping_with_noise_after_it_is_found(shape, limits):
    plan, samples = saturated(shape, SATURATIONS[limits])
    readings = luxfix.demodulate(samples, lamps_at(plan), 8000)
    assert readings.extras["clipped"].tolist() == [limits != "none"]
    assert np.isnan(readings.readings).all() == (limits != "none")
