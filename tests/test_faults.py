"""Kills, full disks, garbled files and names that look like code."""

import errno
import io
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import wave
from base64 import b64decode
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix import InputError
from luxfix.captures.reading import decode_samples
from luxfix.channel import random_poses
from luxfix.photometry import read_photometry
from luxfix.tables import read_fixes, stream_readings

STORED = Path(__file__).parent / "data" / "models"
MODEL = STORED / "knn.lfx"
# A command, and the files that it writes.
WRITES = {
    "csv": (["locate", MODEL, "survey.csv", "-o", "out.csv"], ["out.csv"]),
    "parquet": (["locate", MODEL, "survey.csv", "-o", "out.parquet"], ["out.parquet"]),
    "model": (["fit", "survey.csv", "--method", "knn", "-o", "out.lfx"], ["out.lfx"]),
    "report": (["evaluate", MODEL, "survey.csv", "--report", "out.html"], ["out.html"]),
    "figure": (["evaluate", MODEL, "survey.csv", "--figures", "."], ["error-cdf.pdf", "error-cdf.csv"]),
    "c": (["export", STORED / "twin.lfx", "-o", "."], ["luxfix_model.c", "luxfix_model.h"]),
    "onnx": (["export", STORED / "wknn-dnn.lfx", "-o", "out.onnx"], ["out.onnx"]),
}
ROOM_BYTES = 2500  # enough for the C header, which must then wait for its source
# The signal that says a file has reached its limit brings the kill, so it comes in the middle of a write.
KILLED = f"""
import os, resource, signal, sys
from luxfix.cli import main
signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
resource.setrlimit(resource.RLIMIT_FSIZE, ({ROOM_BYTES}, {ROOM_BYTES}))
main(sys.argv[1:])
"""


@contextmanager
def full_disk():
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM_BYTES, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(scope="module")
def survey():
    scene = luxfix.read_scene(STORED / "scene.toml")
    return luxfix.simulate(scene, random_poses(scene, 150, seed=11)[0], seed=11)


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRITES)
def test_a_full_disk_or_a_kill_leaves_the_old_files(run, survey, kind):
    if kind == "onnx":
        pytest.importorskip("onnxruntime")
    arguments, outputs = WRITES[kind]
    survey.to_frame().to_csv("survey.csv", index=False)
    assert run(*arguments).code == 0  # and fills the caches, which would meet the limit first
    for name in outputs:
        Path(name).write_text("old")
    before = sorted(Path().iterdir())

    with full_disk():
        outcome = run(*arguments)
    assert outcome.code == 2
    assert outcome.err.count("luxfix: ") == 1
    assert any(name in outcome.err.splitlines()[-1] for name in outputs)
    assert os.strerror(errno.EFBIG) in outcome.err
    assert sorted(Path().iterdir()) == before

    if kind in ("csv", "model", "report", "c"):  # each start takes seconds
        killed = subprocess.run([sys.executable, "-B", "-c", KILLED, *arguments], capture_output=True)
        assert killed.returncode == -signal.SIGKILL
        assert ROOM_BYTES in [draft.stat().st_size for draft in Path().glob(".luxfix-*.part")]
    assert {Path(name).read_text() for name in outputs} == {"old"}


