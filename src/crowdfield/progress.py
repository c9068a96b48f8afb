"""Telling the user how far a long job has got."""

import logging
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Announce = Callable[[str], None]  # is called with the name of each stage
Progress = bool | Announce
Advance = Callable[[int], None]  # from `tally`

_Item = TypeVar("_Item")
_log = logging.getLogger("crowdfield")
# Moves the bar on the screen, if there is one, to so many parts done of so many.
_bar: ContextVar[Callable[[int, int | None], None] | None] = ContextVar("bar", default=None)


@contextmanager
def stages(progress: Progress) -> Iterator[Announce]:
    """A function to call with the name of each stage. On a terminal, it shows the latest.

    Beside the name is a bar, which the stage moves with a `tally`, or by `counted` parts.
    """
    if progress is True and sys.stderr.isatty():
        from rich import progress as rich
        from rich.console import Console

        columns = (
            rich.TimeElapsedColumn(),
            rich.BarColumn(20),
            rich.TaskProgressColumn(),
            rich.TextColumn("{task.description}", markup=False),
        )
        with rich.Progress(*columns, console=Console(stderr=True), transient=True) as display:
            task = display.add_task("", total=None)

            def move(done: int, total: int | None) -> None:
                display.tasks[0].total = total  # `update` cannot make a total unknown again
                display.update(task, completed=done)

            token = _bar.set(move)
            try:
                yield lambda text: display.update(task, description=text)
            finally:
                _bar.reset(token)
    else:
        yield lambda text: announce([text], progress)


@contextmanager
def shown(stage: str) -> Iterator[None]:
    """A job of one stage, which is shown on a terminal and otherwise says nothing."""
    with stages(sys.stderr.isatty()) as begin:
        begin(stage)
        yield


@contextmanager
def tally() -> Iterator[Advance]:
    """A function to call as each part of a job ends, with the number that now seem to be left.

    The outermost job has the bar.
    """
    move = _bar.get()
    if move is None:
        yield lambda left: None
        return
    done = 0

    def advance(left: int) -> None:
        nonlocal done
        done += 1
        move(done, done + left)

    _bar.set(None)
    try:
        move(0, 1)
        yield advance
    finally:
        move(0, None)
        _bar.set(move)


def counted(parts: Collection[_Item]) -> Iterator[_Item]:
    """The parts of a job, with the share that is done on the bar."""
    if len(parts) < 2:
        yield from parts
        return
    with tally() as advance:
        for done, part in enumerate(parts, 1):
            yield part
            advance(len(parts) - done)


def announce(sentences: Iterable[str], progress: Progress) -> None:
    """Say something that should stay on the screen."""
    for sentence in sentences:
        _log.info("%s", sentence)
        if callable(progress):
            progress(sentence)
        elif progress:
            print(sentence, file=sys.stderr, flush=True)
