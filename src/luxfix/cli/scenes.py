"""The commands that start from a scene."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.options import ReceiverOption
from luxfix.cli.outputs import photometric_files
from luxfix.errors import InputError

log = logging.getLogger(__name__)


def simulate(
    scene: Annotated[Path, Argument(metavar="SCENE", help="A TOML scene; `luxfix init` writes one.")],
    grid: Annotated[float | None, Option(metavar="M", help="A pose every M metres.")] = None,
    random: Annotated[int | None, Option(metavar="N", help="N poses at random.")] = None,
    poses: Annotated[
        Path | None, Option(metavar="TABLE", help="Poses: x, y, optional z, nx, ny, nz, yaw_deg.")
    ] = None,
    height: Annotated[
        list[float] | None,
        Option(metavar="Z", help="Receiver height; repeat for more. [default: the scene's]"),
    ] = None,
    tilt: Annotated[float, Option(metavar="DEG", help="Tilt receivers at random, by up to this.")] = 0,
    receiver: ReceiverOption = None,
    bounces: Annotated[
        str | None,
        Option(metavar="N", help="Reflections to follow, or 'all'. [default: the scene's, or all]"),
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Random seed, to repeat a run. [default: a new one]")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="TABLE", help="CSV or Parquet. [default: standard output]"),
    ] = None,
) -> None:
    """Simulate the readings, in watts, at known positions in a scene."""
    import secrets

    from luxfix.channel import poses as placing
    from luxfix.channel.simulation import survey_frames
    from luxfix.files import check_outputs
    from luxfix.scene import check_bounces, read_scene
    from luxfix.tables import read_poses, read_receiver, write_table

    if [grid, random, poses].count(None) != 2:
        raise InputError("Say where to simulate with exactly one of --grid M, --random N and --poses TABLE.")
    room = read_scene(scene)
    check_outputs([output], [scene, poses, receiver, *photometric_files(room)])
    if receiver:
        room = room.with_photodiodes(read_receiver(receiver))
    reflections = None if bounces is None else check_bounces(bounces)
    chosen_seed = secrets.randbits(32) if seed is None else seed
    for_poses, for_noise = placing.generator(chosen_seed).spawn(2)
    table = None if poses is None else read_poses(poses)
    if table is not None:
        count, chunks = placing.table_chunks(room, table, height, tilt, for_poses)
    elif grid is not None:
        count, chunks = placing.grid_chunks(room, grid, height, tilt, for_poses)
    else:
        count, chunks = placing.random_chunks(room, random or 0, height, tilt, for_poses)
    if seed is None and (random or tilt or room.noise or room.photodiodes):
        log.info("Seed %d. Repeat this run with --seed %d.", chosen_seed, chosen_seed)
    with_normals = tilt > 0 or (table is not None and table.normals is not None)
    write_table(survey_frames(room, chunks, count, reflections, for_noise, with_normals, table), output)