@pytest.mark.slow
def test_names_that_look_like_code_stay_text(run):
    names = {"L1": "<script>", "L2": "=1+1", "L3": "*/", "L4": "$\\\\L{$", "L10": "-@{{7*7}}"}
    text = (STORED / "scene.toml").read_text().replace("bounces = 1", "bounces = 0")
    for old, new in names.items():
        text = text.replace(f'"{old}"', f'"{new}"\nfrequency_hz = {200 + 70 * int(old[1:])}')
    Path("room.toml").write_text(text)
    shutil.copy(STORED / "luminaire.ies", ".")
    lamps = luxfix.read_scene("room.toml").lamp_names
    assert {"<script>", "=1+1", "*/"} < set(lamps)
    for command in [
        "simulate room.toml --random 60 --seed 1 -o survey.csv",
        "simulate room.toml --random 30 --seed 2 -o test.csv",
        "fit survey.csv --scene room.toml -o site.lfx",
        "evaluate site.lfx test.csv --report evaluate.html --figures figures",
        "compare survey.csv --test test.csv --scene room.toml --methods knn,wknn --report compare.html",
        "plan room.toml --report plan.html",
        "stops room.toml --count 6 -o stops.csv --report stops.html",
        "sweep survey.csv --test test.csv --method knn --vary k=2,3 --repeats 1 --workers 1 -o sweep",
        "export site.lfx --rate 4000 -o c",
    ]:
        outcome = run(*command.split())
        assert outcome.code == 0, outcome.err
    assert luxfix.load("site.lfx").lamp_names == lamps == luxfix.read_survey("survey.csv").lamp_names

    pages = {path: path.read_text("utf-8") for path in Path().rglob("*.html")}
    assert len(pages) == 5
    for path, page in pages.items():
        figures = [b64decode(code).decode() for code in re.findall(r"svg\+xml;base64,([\w+/=]+)", page)]
        assert not any("<script" in text for text in (page, *figures))
        shown = {node.text for figure in figures for node in ElementTree.fromstring(figure).iter()}
        assert set(lamps) <= shown or path.parent.name == "sweep"  # which draws no lamps
    for table in Path().rglob("*.csv"):
        cells = pd.read_csv(table, header=None, dtype=str).stack().dropna()
        assert not cells.str.match(r"[=@]|[+-]\D").any(), table
    assert "'=1+1" in Path("stops.csv").read_text()

    if not (compiler := shutil.which("cc")):
        pytest.skip("there is no C compiler")
    assert not any("<script>" in source.read_text() for source in Path("c").rglob("*.[ch]"))
    flags = ["-std=c99", "-Wall", "-Werror", "-fsyntax-only"]
    subprocess.run([compiler, *flags, *Path("c").glob("*.c")], check=True)


def _wav():
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.arange(12, dtype="<i2").tobytes())
    return data.getvalue()


def _stream(path):
    return list(stream_readings(path.read_bytes().decode(errors="replace").splitlines(), ["L1", "L2"]))


def _same_model(path):
    kept = pd.read_csv(STORED / "knn.csv")
    fixes = luxfix.load(path).locate(kept.iloc[:, :5].to_numpy())
    np.testing.assert_allclose(fixes.positions, kept[["x", "y", "z"]], atol=1e-6)


