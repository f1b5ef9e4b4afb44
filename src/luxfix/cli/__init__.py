"""The command line. Commands parse, call and print; each imports what it needs when it runs."""

import atexit
import gc
import logging
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from luxfix import progress
from luxfix.errors import InputError
from luxfix.files import standard_output

# The commands by job, in the order of the help. Each is the function of its name in the module given.
JOBS = {
    "Start": {"demo": "demo", "kit": "kits", "compile": "compiling"},
    "Simulate and plan a room": {
        "init": "init",
        "simulate": "scenes",
        "plan": "plans",
        "layout": "layouts",
        "frequencies": "frequencies",
        "stops": "stops",
    },
    "Calibrate": {"demodulate": "captures", "survey": "captures", "fit": "models", "evaluate": "scores"},
    "Locate": {"locate": "models", "serve": "serve", "ros": "robots", "export": "exports"},
    "Stay calibrated": {"health": "upkeep", "update": "upkeep"},
    "Research": {
        "compare": "scores",
        "sweep": "sweeps",
        "study": "studies",
        "impulse": "impulses",
        "reproduce": "papers",
    },
}
# What a launch file appends, from --ros-args on, is for ROS to parse.
_SETTINGS = {"ros": {"allow_extra_args": True, "ignore_unknown_options": True}}
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # imports make many and free none, so collecting often only slows them


class _CommandsByJob(TyperGroup):
    """Lists the commands under a heading for each job. Typer's own panels would load Rich."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:  # their types depend on Typer's version
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].short_help) for name in names])


app = typer.Typer(
    cls=_CommandsByJob,
    help="Indoor positioning by visible light. Start with: luxfix demo",
    epilog="For a command's options, run: luxfix COMMAND --help",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name, _module in (command for commands in JOBS.values() for command in commands.items()):
    _command = getattr(import_module(f"luxfix.cli.{_module}"), _name)
    # A summary that is given wraps on a narrow terminal, where one taken from the docstring is cut short.
    _summary = (_command.__doc__ or "").partition("\n")[0]
    app.command(_name, short_help=_summary, context_settings=_SETTINGS.get(_name))(_command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"luxfix {version('luxfix')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """The options that come before a command."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input exits with 2 and one message; Ctrl-C or a closed pipe says nothing."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python would search every library for garbage on its way out
    log = logging.getLogger("luxfix")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    try:
        with progress.show(), standard_output():
            app(arguments, prog_name="luxfix")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        _leave_closed_pipe()
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # Typer would report it as a failure
            _leave_closed_pipe()
        raise
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        _fail(f"{error.filename}: {reason}." if error.filename else f"{reason}.")


def _leave_closed_pipe() -> None:
    """End without a word: the reader has all that it wanted."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(0)


def _fail(message: str) -> None:
    print(f"luxfix: {message}", file=sys.stderr)
    sys.exit(2)
