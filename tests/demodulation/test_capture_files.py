"""Captures as instruments, monitors and scripts save or send them."""

import struct
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import luxfix
from luxfix import InputError, ports
from luxfix.captures import link
from luxfix.captures.reading import decode_samples, port_samples
from luxfix.captures.timing import agreed_rate

N = np.arange(600)
T = N / 5000
SAMPLES = (2000 + 900 * np.sin(N) + 300 * np.sin(2.7 * N)).round()


def rows(form, times=T, samples=SAMPLES):
    return "".join(
        form.format(n=n, t=t, ms=1e3 * t, us=1e6 * t, v=v) for n, t, v in zip(N, times, samples, strict=False)
    )


def read(tmp_path, text, column=None, encoding="utf-8"):
    (tmp_path / "capture.csv").write_bytes(text.encode(encoding))
    return luxfix.read_capture(tmp_path / "capture.csv", column)


@pytest.mark.parametrize(
    ("head", "row", "column"),
    [
        ("X,CH2,Start,Increment,\r\nSequence,Volt,-3.5e-03,2.0e-04,\r\n", "{n},{v:e},\r\n", None),
        ("X,CH1,CH2,Start,Increment,\r\nSequence,Volt,Volt,0,2e-04\r\n", "{n},7,{v:e},\r\n", "ch2"),
        ("X,CH1,\r\nSecond,Volt,\r\n", "{t:e},{v:e},\r\n", None),
        ("x-axis,1,2\nsecond,Volt,Volt\n", "{t:+E},{v:+E},0\n", "1"),
        ("Model,MSO2024\nRecord Length,600\nSample Interval,2e-04\n\nTIME,CH1\n", "{t:e},{v}\n", None),
        ("Time;Channel A\n(ms);(mV)\n\n", "{ms:.4f};{v:.1f}\n", None),
        ("#Sample rate: 5 kHz\n#Samples: 600\n", "{v}\n", None),
        ("Time [s]\tChannel 0\n", "{t:.6f}\t{v}\n", None),
        ("micros,adc\n", "{us:.0f},{v:.0f}\n", None),
        ("# t_us adc\n", "{us:.0f} {v:.0f}\n", None),
        ("timestamp,light (µW)\n", "2024-05-01T10:00:0{t:.6f},{v}\n", None),
    ],
)
def test_exports_give_their_samples_and_their_rate(tmp_path, head, row, column):
    text = head + rows(row)
    capture = read(tmp_path, text.replace(".", ",") if ";" in row else text, column, "cp1252")
    assert capture.samples.tolist() == SAMPLES.tolist()
    assert agreed_rate(capture, None) == pytest.approx(5000, rel=1e-6)
    with pytest.raises(InputError, match="recorded at 5000 Hz"):
        agreed_rate(capture, 4000)


@pytest.mark.parametrize(
    ("name", "column", "count", "rate", "first"),
    [
        ("DS1074Z-A", "CH2", 1200, 5e4, -1),
        ("DS1102E-B", None, 600, 5e7, 4.4),
        ("DS2072A-7", None, 1400, 2e5, 0.016),
    ],
)
def test_real_oscilloscopes(shared, name, column, count, rate, first):
    capture = luxfix.read_capture(shared / "scopes" / f"{name}.csv", column)
    assert (len(capture.samples), capture.samples[0]) == (count, first)
    assert capture.rate_hz == pytest.approx(rate, rel=1e-6)


@pytest.mark.parametrize("column", [None, "adc"])
def test_two_columns_with_one_name_are_refused(tmp_path, column):
    text = "t,adc,ADC\n" + rows("{t},1,{v}\n")
    with pytest.raises(InputError, match="columns 2 and 3 have the same name"):
        read(tmp_path, text, column)
    assert read(tmp_path, text, "3").samples.tolist() == SAMPLES.tolist()


def test_times_without_a_unit_never_overrule_the_rate(tmp_path):
    assert agreed_rate(read(tmp_path, "t,adc\n" + rows("{t},{v}\n")), None) == pytest.approx(5000)
    assert agreed_rate(read(tmp_path, "t,adc\n" + rows("{ms},{v}\n")), 5000) == 5000
    assert read(tmp_path, "t,adc\n" + rows("{us:.0f},{v}\n")).rate_hz is None


