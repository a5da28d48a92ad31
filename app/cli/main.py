"""The `taskgauge` command. Only what the chosen command needs is imported."""

from __future__ import annotations

import atexit
import gc
import os
import sys

from app.support.errors import UserError


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        if argv[:1] == ["run"]:
            # It wraps every job, so it does without the slow import of Cyclopts. The standard
            # streams are the job's and may be closed, so they are not flushed either.
            from app.cli.run import run

            return run(argv[1:])
        _start_quickly()
        from app.cli.commands import dispatch

        code = dispatch(argv)
        sys.stdout.flush()
    except UserError as error:
        print(f"taskgauge: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return code


def _start_quickly() -> None:
    """Most of a command's time goes to its imports."""
    # Collections would walk every module again and again, and once more at the end.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # httpx imports its own command line, with Rich, Click and Pygments, unless that fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
