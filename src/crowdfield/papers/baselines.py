"""The regressions that Xiao et al. compare with. Each is tuned on its training rows alone."""

from importlib.util import find_spec

import numpy as np
import pandas as pd

from crowdfield.api.fit import fit
from crowdfield.arrays import Floats
from crowdfield.errors import InputError

_RAYKAR_STEPS = 50  # of alternating between the regression and the precisions


def require_scikit_learn() -> None:
    if find_spec("sklearn") is None:
        raise InputError(
            "The baselines of this experiment need scikit-learn. "
            "Install it with: pip install 'crowdfield[sklearn]'"
        )


def svr(features: pd.DataFrame, target: Floats, new: pd.DataFrame) -> Floats:
    """Support vector regression, with its cost and kernel width chosen by cross-validation."""
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVR

    known, asked = _standardised(features, new)
    # The fewer the features, the finer the detail that the rows can show.
    widths = np.array([0.1, 1, *([10, 100] if known.shape[1] == 1 else [])]) / known.shape[1]
    grid = {"C": [1, 10], "gamma": widths}
    search = GridSearchCV(SVR(), grid, cv=3, scoring="neg_mean_squared_error")
    centre = target.mean()
    spread = target.std() or 1.0
    return centre + spread * search.fit(known, (target - centre) / spread).predict(asked)


def gpr(features: pd.DataFrame, target: Floats, new: pd.DataFrame) -> Floats:
    """Gaussian process regression with the composite kernel: LOB with a single observer."""
    table = features.assign(observer="only", value=target)
    fitted = fit(table, model="lob", features=list(features), transform="linear")
    return fitted.predict(new)["mean"].to_numpy()


def raykar(features: pd.DataFrame, answers: pd.DataFrame, new: pd.DataFrame) -> Floats:
    """Raykar's model, in which observer j answers y_ij ~ N(w' x_i, 1 / precision_j) for item i.

    w is fitted to the answers' precision-weighted mean, and each precision to its observer's
    residuals, in turn. `answers` has a row for each item and a column for each observer.
    """
    known, asked = (np.column_stack([np.ones(len(x)), x]) for x in _standardised(features, new))
    solve = np.linalg.pinv(known)
    y = answers.to_numpy()
    precision = np.ones(y.shape[1])
    for _ in range(_RAYKAR_STEPS):
        weights = solve @ np.average(y, axis=1, weights=precision)
        precision = 1 / (np.mean((y - (known @ weights)[:, None]) ** 2, axis=0) + 1e-12 * y.var())
    return asked @ weights


def _standardised(features: pd.DataFrame, new: pd.DataFrame) -> tuple[Floats, Floats]:
    centre = features.mean()
    spread = features.std().replace(0, 1)
    return ((features - centre) / spread).to_numpy(), ((new - centre) / spread).to_numpy()
