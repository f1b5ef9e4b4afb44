"""The methods by name. A built-in one is imported only when it is asked for."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from luxfix.errors import InputError, suggest

if TYPE_CHECKING:
    from luxfix.methods.contract import Method

DEFAULT_METHOD = "twin"

_BUILT_IN = {
    "twin": "twin:Twin",
    "wknn-dnn": "wknn_dnn:WknnDnn",
    "axis-nets": "axis_nets:AxisNets",
    "axis-regressor": "axis_regressor:AxisRegressor",
    "wknn": "knn:Wknn",
    "knn": "knn:Knn",
    "trilateration": "trilateration:Trilateration",
    "kernel-ridge": "kernel_ridge:KernelRidge",
}
_registered: dict[str, Any] = {}


def register(name: str, method: Any) -> None:
    """Add a method of your own, for `fit`, `compare`, `sweep` and `load` in this process.

    Parameters
    ----------
    name : str
        The name to give as `method`.
    method : function, subclass of Method, or scikit-learn regressor
        A function takes readings (rows, lamps) and the `Lamps`, and returns positions in metres, with NaN for
        no fix. Each of its parameters with a default is a setting.

    Raises
    ------
    InputError
        If the name is a built-in method's, or the method is none of those kinds.

    Examples
    --------
    >>> def centroid(readings, lamps, power=2.0):
    ...     weights = readings.clip(0) ** power
    ...     return weights @ lamps.positions[:, :2] / weights.sum(axis=1, keepdims=True)
    >>> luxfix.register("centroid", centroid)
    >>> luxfix.fit(survey, scene=scene, method="centroid").method
    'centroid'
    """
    if name in _BUILT_IN:
        raise InputError(f"{name!r} is a built-in method. Register yours under another name.")
    if _is_function(method):
        from luxfix.methods.function import check_function

        check_function(name, method)
    elif not all(callable(getattr(method, step, None)) for step in ("fit", "predict")):
        raise InputError(
            f"The method {name!r} must be a function, or have `fit` and `predict`: see luxfix.Method."
        )
    _registered[name] = method


def registered() -> list[tuple[str, Any]]:
    """The methods that users have added, by name."""
    return sorted(_registered.items())


def method_names() -> list[str]:
    """The built-in methods, then the registered ones."""
    return [*_BUILT_IN, *_registered]


def method_class(name: str) -> type[Method]:
    """The method of this name."""
    from luxfix.methods.contract import Method

    if name not in method_names():
        raise InputError(f"There is no method {name!r}. {suggest(name, method_names())}")
    method = resolve_name(f"luxfix.methods.{_BUILT_IN[name]}") if name in _BUILT_IN else _registered[name]
    if isinstance(method, type) and issubclass(method, Method):
        return method
    adapter = "function" if _is_function(method) else "regressor"  # the second loads scikit-learn
    return cast("type[Method]", resolve_name(f"luxfix.methods.{adapter}:adapt")(method))


def _is_function(method: Any) -> bool:
    return callable(method) and not isinstance(method, type) and not hasattr(method, "fit")
