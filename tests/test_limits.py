"""What is too large is refused before it is unpacked or trained, and repeats cost no more than other rows."""

from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import luxfix
from luxfix import InputError
from luxfix.records import Survey
from luxfix.scene import read_scene
from luxfix.splits import SAME_PLACE_M, nearest_rows, places
from luxfix.tables import iter_readings, read_readings


def test_a_small_workbook_that_unpacks_to_much(tmp_path):
    path = tmp_path / "book.xlsx"
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as book, book.open("xl/sheet1.xml", "w") as sheet:
        for _ in range(257):
            sheet.write(b" " * 2**20)
    with pytest.raises(InputError, match="unpacks to 257 MiB"):
        read_readings(path)


def test_a_small_parquet_file_that_repeats_a_long_text(tmp_path):
    path, rows = tmp_path / "table.parquet", 5000
    notes = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["x" * 2**20])
    table = pa.table({"L1": np.ones(rows), "note": notes})
    parquet.write_table(
        table, path, store_schema=False, dictionary_pagesize_limit=2**22, write_statistics=False
    )
    assert path.stat().st_size < 2**20
    with pytest.raises(InputError, match="unpacks to 5,000 MiB"):
        next(iter_readings(path, ["L1"]))


def test_text_in_parquet_is_still_read(tmp_path):
    frame = pd.DataFrame({"id": ["007", None], "label": pd.Categorical(["a", "b"]), "L1": ["1.5", None]})
    frame.to_parquet(tmp_path / "table.parquet")
    rows = read_readings(tmp_path / "table.parquet")
    assert rows.extras.to_dict("list") == {"id": ["007", ""], "label": ["a", "b"]}
    assert_array_equal(rows.readings, [[1.5], [np.nan]])


def test_a_huge_file_is_no_scene(tmp_path):
    (tmp_path / "room.toml").write_bytes(b"\n" * (4 * 2**20 + 1))
    with pytest.raises(InputError, match="over 4 MiB"):
        read_scene(tmp_path / "room.toml")


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("axis-nets", {"hidden": "4096,4096,4096"}, "weights"),
        ("wknn-dnn", {"hidden": "2000,2000", "batch": 4096}, "smaller batch"),
        ("axis-regressor", {"epochs": 10_000, "batch": 1}, "fewer epochs"),
    ],
)
def test_a_network_too_large_to_train(method, settings, message):
    positions = np.random.default_rng(0).uniform(1, 5, (6000, 3))
    survey = Survey(lamp_names=("A", "B", "C"), readings=positions, positions=positions)
    with pytest.raises(InputError, match=message):
        luxfix.fit(survey, method=method, settings=settings)


def test_places_are_those_of_a_plain_search():
    rng = np.random.default_rng(1)
    positions = rng.uniform(0, 0.3, (400, 3))[np.r_[np.zeros(300, int), rng.integers(0, 400, 500)]]
    labels = np.full(len(positions), -1)
    for row, position in enumerate(positions):
        if labels[row] < 0:
            near = np.linalg.norm(positions - position, axis=1) <= SAME_PLACE_M
            labels[near & (labels < 0)] = labels.max() + 1
    assert_array_equal(places(positions), labels)


def test_the_nearest_rows_are_found_behind_many_repeats():
    known = np.array([[0.0, 0, 0]] * 1000 + [[1, 0, 0], [3, 0, 0]])
    distances, rows = nearest_rows(known, np.array([[3.0, 0, 0]]), [1, 2, 3])
    assert_array_equal(distances, [[0, 2, 3]])
    assert_array_equal(known[rows[0], 0], [3, 1, 0])
