"""Packages that only some features need."""

import sys
from importlib import import_module
from types import ModuleType

from luxfix.errors import InputError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that comes with one of luxfix's extras, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the extra {extra!r}, and cannot import {error.name or module}. "
            f'Run: {sys.executable} -m pip install "luxfix[{extra}]" '
            f'(or, in a clone, pip install ".[{extra}]")'
        ) from None
