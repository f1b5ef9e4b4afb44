import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from openpyxl import Workbook

from luxfix.errors import InputError
from luxfix.tables import (
    delimited,
    iter_readings,
    limits,
    read_fixes,
    read_lamps,
    read_poses,
    read_readings,
    read_survey,
)

NAN = np.nan
CLEAN = "id,x,y,L10,L2\n007,0.5,1.25,1234.5,0.002\n008,2.125,3,,-0.001\n"


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def workbook(*sheets):
        book = Workbook()
        for rows in sheets:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook


def assert_is_clean(survey):
    assert survey.lamp_names == ("L2", "L10")
    assert_allclose(survey.readings, [[0.002, 1234.5], [-0.001, NAN]], rtol=1e-15)
    assert_allclose(survey.positions, [[0.5, 1.25, 0], [2.125, 3, 0]], rtol=1e-15)
    assert survey.extras.to_dict("list") == {"id": ["007", "008"]}
    assert not survey.has_z


SAVED = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'id,x,y,L10,L2\n007,"0,5","1,25","1.234,5","0,002"\n008,"2,125",3,,"-0,001"\n',
    "numpy": "# id x (m) y L10 L2\n 007  0.5 1.25  1234.5 2e-3\n008 2.125 3 nan -1e-3\n",
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": ("Büro\n" + CLEAN).replace("\n", "\r\n").encode("cp1252"),
    "cr": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "titles": "Survey of x y positions,,,,\nDate,2024\n\n# x, y in metres\n" + CLEAN + "# end\n",
    "excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "trailing delimiters under the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "units": "L2 (mW),Y [mm],id,x_cm,L10 (mW)\n0.002,1250,007,50,1234.5\n−0.001,3000,008,212.5,N/A",
    "spaces after quotes": CLEAN.replace("007", '"007" ').replace("-0.001", '"-0.001" '),
    "two-line note": 'id,x,y,L10,L2,note\n007,0.5,1.25,1234.5,0.002,"a,\nb"\n008,2.125,3,,-0.001,5" up\n',
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("columns", [None, ["L10", "L2"]])
def test_a_survey_reads_the_same_however_it_was_saved(save, way, columns):
    assert_is_clean(read_survey(save(SAVED[way]), columns))


def test_workbooks_parquet_and_frames(tmp_path, workbook):
    rows = [
        ["id", "x", "y", "L10", "L2"],
        ["007", 0.5, 1.25, 1234.5, 0.002],
        ["008", "2.125", 3, None, -0.001],
    ]
    assert_is_clean(read_survey(workbook([["About this survey"]], [["Lobby"], [], *rows])))
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    assert_is_clean(read_survey(frame))
    frame = frame.astype({"x": float}).convert_dtypes().set_index("id")
    assert_is_clean(read_survey(frame))
    frame.to_parquet(tmp_path / "a.parquet")
    assert_is_clean(read_survey(tmp_path / "a.parquet"))


