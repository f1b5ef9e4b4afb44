"""`luxfix.serve`."""

from contextlib import closing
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
    track: bool = False,
    folder: PathLike = "luxfix-live",
    host: str = ports.PAGE_HOST,
    port: int = ports.PAGE_PORT,
) -> None:
    """Print a link, and serve the live page there until Ctrl-C.

    `source` is a serial port, a pipe, an MQTT URL or a table to replay; a `luxfix.live.Source` says more of
    it, such as that it gives raw samples. With None for the model, the page shows the signals, and can record
    a drive and calibrate from it, given `lamps` or a `scene`. Drives and models are saved in `folder`.
    Any `host` but loopback needs the token in the link, which is LUXFIX_TOKEN if that is set.
    """
    with open_server(host, port) as server:
        locator = model if model is None or isinstance(model, Locator) else load(model)
        name = "" if model is None else "the model given" if isinstance(model, Locator) else Path(model).name
        engine = Engine(source if isinstance(source, Source) else Source(source), locator, track=track)
        show(server, Dashboard(engine, Equipment.read(lamps, scene, receiver), Path(folder), name))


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
