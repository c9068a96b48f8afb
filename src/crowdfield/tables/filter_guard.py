"""A guard for the process's warning filters while several threads use the library.

pandas saves and restores the filters around many calls. Two threads that interleave those calls
can each restore the other's temporary filter, and leave it there for good.
"""

import threading
import warnings
from contextlib import ContextDecorator
from typing import Any


class FilterGuard(ContextDecorator):
    """If threads overlapped inside, the last to leave restores the filters that the first found."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside: list[int] = []  # a thread's id for each of its open calls
        self._overlapped = False
        self._saved: list[Any] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._overlapped = False
                self._saved = list(warnings.filters)
            self._inside.append(threading.get_ident())
            self._overlapped |= len(set(self._inside)) > 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside.remove(threading.get_ident())
            if self._overlapped and not self._inside:
                warnings.filters = self._saved


keeping_filters = FilterGuard()
