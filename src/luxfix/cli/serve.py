"""`luxfix serve`."""

import logging
import threading
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix import ports
from luxfix.cli.groups import with_groups
from luxfix.cli.inputs import parse_place
from luxfix.cli.live import SampleOptions, StreamOptions
from luxfix.cli.options import FloorPlanOption, LampsOption, MaxRadiusOption, OriginOption, PixelOption
from luxfix.errors import InputError

log = logging.getLogger(__name__)

_PATIENCE_S = 5.0  # before a slow start is explained

PortOption = Annotated[int, Option("--port", metavar="N", help="The page's port; 0 is any that is free.")]
HostOption = Annotated[
    str,
    Option("--host", metavar="ADDRESS", help="0.0.0.0 lets a phone see the page, with the link's token."),
]


@with_groups
def serve(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] SOURCE",
            help="A model, if there is one; then a serial port, a pipe, -, an MQTT URL or a file to replay.",
        ),
    ],
    port: PortOption = ports.PAGE_PORT,
    host: HostOption = ports.PAGE_HOST,
    folder: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Where to save drives and models.")
    ] = Path("luxfix-live"),
    lamps: LampsOption = None,
    scene: Annotated[
        Path | None, Option("--scene", metavar="SCENE", help="The room, in place of --lamps.")
    ] = None,
    floor_plan: FloorPlanOption = None,
    pixel: PixelOption = None,
    origin: OriginOption = None,
    max_radius: MaxRadiusOption = None,
    speed: Annotated[float, Option(metavar="N", help="Replay a file so many times as fast.")] = 1.0,
    loop: Annotated[bool, Option("--loop", help="Replay a file again and again.")] = False,
    *,
    stream: StreamOptions,
    samples: SampleOptions,
) -> None:
    """Show receivers and lamps on a live page, and calibrate from it."""
    if len(arguments) > 2 or arguments[-1].lower().endswith(".lfx"):
        raise InputError("Name a model and then one source, or a source alone: luxfix serve site.lfx COM3")

    from luxfix.live.web.dashboard import Dashboard
    from luxfix.live.web.serving import open_server, show
    from luxfix.methods.equipment import Equipment
    from luxfix.methods.loading import load
    from luxfix.scene.floor_plan_files import read_floor_plan

    model, address = Path(arguments[0]) if len(arguments) == 2 else None, arguments[-1]
    plan = read_floor_plan(floor_plan, pixel, parse_place(origin, "--origin"))
    with open_server(host, port) as server:
        slow = threading.Timer(
            _PATIENCE_S, log.info, ["Loading the model. A first run also compiles, for a minute or two."]
        )
        slow.start()
        try:
            locator = load(model).with_max_radius(max_radius) if model else None
            equipment = Equipment.read(lamps, scene, samples.receiver)
            sampling = samples.sampling(equipment.lamps, locator, equipment.receiver)
            source = replace(stream.source(address, sampling, speed=speed, loop=loop), reopen=True)
            engine = stream.engine(source, locator)
        finally:
            slow.cancel()
        dashboard = Dashboard(engine, equipment, folder, model.name if model else "", max_radius, plan)
        with stream.publishing(engine):
            show(server, dashboard)
