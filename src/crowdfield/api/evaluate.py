"""`evaluate`: cross-validation, beside plain baselines."""

import inspect
from collections.abc import Sequence
from typing import Any

from crowdfield.api.fetched_folder import with_downloads
from crowdfield.api.fit import fit
from crowdfield.api.fitted import stack
from crowdfield.api.raster_features import with_rasters_read
from crowdfield.errors import InputError
from crowdfield.inference.inputs import gather
from crowdfield.inference.output import whole_number
from crowdfield.observers import model_named
from crowdfield.progress import stages
from crowdfield.queries.validation import (
    INVERSE_DISTANCE,
    KRIGING,
    CrossValidation,
    usual_baselines,
)
from crowdfield.tables.columns import as_list


def evaluate(
    data: Any,
    *,
    by: str | None = None,
    folds: int = 5,
    baselines: Any = "auto",
    split: Any = None,
    hours: Sequence[float] | None = None,
    return_predictions: bool = False,
    **keywords: Any,
) -> Any:
    """Cross-validate a fit: a row for each method, with rmse, mae, crps and 95% coverage.

    The model comes first, then the baselines, then the plain answer: the median of the nearest
    readings, or an item's mean. `against` says what was predicted. Left-out readings have errors
    of their own, which count in every method's score, and which the intervals then include.

    Args:
        data: As for `fit`.
        by: What is left out together: "observer", "block" (an area), "item", "reading" or
            "reference". By default references if there are several, or else observers.
        folds: How many times to fit.
        baselines: Models to compare with, "idw" for inverse distance, and "kriging" for that of
            each step. By default the last two for places in time, and otherwise "gp" and "trust".
        split: In place of random folds, the ids to leave out, or a dict of each id's fold.
        hours: The local hours in which values are scored. All hours are fitted.
        return_predictions: Give two tables: the scores, and each method's predictions.
        **keywords: Those of `fit`.
    """
    arguments = inspect.signature(fit).bind(data, **keywords)
    arguments.apply_defaults()
    folds = whole_number("folds", folds, 2)
    given = dict(arguments.arguments)
    if (given.pop("client"), given.pop("folder")) != (None, None):
        raise InputError(
            "evaluate runs on one machine. Leave out client and folder, and choose a part of the "
            "data with where=."
        )
    inputs, recipe = gather(**with_rasters_read(with_downloads(given)))
    tables, predictions = {}, {}
    with stages(given["progress"]) as stage:
        for readings, reference in inputs:
            named = as_list(baselines)
            named = usual_baselines(readings, recipe) if named == ["auto"] else named
            others = [
                name if name in (INVERSE_DISTANCE, KRIGING) else model_named(name) for name in named
            ]
            validation = CrossValidation(readings, reference, recipe, others, stage, split, hours)
            name = readings.roles.value
            tables[name], predictions[name] = validation.run(by, folds)
    return (stack(tables), stack(predictions)) if return_predictions else stack(tables)
