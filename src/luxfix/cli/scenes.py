"""The commands that start from a scene."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from luxfix.cli.options import ReceiverOption
from luxfix.cli.outputs import files_named_in
from luxfix.errors import InputError

if TYPE_CHECKING:
    from luxfix.rehearsal import Building

log = logging.getLogger(__name__)


def simulate(
    scene: Annotated[Path, Argument(metavar="SCENE", help="A TOML scene; `luxfix init` writes one.")],
    grid: Annotated[float | None, Option(metavar="M", help="A pose every M metres.")] = None,
    random: Annotated[int | None, Option(metavar="N", help="N poses at random.")] = None,
    poses: Annotated[
        Path | None, Option(metavar="TABLE", help="Poses: x, y, optional z, nx, ny, nz, yaw_deg.")
    ] = None,
    drive: Annotated[
        float | None, Option(metavar="METRES", help="A cart's log, with wheels and an IMU, over the floor.")
    ] = None,
    samples: Annotated[
        float | None, Option(metavar="RATE", help="Write that drive's raw samples, so many a second.")
    ] = None,
    disturb: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            help="On that drive: daylight, sun, bank-off, bank-dimmed, dimmed, replaced, person; "
            "or a sensor that is slow, saturating, coarse, on-change.",
        ),
    ] = None,
    truth: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Write the drive's true x and y here, and leave them out of its log."),
    ] = None,
    as_built: Annotated[
        bool, Option("--as-built", help="Make the building differ from this drawing, as real ones do.")
    ] = False,
    building_seed: Annotated[
        int | None, Option(metavar="N", help="The seed of that building alone. [default: --seed]")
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
        Option(
            "--output",
            "-o",
            metavar="TABLE",
            help="CSV, Parquet, or WAV for samples. [default: standard output]",
        ),
    ] = None,
) -> None:
    """Simulate the readings, in watts, at known positions or along a drive.

    \b
    luxfix simulate room.toml --grid 0.25 -o survey.csv
    luxfix simulate room.toml --drive 100 --as-built --seed 1 -o drive.csv
    """
    import secrets

    from luxfix import rehearsal
    from luxfix.channel import poses as placing
    from luxfix.files import check_outputs
    from luxfix.scene import check_bounces, read_scene
    from luxfix.tables import read_poses, read_receiver, write_table

    if [grid, random, poses, drive].count(None) != 3:
        raise InputError(
            "Say where with exactly one of --grid M, --random N, --poses TABLE and --drive METRES."
        )
    if drive is None and (samples is not None or truth or disturb):
        raise InputError("--samples, --disturb and --truth are for a drive. Give --drive METRES.")
    if drive is not None and (tilt or len(height or []) > 1):
        raise InputError("A cart is level, and has one height. Leave out --tilt, and any second --height.")
    if building_seed is not None and not as_built:
        raise InputError("--building-seed chooses a building that differs from its drawing. Give --as-built.")
    room = read_scene(scene)
    check_outputs([output, truth], [scene, poses, receiver, *files_named_in(room)])
    if receiver:
        room = room.with_photodiodes(read_receiver(receiver))
    if bounces is not None:
        room = room.with_changes({"room.bounces": check_bounces(bounces)})
    if drive is not None and height:
        room = room.with_changes({"receiver.heights": placing.check_heights(room, height)})
    chosen_seed = secrets.randbits(32) if seed is None else seed
    if seed is None and (random or tilt or drive or as_built or room.noise or room.photodiodes):
        log.info("Seed %d. Repeat this run with --seed %d.", chosen_seed, chosen_seed)
    building = rehearsal.Building(room)
    if as_built:
        building = rehearsal.as_built(room, chosen_seed if building_seed is None else building_seed)
    if drive is not None:
        _write_drive(
            building, drive, samples, ",".join(disturb) if disturb else (), chosen_seed, output, truth
        )
        return
    for_poses, for_noise = placing.generator(chosen_seed).spawn(2)
    table = None if poses is None else read_poses(poses)
    if table is not None:
        count, chunks = placing.table_chunks(room, table, height, tilt, for_poses)
    elif grid is not None:
        count, chunks = placing.grid_chunks(building.scene, grid, height, tilt, for_poses)
    else:
        count, chunks = placing.random_chunks(building.scene, random or 0, height, tilt, for_poses)
    with_normals = tilt > 0 or (table is not None and table.normals is not None)
    write_table(building.frames(count, chunks, for_noise, with_normals, table), output)


def _write_drive(
    building: "Building",
    metres: float,
    rate_hz: float | None,
    disturb: str | tuple[()],
    seed: int,
    output: Path | None,
    truth: Path | None,
) -> None:
    from luxfix.rehearsal import simulate_drive
    from luxfix.rehearsal.motion import SPEED_M_PER_S
    from luxfix.rehearsal.samples import check_capture_path, check_sampling, write_capture
    from luxfix.tables import check_table_path, write_table

    if truth and truth.resolve() == (output or Path("-")).resolve():
        raise InputError(f"-o and --truth both name {truth}. Give each its own file.")
    check_table_path(truth)
    if rate_hz is None:
        check_table_path(output)
        drive = simulate_drive(building, metres, seed=seed, disturb=disturb)
        write_table(drive.to_frame(positions=not truth), output)
    else:
        check_capture_path(output, rate_hz)
        check_sampling(building.scene, rate_hz, metres / SPEED_M_PER_S)
        drive = simulate_drive(building, metres, seed=seed, disturb=disturb)
        write_capture(drive.samples(rate_hz, seed), building.scene.photodiodes, output)
        if not truth:
            log.info("For the positions, the wheels and the IMU of these samples, add --truth TABLE.")
    if truth:
        write_table(drive.truth(), truth)
