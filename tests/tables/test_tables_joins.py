import numpy as np
import pandas as pd
import pytest

from luxfix import InputError, join_truth, read_odometry, read_readings, read_survey
from luxfix.tables import stream_readings, write_live_table, write_table


def readings(*times):
    return read_readings(pd.DataFrame({"t": times, "L1": np.arange(len(times)) ** 2.0}))


def test_truth_is_interpolated_within_its_ends_and_across_short_gaps(caplog):
    caplog.set_level("INFO", "luxfix")
    truth = pd.DataFrame({"t": [2.2, 1.2, 3, 3.3, 3.5], "x": [3, 1, np.nan, 7, 8], "y": [0, 4, np.nan, 0, 0]})
    survey = join_truth(readings(3.4, 1.1, 1.45, 2.7, 3.3, np.nan, 3.6, 2.2), truth)
    assert survey.extras["t"].tolist() == [3.4, 1.45, 3.3, 2.2]
    np.testing.assert_allclose(survey.positions[:, :2], [[7.5, 0], [1.5, 3], [7, 0], [3, 0]])
    assert survey.readings[:, 0].tolist() == [0, 4, 16, 49]
    assert not survey.has_z
    assert "Matched 4 of 8 rows" in caplog.text


def test_normals_are_interpolated_to_unit_length():
    truth = pd.DataFrame(
        {"t_ms": [0, 1000], "x": 0, "y": 0, "z": [1, 2], "nx": [0, 1], "ny": 0, "nz": [1, 0]}
    )
    survey = join_truth(readings(0.5), truth)
    np.testing.assert_allclose(survey.normals, [[0.5**0.5, 0, 0.5**0.5]])
    assert survey.positions[0, 2] == 1.5


@pytest.mark.parametrize(
    ("truth", "message"),
    [({"t": [50, 51]}, "one clock"), ({"time": [0, 1]}, "no column t"), ({"t": [0, 0]}, "5 cm apart")],
)
def test_truth_that_cannot_be_joined_is_refused(truth, message):
    with pytest.raises(InputError, match=message):
        join_truth(readings(0.0, 0.5), pd.DataFrame(truth | {"x": [0, 1], "y": 0}))


def test_odometry_must_be_whole_and_in_order():
    with pytest.raises(InputError, match="no column turn_deg"):
        read_odometry(pd.DataFrame({"t": [0], "distance": 1}))
    with pytest.raises(InputError, match=r"row 3 .* backwards"):
        read_odometry(pd.DataFrame({"t": [0, 2, 1], "distance": 1, "turn_deg": 0}))


def test_odometry_passes_over_other_columns():
    wheels = read_odometry(pd.DataFrame({"t_ms": [0, 500], "distance": 1, "turn_deg": 0, "roll": 0.1}))
    assert wheels.t.tolist() == [0, 0.5]


def test_json_lines_read_back_exactly(tmp_path):
    frame = pd.DataFrame({"id": ["007", "b"], "x": [0.1 + 0.2, 1.234], "y": 2.0, "L1": [np.nan, 1e-9]})
    write_table(frame.assign(clipped=[True, False]), tmp_path / "survey.jsonl")
    survey = read_survey(tmp_path / "survey.jsonl")
    pd.testing.assert_frame_equal(survey.to_frame()[frame.columns], frame, check_exact=True)
    assert survey.clipped.tolist() == [True, False]


def test_a_stream_of_json_lines_survives_garbled_ones():
    lines = ['1":2}', '{"t":1,"L1":5}', '{"t":2,"L', '{"L1":7,"t":3}']
    values = [part.readings[0, 0] for part in stream_readings(lines, ["L1"])]
    np.testing.assert_equal(values, [5, np.nan, 7])


def test_ctrl_c_keeps_the_rows_of_a_live_table(tmp_path):
    def frames():
        yield pd.DataFrame({"x": [1]})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_live_table(frames(), tmp_path / "fixes.csv")
    assert (tmp_path / "fixes.csv").read_text() == "x\n1\n"


def test_tables_with_no_clock_are_joined_row_by_row(tmp_path):
    (tmp_path / "truth.csv").write_text("x,y,position_sd_cm\n1,5,2\n,,\n3,7,\n4,8,10\n")
    light = read_readings(pd.DataFrame({"L1": [10.0, 20, 30, 45]}))
    survey = join_truth(light, tmp_path / "truth.csv")
    assert survey.readings[:, 0].tolist() == [10, 30, 45]
    assert survey.positions[:, :2].tolist() == [[1, 5], [3, 7], [4, 8]]
    assert list(survey.extras) == ["position_sd"]
    np.testing.assert_allclose(survey.extras["position_sd"], [0.02, np.nan, 0.1])
    with pytest.raises(InputError, match=r"has 3 rows and .*truth.csv has 4\. .* row by row"):
        join_truth(light.take(np.arange(3)), tmp_path / "truth.csv")


def test_a_truths_position_sd_is_interpolated_where_it_is_stated():
    truth = pd.DataFrame({"t": [0, 1, 2], "x": [1, 2, 3], "y": 1, "position_sd": [0.1, 0.3, np.nan]})
    deviations = join_truth(readings(0.25, 1.25, 1.75), truth).extras["position_sd"]
    np.testing.assert_allclose(deviations, [0.15, 0.3, np.nan])


def test_nothing_is_interpolated_to_or_across_the_zeros_of_a_lost_tracker(caplog):
    t = np.arange(10) / 10
    truth = pd.DataFrame({"t": t, "x": 2 + t, "y": 3.0, "z": 1.0})
    truth.loc[[0, 4, 5], ["x", "y", "z"]] = 0
    survey = join_truth(readings(0.05, 0.1, 0.25, 0.3, 0.35, 0.45, 0.55, 0.6, 0.85), truth[::-1])
    np.testing.assert_allclose(survey.positions[:, 0], [2.1, 2.25, 2.3, 2.6, 2.85])
    assert "0, 0, 0 in 3 rows" in caplog.text


def test_a_robot_may_start_at_its_origin():
    truth = pd.DataFrame({"t": np.arange(6) / 10, "x": [0, 0, 0.1, 0.2, 0.3, 0.4], "y": 0.0})
    np.testing.assert_allclose(join_truth(readings(0.05, 0.15), truth).positions[:, 0], [0, 0.05])
