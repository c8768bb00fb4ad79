"""The `hdm` command. Each subcommand has a `run`, which is imported only when it is chosen."""

import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from hdm.cli import streams
from hdm.cli.importing import imported
from hdm.cli.parser import build_parser

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
_IN_TWO_FORMS = ("train", "eval", "predict", "inspect", "plot")


def main(arguments: Sequence[str] | None = None) -> int:
    streams.prepare()
    options = build_parser().parse_args(arguments)
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, set())
            status = imported("dispatch" if options.command in _IN_TWO_FORMS else options.command).run(options)
        sys.stdout.flush()
    except (ValueError, OSError, ArithmeticError, MemoryError) as error:
        if streams.is_closed_pipe(error):
            return PIPE_CLOSED
        _say("error", f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error)
        return _with_all_ranks(BAD_INPUT)
    except KeyboardInterrupt as stop:
        _say("stopped", str(stop) or "interrupted")
        return _with_all_ranks(INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, earlier)
        streams.finish()
    return status or 0


def _with_all_ranks(status: int) -> int:
    """Return the status; but under MPI, end the other ranks too, since they may be waiting for this one."""
    if "mpi4py.MPI" in sys.modules:
        from hdm.training.mpi import world

        with suppress(ValueError):
            world().abort(status)
    return status


def _show_warning(shown: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    if str(message) not in shown:
        shown.add(str(message))
        _say("warning", message)


def _say(kind: str, message: object) -> None:
    from hdm_data.escaping import printable  # which brings NumPy, and --help does without

    with suppress(OSError):  # nobody is reading
        print(f"hdm: {kind}: {printable(str(message) or type(message).__name__)}", file=sys.stderr)
