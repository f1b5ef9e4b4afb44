"""Frames, which say their own rate, range and columns, from files, pipes and ports."""

import base64
import io
import os
import select
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.captures.frames import parse_frame
from luxfix.live import Sampling, Source
from luxfix.live.decoding import Decoder
from luxfix.live.messages import Lines
from luxfix.live.samples import sampled

RATE, LAMPS = 2000, ("--lamps", "lamps.csv")


def crc(text):
    check = 0
    for byte in text.encode():
        check ^= byte << 8
        for _ in range(8):
            check = (check << 1 ^ 0x1021 * (check >> 15)) & 0xFFFF
    return check


def frames(values, first=0, stream="2000,0,1023,A0"):
    lines = []
    for start in range(0, len(values), 100):
        samples = np.ravel(values[start : start + 100]).tolist()
        digits = "".join(base64.b64encode((sample << 12).to_bytes(3)).decode()[:2] for sample in samples)
        body = f"LXF,{stream},{(first + start) % 2**32:X},{digits}"
        lines.append(f"${body}*{crc(body):04X}\n")
    return lines


def light(a=100, b=50, seconds=2):
    t = np.arange(seconds * RATE) / RATE
    return np.round(500 + a * np.sin(2 * np.pi * 217 * t) + b * np.sin(2 * np.pi * 533 * t)).astype(int)


@pytest.fixture(autouse=True)
def lamps(run):
    Path("lamps.csv").write_text("name,x,y,z,frequency_hz\nA,0,0,3,217\nB,2,0,3,533\n")


@pytest.fixture(params=["file", "pipe"])
def demodulate(request, run, monkeypatch):
    def demodulate(lines, *options):
        Path("frames.txt").write_text(text := "".join(lines))
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        done = run("demodulate", "frames.txt" if request.param == "file" else "-", *LAMPS, *options)
        return (pd.read_csv(io.StringIO(done.out)) if done.out else None), done.err

    return demodulate


def test_the_manuals_example():
    assert crc("123456789") == 0x31C3  # the catalogued check of CRC-16/XMODEM
    [line] = frames([0, 512, 1023], 200, "4000,0,1023,A0")
    assert line in (Path(__file__).parents[2] / "docs/demodulation.md").read_text(encoding="utf-8")
    stream, first, samples = parse_frame(line)
    assert (stream, first, samples.tolist()) == ((4000, (0, 1023), ("A0",)), 200, [[0], [512], [1023]])


def test_no_change_of_one_character_passes_for_other_samples():
    [line] = frames(light()[:20])
    for place in range(len(line) - 1):
        assert parse_frame(line[:place] + line[place + 1 :]) is None
        assert parse_frame(line[:place] + ("1" if line[place] != "1" else "2") + line[place + 1 :]) is None


def test_frames_need_no_options_after_a_greeting_and_across_the_counters_wrap(demodulate):
    lines = frames(light(), first=2**32 - 1000)
    table, said = demodulate(
        ["rst:0x1 (POWERON_RESET)\n", "load:0x3fff0030,len:1184\n", lines[0][50:], *lines]
    )
    assert table.t.tolist() == pytest.approx(np.arange(5, 16) / 10) and not said
    assert table[["A", "B"]].to_numpy() == pytest.approx(np.tile([100, 50], (11, 1)), abs=0.1)


def test_the_range_finds_clipping_and_a_given_one_overrules_it(demodulate):
    assert demodulate(frames(light(), stream="2000,0,640,A0"))[0].clipped.all()
    assert not demodulate(frames(light(), stream="2000,0,640,A0"), "--range", 0, 1023)[0].clipped.any()


@pytest.mark.parametrize(
    "damage", [lambda line: "", lambda line: line[:40], lambda line: line.replace("H", "I")]
)
def test_a_lost_or_damaged_frame_empties_its_windows_and_keeps_the_time(demodulate, damage):
    lines = frames(light(seconds=3))
    lines[25] = damage(lines[25])
    table, said = demodulate(lines)
    assert "100 samples" in said and table.t.iloc[-1] == 2.5
    assert table.t[table.A.isna()].tolist() == pytest.approx(np.arange(8, 18) / 10)