@pytest.mark.parametrize("form", ["t_us,adc\n|{us:.0f},{v}\n", "index,adc\n|{n},{v}\n"])
def test_times_and_counters_show_lost_samples(tmp_path, form):
    head, row = form.split("|")
    lines = rows(row).splitlines(keepends=True)
    del lines[400:403], lines[100]
    expected = np.where(np.isin(N, [100, 400, 401, 402]), np.nan, SAMPLES)
    np.testing.assert_array_equal(read(tmp_path, head + "".join(lines)).samples, expected)


@pytest.mark.parametrize("rate", [700, 990, 4000])
def test_times_in_whole_milliseconds_lose_nothing(tmp_path, rate):
    capture = read(tmp_path, "millis,adc\n" + rows("{ms:.0f},{v}\n", N / rate))
    assert capture.samples.tolist() == SAMPLES.tolist()
    assert agreed_rate(capture, None) == pytest.approx(rate, rel=0.002)


def monitor(samples, rate, form="{} -> {:.0f}\r\n"):
    """Lines stamped as they arrive, 35 ms at a time, and past midnight."""
    times = pd.Timestamp("2024-05-01 23:59:59") + pd.to_timedelta(
        np.arange(len(samples)) / rate // 0.035 * 35, "ms"
    )
    stamps = times.strftime("%H:%M:%S.%f").str[:-3]
    return f"{stamps[0]} -> ADC ready\r\n" + "".join(map(form.format, stamps, samples))


@pytest.mark.parametrize("form", ["{} -> {:.0f}\r\n", "{} > {:.0f}\n", "[{}] {:.0f}\n"])
def test_a_serial_monitors_lines(tmp_path, form):
    samples = np.tile(SAMPLES, 10)
    capture = read(tmp_path, text := monitor(samples, 1920, form))
    assert capture.samples.tolist() == samples.tolist()
    assert agreed_rate(capture, None) == pytest.approx(1920, rel=0.002)
    with pytest.raises(InputError, match="unless the link lost samples"):
        agreed_rate(capture, 4000)
    pieces = (text[start : start + 13].encode() for start in range(0, len(text), 13))
    assert np.concatenate(list(decode_samples(pieces, "a pipe"))).tolist() == samples.tolist()


def test_a_brief_monitor_log_does_not_give_the_rate(tmp_path):
    with pytest.raises(InputError, match="only roughly known"):
        agreed_rate(read(tmp_path, monitor(SAMPLES, 1920)), None)


