"""Packages that only some features need."""

from importlib import import_module
from types import ModuleType

from luxfix.errors import InputError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that comes with one of luxfix's extras, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the package {error.name or module}, which is not installed. "
            f'In your clone of luxfix, run: pip install ".[{extra}]"'
        ) from None
