"""The groups of options that `fit`, `compare`, `sweep` and `study` share. Each field is one option."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from luxfix.cli.inputs import check_truth_offset, named, read_surveyed, split_names
from luxfix.cli.options import (
    DbmOption,
    HorizontalOption,
    LampsOption,
    NamesOption,
    ReceiverOption,
    SeedOption,
    TruthNamesOption,
    TruthOffsetOption,
    TruthOption,
)
from luxfix.cli.outputs import files_named_in
from luxfix.errors import InputError
from luxfix.positioning.limits import MAX_RADIUS_M

if TYPE_CHECKING:
    from luxfix.methods.equipment import Equipment
    from luxfix.records import Survey

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^[(]*[])])")


@dataclass(frozen=True)
class SiteOptions:
    """How to read a survey, and what is known of its room."""

    truth: TruthOption = None
    truth_offset: TruthOffsetOption = 0
    lamps: LampsOption = None
    scene: Annotated[
        Path | None, Option("--scene", metavar="SCENE", help="The room, in place of --lamps.")
    ] = None
    receiver: ReceiverOption = None
    columns: Annotated[str | None, Option(metavar="A,B", help="The lamps, channels or columns to use.")] = (
        None
    )
    names: NamesOption = None
    truth_names: TruthNamesOption = None
    lamp_names: Annotated[
        str | None, Option(metavar="A,B", help="Like --names, for the columns of --lamps.")
    ] = None
    dbm: DbmOption = False

    def read(
        self, tables: list[Path], unlabelled: bool = False, test: Path | None = None
    ) -> "tuple[list[Survey], Equipment]":
        """The tables of readings, with their lamps and receiver. If `unlabelled`, rows need no position.

        Without tables, `test` shows how the lamps were read.
        """
        from luxfix.methods.equipment import Equipment

        truth = named(self.truth, self.truth_names)
        check_truth_offset(truth, self.truth_offset)
        if self.lamps and self.scene:
            raise InputError("Give --lamps or --scene, not both: a scene has its own lamps.")
        equipment = Equipment.read(named(self.lamps, self.lamp_names), self.scene, self.receiver)
        equipment = equipment.as_read_in(named(tables[0] if tables else test, self.names))
        if self.columns:
            equipment = equipment.choose(list(filter(None, split_names(self.columns))))
        if truth and not tables:
            raise InputError("--truth gives the positions of readings. Name the table of readings too.")
        surveys, names = [], equipment.columns
        for table in tables:
            surveys.append(
                read_surveyed(named(table, self.names), names, self.dbm, truth, self.truth_offset, unlabelled)
            )
            names = names or surveys[0].lamp_names
        return surveys, equipment

    def files(self, equipment: "Equipment") -> list[Path | None]:
        """The inputs that no output may replace."""
        return [self.truth, self.lamps, self.scene, self.receiver, *files_named_in(equipment.scene)]


@dataclass(frozen=True)
class FitOptions:
    """How to fit. Each field is the keyword of that name in `luxfix.fit`."""

    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting of the method. Repeatable."),
    ] = None
    paper: Annotated[bool, Option("--paper", help="Use the method's published settings.")] = False
    three_d: Annotated[bool, Option("--3d", help="Estimate height even though the survey is flat.")] = False
    synthetic: Annotated[
        int | None,
        Option(metavar="N", help="Train on N simulated readings, from a twin fitted to the survey."),
    ] = None
    steady: Annotated[
        bool,
        Option("--steady", help="The receiver and the lamps will stay as surveyed: give the tight radius."),
    ] = False
    max_radius: Annotated[
        float, Option(metavar="M", help="A fix with a wider radius, in metres, is never ok.")
    ] = MAX_RADIUS_M
    seed: SeedOption = 0

    @property
    def keywords(self) -> dict[str, Any]:
        return asdict(self) | {"settings": parse_settings(self.settings)}

    @property
    def files(self) -> list[Path]:
        """The inputs that no output may replace: a setting may name a table."""
        return [Path(value) for value in parse_settings(self.settings).values()]


@dataclass(frozen=True)
class SplitOptions:
    """Which rows to test on, and how to score them."""

    test: Annotated[
        Path | None, Option(metavar="TABLE", help="Test on these rows, not on a part of the survey.")
    ] = None
    split: Annotated[
        Literal["position", "area"], Option(help="Hold out scattered positions, or whole areas of the floor.")
    ] = "position"
    repeats: Annotated[
        int | None,
        Option(metavar="N", help="The number of runs to average. [default: 1 to 5, more for a small survey]"),
    ] = None
    horizontal: HorizontalOption = False

    def keywords(self, site: SiteOptions, names: tuple[str, ...] | None) -> dict[str, Any]:
        """The keywords of `luxfix.compare`, with the test table read as the survey was."""
        truth = named(site.truth, site.truth_names)
        test = self.test and read_surveyed(
            named(self.test, site.names), names, site.dbm, truth, site.truth_offset
        )
        return asdict(self) | {"test": test}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a command's dataclass parameters as an option of its own."""
    own = signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    members = {name: signature(group).parameters for name, group in groups.items()}
    flat = [
        member.replace(kind=Parameter.KEYWORD_ONLY)
        for name, parameter in own.items()
        for member in (members[name].values() if name in groups else [parameter])
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: group(**{key: given.pop(key) for key in members[name]}) for name, group in groups.items()
        }
        command(**given, **built)

    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    """The `--set` options as a mapping."""
    settings = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set {pair} has no value. Write it as --set KEY=VALUE, such as --set k=4.")
        settings[key.strip()] = value.strip()
    return settings


def parse_anchors(entries: list[str]) -> dict[str, list[str]]:
    """The `--anchor` options as a mapping."""
    return {name.strip(): place.split(",") for name, _, place in (entry.rpartition("=") for entry in entries)}


def parse_grid(entries: list[str]) -> dict[str, list[str]]:
    """The `--vary` options as a grid. A key that comes twice gets all its values."""
    grid: dict[str, list[str]] = {}
    for entry in entries:
        key, _, text = entry.partition("=")
        values = [value.strip() for value in _COMMA_OUTSIDE_BRACKETS.split(text) if value.strip()]
        if not key.strip() or not values:
            raise InputError(f"--vary {entry} needs a key and values, such as --vary k=2,4,8.")
        grid.setdefault(key.strip(), []).extend(values)
    return grid
