import logging
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

import luxfix
from luxfix import InputError, Lamps
from luxfix.captures.text import parse_samples
from luxfix.demodulation import Demodulator, check_plan, propose_plan

RATE = 2000
HERTZ = [103.4, 123.7, 377.5, 381.2, 811.9]
LEVELS = np.array([3.0, 5.0, 80.0, 1.0, 20.0])


def lamps_at(*hertz):
    return Lamps(
        tuple(f"L{n + 1}" for n in range(len(hertz))), np.zeros((len(hertz), 3)), np.array(hertz, float)
    )


LAMPS = lamps_at(*HERTZ)


def signal(seconds=3, noise=0.0):
    t = np.arange(seconds * RATE) / RATE
    tones = LEVELS @ np.cos(2 * np.pi * np.outer(HERTZ, t) + np.arange(5)[:, None])
    return 1500 + tones + np.random.default_rng(1).normal(0, noise, len(t))


@pytest.mark.parametrize("mains", [50, 60])
def test_amplitudes_between_bins_under_drift_and_beside_mains(mains):
    t = np.arange(3 * RATE) / RATE
    flicker = sum(300 / k * np.sin(2 * np.pi * 2 * k * mains * t + k) for k in range(1, 5))
    drift = 1e5 + 4000 * t + 3000 * np.sin(2 * np.pi * 0.3 * t)
    for window in (1, 0.73):
        readings = luxfix.demodulate(signal() + flicker + drift, LAMPS, RATE, window)
        assert np.abs(readings.readings / LEVELS - 1).max() < 0.01


def test_t_is_the_centre_of_the_window():
    t = np.arange(3 * RATE) / RATE
    readings = luxfix.demodulate((1 + t) * np.sin(2 * np.pi * 333.3 * t), lamps_at(333.3), RATE)
    assert readings.extras["t"].tolist() == pytest.approx(np.arange(0.5, 2.55, 0.1))
    assert readings.readings[:, 0] == pytest.approx(1 + readings.extras["t"], rel=1e-5)


@given(st.lists(st.integers(0, 6000), max_size=8), st.sampled_from([None, 0.37, 1.4]))
def test_a_stream_cut_anywhere_gives_the_same_numbers(cuts, step):
    samples = signal(noise=1)
    whole = luxfix.demodulate(samples, LAMPS, RATE, step_s=step)
    parts = list(Demodulator(LAMPS, RATE, step_s=step).stream(np.split(samples, sorted(cuts))))
    assert np.vstack([part.readings for part in parts]) == pytest.approx(whole.readings, rel=1e-10)
    assert [t for part in parts for t in part.extras["t"]] == whole.extras["t"].tolist()


