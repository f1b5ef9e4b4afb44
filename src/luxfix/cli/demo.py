"""`luxfix demo`: the whole path, from a room to a report."""

import logging
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from luxfix import ports
from luxfix.cli.printing import print_table
from luxfix.cli.serve import HostOption, PortOption

log = logging.getLogger(__name__)

_GRID_M = 0.25
_LANE_M, _STEP_M = 0.45, 0.15  # of the drive
_TEST_ROWS = 1000
_FILES = {
    "report.html": "the errors and each lamp's signal: open it in a browser",
    "map.html": "the lamps and the path that the drive gave",
    "office.toml": "the room, to edit",
    "lamps.csv": "where its lamps are",
    "drive.csv": "simulated readings along a drive, with no position",
    "drive.lfx": "the twin calibrated from that drive and the lamps alone",
    "survey.csv": f"simulated readings on a {100 * _GRID_M:g} cm grid",
    "test.csv": f"{_TEST_ROWS:,} more, at random positions",
    "office.lfx": "the best method above, fitted to the survey",
}


def demo(
    folder: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")] = Path(
        "luxfix-demo"
    ),
    live: Annotated[
        bool, Option("--live", help="Instead, serve the live page, with a simulated cart in a storeroom.")
    ] = False,
    ordinary: Annotated[
        bool, Option("--ordinary", help="Like --live, under lamps that are not modulated.")
    ] = False,
    port: PortOption = ports.PAGE_PORT,
    host: HostOption = ports.PAGE_HOST,
) -> None:
    """Try luxfix in a simulated office: calibrate, locate and compare the methods."""
    if ordinary:
        _ordinary(folder, host, port)
        return
    if live:
        _live(folder, host, port)
        return

    from luxfix.manifest import Manifest

    manifest, paths = Manifest(folder, "demo"), [folder / name for name in _FILES]
    manifest.check(*paths)
    log.info("1/4 Simulating an office (the first run also compiles)")

    import numpy as np
    import pandas as pd

    from luxfix import Locator, compare, evaluate, fit, preset, simulate
    from luxfix.channel import grid_poses, random_poses
    from luxfix.files import write_text
    from luxfix.rehearsal.routes import lanes
    from luxfix.report.accuracy import comparison_report
    from luxfix.report.score_tables import comparison_table
    from luxfix.report.site import site_page
    from luxfix.scene import preset_text
    from luxfix.tables import write_table

    scene = preset("office")
    lamps = scene.lamp_table()
    survey = simulate(scene, grid_poses(scene, _GRID_M)[0], seed=1)
    test = simulate(scene, random_poses(scene, _TEST_ROWS, seed=2)[0], seed=3)
    survey = replace(survey, source="a simulated survey of an office")
    test = replace(test, source="simulated readings at random positions")

    log.info("2/4 Calibrating from a drive, with no position")
    width, depth = scene.bounds[1, :2]
    route = lanes(np.arange(0.3, width - 0.2, _STEP_M), np.arange(0.3, depth, _LANE_M))
    path = np.column_stack([route, np.full(len(route), scene.heights[0])])
    drive = simulate(scene, path[scene.is_free(path)], seed=4).to_frame().drop(columns=["x", "y"])
    driven = fit(drive, lamps=lamps)
    driven_median_m = evaluate(driven, test).scores.median_m or np.nan
    site_map = site_page(driven).html()

    log.info("3/4 Fitting and testing each method")
    comparison = compare(survey, test, scene=scene)
    log.info("4/4 Drawing the report")
    report = comparison_report(comparison).html()

    best = comparison.results[0].locator
    assert isinstance(best, Locator)
    x, y, z = lamps.positions.T
    with manifest.replacing(*paths):
        write_text(folder / "report.html", report)
        write_text(folder / "office.toml", preset_text("office"))
        write_table(pd.DataFrame({"name": lamps.names, "x": x, "y": y, "z": z}), folder / "lamps.csv")
        write_table(survey.to_frame(), folder / "survey.csv")
        write_table(test.to_frame(), folder / "test.csv")
        write_table(drive, folder / "drive.csv")
        write_text(folder / "map.html", site_map)
        driven.save(folder / "drive.lfx")
        best.save(folder / "office.lfx")

    print(
        f"With no survey, from a drive and the lamp table: a median error of {100 * driven_median_m:.1f} cm."
    )
    print(f"With a survey of {len(survey)} points and the scene:\n")
    print_table(comparison_table(comparison))
    print(f"\nAll of this is simulated. In {folder}:")
    for name, content in _FILES.items():
        print(f"  {name:<12} {content}")
    print(
        "\nNext, try:",
        f"cd {shlex.quote(str(folder))}",
        "luxfix fit drive.csv --lamps lamps.csv -o again.lfx",
        "luxfix locate office.lfx test.csv -o fixes.csv",
        "luxfix evaluate office.lfx test.csv --report office.html",
        "luxfix simulate office.toml --grid 1 -o sparse.csv",
        "luxfix compare sparse.csv --test test.csv --lamps lamps.csv",
        sep="\n  ",
    )


def _ordinary(folder: Path, host: str, port: int) -> None:
    from luxfix.live.web.ordinary_demo import ordinary_dashboard
    from luxfix.live.web.serving import open_server, show

    with open_server(host, port) as server:
        show(server, ordinary_dashboard(folder))


def _live(folder: Path, host: str, port: int) -> None:
    from luxfix.live.web.demo import Demo
    from luxfix.live.web.serving import announce, open_server

    with open_server(host, port) as server, Demo(folder) as cart:
        announce(server)
        cart.start()
        server.run(cart.dashboard)
