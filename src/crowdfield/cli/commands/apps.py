"""The command that starts the app."""

from pathlib import Path
from typing import Annotated

import typer


def app(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="FOLDER",
            help="A folder of projects, or of results. By default, crowdfield in your documents.",
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open the browser.")] = True,
) -> None:
    """Do it all in the browser, on this computer.

    \b
    Example:
      crowdfield app
    """
    from platformdirs import user_documents_path

    from crowdfield.app import serve

    serve(folder or user_documents_path() / "crowdfield", port, browser)
