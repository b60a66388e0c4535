"""The command line: a thin file for each command, which imports the heavy parts only when it runs."""

import copy
import gc
import os
import sys

import typer

from profharness import __version__
from profharness.cli import config
from profharness.cli.commands import (
    audit,
    compare,
    doctor,
    explain,
    history,
    listing,
    merge,
    profile,
    report,
    schema,
    score,
    selftest,
    validate,
)
from profharness.cli.streams import make_streams_forgiving
from profharness.model.errors import ProfharnessError
from profharness.tools.interrupts import interrupting_on_signals

_ONLY_READING = ("validate", "compare", "report", "history", "explain")
"""The commands that start none of the user's code, which would inherit their environment."""

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("profile")(profile.command)
app.command("score")(score.command)
app.command("validate")(validate.command)
app.command("compare")(compare.command)
app.command("report")(report.command)
app.command("history")(history.command)
app.command("merge")(merge.command)
app.command("audit", context_settings={"allow_interspersed_args": False})(audit.command)
app.command("explain")(explain.command)
app.command("selftest")(selftest.command)
app.command("doctor")(doctor.command)
app.command("list")(listing.command)
app.command("schema")(schema.command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"profharness {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the version."),
) -> None:
    """Time PyTorch code, and check each number against an Nsight Systems trace.

    Exit codes: 0 valid, 1 invalid, 2 wrong usage or unreadable input, 3 unknown or failed, 4 a regression.
    """
    if (command := context.invoked_subcommand) in config.COMMANDS and sys.argv[2:3] not in (["-h"], ["--help"]):
        context.default_map = {command: config.defaults_for(command)}
    if command in _ONLY_READING:
        # A short command would spend a fifth of its time on starting numpy's threads and finding pydantic's plugins.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")


def _app_for(words: list[str]) -> typer.Typer:
    """Return the app with only the command that the words begin with, since Typer builds every command's flags."""
    asked = [command for command in app.registered_commands if [command.name] == words[:1]]
    narrowed = copy.copy(app)
    narrowed.registered_commands = asked or app.registered_commands
    return narrowed


def main() -> None:
    make_streams_forgiving()
    gc.set_threshold(500_000)  # more objects than the imports make, so that a short command never runs the collector
    try:
        with interrupting_on_signals(in_a_library=False):
            _app_for(sys.argv[1:])(prog_name="profharness")
    except ProfharnessError as error:
        print(f"profharness: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:  # a full disk, a folder that may not be written
        print(f"profharness: {error}", file=sys.stderr)
        sys.exit(ProfharnessError.exit_code)
    finally:
        gc.freeze()  # otherwise Python runs the collector again as it exits
