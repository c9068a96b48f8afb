"""`fit`: from a table to the truth behind it."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from crowdfield.api.fetched_folder import with_downloads
from crowdfield.api.fitted import Fit
from crowdfield.api.raster_features import with_rasters_read
from crowdfield.errors import InputError
from crowdfield.gp.clock import Step
from crowdfield.inference.inputs import gather
from crowdfield.inference.output import Output
from crowdfield.inference.pipeline import infer
from crowdfield.inference.scale import Limits
from crowdfield.observers.interface import Model
from crowdfield.progress import Progress, counted, stages
from crowdfield.tables import GUESS, Guess

Column = str | Guess | None
Columns = str | Sequence[str] | None


def fit(
    data: Any,
    *,
    value: Columns = None,
    observer: Columns | Guess = GUESS,
    group: str | None = None,
    lon: Column = GUESS,
    lat: Column = GUESS,
    x: Column = GUESS,
    y: Column = GUESS,
    crs: Any = None,
    time: Column = GUESS,
    step: Step = None,
    timezone: str | None = None,
    item: Columns | Guess = GUESS,
    first: Column = GUESS,
    second: Column = GUESS,
    winner: Column = GUESS,
    features: Columns | Mapping[str, Any] = None,
    conditions: Columns = None,
    sd: str | None = None,
    precision: str | None = None,
    reference: Any = None,
    model: str | Model = "crowd",
    transform: str = "auto",
    limits: Limits = None,
    tolerance: float | str | Sequence[float | str] | None = None,
    retired: Any = None,
    believe: Any = None,
    shared_error: float | str = "auto",
    seed: int = 0,
    unit: str | Mapping[str, str] | None = None,
    title: str | Mapping[str, str] | None = None,
    progress: Progress = False,
    client: Any = None,
    folder: str | PathLike[str] | None = None,
    stations: Any = None,
    items: Any = None,
    missing: Any = None,
    where: str | Sequence[str] | Mapping[str, Any] | None = None,
    wide: bool | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    criterion: Column = GUESS,
    labels: Mapping[str, float] | Sequence[str] | None = None,
) -> Fit:
    """Infer the truth behind many observers' readings, and how far to trust each observer.

    A role left at `GUESS` goes to the column with a usual name for it; `None` switches it off.

    Args:
        data: A table with a row for each reading, or files: a path, folder, pattern or list.
        value: The column of readings. A list means several outputs.
        observer: Who reported. A list makes a compound id, such as unit and channel.
        group: An observer's make or network. Each group is calibrated as a whole.
        lon, lat: Where, in degrees.
        x, y, crs: Where, in another coordinate system; without `crs`, on a plain plane.
        time: When.
        step: The length of a time step, such as "1h". By default it is inferred.
        timezone: The zone of day boundaries, and of times that have none. By default, UTC.
        item: What was rated. A list makes a compound id, such as question and model.
        first, second, winner: Two items that were compared, and the id or the side that won.
        features: Columns that the truth depends on, such as elevation. Wildcards work. With a
            dict, each is read from its raster at the observers' places; None there means a column.
        conditions: Columns that an observer's error depends on, such as humidity.
        sd, precision: What each reading claims about its own error. Give at most one.
        reference: A table or files of trusted readings, which set the scale of the answer.
        model: "crowd", "gp", "hgp", "trust", "lob", "nlob", or one of `crowdfield.models`.
        transform: The scale to model on: "auto", "linear", "sqrt", "log", "ordinal" for grades
            or "nominal" for classes. Results are always in the readings' units.
        limits: The truth's range, such as (0, None).
        tolerance: The error that is no fault: 2, "15%", or (2, "15%") for whichever is larger. By
            default it is chosen from the data, and the summary states it.
        retired: The ids of observers who have left. Their readings count, but they are never
            listed for a visit.
        believe: The ids of observers whose surprising readings are to be taken as real.
        shared_error: The sd of an error that all observers may share: 2, "30%" or 0. It widens
            intervals and moves no estimate. "auto" follows the quantity and the network.
        seed: Seeds the random draws of `sample`, `exceedances` and `evaluate`.
        unit, title: Shown wherever a value is; a dict gives each output its own. By default, the
            unit that the files state, and the column's name. Readings in another unit are
            converted where that is exact, and otherwise refused.
        progress: True prints the chosen columns and each stage on stderr. A function is called
            with each such line instead.
        client: A Dask client, or its scheduler's address, to fit in tiles on a cluster.
        folder: With `client`, a folder that all workers can write to, where the result stays. By
            default a temporary one, which suits workers on this machine.
        stations, items, missing, where, wide, sheet, decimal, dayfirst, encoding: As for `read`.
        criterion: A column of a long table whose values name separate outputs.
        labels: Grades in words: the number of each, or a list from the lowest, which counts as 1.

    Raises:
        InputError: The input cannot be used. The message names the cause and the remedy.
    """
    keywords = with_downloads(dict(locals()))
    if client is not None:
        if isinstance(features, Mapping):
            raise InputError("A fit with client= reads no rasters. Give features as columns.")
        from crowdfield.distributed.cluster import fit_on_cluster

        return Fit(*fit_on_cluster(**keywords))
    if folder is not None:
        raise InputError("folder is for a fit with client=. To keep any other fit, use its save().")
    del keywords["client"], keywords["folder"]
    inputs, recipe = gather(**with_rasters_read(keywords))
    with stages(progress) as stage:
        outputs = [
            Output(readings, trusted, infer(readings, trusted, recipe.settings, stage))
            for readings, trusted in counted(inputs)
        ]
    return Fit(outputs, recipe)
