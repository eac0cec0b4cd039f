"""The command line. Each command is a module with `define(flags)` and `run(flags, arguments)`.

They import JAX inside `run`, so that help and mistyped flags are answered at once.
"""

import importlib
import sys
from collections.abc import Sequence
from types import ModuleType

from absl import flags as absl_flags

from fixjax import __version__
from fixjax.cli.process import tune_process
from fixjax.cli.wording import as_flags
from fixjax.errors import FixjaxError, ShareFinished, is_out_of_memory

COMMANDS = ("demo", "list", "inspect", "saliency", "gaze", "points", "compare", "evaluate", "fit")
_HELP = {"-h", "--help", "-help", "--helpshort", "--helpfull"}


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"fixjax.cli.{name}")


def _overview() -> str:
    rows = (f"  {name:<10}{str(_command(name).__doc__).splitlines()[0]}" for name in COMMANDS)
    heading = "Where will people look, where did they look, and does this network look there too?\n"
    return "\n".join(
        [heading, "usage: fixjax COMMAND [FLAGS]\n", *rows, "\n`fixjax COMMAND --help` lists a command's flags."]
    )


def _help(command: ModuleType, flags: absl_flags.FlagValues) -> str:
    lines = [str(command.__doc__).strip(), ""]
    for flag in map(flags.__getitem__, flags):
        name = f"--[no]{flag.name}" if flag.boolean else f"--{flag.name}"
        default = f" (default: {flag.default_as_str})" if flag.default else ""
        text = f"{name:<18} {' '.join(flag.help.split())}{default}"
        lines.append(absl_flags.text_wrap(text, 100, " " * 21, "  "))
    return "\n".join(lines)


def _fail(message: object, status: int = 1) -> int:
    print("fixjax:", " ".join(str(message).split()), file=sys.stderr)
    return status


def run_command(command: ModuleType, arguments: Sequence[str]) -> int:
    """Runs a command, or an experiment of the same form, and turns the user's errors into one line."""
    flags = absl_flags.FlagValues()
    command.define(flags)
    if _HELP & set(arguments):
        print(_help(command, flags))
        return 0
    try:
        _, *positional = flags(["fixjax", *arguments])
        if positional and not getattr(command, "TAKES_PATHS", False):
            raise absl_flags.Error(f"unexpected argument {positional[0]!r}: flags are written --name=value")
    except absl_flags.Error as error:
        return _fail(f"{error} (see --help)", 2)
    try:
        tune_process()
        return command.run(flags, positional)
    except ShareFinished:
        return 0
    except FixjaxError as error:
        return _fail(as_flags(str(error), flags))
    except OSError as error:
        return _fail(as_flags(f"{error.filename}: {error.strerror}" if error.filename else str(error), flags))
    except KeyboardInterrupt:
        return _fail("interrupted; the same command resumes", 130)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return _fail("out of memory: free some, or shrink the pictures with --max_side; the same command resumes")


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in (*_HELP, "help"):
        print(_overview())
        return 0
    if name == "--version":
        print("fixjax", __version__)
        return 0
    if name not in COMMANDS:
        return _fail(f"unknown command {name!r}: choose from {', '.join(COMMANDS)}", 2)
    return run_command(_command(name), rest)