def test_workbooks_that_cannot_be_trusted(workbook):
    with pytest.raises(InputError, match=r"row 3, column L1: '=1\+1' is not a number"):
        read_survey(workbook([["x", "y", "L1"], [1, 2, 3], [1, 2, "=1+1"]]))
    with pytest.raises(InputError, match="a table on each of"):
        read_survey(workbook(*[[["x", "y", "L1"], [1, 2, 3]]] * 2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nx,y,L1\n1,2,3\n\n1,2,oops\n", "table.csv, line 6, column L1: 'oops' is not a number"),
        ('x,y,L1,note\n1,2,3,"a\nb"\n1,2,?,c\n', "line 4, column L1"),
        ("x,y,L1,L2\n1,2,3,4 mV\n", "line 2, column L2"),
        ("x,y,door\n1,2,3\n1,2,4\n1,2,high\n", "line 4, column door"),
        ("x,y,L1\n1,2,inf\n", "line 2, column L1: 'inf' is infinite"),
        ("x,y,L1\n1,2,1e999\n", "infinite"),
        ("x,y,L1\n1,2,-9999\n", "line 2: .*not measured"),
        ("x,y,L1\n1,2,3\n1,2", "line 3: 2 cells, but the header has 3"),
        ("x,y,L1\n1,2,3,5\n", "line 2: 4 cells"),
        ('x,y,L1,note\n1,2,3,"open\n4,5,6,b\n', "line 2: a quotation mark"),
        ("x,y,L1,l1\n1,2,3,4\n", r"columns 3 \(L1\) and 4 \(l1\)"),
        ("x,y,x_cm,L1\n1,2,3,4\n", r"columns 1 \(x\) and 3 \(x_cm\)"),
        ("x,y,,L2\n1,2,3,4\n", "column 3 has numbers but no name"),
        ("x,y,L1\n1,2,3\n,2,3\n1,,3\n", r"line 3 \(and 1 more\): the true position is missing"),
        ("x,y,z,L1\n1,2,3,4\n1,2,,4\n", "line 3: the true position"),
        ("L1,L2\n1,2\n", "no column x or y"),
        ("x,y,note\n1,2,a\n", "no lamp readings"),
        ("1,2,3\n4,5,6\n", "no header"),
        ("x,y,L1\n", "no rows"),
        ("", "is empty"),
        ("id,x,y,L1\na,1,2,3\nb,1,2,3\nTotal,2,4,6\n", "line 4: 'Total' marks a summary row"),
        ("x,y,L1\n1,2,3\n2,1,5\n4,4,4\n7,7,12\n", "line 5 is the sum"),
        ("x,y,L1\nm,m,W\n1,2,3\n", "line 2, column L1"),
        ("x,y,L1\n-,-,-\n1,2,3\n", "line 2 holds only dashes"),
        ("x,y,L1\n1,2,3\nx,y,z,L1\n1,2,3,4\n", "line 3"),
        ('x,y,L1\n0.5,2,"1,234"\n', "could be 1.234 or 1234"),
        ("x;y;L1\n0,5;2;1.234\n", "could be 1.234 or 1234"),
        ("x (px),y,L1\n1,2,3\n", "unknown unit"),
        ("x,y,L1 (mW),L2 (W)\n1,2,3,4\n", "one unit"),
        ("x,y,nx,ny,L1\n1,2,0,0,4\n", "only some of"),
        ("x,y,nx,ny,nz,L1\n1,2,0,0,0,4\n", "line 2: .*no direction"),
        ("x,y,nx,ny,nz,L1\n1,2,0,,1,4\n", "line 2: .*partly empty"),
        ("x,y,L1,L2\n1,2,-35,-48.5\n", "--dbm"),
        ("x,y,L1 (dBm)\n1,2,3\n", "--dbm"),
        (CLEAN.encode("utf-16-le"), "UTF-16 without"),
        (b"PAR1 cut short", "damaged Parquet"),
        (b"PK\3\4 cut short", "damaged or not an .xlsx"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "table.csv"),
    ],
)
def test_bad_surveys_are_refused_with_the_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        read_survey(save(content))


def test_only_lamps_are_taken_for_lamps():
    others = (
        "Unnamed: 0,index,point_id,Time (s),timestamp,yaw,roll_deg,clipped,is_moving,distance,turn_deg,"
        "radius95,status,Notes,t,x,y,x_est,RowNumber,qw"
    )
    frame = pd.DataFrame({name: [3.0, 1, 4, 1, 5] for name in [*others.split(","), "N", "door", "L1"]})
    frame = frame.assign(
        laufend=range(5), zeit=1.7e9 + np.arange(5) / 10, who="me", lit=True, spare=NAN, L2=NAN
    )
    survey = read_survey(frame)
    assert survey.lamp_names == ("door", "L1", "L2", "N")
    assert list(survey.extras) == ["index", "point_id", "distance", "turn_deg", "t", "RowNumber"]


