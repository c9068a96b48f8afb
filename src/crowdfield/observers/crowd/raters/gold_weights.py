"""What gold items say of the raters' weights, beyond what their agreement says.

An item's estimate is a weighted mean of its corrected ratings. Each rater's weight gets a factor
exp(d + d'), of which one part is its own and one its family's. Both have Student's t as a prior,
and maximise the posterior given the n gold values, which are a straight line in the estimates with
normal errors:

    log prior - (n - 2) log(residual sum of squares) / 2.

So raters who agree with each other and not with the gold lose weight, as far as the gold shows it.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize

from crowdfield import priors
from crowdfield.arrays import TINY, Floats, sums
from crowdfield.gp.ordinal import Ordinal
from crowdfield.observers.crowd.local.censoring import impute
from crowdfield.observers.crowd.local.residuals import Residuals
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.parameters import Parameters

_BEST = 0.1  # a sound rater's noise moves as this quantile does; low, since most may lose weight
_DECISIVE = 1.0  # gold overrules a verdict once it moves a rater's log noise by more than this
_NOISY = 4.0  # a rater is then noisy above this multiple of a sound rater's noise variance
_LINE = 2  # the degrees of freedom that the line takes


def weigh_by_gold(state: ReadingState, parameters: Parameters) -> tuple[ReadingState, Parameters]:
    """Divide each rater's noise by its factor. Gold that moves it far decides who is noisy."""
    observers = parameters.observers
    factor = _factors(state, parameters)
    noise = observers.noise / factor
    usual = np.quantile(observers.noise, _BEST) / np.quantile(noise, _BEST)
    sound = parameters.sound_noise / usual
    promotion = np.log(factor / usual)
    # How a rater departs from the others is no fault, if gold shows that they were wrong.
    cleared = np.log(factor / np.median(factor)) > _DECISIVE
    observers = replace(
        observers,
        noise=noise,
        trust=np.minimum(observers.trust * factor / usual, 1),
        noisy_probability=np.where(
            np.abs(promotion) > _DECISIVE, noise > _NOISY * sound, observers.noisy_probability
        ),
        fault_probabilities=observers.fault_probabilities * ~cleared[:, None],
    )
    hyper = replace(parameters.hyper, noise=parameters.hyper.noise / usual)
    parameters = Parameters(observers, hyper)
    return impute(state, parameters), parameters


def _factors(state: ReadingState, parameters: Parameters) -> Floats:
    """exp(d + d') for each rater."""
    data = state.data
    source = parameters.observers.source
    assert data.gold is not None
    rows = np.flatnonzero(~np.isnan(data.gold[data.site]))
    sites, item = np.unique(data.site[rows], return_inverse=True)
    gold = data.gold[sites]
    if len(gold) <= _LINE + 1 or not np.ptp(gold):
        return np.ones(data.observers)
    scale = data.transform
    graded = isinstance(scale, Ordinal)
    gold = gold if graded else scale.forward(gold)
    gold = (gold - gold.mean()) / gold.std()

    residuals = Residuals(state, parameters)
    gain = residuals.gain[rows]
    precision = 1 / residuals.row_variance[rows]
    value = gain * residuals.truth[rows] + (residuals.unexplained + state.latent.pull)[rows]
    count = data.observers
    # (2, rows): the positions in d of each rating's rater and of its family.
    who = np.array([data.observer[rows], count + source[data.observer[rows]]])
    prior_precision = 1 / (np.var(state.loo.mean) + np.mean(state.loo.variance))

    def loss(d: Floats) -> tuple[float, Floats]:
        """Minus the log posterior, and its gradient. `d` is (2 J,): raters, and then families."""
        weight = precision * gain * np.exp(d[who].sum(axis=0))
        total = sums(item, weight * gain) + prior_precision
        z = (sums(item, weight * value) + prior_precision * state.loo.mean.mean()) / total
        x, rate = (scale.unbounded(z), scale.slope(z)) if graded else (z, 1.0)
        x = x - x.mean()
        slope = x @ gold / (x @ x + TINY)
        misfit = gold - slope * x
        squares = misfit @ misfit + 1e-6
        by_z = -(len(gold) - _LINE) * slope * misfit * rate / squares
        by_row = (by_z / total)[item] * weight * (value - gain * z[item])
        gradient = sums(who.ravel(), np.tile(by_row, 2), len(d))
        width = priors.GOLD_WEIGHT_DEGREES * priors.GOLD_WEIGHT_SD**2
        penalty = (priors.GOLD_WEIGHT_DEGREES + 1) * np.log1p(d**2 / width).sum()
        gradient += (priors.GOLD_WEIGHT_DEGREES + 1) * d / (width + d**2)
        return ((len(gold) - _LINE) * np.log(squares) + penalty) / 2, gradient

    best = optimize.minimize(loss, np.zeros(2 * count), jac=True, method="L-BFGS-B")
    return np.exp(best.x[:count] + best.x[count + source])
