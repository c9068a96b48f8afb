"""The command line. It only turns flags into calls, and imports the library when one is made."""

import sys
from collections.abc import Sequence

from crowdfield.cli.commands import app
from crowdfield.errors import InputError

BAD_INPUT = 2


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # an id may not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="crowdfield")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
