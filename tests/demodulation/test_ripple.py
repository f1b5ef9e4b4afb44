"""Ordinary lamps, read by their mains ripple."""

from pathlib import Path

import numpy as np
import pytest

import luxfix
from luxfix.cli.live import SampleOptions
from luxfix.records import Photodiodes


def light(rate_hz, mains_hz=50, clock=1.0, phases=(1, 0, 0), seconds=2):
    """Rectified sines on wandering mains, each with its phase's amplitude of ripple, in changing daylight."""
    t = clock * np.arange(seconds * rate_hz) / rate_hz
    angles = 2 * np.pi * mains_hz * t + 1.5 * np.sin(2 * np.pi * t / 30) + 1
    lamps = 3 * np.pi / 4 * np.abs(np.sin(angles[:, None] + 2 * np.pi / 3 * np.arange(3))) @ phases
    return lamps + 30 + 5 * np.sin(t) + np.random.default_rng(0).normal(0, 0.01, len(t))


def read(samples, rate_hz, window_s=0.2, **options):
    return luxfix.demodulate(samples, None, rate_hz, window_s, 0.17, ripple=True, **options)


@pytest.mark.parametrize("clock", [0.995, 1, 1.005])
@pytest.mark.parametrize("mains_hz", [50, 60])
@pytest.mark.parametrize(
    ("rate_hz", "window_s", "error"), [(4000, 0.1, 0.005), (1000, 1, 0.03), (450, 0.2, 0.03), (333, 1, 0.03)]
)
def test_the_planted_ripple_is_read_on_either_grid(rate_hz, window_s, error, mains_hz, clock):
    found = read(light(rate_hz, mains_hz, clock), rate_hz, window_s)
    assert found.lamp_names == ("light",)
    np.testing.assert_allclose(found.readings, 1, rtol=error)


def test_a_photodiode_that_sees_no_lamp_reads_nothing_and_spoils_no_other():
    ring = Photodiodes(("dark", "lit"), np.zeros((2, 3)), np.eye(3)[1:], "the ring")
    samples = np.column_stack([light(2000, 60, phases=(share, 0, 0)) for share in (0, 2)])
    found = read(samples, 2000, receiver=ring)
    assert found.lamp_names == ("light@dark", "light@lit")
    np.testing.assert_allclose(found.readings - [0, 2], 0, atol=0.01)


@pytest.mark.parametrize(
    ("phases", "message"), [((0.001, 0, 0), "too weak"), ((1, 0.95, 1.05), "three phases")]
)
def test_a_ripple_that_is_weak_or_cancelled_gives_no_reading(phases, message, caplog):
    assert np.isnan(read(light(2000, phases=phases), 2000).readings).all()
    assert message in caplog.text


def test_the_grid_is_found_once_the_lamps_come_on():
    found = read(np.append(light(2000, phases=(0, 0, 0)), light(2000, 60)), 2000)
    assert np.isnan(found.readings[found.extras["t"] < 1.8]).all()
    np.testing.assert_allclose(found.readings[found.extras["t"] > 2.2], 1, rtol=0.01)


def test_a_rate_that_folds_a_harmonic_onto_the_ripple_is_named(caplog):
    read(light(450), 450)
    assert "aliased" not in caplog.text
    read(light(400), 400)
    assert "harmonic 3 is aliased" in caplog.text and "450 Hz" in caplog.text


def test_a_simulated_drive_in_daylight_and_sun_demodulates_to_the_lamps_alone(run):
    scene = luxfix.preset("workshop").with_changes({"room.bounces": 0, "obstacles": [], "noise.relative": 0})
    Path("shop.toml").write_text(scene.to_toml())
    options = "--drive", 12, "--seed", 1, "--disturb", "daylight,sun", "--samples", 2000, "--truth", "t.csv"
    assert run("simulate", "shop.toml", *options, "-o", "c.wav").code == 0
    assert run("demodulate", "c.wav", "--ripple", "--window", 0.2, "--step", 0.1, "-o", "r.csv").code == 0
    found = luxfix.join_truth(luxfix.read_readings("r.csv"), "t.csv")
    lamps = luxfix.simulate(scene, found.positions, noise=False).readings
    assert luxfix.read_capture("c.wav").samples.max() > 3 * lamps.max()
    np.testing.assert_allclose(found.readings, 0.15 * lamps, rtol=0.01)


def test_serve_reads_the_ripple_whatever_lamps_it_shows():
    for lamps in None, luxfix.preset("workshop").lamp_table():
        demodulator = SampleOptions(ripple=True).sampling(lamps, None).demodulator(2000)
        np.testing.assert_allclose(demodulator.feed(light(2000, seconds=1)).readings, [[1]], rtol=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rate 2000", "or --ripple"),
        ("--rate 2000 --ripple --lamps lamps.csv", "Leave out --lamps"),
        ("--rate 2000 --ripple --slot 0.1", "--slot"),
        ("--rate 2000 --ripple --window 0.05", "0.08 s or more"),
        ("--rate 220 --ripple", "246 samples a second"),
    ],
)
def test_bad_options_are_refused(run, options, message):
    np.savetxt("capture.txt", light(500))
    outcome = run("demodulate", "capture.txt", *options.split())
    assert outcome.code == 2
    assert message in outcome.err
