"""`luxfix.serve`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from luxfix import ports, tables
from luxfix.extras import require
from luxfix.files import PathLike
from luxfix.live.engine import Engine
from luxfix.live.sources import Source
from luxfix.live.web.dashboard import Dashboard
from luxfix.methods.equipment import Equipment
from luxfix.methods.loading import load
from luxfix.methods.locator import Locator
from luxfix.records import Lamps, Photodiodes
from luxfix.scene import Scene
from luxfix.scene.floor_plan_files import read_floor_plan

if TYPE_CHECKING:
    from luxfix.live.web.server import Server

_FIRST_LOOK_S = 0.3  # in which a source that cannot be opened has failed


def serve(
    model: Locator | PathLike | None,
    source: Source | PathLike | pd.DataFrame,
    *,
    lamps: Lamps | tables.Source | None = None,
    scene: Scene | PathLike | None = None,
    receiver: Photodiodes | tables.Source | None = None,
    floor_plan: PathLike | None = None,
    pixel: float | None = None,
    origin: Sequence[float] | None = None,
    track: bool = False,
    each_alone: bool = False,
    learned: PathLike | None = None,
    folder: PathLike = "luxfix-live",
    host: str = ports.PAGE_HOST,
    port: int = ports.PAGE_PORT,
) -> None:
    """Print a link, and serve the live page there until Ctrl-C. It needs the extra `live`.

    Parameters
    ----------
    model : Locator, path or None
        The model. With None, the page shows the signals, and can record a drive and calibrate from it.
    source : luxfix.live.Source, path or DataFrame
        A serial port, a pipe, an MQTT URL or a table to replay. A `Source` can say more of it, such as that
        it gives raw samples.
    lamps, scene, receiver
        As for `fit`. Without `lamps` or `scene`, the page calibrates only from wheels or marked points.
    floor_plan : path, optional
        A ROS map's YAML or an image, which is drawn under the receivers. By default it is the scene's or the
        model's own.
    pixel : float, optional
        The side of that image's pixels, in metres.
    origin : (float, float), optional
        Its lower left corner as x and y in metres, by default (0, 0).
    track : bool
        Track the receivers.
    each_alone, learned
        As for `luxfix.live.Engine`.
    folder : path
        Where drives and models are saved.
    host : str
        The address to listen on, by default loopback. Any but loopback needs the token in the link, which is
        the environment's `LUXFIX_TOKEN` if that is set.
    port : int
        The port to listen on. With 0, any free one is taken.

    Raises
    ------
    InputError
        If the address cannot be used, or the source fails.

    Examples
    --------
    >>> luxfix.serve(locator, "/dev/ttyACM0", track=True)  # doctest: +SKIP
    """
    with open_server(host, port) as server:
        plan = read_floor_plan(floor_plan, pixel, origin)
        locator = model if model is None or isinstance(model, Locator) else load(model)
        name = "" if model is None else "the model given" if isinstance(model, Locator) else Path(model).name
        source = replace(source if isinstance(source, Source) else Source(source), reopen=True)
        engine = Engine(source, locator, track=track, each_alone=each_alone, learned=learned)
        equipment = Equipment.read(lamps, scene, receiver)
        show(server, Dashboard(engine, equipment, Path(folder), name, floor_plan=plan))


def open_server(host: str, port: int) -> "Server":
    for module in ("starlette", "uvicorn"):
        require(module, "live", "The live page")
    from luxfix.live.web.server import Server

    return Server(host, port)


def show(server: "Server", dashboard: Dashboard) -> None:
    """Follow the source, and serve its page. One that fails at once gets its error, and no link."""
    dashboard.start()
    with closing(dashboard):
        if not (dashboard.engine.wait(_FIRST_LOOK_S) and dashboard.failure):
            announce(server)
        server.run(dashboard)


def announce(server: "Server") -> None:
    print(f"The page is at {server.link}", flush=True)
    if server.access.address.is_unspecified:
        print("If a phone does not know that name, put this machine's IP address in its place.", flush=True)
    print("Ctrl-C stops it.", flush=True)
