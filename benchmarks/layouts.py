"""Eight lamps in an L-shaped room: a proposal beside the best regular grid, by the bound and by the twin."""

import time

import numpy as np

import luxfix
from luxfix.channel import random_poses
from luxfix.planning import with_noise
from luxfix.planning.layouts import propose_layout

ROOM = luxfix.Scene(
    room={"size": (8, 6, 3), "reflectance": {"walls": 0.65, "ceiling": 0.8, "floor": 0.2}},
    obstacles=[{"low": (4, 3, 0), "high": (8, 6, 3), "reflectance": 0.65}],
    lamps=[{"name": "model", "position": (1, 1, 3), "power_w": 10}],
)


def located_p95(scene, positions):
    """The 95th-percentile error of the twin on noisy readings. No fix counts as the worst."""
    readings = luxfix.simulate(scene, positions, seed=2).readings
    fixes = luxfix.fit(scene=scene).locate(readings)
    errors = np.linalg.norm((fixes.positions - positions)[:, :2], axis=1)
    return np.percentile(np.nan_to_num(errors, nan=np.inf), 95, method="higher")


def main():
    room = with_noise(ROOM)[0]
    positions, _ = random_poses(room, 5000, seed=1)
    for seed, lux in ((0, 0), (1, 0), (0, 350)):
        start = time.perf_counter()
        proposal = propose_layout(room, 8, lux=lux, seed=seed)
        print(f"seed {seed}, at least {lux} lx: {time.perf_counter() - start:.0f} s")
        figures = []
        for name, layout in (("proposed", proposal.layout), ("grid", proposal.grid)):
            bound, located = layout.p95_m, located_p95(layout.scene, positions)
            figures.append((bound, located))
            print(
                f"  {name:9} p95 bound {100 * bound:.2f} cm  located {100 * located:.2f} cm  "
                f"median bound {100 * layout.median_m:.2f} cm  "
                f"least {layout.least_lux:.0f} lx  mean {layout.mean_lux:.0f} lx"
            )
        print("  gain: {:.0%} by the bound, {:.0%} located".format(*1 - np.divide(*figures)), flush=True)


if __name__ == "__main__":
    main()
