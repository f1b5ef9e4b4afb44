"""Eight lamps in an L-shaped room: a proposal beside the best regular grid, by the bound and by the twin."""

import time

import numpy as np

import luxfix
from luxfix.channel import random_poses
from luxfix.planning import floor_points, with_noise
from luxfix.planning.layouts import propose_layout

ROOM = luxfix.Scene(
    room={"size": (8, 6, 3), "reflectance": {"walls": 0.65, "ceiling": 0.8, "floor": 0.2}},
    obstacles=[{"low": (4, 3, 0), "high": (8, 6, 3), "reflectance": 0.65}],
    lamps=[{"name": "model", "position": (1, 1, 3), "power_w": 10}],
)


def located_p95(scene, positions, calibrated):
    """The 95th-percentile error of the twin on noisy readings. No fix counts as the worst."""
    survey = luxfix.simulate(scene, floor_points(scene, most=160), seed=3) if calibrated else None
    readings = luxfix.simulate(scene, positions, seed=2).readings
    fixes = luxfix.fit(survey, scene=scene).locate(readings)
    errors = np.linalg.norm((fixes.positions - positions)[:, :2], axis=1)
    return np.percentile(np.nan_to_num(errors, nan=np.inf), 95, method="higher")


def main():
    room = with_noise(ROOM)[0]
    positions, _ = random_poses(room, 5000, seed=1)
    print("95th percentiles: bound, calibrated twin, twin without a survey, bound when leaning")
    for seed, lux in ((0, 0), (0, 350)):
        start = time.perf_counter()
        proposal = propose_layout(room, 8, lux=lux, seed=seed)
        print(f"seed {seed}, at least {lux} lx: {time.perf_counter() - start:.0f} s")
        figures = []
        for name, layout in (("proposed", proposal.layout), ("grid", proposal.grid)):
            located = [located_p95(layout.scene, positions, calibrated) for calibrated in (True, False)]
            figures.append((layout.p95_m, *located, layout.leaning_p95_m))
            print(
                f"  {name:9} p95 {np.round(100 * np.array(figures[-1]), 2)} cm  "
                f"median bound {100 * layout.median_m:.2f} cm  "
                f"least {layout.least_lux:.0f} lx  mean {layout.mean_lux:.0f} lx"
            )
        print("  gain         ", *(f"{gain:.0%}" for gain in 1 - np.divide(*figures)), flush=True)


if __name__ == "__main__":
    main()
