"""Starting, watching and cancelling the process of a long job."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

_PATIENCE = 10  # seconds for which a cancelled job may tidy up


class Job:
    def __init__(self, name: str, folder: Path, keywords: dict[str, Any], command: str) -> None:
        self.name = name
        self.command = command
        self._began = time.monotonic()
        self._said: dict[str, list[str]] = {"stage": [], "warning": [], "problem": []}
        self._cancelled = False
        # -P keeps the working folder, which may hold anyone's files, off the path of imports.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "crowdfield.app.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._process.stdin is not None
        with self._process.stdin as pipe:
            json.dump({"job": name, "folder": str(folder), **keywords}, pipe)
        self._watcher = Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def running(self) -> bool:
        return self._watcher.is_alive()

    def state(self) -> dict[str, Any]:
        running = self.running  # first, so that an ended job has said all that it will
        problem = " ".join(self._said["problem"])
        failed = not running and self._process.returncode != 0
        if failed and not self._cancelled:
            problem = "It stopped unexpectedly. The terminal in which the app runs may say why."
        return {
            "name": self.name,
            "running": running,
            "cancelled": failed and self._cancelled,
            "seconds": round(time.monotonic() - self._began),
            "stage": "".join(self._said["stage"][-1:]),
            "warnings": self._said["warning"],
            "problem": problem,
            "command": self.command,
        }

    def cancel(self) -> None:
        self._cancelled = self.running
        self._process.terminate()
        self._watcher.join(_PATIENCE)
        self._process.kill()
        self._watcher.join()

    def _watch(self) -> None:
        with self._process as process:
            for line in process.stdout or ():
                with suppress(ValueError):  # a library may print too
                    ((kind, text),) = json.loads(line).items()
                    self._said[kind].append(text)
