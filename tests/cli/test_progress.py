"""The progress bar, on a terminal."""

import io
import re
import time

from crowd.base import references, town

from crowdfield import progress
from crowdfield.progress import counted, shown


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_outermost_job_moves_the_bar_and_a_pipe_gets_nothing(monkeypatch, capsys):
    def job():
        with shown("Mapping"):
            for part in counted(range(4)):
                assert list(counted(range(10))) == list(range(10))
                if part == 3:
                    time.sleep(1)  # the screen is drawn ten times a second

    job()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    job()
    shares = set(re.findall(r"(\d+)%", screen.getvalue()))
    assert "Mapping" in screen.getvalue() and "75" in shares and shares <= {"0", "25", "50", "75"}


def test_the_bar_of_a_fit_only_rises_and_leaves_room_for_the_references():
    network = town(sensors=12, hours=24)

    def shares(**keywords):
        moves = []
        token = progress._bar.set(lambda done, total: total and moves.append(done / total))
        network.fit(progress=False, **keywords)
        progress._bar.reset(token)
        return moves

    plain, calibrated = shares(), shares(reference=references(network))
    assert plain == sorted(set(plain)) and calibrated == sorted(set(calibrated))
    assert 0.5 < calibrated[-1] < plain[-1] < 1 and plain[-1] > 0.8