@pytest.mark.parametrize(
    ("name", "save", "column", "rate"),
    [
        ("a.npy", lambda path: np.save(path, SAMPLES.astype(np.uint16)), None, None),
        ("a.npy", lambda path: np.save(path, np.column_stack([T, SAMPLES])), "2", None),
        ("a.npy", lambda path: np.save(path, np.vstack([SAMPLES, T])), "1", None),
        ("a.npy", lambda path: np.save(path, np.rec.fromarrays([T, SAMPLES], names="t,adc")), None, 5000),
        ("a.npz", lambda path: np.savez_compressed(path, x=SAMPLES, fs=5000), None, 5000),
        ("a.mat", lambda path: savemat(path, {"data": SAMPLES, "Fs": 5000, "note": "desk"}), None, 5000),
        ("a.mat", lambda path: savemat(path, {"A": T, "B": SAMPLES[:, None], "Tinterval": 2e-4}), "B", 5000),
        ("a.mat", lambda path: savemat(path, {"time": T, "y": SAMPLES}, do_compression=True), None, 5000),
    ],
)
def test_arrays(tmp_path, name, save, column, rate):
    save(tmp_path / name)
    capture = luxfix.read_capture(tmp_path / name, column)
    assert (capture.samples.tolist(), capture.rate_hz) == (SAMPLES.tolist(), rate)
    if column:
        with pytest.raises(InputError, match="--column"):
            luxfix.read_capture(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(InputError, match="cannot be read"):
        luxfix.read_capture(tmp_path / name, column)


@pytest.mark.parametrize("array", [np.array([{"a": 1}]), SAMPLES * 1j, np.zeros((3, 3, 3))])
def test_arrays_that_are_not_samples(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match="Save"):
        luxfix.read_capture(tmp_path / "a.npy")


@pytest.mark.parametrize(("raw", "dtype"), [("uint16", "<u2"), ("int16be", ">i2"), ("float32", "<f4")])
def test_bare_binary_samples(tmp_path, raw, dtype):
    data = SAMPLES.astype(dtype).tobytes()
    (tmp_path / "a.bin").write_bytes(data)
    assert luxfix.read_capture(tmp_path / "a.bin", raw=raw).samples.tolist() == SAMPLES.tolist()
    with pytest.raises(InputError, match="--raw"):
        luxfix.read_capture(tmp_path / "a.bin")
    # A port opens in the middle of the first sample, and drops a byte of the 301st.
    sent = data[1 : len(data) // 2] + data[len(data) // 2 + 1 :]
    arrivals = (sent[start : start + 7] for start in range(0, len(sent), 7))
    heard = np.concatenate(list(port_samples(arrivals, "the port", 2000, 115_200, raw)))
    assert heard[:256].tolist() == SAMPLES[1:257].tolist()
    assert np.isnan(heard).sum() == 1
    assert np.isin(heard[-150:], SAMPLES).all()


def over_a_line(monkeypatch, data, bytes_a_second):
    """These bytes, as they arrive by a clock that only they move."""
    for start in range(0, len(data), 64):
        monkeypatch.setattr(link, "monotonic", lambda start=start: start / bytes_a_second)
        yield data[start : start + 64]


@pytest.mark.parametrize(("rate", "baud"), [(4000, 460_800), (2000, 230_400)])
def test_text_that_does_not_fit_the_line_is_refused_before_any_reading(monkeypatch, rate, baud):
    arrivals, passed = over_a_line(monkeypatch, 20 * rows("{v:.0f}\r\n").encode(), 11_520), []
    with pytest.raises(InputError, match=rf"do not fit 115200 baud, and only 19\d\d arrive.*{baud}"):
        passed.extend(port_samples(arrivals, "COM3", rate, 115_200, None))
    assert not passed


@pytest.mark.parametrize(("rate", "bytes_a_second"), [(1800, 10_800), (4000, 24_000)], ids=["fits", "USB"])
def test_text_that_arrives_in_time_passes(monkeypatch, rate, bytes_a_second):
    arrivals = over_a_line(monkeypatch, 20 * rows("{v:.0f}\r\n").encode(), bytes_a_second)
    heard = np.concatenate(list(port_samples(arrivals, "COM3", rate, 115_200, None)))
    assert heard.tolist() == 20 * SAMPLES.tolist()


@pytest.mark.parametrize("name", ["COM10", "COM10:", r"\\.\COM10", "//./COM10", r"\\?\COM10"])
def test_windows_port_names(name):
    for given in (name, str(PureWindowsPath(name))):  # the command line makes a path of it
        assert ports.is_port(given) and ports.device_name(given) == r"\\.\COM10"
    assert not any(map(ports.is_port, ["COM10.csv", r"\\.\C:\capture.txt", r"\\server\COM10"]))


@pytest.mark.parametrize("column", [None, "5"])
def test_a_tektronix_export_with_its_settings_beside_the_samples(tmp_path, column):
    settings = ["Record Length,2.5e+03", "Sample Interval,2.000000e-04", ",", "Source,CH1", "Yzero,0.0e+00"]
    rows = zip(settings + [","] * len(T), T - 0.01, SAMPLES, strict=False)
    (tmp_path / "TEK0000.CSV").write_text("".join(f"{a},,{t:17.12f},{v:10.5f},\r\n" for a, t, v in rows))
    capture = luxfix.read_capture(tmp_path / "TEK0000.CSV", column)
    assert capture.samples == pytest.approx(SAMPLES) and capture.rate_hz == pytest.approx(5000)


def test_the_advised_column_has_samples(tmp_path):
    (tmp_path / "a.csv").write_text("".join(f",,,{n % 5},{n % 7},\n" for n in range(50)))
    with pytest.raises(InputError, match="--column 5"):
        luxfix.read_capture(tmp_path / "a.csv")


def matlab_element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def test_a_matlab_object_is_passed_over(tmp_path):
    """MATLAB saves a table or a string as the opaque class, 17, which has no dimensions."""
    flags = matlab_element(6, struct.pack("<II", 17, 0))
    names = b"".join(matlab_element(1, name) for name in (b"log", b"MCOS", b"table"))
    table, path = matlab_element(14, flags + names + matlab_element(14, b"")), tmp_path / "a.mat"
    savemat(path, {"data": SAMPLES})
    plain = path.read_bytes()
    path.write_bytes(plain[:128] + table + plain[128:])
    assert luxfix.read_capture(path).samples == pytest.approx(SAMPLES)
    path.write_bytes(plain[:128] + table)
    with pytest.raises(InputError, match="not inside a table"):
        luxfix.read_capture(path)
