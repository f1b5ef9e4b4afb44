"""Lamps that share a frequency, and captures with a column for each photodiode."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

import luxfix
from luxfix.captures.columns import Wanted
from luxfix.captures.reading import decode_samples, port_samples

RATE = 4000
LAMPS = pd.DataFrame(
    {"name": ["L1", "L2", "L3"], "x": [0, 1, 2], "y": 0, "z": 2, "frequency_hz": [1310, 1570, 1310]}
)
RECEIVER = pd.DataFrame({"name": ["A", "B", "C"], "x": 0, "y": 0, "z": 0, "nx": [0, 1, -1], "ny": 0, "nz": 2})
AMPLITUDES = np.array([[300.0, 100, 20], [50, 400, 0]])  # (channels, photodiodes)
COLUMNS = ["L1@A", "L1@B", "L1@C", "L2@A", "L2@B", "L2@C"]
T = np.arange(RATE + 400) / RATE
TONES = np.sin(2 * np.pi * np.outer(T, [1310, 1570]) + 1) @ AMPLITUDES
SAMPLES = np.round(2000 + TONES + np.random.default_rng(0).normal(0, 2, TONES.shape)).astype(np.int16)
TABLE = pd.DataFrame(SAMPLES, columns=["A", "B", "C"])


def demodulated(samples, **options):
    return luxfix.demodulate(samples, luxfix.read_lamps(LAMPS), RATE, **options)


def test_lamps_with_one_frequency_give_one_column(caplog):
    rows = demodulated(SAMPLES[:, 0])
    assert rows.lamp_names == ("L1", "L2") and "must switch together" in caplog.text
    np.testing.assert_allclose(rows.readings[0], AMPLITUDES[:, 0], atol=0.3)


def test_lamps_that_take_turns_may_all_have_one_frequency():
    levels = np.array([[1.0, 4], [2, 5], [3, 6], [0, 0]])
    samples = np.tile(np.repeat(levels, 40, axis=0), (3, 1))
    options = {"turns": luxfix.Turns(0.01, 0.01, steady=True), "adc_range": (-1, 9)}
    rows = demodulated(samples, receiver=RECEIVER[:2], **options)
    assert rows.lamp_names == ("L1@A", "L1@B", "L2@A", "L2@B", "L3@A", "L3@B")
    np.testing.assert_allclose(rows.readings[-1], levels[:3].ravel())


def test_clipping_in_one_photodiode_empties_the_row():
    rows = demodulated(np.minimum(SAMPLES, [4095, 2350, 4095]), receiver=RECEIVER)
    assert rows.extras["clipped"].all() and np.isnan(rows.readings).all()


def _scope(path):
    rows = TABLE[["C", "A", "B"]].set_index(T).to_csv(header=False)
    path.write_text(f"X,CH1,CH2,CH3\nSecond,Volt,Volt,Volt\n{rows}")


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("named.csv", lambda path: TABLE[["C", "A", "B"]].assign(t=T).to_csv(path, index=False), []),
        ("bare.txt", lambda path: np.savetxt(path, SAMPLES, "%d"), ["--rate", RATE]),
        ("scope.csv", _scope, ["--column", "CH2,CH3,CH1"]),
        ("sound.wav", lambda path: wavfile.write(path, RATE, SAMPLES), []),
        ("rows.npy", lambda path: np.save(path, SAMPLES.T), ["--rate", RATE]),
        ("named.npz", lambda path: np.savez(path, fs=RATE, **TABLE[["B", "C", "A"]]), []),
        ("scan.bin", SAMPLES.tofile, ["--rate", RATE, "--raw", "int16"]),
    ],
)
def test_every_format_gives_a_column_for_each_channel_and_photodiode(run, tmp_path, name, save, options):
    LAMPS.to_csv("lamps.csv", index=False)
    RECEIVER.to_csv("receiver.csv", index=False)
    save(tmp_path / name)
    done = run("demodulate", name, "--lamps", "lamps.csv", "--receiver", "receiver.csv", *options)
    rows = pd.read_csv(io.StringIO(done.out))
    assert list(rows) == ["t", *COLUMNS, "clipped"]
    np.testing.assert_allclose(rows[COLUMNS], [AMPLITUDES.ravel()] * 2, atol=0.5)


@pytest.mark.parametrize(
    ("header", "message"),
    [("A,B,D", "no column C"), ("u,v", "samples in 2 of its columns"), ("u,v,w,s1", "--column A,B")],
)
def test_columns_that_do_not_match_the_photodiodes_are_refused(tmp_path, header, message):
    row = ",".join("5" for _ in header.split(","))
    (path := tmp_path / "capture.csv").write_text("\n".join([header, *[row] * 30]))
    with pytest.raises(luxfix.InputError, match=message):
        luxfix.read_capture(path, receiver=RECEIVER)


@pytest.mark.parametrize(
    "text",
    [
        "ready to go\r\nt,C,B,A\r\n0,3,2,1\r\n1,6,5,4\r\n2,95,4\r\n3,9,8,7",
        "2 3\n1 2 3\n4 5 6\n7 8? 9\n7 8 9\n",  # the port opened in the middle of a line
    ],
)
def test_a_stream_keeps_a_garbled_line_s_place(text):
    wanted = Wanted(photodiodes=("A", "B", "C"))
    pieces = [text[start : start + 4].encode() for start in range(0, len(text), 4)]
    samples = np.concatenate(list(decode_samples(pieces, "a pipe", wanted)))
    np.testing.assert_array_equal(samples, [[1, 2, 3], [4, 5, 6], [np.nan] * 3, [7, 8, 9]])
    with pytest.raises(luxfix.InputError, match="whose it is"):
        port_samples([], "COM3", RATE, 115_200, "uint16", wanted)


def test_a_survey_keeps_each_stop_s_heading(run, tmp_path):
    LAMPS.to_csv("lamps.csv", index=False)
    RECEIVER.to_csv("receiver.csv", index=False)
    wavfile.write("door.wav", RATE, SAMPLES)
    (tmp_path / "stops.csv").write_text("x,y,yaw_rad,capture\n1,2,0.5,door.wav\n")
    run("survey", "stops.csv", "--lamps", "lamps.csv", "--receiver", "receiver.csv", "-o", "survey.csv")
    survey = luxfix.read_survey("survey.csv")
    np.testing.assert_allclose(survey.heading_deg, np.degrees([0.5]))
    np.testing.assert_allclose(survey.readings[0], AMPLITUDES.ravel(), atol=0.5)
