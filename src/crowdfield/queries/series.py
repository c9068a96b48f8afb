"""The truth's mean, total or maximum in each period, at places or over areas."""

from typing import Any

import numpy as np
import pandas as pd

from crowdfield.figures import figure
from crowdfield.inference.output import Label, Output
from crowdfield.progress import counted
from crowdfield.queries import estimates, phrases
from crowdfield.queries.geometry import regions
from crowdfield.queries.geometry.grids import IN_UNITS
from crowdfield.queries.question import Question


def series(
    output: Output, places: Any, question: Question, label: Label, rng: np.random.Generator
) -> pd.DataFrame:
    """A row for each place and period."""
    periods = question.periods(output)
    where = regions.select(output, places, question.features, len(periods))
    result, statistic = output.result, question.statistic
    multiples = statistic.multiples(output, label, periods.steps)
    parts = []
    for group in counted(where.groups()):
        spots = [where.spots[k] for k in group]
        found = statistic.of(result, spots, periods.steps, rng)
        shifts = statistic.shifts(result.doubts, spots, periods.steps)
        multiple = np.tile(multiples, len(spots))
        limits = None if question.above is None else question.above / multiple
        columns = estimates.columns(found, result.doubts, shifts, question.level, limits)
        columns |= {name: columns[name] * multiple for name in IN_UNITS}
        rows = group[:, None] * len(periods) + np.arange(len(periods))
        parts.append(pd.DataFrame(columns, rows.ravel()))
    table = pd.concat(parts).sort_index()
    region, period = np.divmod(table.index.to_numpy(), len(periods))
    whole = periods.covered[period] >= question.least_covered
    if question.standard is not None:
        table["p_above"] = table["p_above"].where(whole)
        if question.standard.breakpoints:
            table["band"] = question.standard.band(table["median"].to_numpy())
            table["band"] = table["band"].where(whole)

    if where.support is not None:
        table["support"] = where.support[region]
    table["completeness"] = periods.completeness[period]
    table["until"] = periods.ends[period]
    table = table.set_axis(where.names[region])
    table = table.set_index(periods.starts[period].rename("time"), append=True)
    label = question.statistic.label(label)
    table.attrs = {
        "every": periods.noun,
        "statistic": str(question.statistic),
        "title": label.title,
        "unit": label.unit,
        "sentence": _sentence(table[whole], periods.noun, question, label),
    }
    return table


def _sentence(table: pd.DataFrame, noun: str, question: Question, label: Label) -> str:
    """A sentence on the highest of the periods that are complete enough."""
    if not len(table):
        return f"No {noun} has readings in {question.least_covered:.0%} of its time."
    highest = int(np.argmax(table["mean"]))
    row = table.iloc[highest]
    start = table.index[highest][-1]
    when = f"{start:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return phrases.sentence(
        f"the {question.statistic} of {label.title} was greatest "
        f"{phrases.place(table.index.droplevel('time')[highest])} in the {noun} from {when}: "
        f"{phrases.amount(label, row['mean'])} "
        f"{phrases.interval(question.level, figure(row['lower']), figure(row['upper']))}"
    )
