"""The `tfrkit` command: arguments in, one library call, text out."""

import os
import sys
import warnings
from collections.abc import Sequence

from tfrkit.cli import commands
from tfrkit.cli.arguments import parse
from tfrkit.errors import Error, printable


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 for a fault of a file or layout, 2 for bad usage."""
    options = parse(list(sys.argv[1:] if arguments is None else arguments))
    for stream in (sys.stdout, sys.stderr):  # Not every terminal has × or a file name's letters.
        getattr(stream, "reconfigure", lambda errors: None)(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return getattr(commands, options.command)(options) or 0
    except Error as error:
        print(f"tfrkit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tfrkit: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As in `tfrkit inspect FILE | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    print(f"tfrkit: warning: {printable(str(message))}", file=sys.stderr)
