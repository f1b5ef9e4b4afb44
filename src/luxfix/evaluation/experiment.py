"""What the runs of a comparison, a sweep or a study share, and one such run."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np

from luxfix.arrays import Bools
from luxfix.errors import InputError, suggest
from luxfix.evaluation.bootstrap import place_partitions
from luxfix.evaluation.runs import ScoredRows
from luxfix.evaluation.scoring import check_truth
from luxfix.evaluation.unsurveyed import Unsurveyed
from luxfix.fitting import fit
from luxfix.methods import registry
from luxfix.methods.contract import Solver
from luxfix.methods.equipment import Equipment
from luxfix.methods.locator import Locator
from luxfix.methods.preparation import unclipped
from luxfix.records import Survey
from luxfix.splits import PARTS, held_out, is_a_walk, places
from luxfix.tables import Source, as_survey
from luxfix.tracking.searching import needs_wheels

log = logging.getLogger(__name__)

Methods = str | Sequence[Any] | Mapping[str, Any]  # names, or what `register` takes

MOST_REPEATS = 1000
_ENOUGH_PLACES = 500  # to test on, by default; fewer make a percentile a matter of luck


def fit_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Every keyword of `fit` but the method: as given, or else as `fit` declares it."""
    defaults = {name: value for name, value in (fit.__kwdefaults__ or {}).items() if name != "method"}
    for name in given:
        if name not in defaults:
            raise InputError(f"There is no option {name!r}. {suggest(name, defaults)}")
    if given.get("seed", 0) < 0:
        raise InputError(f"--seed is {given['seed']}. Give 0 or more.")
    return defaults | dict(given)


def split_names(methods: Methods) -> list[str]:
    """The names of methods, each once. Those that are not given by a name alone are registered."""
    if not isinstance(methods, Mapping):
        methods = _named(methods.replace(",", " ").split() if isinstance(methods, str) else methods)
    for name, method in methods.items():
        if not (isinstance(method, str) and method == name):
            registry.register(name, method)
    names = list(methods)
    if not names:
        raise InputError(f"No method is named. Choose from: {', '.join(registry.method_names())}.")
    return names