def test_no_window_spans_a_restart(demodulate):
    table, _ = demodulate(frames(light(), first=5000) + frames(light(20, 70)))
    assert set(map(tuple, table[["A", "B"]].dropna().round().to_numpy())) == {(100, 50), (20, 70)}


def test_several_columns_are_photodiodes_of_which_one_can_be_chosen(demodulate):
    lines = frames(np.column_stack([light(), light(30, 60)]), stream="2000,0,1023,left right")
    first = demodulate(lines)[0].iloc[0]
    assert first[["A@left", "B@left", "A@right", "B@right"]].tolist() == pytest.approx(
        [100, 50, 30, 60], abs=0.1
    )
    assert demodulate(lines, "--column", "right")[0].A[0] == pytest.approx(30, abs=0.1)


def test_another_rate_is_refused(demodulate):
    assert "has changed its rate" in demodulate(frames(light()) + frames(light(), stream="4000,0,1023,A0"))[1]
    table, said = demodulate(frames(light()), "--rate", 3000)
    assert table is None and "rate" in said


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_serial_monitors_log_in_python(encoding):
    Path("log.txt").write_bytes(
        "".join(f"13:45:07.123 -> {line}\r\n" for line in frames(light())).encode(encoding)
    )
    capture = luxfix.read_capture("log.txt")
    assert (capture.samples == light()).all() and (capture.rate_hz, capture.adc_range) == (RATE, (0, 1023))


def test_a_saved_port_with_binary_noise_before_and_between_frames():
    sent, noise = [line.encode() for line in frames(light())], np.random.default_rng(0).bytes(900)
    Path("port.log").write_bytes(b"".join([b"{", noise, *sent[:7], b"\0\xff\xfe", *sent[7:]]))
    assert luxfix.read_capture("port.log").samples.tolist() == light().tolist()


def test_a_survey_of_files(run):
    Path("stops.csv").write_text("x,y,capture\n1,2,a.txt\n")
    Path("a.txt").write_text("".join(frames(light())))
    assert run("survey", "stops.csv", *LAMPS, "-o", "survey.csv").code == 0
    assert pd.read_csv("survey.csv")[["A", "B"]].iloc[0].tolist() == pytest.approx([100, 50], abs=0.1)


def test_a_survey_on_a_port(run, monkeypatch):
    tty = pytest.importorskip("tty")
    near, far = os.openpty()
    tty.setraw(far)
    os.set_blocking(near, False)
    finished, second = threading.Event(), light(seconds=1)

    def send():
        sent, unsent = 0, b""
        while not finished.wait(0.002):
            if not unsent:
                unsent, sent = frames(second[sent % RATE :][:100], sent)[0].encode(), sent + 100
            if select.select([], [near], [], 0.05)[1]:
                unsent = unsent[os.write(near, unsent) :]

    (thread := threading.Thread(target=send)).start()
    monkeypatch.setattr(sys, "stdin", io.StringIO("1 2\n"))
    done = run("survey", "--port", os.ttyname(far), *LAMPS, "-o", "survey.csv")
    finished.set()
    thread.join()
    os.close(near)
    os.close(far)
    assert done.code == 0, done.err
    assert pd.read_csv("survey.csv").iloc[0].tolist() == pytest.approx([1, 2, 100, 50], abs=0.1)


def test_serve_skips_a_boards_greeting_that_comes_before_the_first_frame():
    sampling = Sampling(partial(luxfix.Demodulator, luxfix.read_lamps("lamps.csv")), optional=True)
    decoder, lines = Decoder(sampled(Source("-"), sampling), "readings", ()), frames(light(seconds=1))
    greeting = [
        "ets Jul 29 2019 12:21:46",
        "rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)",
        "configsip: 0, SPIWP:0xee",
        "mode:DIO, clock div:1",
        "load:0x3fff0030,len:1184",
        "entry 0x400805e4",
    ]
    arrivals = [lines[0][9:], *greeting, *lines]
    [reading] = [row for line in arrivals for row in decoder.decode(Lines([line.strip()]), 0.0)]
    assert reading.signals == pytest.approx([100, 50], abs=0.1)


def test_frames_that_a_spreadsheet_has_rewritten_are_named(run):
    Path("frames.csv").write_text("".join(frames(light())).replace(",", ";"))
    assert "none passes its check" in run("demodulate", "frames.csv", *LAMPS).err
