"""The `tfrkit` command: arguments in, one library call, text out."""

import os
import sys
import warnings
from collections.abc import Sequence

from tfrkit._util.errors import Error, printable
from tfrkit._util.signals import Terminated, sigterm_raises
from tfrkit.tools.cli import commands
from tfrkit.tools.cli.arguments import parse


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 for a fault of a file or layout, 2 for bad usage."""
    options = parse(list(sys.argv[1:] if arguments is None else arguments))
    for stream in (sys.stdout, sys.stderr):  # Not every terminal has × or a file name's letters.
        getattr(stream, "reconfigure", lambda errors: None)(errors="backslashreplace")
    try:
        with sigterm_raises(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = getattr(commands, options.command)(options) or 0
            sys.stdout.flush()
            return status
    except Error as error:
        print(f"tfrkit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tfrkit: interrupted", file=sys.stderr)
        return 130
    except Terminated:
        print("tfrkit: terminated", file=sys.stderr)
        return 143
    except BrokenPipeError:  # As in `tfrkit inspect FILE | head`.
        _discard_output()
        return 141
    except OSError as error:  # As when standard output goes to a full disk.
        where = printable(str(error.filename or "the output"))
        cure = "Check the path, its permissions and the free space."
        print(f"tfrkit: {where}: {error.strerror or error}. {cure}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return 1


def _discard_output() -> None:
    """Python would try to write what is left once more as it exits, and print that failure."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    print(f"tfrkit: warning: {printable(str(message))}", file=sys.stderr)