def test_named_lamps_keep_the_callers_spelling(save):
    path = save("l10,x,LED 2,other\n1,junk,2,3\n")
    readings = read_readings(path, ["L10", "led 2"])
    assert dict(zip(readings.lamp_names, readings.readings[0], strict=True)) == {"L10": 1, "led 2": 2}
    with pytest.raises(InputError, match=r"no column for lamp L3: its columns are l10, x"):
        read_readings(path, ["L10", "L3"])


def test_lamps_named_by_numbers(save):
    assert_array_equal(read_readings(save("215,735\n1.5,2\n"), ["735", "215"]).readings, [[1.5, 2]])


@pytest.mark.parametrize(
    "content",
    [
        "L1,L2\n1,2\n,\n\n3,4\n",
        "L1\n1\n\n3\n",
        "id,L1\n#1,1\n#2,\n# pause\n#3,3\n",
        "L1,L2\n1,2\n#N/A,#N/A\n3,4",
    ],
)
def test_a_reading_with_nothing_measured_keeps_its_row(save, content):
    assert_array_equal(read_readings(save(content), ["L1"]).readings[:, 0], [1, NAN, 3])


def test_times_odometry_and_normals_are_converted(save):
    text = f"t (ms),distance_mm,turn_rad,nx,ny,nz,L1\n1500,20,{np.pi},0,3,4,1\n2000,0,0,,,,1\n"
    readings = read_readings(save(text))
    assert_allclose(readings.extras[["t", "distance", "turn_deg"]], [[1.5, 0.02, 180], [2, 0, 0]])
    assert_allclose(readings.normals, [[0, 0.6, 0.8], [NAN] * 3])
    assert read_readings(save("t,L1\n1970-01-02 00:00:01.5,1\n")).extras.t[0] == 86401.5
    assert read_readings(pd.DataFrame({"t": pd.to_timedelta(["2min"]), "L1": 1})).extras.t[0] == 120


def test_one_row_of_a_mixed_frame():
    readings = read_readings(pd.DataFrame({"id": [2**60 + 1], "L1": [1.5], "L2": [2]}), ["L1", "L2"])
    assert readings.extras.id[0] == 2**60 + 1
    assert_array_equal(readings.readings, [[1.5, 2]])


def test_dbm_becomes_watts(save):
    assert_allclose(read_readings(save("L1,L2 (dBm)\n-30,0\n"), dbm=True).readings, [[1e-6, 1e-3]])
    with pytest.raises(InputError, match="too large for dBm"):
        read_readings(save("L1\n4095\n"), dbm=True)


@pytest.mark.parametrize("sigma", [1e-9, 1, 30])
def test_dark_noise_is_not_dbm(sigma):
    noise = np.random.default_rng(0).normal(0, sigma, (200, 4))
    assert_array_equal(read_readings(pd.DataFrame(noise, columns=list("ABCD"))).readings, noise)


def test_small_blocks_give_the_same_rows_and_lines(save, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 50)
    text = "id,x,y,L1,note\n" + "".join(f'{row:04},1,2,{row}.5,"a\nb"\n' for row in range(300))
    chunks = list(iter_readings(save(text), ["L1"]))
    assert len(chunks) > 20
    assert_array_equal(np.concatenate([chunk.readings[:, 0] for chunk in chunks]), np.arange(300) + 0.5)
    assert list(read_survey(save(text)).extras.id) == [f"{row:04}" for row in range(300)]
    with pytest.raises(InputError, match="line 602, column L1"):
        read_survey(save(text + "a,1,2,b,c\n"))
    with pytest.raises(InputError, match="column door is empty until"):
        read_survey(save("x,y,L1,door\n" + "1,2,3,\n" * 300 + "1,2,3,4\n"))


