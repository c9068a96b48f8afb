"""The app: a page in the browser, served to this computer alone. It calls the public interface."""

import socket
import webbrowser
from pathlib import Path

import uvicorn

from crowdfield import InputError
from crowdfield.app.projects import Workspace
from crowdfield.app.server import application

LOOPBACK = "127.0.0.1"


def serve(folder: Path, port: int, open_browser: bool) -> None:
    """Run until interrupted. Port 0 is any that is free."""
    workspace = Workspace.open(folder)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Choose another with --port."
        ) from None
    with listener:
        port = listener.getsockname()[1]
        address = f"http://{LOOPBACK}:{port}/"
        print(f"crowdfield is at {address}", flush=True)
        print(f"Projects are kept in {workspace.folder}. Press Ctrl+C to stop.", flush=True)
        if open_browser:
            webbrowser.open(address)
        config = uvicorn.Config(application(workspace, port), log_level="warning")
        uvicorn.Server(config).run([listener])
