"""The files of an export, with what they cost and what they lose."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.export.methods import Networked
from luxfix.export.onnx_graph import OUTPUTS, onnx_model, run_onnx
from luxfix.files import check_outputs, writing
from luxfix.methods.knn import Knn
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.methods.wknn_dnn import WknnDnn
from luxfix.records import Survey
from luxfix.tables import Source, as_survey
from luxfix.tracking.searching import needs_wheels

NO_ORDINARY_LAMPS = "The C does not follow a drive under ordinary lamps"
_NETWORKS = "wknn-dnn, axis-nets or axis-regressor"
_FARTHEST_M = 4000


@dataclass(frozen=True)
class Bundle:
    """The files of an export, before they are written.

    Attributes
    ----------
    files : dict
        The bytes of each file, by its path.
    findings : tuple of str
        What `luxfix export` prints, such as the size and the accuracy lost.
    """

    files: dict[Path, bytes]
    findings: tuple[str, ...]

    def save(self, inputs: Sequence[Path | None] = ()) -> None:
        """Write every file. No old file is replaced until all the new ones are written.

        Parameters
        ----------
        inputs : sequence of Path
            Files that must not be overwritten, such as the model's own.
        """
        top, *inner = sorted({path.parent for path in self.files})
        top.mkdir(exist_ok=True)
        for folder in inner:
            folder.mkdir(parents=True, exist_ok=True)
        check_outputs(self.files, inputs)
        with ExitStack() as stack:
            for path, content in self.files.items():
                file = stack.enter_context(writing(path))
                file.write(content)
                file.flush()


def export_onnx(locator: Locator, path: Path | str, test: Survey | Source | None = None) -> Bundle:
    """Export a neural network's model as one ONNX file. It needs the extra `onnx`.

    Parameters
    ----------
    locator : Locator
        A model of the method wknn-dnn, axis-nets or axis-regressor.
    path : path
        Where the file will go.
    test : table, optional
        Rows on which to measure the accuracy that the export loses.

    Returns
    -------
    Bundle
        The file, and findings such as its inputs. Nothing is written until you call its `save()`.

    Raises
    ------
    InputError
        If the method has no ONNX form.

    Examples
    --------
    >>> network = luxfix.fit(survey, scene=scene, method="wknn-dnn", synthetic=5000)  # doctest: +SKIP
    >>> luxfix.export.export_onnx(network, "office.onnx").save()  # doctest: +SKIP
    """
    _check_single_fixes(locator)
    if not isinstance(locator.model, Networked):
        hint = ", or use --format c" if isinstance(locator.model, Twin | Knn) else ""
        raise InputError(f"The method {locator.method} has no ONNX form. Fit {_NETWORKS}{hint}.")
    exportable(locator)
    assert locator.monitor
    test = as_test(test, locator)
    content = onnx_model(locator, locator.model, locator.monitor)
    findings = [
        f"Size: {len(content):,} bytes. The method and its fingerprints are kept whole, in floats.",
        f"Input `readings`: {', '.join(locator.lamp_names)}.",
        OUTPUTS,
    ]
    if test is not None:
        fixes = run_onnx(content, test.with_lamps(locator.lamp_names).readings)
        findings.append(loss(locator, test, "the graph", *fixes))
    return Bundle({Path(path): content}, tuple(findings))


def exportable(locator: Locator) -> Twin | Networked | Knn:
    """The locator's model, if a device can run it."""
    _check_single_fixes(locator)
    model = locator.model
    # A user's subclass may predict in its own way.
    if not isinstance(model, Twin | Networked | Knn) or not type(model).__module__.startswith("luxfix."):
        raise InputError(f"The method {locator.method} cannot be exported. Fit twin, wknn, knn, {_NETWORKS}.")
    if isinstance(model, WknnDnn) and model.circles:
        raise InputError("wknn-dnn with estimate=trilateration cannot be exported. Fit with estimate=wknn.")
    if locator.monitor:
        reach = np.abs(locator.monitor.fingerprints.positions).max()
    else:
        reach = np.abs(cast(Twin, model).site.bounds).max()
    if reach > _FARTHEST_M:
        raise InputError(
            f"The site is {reach:,.0f} m from its origin, and past {_FARTHEST_M:,} m floats lose the "
            "millimetres. Move the survey's and the lamps' origin into the building, and fit again."
        )
    return model


def _check_single_fixes(locator: Locator) -> None:
    if needs_wheels(locator):
        raise InputError(
            f"{NO_ORDINARY_LAMPS}, and this model has no single fixes to export. "
            "Send the readings and the wheels to luxfix locate, serve or ros."
        )


def as_test(table: Survey | Source | None, locator: Locator) -> Survey | None:
    """The test rows, if any are given. Read them before an export, which can take a minute."""
    return None if table is None else as_survey(table, locator.lamp_names, "the test table")


def loss(locator: Locator, test: Survey, exported: str, positions: Floats, radii: Floats) -> str:
    """The errors of the full model and of these fixes, as a table."""

    def errors(estimates: Floats, radius95: Floats) -> str:
        misses = np.linalg.norm((estimates - test.positions)[:, : locator.dims if test.has_z else 2], axis=1)
        found = misses[np.isfinite(misses)]
        if not len(found):
            return "no fix"
        median, p90 = 100 * np.quantile(found, [0.5, 0.9])
        return (
            f"median {median:.2f} cm, 90th percentile {p90:.2f} cm, "
            f"median radius {100 * np.nanmedian(radius95):.1f} cm, {len(misses) - len(found)} with no fix"
        )

    full = locator.locate(test)
    return (
        f"Error on {len(test):,} rows of {test.source}, computed in Python:\n"
        f"  {'the full model':20} {errors(full.positions, full.radius95)}\n"
        f"  {exported:20} {errors(positions, radii)}"
    )