def test_limits(save):
    path = save(b"x,y,L1\n" + b"1,2,3\n" * (limits.MAX_ROWS + 1))
    with pytest.raises(InputError, match="5,000,001 rows"):
        read_survey(path)
    assert len(next(iter_readings(path, ["L1"]))) < limits.MAX_ROWS / 4
    with pytest.raises(InputError, match="4,001 lamps"):
        read_readings(pd.DataFrame(np.ones((1, 4001))).add_prefix("L"))


@pytest.mark.parametrize(
    "content",
    [
        "Luminaire,x,y,z,frequency_hz\nB,1,2,3,1500\nA,4,5,6.5,200\n",
        "Z (cm);Frequency (kHz);note;X;Y;Name\n300;1,5;new;1;2;B\n650;0,2;old;4;5;A\n",
        ",tag,x,y,z,frequency_hz\n0,B,1,2,3,1500\n,,,,,\n1,A,4,5,6.5,200\n",
    ],
)
def test_lamp_tables(save, content):
    lamps = read_lamps(save(content))
    assert lamps.names == ("B", "A")
    assert_allclose(lamps.positions, [[1, 2, 3], [4, 5, 6.5]])
    assert_allclose(lamps.frequencies_hz, [1500, 200])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,x,y,z\nA,1,2,3\na,1,2,3\n", "line 3: a lamp above"),
        ("name,x,y,z\nA,1,2,3\n,1,2,3\n", "line 3: the lamp has no name"),
        ("name,x,y\nA,1,2\n", "no column z"),
        ("name,x,y,z\nS,1,2,3\nT,2,2,3\n", "'T' has another meaning"),
        ("x,y,z\n1,2,3\n", "no lamp names"),
        ("name,x,y,z,frequency_hz\nA,1,2,3,0\n", "line 2: frequency_hz"),
    ],
)
def test_bad_lamp_tables(save, content, message):
    with pytest.raises(InputError, match=message):
        read_lamps(save(content))


def test_a_lamp_table_gives_directions(save, caplog):
    lamps = read_lamps(save("name,x,y,z,dx,dy,dz\nA,1,2,0,0,3,4\nB,2,2,3,,,\n"))
    assert_allclose(lamps.with_lamps(["B", "A"]).directions, [[0, 0, -1], [0, 0.6, 0.8]])
    assert read_lamps(save("name,x,y,z,nz\nA,1,2,3,1\n")).directions is None
    assert "nz is not read" in caplog.text
    with pytest.raises(InputError, match="only some of the columns dx, dy, dz"):
        read_lamps(save("name,x,y,z,dz\nA,1,2,0,1\n"))


def test_poses_ignore_other_columns(save):
    poses = read_poses(save("x,y,z,L1\n1,2,3,junk\n"))
    assert poses.readings.shape == (1, 0)
    assert_array_equal(poses.positions, [[1, 2, 3]])


def test_fixes_stay_aligned(save):
    fixes, has_z = read_fixes(save("X,Y\n1,2\n,\n3,4\n"))
    assert not has_z
    assert list(fixes.status) == ["ok", "no_fix", "ok"]
    assert_array_equal(fixes.positions, [[1, 2, 0], [NAN] * 3, [3, 4, 0]])
    assert np.isnan(fixes.radius95).all()
    fixes, has_z = read_fixes(save("x,y,z,radius95_cm,status\n1,2,3,50,Degraded\n0,0,0,0,No fix\n"))
    assert has_z
    assert list(fixes.status) == ["degraded", "no_fix"]
    assert_array_equal(fixes.radius95, [0.5, NAN])
    for content, message in [("x,y\n1,\n", "partly empty"), ("x,y,status\n1,2,good\n", "not a status")]:
        with pytest.raises(InputError, match=message):
            read_fixes(save(content))


def test_the_lobby_survey_matches_numpy(shared):
    path = shared / "lobby" / "survey_all.csv"
    assert_array_equal(read_survey(path).readings, np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:12])
