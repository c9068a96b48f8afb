"""The local scale of the field at each reading, from the other observers' standard scores.

Where several observers have large errors at once the field is rough, so they are believed and the
intervals widen. A lone large error has calm neighbours, and is not believed.
"""

from dataclasses import replace

import numpy as np

from crowdfield.arrays import Floats, Ints, means, spaced
from crowdfield.gp.rows import IGNORED
from crowdfield.observers.crowd.local.residuals import CLIP, Residuals, piecewise
from crowdfield.observers.crowd.local.state import AMPLITUDE_FLOOR, ReadingState
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.threads import in_parallel

_LOCAL_SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9)  # tried for the neighbours' part in the amplitude
_STEP_SHARES = (0.0, 0.7, 1.0)  # and for that of the whole time step
_PROMINENT = 4.0  # a squared standard score of the field, above which it is a peak
_MOST_SCORED = 5000  # the size of the sample of rows on which the shares are chosen
_FEWEST_NEIGHBOURS = 4  # where there are fewer, the rest are taken to be average
_ROWS_AT_ONCE = 2**14
_TAIL = 6.0  # degrees of freedom when amplitudes are scored, so that outliers do not decide


def estimate_amplitude(state: ReadingState, parameters: Parameters) -> ReadingState:
    """The stage that renews `amplitude`."""
    if state.neighbours is None:
        return state
    squares = np.concatenate(piecewise(_squared_scores, state, parameters))
    amplitude = _local_amplitude(squares, state.neighbours, state.data.observer, state.step)
    amplitude *= _prominence(state.loo.mean, state.step)
    return replace(state, amplitude=amplitude)


def _squared_scores(residuals: Residuals) -> Floats:
    """Squared standard scores of the readings' errors, less their observer's offset.

    A short record has little but its offset, so that is scored instead."""
    state = residuals.state
    data = state.data
    observers = residuals.parameters.observers
    precision = np.where(state.stuck, 1 / IGNORED, state.weight / residuals.variance)
    offset = data.mean(residuals.with_offset, precision)
    if state.spec.short_records:
        variance = 1 / data.runs.total(precision) + data.mean(state.loo.shared)
        variance += observers.prior_variance
        return state.each((offset - observers.prior_bias) ** 2 / variance)
    passing = state.clipped_by_medians(residuals.with_offset - state.each(offset))
    of_readings = (passing**2 + state.latent.variance) * precision / state.weight
    return np.minimum(of_readings, CLIP * np.maximum(state.amplitude, 1))


def _local_amplitude(
    squares: Floats, neighbours: Ints, observer: Ints, step: Ints | None
) -> Floats:
    """A factor on each row's variance, averaging one, from squared standard scores.

    With `local` for the mean of the neighbours' squares, and `broad` for its mean over the step,

        amplitude = (1 - b) (1 - a + a broad) + b local.

    The shares a and b maximise the likelihood of the squares.
    """
    if neighbours.shape[1] < 3:
        return np.ones(len(squares))
    local = _among_neighbours(squares, neighbours, observer) + 1e-12
    local /= local.mean()
    broad = np.ones(len(local)) if step is None else means(step, local)[step]
    some = spaced(len(local), _MOST_SCORED)

    def blend(shares: tuple[float, float], rows: Ints | slice) -> Floats:
        of_step = 1 + shares[0] * (broad[rows] - 1)
        return of_step + shares[1] * (local[rows] - of_step)

    def score(shares: tuple[float, float]) -> float:
        return _log_likelihood(squares[some], blend(shares, some) + AMPLITUDE_FLOOR)

    step_shares = (0.0,) if step is None else _STEP_SHARES
    best = max(((a, b) for a in step_shares for b in _LOCAL_SHARES), key=score)
    return blend(best, slice(None))


def _among_neighbours(squares: Floats, neighbours: Ints, observer: Ints) -> Floats:
    """The mean of each row's neighbours' squares, without the observer who has the largest.

    That one is left out so that a single faulty neighbour cannot make the field seem rough.
    """
    # The index -1, for a missing neighbour, finds the mean in this last entry.
    squares = np.r_[squares, squares.mean()].astype(np.float32)
    observer = np.r_[observer, -1].astype(np.int32)
    mean = np.empty(len(neighbours))

    def average(part: slice) -> None:
        near = squares[neighbours[part]]
        whose = observer[neighbours[part]]
        counted = whose != np.take_along_axis(whose, near.argmax(axis=1)[:, None], axis=1)
        count = counted.sum(axis=1)
        absent = np.maximum(_FEWEST_NEIGHBOURS - count, 0)
        total = np.einsum("ij,ij->i", near, counted) + absent * squares[-1]
        mean[part] = total / (count + absent)

    in_parallel(average, len(neighbours), _ROWS_AT_ONCE)
    return mean


def _prominence(expected: Floats, step: Ints | None) -> Floats:
    """A factor on the amplitude where the field stands far out: peaks are rougher than plains."""
    level = np.median(expected) if step is None else means(step, expected)[step]
    squares = (expected - level) ** 2
    usual = squares.mean() if step is None else means(step, squares)[step]
    return np.maximum(squares / (_PROMINENT * usual + 1e-12), 1)


def _log_likelihood(squares: Floats, amplitude: Floats) -> float:
    """Twice the mean log density under Student's t with the best scale, less a constant."""
    scaled = squares / amplitude
    unit = np.mean(scaled) + 1e-12
    for _ in range(4):
        unit = np.mean((_TAIL + 1) * scaled / (_TAIL + scaled / unit)) + 1e-12
    return -float(np.mean(np.log(unit * amplitude) + (_TAIL + 1) * np.log1p(scaled / unit / _TAIL)))
