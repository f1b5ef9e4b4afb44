"""The command line. Commands parse, call and print; each imports what it needs when it runs."""

import logging
import os
import sys
from importlib import import_module

import typer

from luxfix import progress
from luxfix.errors import InputError

# Each command is the function of its name in the module given, in the order of the help.
_COMMANDS = {
    "demo": "demo",
    "init": "scenes",
    "simulate": "scenes",
    "fit": "models",
    "locate": "models",
    "evaluate": "scores",
    "compare": "scores",
    "sweep": "sweeps",
    "reproduce": "papers",
}

app = typer.Typer(
    help="Indoor positioning by visible light. Start with: luxfix demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name, _module in _COMMANDS.items():
    app.command(_name)(getattr(import_module(f"luxfix.cli.{_module}"), _name))


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input exits with 2 and one message."""
    log = logging.getLogger("luxfix")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    try:
        with progress.show():
            app(arguments, prog_name="luxfix")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        _fail(f"{error.filename}: {reason}." if error.filename else f"{reason}.")


def _fail(message: str) -> None:
    print(f"luxfix: {message}", file=sys.stderr)
    sys.exit(2)