def test_a_stream_does_not_grow():
    demodulator, second = Demodulator(LAMPS, RATE, step_s=1), signal(1, noise=1)
    demodulator.feed(second)
    tracemalloc.start()
    windows = sum(map(len, demodulator.stream(second for _ in range(300))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert windows == 300
    assert peak < 100 * second.nbytes


@pytest.mark.parametrize("limits", [(0, 1580), (1420, 4095)])
@pytest.mark.parametrize("known", [False, True])
def test_clipped_windows_are_flagged_and_empty(limits, known):
    samples = signal(noise=1).round()
    samples[:4000] = 1500 + (samples[:4000] - 1500) / 2
    readings = luxfix.demodulate(
        samples.clip(*limits), LAMPS, RATE, step_s=1, adc_range=limits if known else None
    )
    assert readings.extras["clipped"].tolist() == [False, False, True]
    assert np.isnan(readings.readings).all(axis=1).tolist() == [False, False, True]


def test_a_limit_once_seen_is_kept_until_it_is_passed():
    second = 8 * (signal(1, noise=1) / 8).round()  # so coarse that light clipping leaves no pile
    top = np.sort(second)[-15]
    light, heavy = second.clip(0, top), (second + 60).clip(0, top)
    readings = luxfix.demodulate(np.r_[light, heavy, light, second + 60, light], LAMPS, RATE, step_s=1)
    assert readings.extras["clipped"].tolist() == [False, True, True, False, False]


@pytest.mark.parametrize("shape", [np.positive, np.sign, np.round])
@pytest.mark.parametrize("hertz", [250, 215, 333.3])
def test_clean_waves_are_not_taken_for_clipped(shape, hertz):
    samples = shape(100 * np.sin(2 * np.pi * hertz * np.arange(4000) / RATE + 0.3))
    assert np.isfinite(luxfix.demodulate(samples, lamps_at(hertz), RATE).readings).all()


@pytest.mark.parametrize("garbage", ["15#2", "", "15021498", "15", "sensor fault 3", "inf"])
def test_a_garbled_sample_costs_its_windows_but_not_the_clock(garbage):
    cells = [f"{value:.0f}" for value in signal(noise=1)]
    clean = luxfix.demodulate(np.array(cells, float), LAMPS, RATE, step_s=1)
    cells[0], cells[3000], cells[-1] = "2", garbage, "1"
    text = "ADC ready\n" + ",".join(cells)
    pieces = (text[start : start + 7] for start in range(0, len(text), 7))
    samples = np.concatenate(list(parse_samples(pieces, "the stream")))
    readings = luxfix.demodulate(samples, LAMPS, RATE, step_s=1).readings
    assert np.isnan(readings[1]).all()
    assert readings[[0, 2]] == pytest.approx(clean.readings[[0, 2]], abs=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        lambda cells: "\r\n".join(["adc", *cells, ""]),
        lambda cells: ", ".join(cells),
        lambda cells: " ".join(cells),
        lambda cells: "adc,note\n" + ",ok\n".join(cells) + ",ok",
        lambda cells: "[" + ", ".join(cells) + "]\n",
        lambda cells: ";".join(cells).replace(".", ","),
        lambda cells: "# rate, 2000\n" + ",\n".join(cells),
        lambda cells: "t;adc\n" + "\n".join(f"{n};{cell}" for n, cell in enumerate(cells)).replace(".", ","),
        lambda cells: "adc\n" + "\n".join(cells).replace(".", ","),
    ],
)
def test_text_captures(tmp_path, text):
    samples = signal(1).round(2)
    (tmp_path / "capture.txt").write_bytes(text([f"{value:.2f}" for value in samples]).encode())
    assert luxfix.read_capture(tmp_path / "capture.txt").samples == pytest.approx(samples)


@pytest.mark.parametrize("place", [0, 20_000])
@pytest.mark.parametrize("gap", [" ", "\t"])
def test_a_garbled_value_among_spaces_loses_no_other(tmp_path, place, gap):
    cells = [str(number) for number in range(40_000)]
    cells[place] = "2x41"
    (tmp_path / "capture.txt").write_text(gap.join(cells))
    expected = np.where(np.arange(40_000) == place, np.nan, np.arange(40_000))[place == 0 :]
    np.testing.assert_array_equal(luxfix.read_capture(tmp_path / "capture.txt").samples, expected)


def test_a_title_with_numbers_gives_no_samples():
    assert np.concatenate(list(parse_samples(["Range 0 4095\n7\n8\n"], "the stream"))).tolist() == [7, 8]


@pytest.mark.parametrize("gap", [" ", "\t", ";"])
def test_decimal_commas_never_part_samples(gap):
    with pytest.raises(InputError, match="decimal point"):
        list(parse_samples([gap.join(f"2,{number}" for number in range(100))], "the stream"))


@pytest.mark.parametrize("gap", [",", "\t"])
def test_a_header_makes_a_table_of_any_width(tmp_path, gap):
    rows = [[f"ch{column}" for column in range(16)], *np.arange(800).reshape(-1, 16).astype(str)]
    text = "\n".join(map(gap.join, rows))
    (tmp_path / "wide.csv").write_text(text)
    with pytest.raises(InputError, match="--column"):
        luxfix.read_capture(tmp_path / "wide.csv")
    with pytest.raises(InputError, match="several values a line"):
        list(parse_samples([text], "the stream"))
    (tmp_path / "runs.csv").write_text("adc\n" + text.partition("\n")[2])
    assert luxfix.read_capture(tmp_path / "runs.csv").samples.tolist() == list(range(800))


def test_columns_are_never_read_as_one_signal(tmp_path):
    rows = "".join(f"{n},{n % 7}\n" for n in range(50))
    with pytest.raises(InputError, match="several values a line"):
        list(parse_samples([rows], "the stream"))
    for header, message in (("", "no header"), ("a,b\n", "--column")):
        (tmp_path / "two.csv").write_text(header + rows)
        with pytest.raises(InputError, match=message):
            luxfix.read_capture(tmp_path / "two.csv")
    assert luxfix.read_capture(tmp_path / "two.csv", "B").samples.max() == 6


@pytest.mark.parametrize("rest", ["", ","])
@pytest.mark.parametrize("name", ["t", "time (s)"])
def test_times_are_not_taken_for_the_missing_samples(tmp_path, name, rest):
    (tmp_path / "times.csv").write_text(f"{name},adc\n" + "".join(f"{n / RATE}{rest}\n" for n in range(300)))
    with pytest.raises(InputError, match=r"the columns t.*, adc|1 cells"):
        luxfix.read_capture(tmp_path / "times.csv")


def test_wav(tmp_path):
    path = tmp_path / "capture.wav"
    wavfile.write(path, RATE, np.column_stack([np.zeros(6000), 10 * signal()]).astype(np.int16))
    with pytest.raises(InputError, match="--column 1 or 2"):
        luxfix.read_capture(path)
    capture = luxfix.read_capture(path, "2")
    assert luxfix.demodulate(capture, LAMPS).readings[0] == pytest.approx(10 * LEVELS, rel=0.01)
    with pytest.raises(InputError, match="recorded at 2000 Hz"):
        luxfix.demodulate(capture, LAMPS, 4000)
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(InputError, match="cannot be read as WAV"):
        luxfix.read_capture(path)


@pytest.mark.parametrize(
    ("hertz", "options", "message"),
    [
        ((310, 310.4), {}, "cannot resolve"),
        ((310, 1200), {}, "L2 at 1200 Hz is not below the Nyquist"),
        ((2, 310), {}, "under 3 cycles"),
        ((310,), {"window_s": 5}, "fewer than the 10,000"),
        ((310,), {"window_s": 5000}, "over the limit"),
        ((310,), {"window_s": np.nan}, "The window must"),
        ((310,), {"step_s": 0}, "The step must"),
    ],
)
def test_refusals(hertz, options, message):
    with pytest.raises(InputError, match=message):
        luxfix.demodulate(signal(), lamps_at(*hertz), RATE, **options)


def test_a_wrong_rate_is_noticed(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("luxfix"), "handlers", [])
    luxfix.demodulate(signal(noise=1), LAMPS, RATE)
    assert "far stronger" not in caplog.text
    luxfix.demodulate(signal(noise=1), LAMPS, 2200)
    assert "far stronger" in caplog.text


def test_collisions_are_named():
    found = check_plan(lamps_at(211, 633, 120, 871, 613), RATE)  # 3 × 871 = 2613 folds to 613
    named = {(collision.lamp, collision.culprit, collision.harmonic) for collision in found}
    assert named == {("L2", "L1", 3), ("L3", "mains", 2), ("L5", "L4", 3)}


@pytest.mark.parametrize(
    ("count", "rate", "window", "clock_error"),
    [(6, 2000, 1, 0.005), (20, 2000, 1, 0), (12, 48000, 0.1, 0.005)],
)
def test_a_proposed_plan_measures_square_waves(count, rate, window, clock_error):
    plan = propose_plan(count, rate, window, clock_error=clock_error)
    assert not check_plan(lamps_at(*plan), rate, window)
    t = np.arange(round(rate * window)) / rate
    waves = sum(np.sin(2 * np.pi * k * np.outer(plan, t) + k).sum(axis=0) / k for k in range(1, 14, 2))
    readings = luxfix.demodulate(waves, lamps_at(*plan), rate, window).readings
    assert readings[0] == pytest.approx(np.ones(count), abs=0.02)


def test_as_many_lamps_fit_as_is_said():
    with pytest.raises(InputError, match=r"fits \d+ lamps") as refusal:
        propose_plan(500, RATE, 0.5, infrared=True)
    most = int(str(refusal.value).split("fits ")[1].split()[0])
    assert len(propose_plan(most, RATE, 0.5, infrared=True)) == most > 5


@pytest.mark.slow
def test_the_walk(shared):
    lamps = luxfix.read_lamps(shared / "walk" / "lamps.csv")
    [collision] = check_plan(lamps, RATE)
    assert (collision.lamp, collision.culprit, collision.harmonic) == ("L2", "L5", 9)
    capture = luxfix.read_capture(shared / "walk" / "capture.txt")
    for window in (0.2, 1):  # its converter favours some codes, which must not pass for clipping
        readings = luxfix.demodulate(capture, lamps, RATE, window, step_s=window).readings
        assert np.isfinite(readings).all()
    at_rest = readings[2:16]
    assert (at_rest.std(axis=0) < 0.03 * at_rest.mean(axis=0)).all()  # L2 beats by 14% as a sinusoid
