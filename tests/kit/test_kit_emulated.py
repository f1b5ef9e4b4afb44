"""The kit's firmware for an Uno, as Arduino builds it and simavr runs it."""

import io
import os
from pathlib import Path

import desk
import numpy as np
import pandas as pd
import pytest
from desk import build, emulate, needs_unos

import luxfix
from luxfix.captures.frames import parse_frame
from luxfix.demodulation.flicker import greatest_depth_percent
from luxfix.kit.design import design_kit
from luxfix.kit.folder import options_of, write_kit

KIT = Path("kit")
COUNTS_PER_V = 1023 / 5


@needs_unos
@pytest.mark.skipif(not hasattr(os, "openpty"), reason="this system has no pseudo-terminals")
def test_from_the_default_kit_to_a_dot_within_two_centimetres(run, monkeypatch):
    assert run("kit").code == 0
    fixes = desk.calibrate_and_track(design_kit(), KIT.absolute(), seed=0)
    assert len(fixes) > 90 and (fixes.status == "ok").mean() > 0.95
    assert fixes.error.quantile(0.95) < 0.02 and (fixes.error <= fixes.radius).mean() >= 0.95

    # With the model, `locate` needs nothing else to read frames.
    kit, rng, place = design_kit(), np.random.default_rng(0), np.array([[0.1, 0.3]] * 2)
    sent = desk.frames_of(kit, KIT, desk.lux_along(desk.as_built(kit, rng), place), 2, rng)[0]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(sent)))
    fixes = pd.read_csv(io.StringIO(run("locate", KIT / "luxfix-live/site-1.lfx", "-").out))
    assert len(fixes) >= 9 and np.hypot(fixes.x - 0.1, fixes.y - 0.3).max() < 0.02


@needs_unos
def test_each_of_six_pins_has_the_frequency_in_the_table_and_half_duty(run):
    assert run("kit", "--count", 6, "--lamp-board", "nano").code == 0
    edges = emulate(build(KIT / "lamps/lamps.ino", "nano:cpu=atmega328"), 0.5)[1]
    for pin, hertz in zip(
        desk.pins_of(KIT), luxfix.read_lamps(KIT / "lamps.csv").frequencies_hz, strict=True
    ):
        half_cycles = np.diff(edges["t"][edges["pin"] == pin])[1:]
        assert len(half_cycles) > 0.99 * hertz and half_cycles == pytest.approx(0.5 / hertz, rel=0.001)


@needs_unos
def test_a_faster_receiver_loses_nothing_and_a_slow_link_shows_every_loss(run):
    assert "--baud 500000" in run("kit", "--count", 16).out
    sketch, ramp = KIT / "receiver/receiver.ino", np.linspace(0, 5, 100_000)  # which gives a sample's time
    for baud, loses in (("500000", False), ("115200", True)):
        sketch.write_text(sketch.read_text().replace("BAUD = 500000", f"BAUD = {baud}"))
        frames = list(map(parse_frame, emulate(build(sketch), 1, volts=ramp)[0].decode().split("\n")[:-1]))
        assert len(frames) > 30 and (np.diff([frame.first for frame in frames]) > 100).any() == loses
        for stream, first, samples in frames:
            assert stream == (8000, (0, 1023), ("A0",))
            assert samples[:, 0] == pytest.approx(1023 * (first + np.arange(100)) / 8000, abs=1.5)


@needs_unos
def test_lamps_that_take_turns_are_read_and_do_not_flash(run):
    kit, rng, lux = design_kit(turns=True), np.random.default_rng(0), np.array([[40.0, 20, 10, 5]] * 2)
    write_kit(kit, KIT)
    edges, pins = emulate(build(KIT / "lamps/lamps.ino"), 2)[1], desk.pins_of(KIT)
    for pin in pins:  # each line of the light's spectrum, over eight rounds of 0.2 s
        spectrum = np.abs(np.fft.rfft(np.diff(desk.time_on(edges, pin, 0.1 + np.arange(20_001) * 8e-5))))
        depths, hz = 200 * spectrum[8::8] / spectrum[0], 5.0 * np.arange(1, 1251)
        assert (depths <= greatest_depth_percent(hz)).all() and hz[depths.argmax()] == 1250

    volts = desk.amplified(kit, edges, pins, lux, 2, rng)
    Path("frames.txt").write_bytes(emulate(build(KIT / "receiver/receiver.ino"), 2, 0.005, volts)[0])
    done = run("demodulate", "frames.txt", "--lamps", KIT / "lamps.csv", *options_of(kit).split())
    gains = pd.read_csv(io.StringIO(done.out))[list(kit.lamps.names)].to_numpy() / lux[0]
    assert len(gains) >= 8 and gains == pytest.approx(gains.mean(), rel=0.1), done.err
    assert gains.mean(axis=0) == pytest.approx(gains.mean(), rel=0.05)


def quadrature(a, b, pulses, seconds):
    """The edges of an encoder whose channel A leads, or lags if `pulses` is negative."""
    steps = np.arange(4 * abs(pulses))
    pins = np.where(steps % 2 == (pulses < 0), a, b)
    rows = zip(0.3 + seconds * steps / len(steps), pins, steps % 4 >= 2, strict=True)
    return np.array(list(rows), desk.EDGE)


@needs_unos
@pytest.mark.parametrize("sensor", ["VEML7700", "TSL2591", "BH1750"])
def test_the_logger_prints_light_and_odometry_that_luxfix_reads(run, sensor):
    run("kit")
    sketch = KIT / "logger/logger.ino"
    sketch.write_text(sketch.read_text().replace("SENSOR USE_VEML7700", f"SENSOR USE_{sensor}"))
    wheels = np.sort(np.r_[quadrature(2, 4, -100, 0.3), quadrature(3, 5, 300, 0.3)], order="t")
    Path("log.jsonl").write_bytes(emulate(build(sketch), 0.99, volts=[2.0], inputs=wheels)[0])
    log = luxfix.read_readings("log.jsonl")
    assert log.lamp_names == ("light",) and log.readings == pytest.approx(2 * COUNTS_PER_V, abs=1)
    assert np.diff(log.extras["t"]) == pytest.approx(0.15, abs=0.035)
    assert log.extras["distance"].sum() == pytest.approx(0.1, abs=0.001)
    assert log.extras["turn_deg"].sum() == pytest.approx(np.degrees(0.4 / 0.15), abs=0.5)
