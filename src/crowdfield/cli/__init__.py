"""The command line. It only turns flags into calls, and imports the library when one is made."""

import atexit
import gc
import sys
from collections.abc import Sequence

from crowdfield.cli.commands import app
from crowdfield.errors import InputError

BAD_INPUT = 2
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(arguments: Sequence[str] | None = None) -> None:
    # Run as a program, we may tune the garbage collector, whose passes slow down the imports.
    if arguments is None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # A terminal keeps its own encoding, which an id may not fit.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        app(arguments, prog_name="crowdfield")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