def _named(methods: Any) -> dict[str, Any]:
    """A function goes by its own name, and a regressor by that of its class."""
    named: dict[str, Any] = {}
    for method in methods if isinstance(methods, Iterable) and not hasattr(methods, "fit") else [methods]:
        of_class = type(method).__name__ if hasattr(method, "fit") else ""
        name = method if isinstance(method, str) else getattr(method, "__name__", of_class)
        if not name or named.setdefault(name, method) != method:
            raise InputError(
                f'{method!r} has no name of its own. Give it one, as in methods={{"name": ...}}.'
            )
    return named


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """The rows that each method is fitted and tested on, and the options of its fit."""

    survey: Survey | None  # None: only methods that need none can run
    test: Survey | None  # None: rows are held out of the survey
    split: str  # "position", "area", or "test" where there is a test table
    dims: int  # of the errors
    options: Mapping[str, Any]  # the keywords of `fit`, but the method and its settings

    @classmethod
    def read(
        cls,
        survey: Survey | Source | None,
        test: Survey | Source | None,
        split: str,
        horizontal: bool,
        options: Mapping[str, Any],
    ) -> Self:
        """Read the inputs once, as `fit` and `evaluate` would, and keep the survey's usable rows."""
        if split not in ("position", "area"):
            raise InputError(f"There is no split {split!r}. {suggest(split, ['position', 'area'])}")
        if split == "area" and test is not None:
            raise InputError(
                "--split area holds out part of the survey, so it cannot go with --test. Drop one."
            )
        options = fit_options(options)
        del options["settings"]
        equipment = _equipment(options).as_read_in(test if survey is None else survey)
        names = equipment.columns
        if survey is not None:
            survey = unclipped(as_survey(survey, names))
            names = names or survey.lamp_names
        elif test is None or not equipment.lamps:
            raise InputError("Give a survey. Without one, give --test TABLE and either --scene or --lamps.")
        if test is not None:
            test = as_survey(test, names, "the test table")
        # Decided once, for a split may happen to be flat.
        three_d = options["three_d"] or _either(survey, test).dims == 3
        dims = 3 if three_d and not horizontal else 2
        check_truth(_either(test, survey), dims)
        options |= equipment.keywords | {"three_d": three_d}
        split = split if test is None else "test"
        if survey is not None and split == "position" and is_a_walk(survey.positions):
            log.warning(
                "%s follows one path, so each test row lies beside a fitted one, and the errors hold only "
                "along that path. For new ground, use --split area or --test.",
                survey.source,
            )
        return cls(survey=survey, test=test, split=split, dims=dims, options=options)

    @property
    def equipment(self) -> Equipment:
        return _equipment(self.options)

    @property
    def scored(self) -> Survey:
        """The table that the test rows come from."""
        return _either(self.test, self.survey)

    @property
    def seed(self) -> int:
        return int(self.options["seed"])

    def attitude_given(self, methods: Iterable[str]) -> tuple[str, ...]:
        """Which of "tilt" and "heading" the test rows give these methods. Only a `Solver` uses them."""
        if not any(issubclass(registry.method_class(method), Solver) for method in methods):
            return ()
        headings = self.scored.heading_deg if self.equipment.receiver else None
        columns = {"tilt": self.scored.normals, "heading": headings}
        return tuple(
            name for name, values in columns.items() if values is not None and np.isfinite(values).any()
        )

    def without_file_names(self) -> Self:
        """The same experiment wherever its tables lie, so that stored runs are found after a move."""
        tables = {"lamps": "the lamp table", "receiver": "the receiver table"}
        renamed = {
            key: replace(self.options[key], source=name) for key, name in tables.items() if self.options[key]
        }
        return replace(
            self,
            survey=None if self.survey is None else replace(self.survey, source="the survey"),
            test=None if self.test is None else replace(self.test, source="the test table"),
            options={**self.options, **renamed},
        )

    def test_rows(self, repeats: int | None) -> list[Bools]:
        """For each repeat, which rows of the test table (or, without one, of the survey) it is scored on."""
        if repeats is not None and not 1 <= repeats <= MOST_REPEATS:
            raise InputError(f"--repeats is {repeats}. Give a number from 1 to {MOST_REPEATS:,}.")
        if self.test is not None:
            return [np.ones(len(self.test), dtype=bool)] * (repeats or 1)

        by_area, positions = self.split == "area", self.scored.positions[:, : self.scored.dims]
        count = int(places(positions[:, :2] if by_area else positions).max()) + 1
        if count < PARTS:
            raise InputError(
                f"{self.scored.source} has too few distinct positions to split: {count}, where {PARTS} are "
                "needed. Survey more, or give separate rows with --test."
            )
        # Areas differ too much for one to speak for the rest.
        enough = PARTS if by_area else min(PARTS, math.ceil(PARTS * _ENOUGH_PLACES / count))
        return list(held_out(positions, repeats or enough, self.seed, by_area=by_area))

    def scored_rows(self, test_rows: Sequence[Bools]) -> ScoredRows:
        """The rows of these repeats. A row is in the same block in every repeat, so repeats add no rows."""
        rows = np.concatenate([np.flatnonzero(own) for own in test_rows])
        by_place = place_partitions(self.scored.positions)
        by_repeat = np.repeat(np.arange(len(test_rows)), [own.sum() for own in test_rows])
        return ScoredRows([*(partition[rows] for partition in by_place), by_repeat], len(np.unique(rows)))

    def tables(self, test_rows: Bools) -> tuple[Survey | None, Survey]:
        """The rows to fit on and the rows to test on, in one repeat."""
        if self.test is None:
            return self.scored.take(~test_rows), self.scored.take(test_rows)
        return self.survey, self.test

    def fit(
        self, survey: Survey | None, method: str, settings: Mapping[str, Any], repeat: int
    ) -> tuple[Locator | Unsurveyed, float]:
        """The locator of one repeat, and the seconds that its method took to fit."""
        options = {**self.options, "seed": (self.seed + repeat) % 2**32}
        if issubclass(registry.method_class(method), Solver):
            options["synthetic"] = None
        start = perf_counter()
        locator: Locator | Unsurveyed
        if survey is None and Unsurveyed.can_run(method):
            chosen = registry.method_class(method).configure(settings, options["paper"])
            dims = 3 if options["three_d"] else 2
            locator = Unsurveyed.of(method, chosen, self.equipment, self.scored, dims)
        else:
            locator = fit(survey, method=method, settings=settings, **options)
            if needs_wheels(locator):
                raise InputError(
                    "summed light locates only a drive, and methods are compared on single readings. "
                    "Use fit, and then evaluate on another drive."
                )
            if locator._training_s is not None:
                return locator, locator._training_s
        return locator, perf_counter() - start


def _equipment(options: Mapping[str, Any]) -> Equipment:
    return Equipment.read(options["lamps"], options["scene"], options["receiver"])


def _either(first: Survey | None, second: Survey | None) -> Survey:
    table = second if first is None else first
    assert table is not None
    return table


def share_settings(settings: Mapping[str, Any], methods: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each method's own settings. "METHOD.KEY" overrides a plain "KEY"; a key that none has is refused."""
    keys = {name: list(registry.method_class(name).Settings.model_fields) for name in methods}
    shares: dict[str, dict[str, Any]] = {name: {} for name in methods}
    for entry in sorted(settings, key=lambda entry: "." in entry):
        owner, _, key = entry.rpartition(".")
        if owner and owner not in methods:
            raise InputError(
                f"Cannot set {entry}: {owner!r} is not being compared. {suggest(owner, methods)}"
            )
        key = key.replace("-", "_")
        asked = [owner] if owner else methods
        takers = [name for name in asked if key in keys[name]]
        if not takers:
            choices = sorted({choice for name in asked for choice in keys[name]})
            mend = suggest(key, choices) if choices else "Leave it out."
            raise InputError(f"There is no setting {key!r} in {', '.join(asked)}. {mend}")
        for name in takers:
            shares[name][key] = settings[entry]
    return shares


def checked_settings(method: str, changes: Mapping[str, Any], paper: bool) -> dict[str, Any]:
    """The settings that differ from a method's defaults, parsed, with any file that they name read."""
    try:
        checked = registry.method_class(method).configure(changes, paper)
    except InputError as error:
        raise InputError(f"{method}: {error}") from None
    return {name: getattr(checked, name) for name in sorted(checked.model_fields_set)}