TABLES = [
    b"t,x,y,z,nx,ny,nz,L1,L2\n0,1,2,0.5,0,0,1,3.5,4e-3\n1,2,1,0.5,0,0,1,,7\n2,2,2,0.5,0,0,1,1,2\n",
    b'# Survey\r\nid;X (cm);y_cm;"L1";L2;clipped\r\na;1,5;2;3;4;0\r\n\r\n"b;c";2;1;1.234,5;n/a;1\r\n',
    b"time\tx\ty\tL1\tL2\n2024-05-01T10:00:00\t1\t2\t3\t4\n2024-05-01T10:00:01\t2\t1\t4\t3\n",
    b"x y  L1 L2\n1 2  3 4\n2 1  4 3\n",
    b'{"t":0,"x":1,"y":2,"L1":3,"L2":4}\n{"t":1,"x":2,"y":1,"L1":null,"L2":3}\n',
]
CAPTURES = [
    b"adc\n1\n2,5\n3\n",
    b"[1, 2, 3, 4]",
    b"# rate\nt,adc\n0,1\n0.1,2\n0.2,3\n",
    b"1;2;3;4\r\n5;6\r\n",
]
LDT = "Maker|1|1|4|90|3|45|R|N|1|F|D|100|0|10|80|0|0|0|0|0|100|100|1|0|1|1|LED|1000|3000|80|10|"
LDT += "0.5|" * 10 + "0|90|180|270|0|45|90|300|200|0|"
# A reader, the name of its file, and sound files to garble.
PARSERS = {
    "survey": (luxfix.read_survey, "a.csv", TABLES),
    "readings": (lambda path: luxfix.read_readings(path, ["L1", "L2"]), "a.csv", TABLES),
    "stream": (_stream, "a.csv", [TABLES[0], TABLES[3], b"boot\nL1;L2\n1,5;2\n3;4\n"]),
    "lamps": (luxfix.read_lamps, "a.csv", [b"name,x,y,z,frequency_hz\nL1,1,2,3,500\nL2,2,1,3,700\n"]),
    "fixes": (read_fixes, "a.csv", [b"x,y,radius95,status\n1,2,0.1,ok\n,,,no_fix\n"]),
    "odometry": (luxfix.read_odometry, "a.csv", [b"t,distance,turn_deg\n0,0,0\n1,0.5,-10\n"]),
    "capture": (luxfix.read_capture, "a.txt", CAPTURES),
    "samples": (lambda path: list(decode_samples([path.read_bytes()], "a pipe")), "a.txt", [b"1\n2,3\n4\n"]),
    "wav": (luxfix.read_capture, "a.wav", [_wav()]),
    "ies": (read_photometry, "a.ies", [(STORED / "luminaire.ies").read_bytes()]),
    "ldt": (read_photometry, "a.ldt", [LDT.replace("|", "\r\n").encode()]),
    "scene": (luxfix.read_scene, "a.toml", [(STORED / "scene.toml").read_bytes()]),
    "model": (_same_model, "a.lfx", [MODEL.read_bytes()]),
}
SPLINTERS = [
    *(bytes([byte]) for byte in b"\0\x1a\xff\x81\r\n\t ,;\"'#[]{}()=.-:e0\\"),
    *(b"nan", b"inf", b"-inf", b"1e999", b"1e308", b"1e-320", b"-1", b"true", b"null", b"x", b"t", b"L1"),
    *(character.encode() for character in "²٣\u2028"),
    *(b"\xff\xfe", b"\xef\xbb\xbf", b"PK\3\4", b"PAR1", b"\\u0000", b"\\ud800", b"\xff" * 4, b"\0" * 4),
    *(b"9" * 25, b"9" * 5000, b"[" * 3000, b"a" * 300, b"sep=", b"TILT=INCLUDE\n"),
]
ROUNDS = int(os.environ.get("LUXFIX_FUZZ_ROUNDS", 50))


def garbled(data, rng):
    """After a few cuts, repeats and insertions, of bytes or of whole words."""
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 1, 1, 2, 4, 12, 60, len(data)])
        if (words := list(re.finditer(rb"[\w.]+", data))) and rng.random() < 0.4:
            start, end = rng.choice(words).span()
        new = rng.choice([b"", data[start:end] * 2, rng.randbytes(1), *rng.choices(SPLINTERS, k=5)])
        data = data[:start] + new + data[end:]
    return data


@pytest.mark.parametrize("parser", PARSERS)
def test_a_garbled_file_is_read_or_refused_with_a_message(tmp_path, parser):
    read, name, sound = PARSERS[parser]
    shutil.copy(STORED / "luminaire.ies", tmp_path)
    path, rng = tmp_path / name, random.Random(0)
    for data in sound:
        path.write_bytes(data)
        read(path)
    for _ in range(ROUNDS):
        path.write_bytes(garbled(rng.choice(sound), rng))  # a failure leaves it there to look at
        with suppress(InputError):
            read(path)


def test_thousands_of_digits_in_a_name_or_a_number_are_no_crash(tmp_path):
    digits = "9" * 5000
    (tmp_path / "a.csv").write_text(f"x,y,L{digits},L2\n1,2,3,4\n")
    assert luxfix.read_survey(tmp_path / "a.csv").lamp_names == ("L2", f"L{digits}")
    (tmp_path / "a.toml").write_text(f"[room]\nbounces = {digits}\n")
    with pytest.raises(InputError, match="digits"):
        luxfix.read_scene(tmp_path / "a.toml")
