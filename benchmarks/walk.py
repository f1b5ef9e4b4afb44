"""From the public walk's raw samples to 3D fixes: fitted before 29.5 s, and tested from 30.5 s."""

from dataclasses import replace

import numpy as np
import pandas as pd
from common import public, show
from tracking import show as show_track
from vehicles import three_ways

import luxfix

CLOCK_OFFSET_S = 0.16  # what `fit` reports, from the fitted rows alone


def main():
    lamps, truth = luxfix.read_lamps(public("walk/lamps.csv")), pd.read_csv(public("walk/truth.csv"))
    readings = luxfix.demodulate(luxfix.read_capture(public("walk/capture.txt")), lamps, 2000)
    for clock, offset in {"as given": 0, "aligned": CLOCK_OFFSET_S}.items():
        joined = luxfix.join_truth(readings, truth.assign(t=truth.t - offset))
        for facing, rows in {"with normals": joined, "without": replace(joined, normals=None)}.items():
            times = rows.extras["t"].to_numpy()
            locator = luxfix.fit(rows.take(times < 29.5), lamps=lamps)
            show(f"clock {clock}, {facing}", locator, rows.take(times >= 30.5))

    # The last fit is of aligned clocks and no normals. A track runs from the start.
    tested, imu = np.isin(readings.extras["t"], times[times >= 30.5]), public("walk/imu.csv")
    aided = luxfix.fit(rows.take(times < 29.5), lamps=lamps, imu=imu)
    print(aided.findings[-1])
    for name, model, aids in (
        ("t", locator, {}),
        ("imu", locator, {"imu": imu}),
        ("imu, and fitted with it", aided, {"imu": imu}),
    ):
        ways = [fixes.take(tested) for fixes in three_ways(model, readings, **aids)]
        show_track(f"tracked by {name}", [(rows.take(times >= 30.5), ways)])


if __name__ == "__main__":
    main()
