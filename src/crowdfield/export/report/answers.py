"""The report's opening: a reader's first questions, answered in words that need no statistics."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from crowdfield.export import findings
from crowdfield.export.findings import figure, label, percent
from crowdfield.export.report.contents import Count, Limit, Peaks, Timeline
from crowdfield.queries.time_label import TimeLabel
from crowdfield.tables.messages import count as counted

if TYPE_CHECKING:
    import xarray as xr

Describe: TypeAlias = Callable[[float, float], str]  # words for a place on the main map

_SETTLED = 0.8  # the chance of an item's class
_KNOWN = 1e-3  # of the items' range: the widest interval of a gold item
_MOST_NAMED = 3
_SPANS = {"1 min": "minute", "1 h": "hour", "1 d": "day", "7 d": "week", "1 month": "month"}
# The chance from which each of these words is used.
_CHANCES = {
    "almost certainly": 0.975,
    "probably": 0.7,
    "possibly": 0.3,
    "probably not": 0.025,
    "almost certainly not": 0.0,
}


@dataclass(frozen=True)
class Answer:
    question: str
    figure: str
    unit: str
    text: str
    section: str  # the part of the page that says more
    entries: dict[str, str] = field(default_factory=dict)  # a name, and a word on it


def highest_moment(peaks: Peaks, unit: str, limit: Limit | None, noun: str) -> Answer:
    """Where and when the value was highest. `peaks.table` must have a column `place`, in words."""
    top = peaks.table.iloc[0]
    when = "" if peaks.step is None else moment(top["time"], peaks.step)
    text = _sentence(", ".join(filter(None, [when, top["place"]])))
    what = "It" if peaks.step is None else f"The value for that {span(peaks.step)}"
    text += f" {what} was {_range(top['lower'], top['upper'], unit)}"
    if limit is not None and _applies_to_peaks(limit, peaks):
        text += f", so {chance(top['p_above'])} above {limit.text}"
    text += "."
    if top["witnesses"] > 0:
        text += (
            f" {counted(int(top['witnesses']), noun)} saw this local event, while nearby it was "
            f"{figure(top['background'])}."
        )
    rest = peaks.table.iloc[1:]
    in_sun = rest.get("sunlit", pd.Series(False, rest.index))
    sunlit = int(in_sun.sum())
    rest = rest[~in_sun]
    if (most := rest["mean"].max()) > top["mean"] and figure(most) != figure(top["mean"]):
        text += f" Less certain peaks reach {figure(most)}."
    if others := int((rest["witnesses"] > 0).sum()):
        event = "other local event" if top["witnesses"] > 0 else "local event"
        text += f" The report lists {counted(others, event)}."
    if sunlit:
        text += f" This leaves out {counted(sunlit, 'event')} seen mostly by {noun}s in the sun."
    question = f"Highest at a {noun}" if peaks.step is None else "Highest moment"
    return Answer(question, figure(top["mean"]), unit, text, "peaks")


def unconfirmed(readings: pd.DataFrame, place: str, unit: str, noun: str) -> Answer:
    """`readings` is `Peaks.unconfirmed`, and `place` is that of the first."""
    top = readings.iloc[0]
    text = (
        f"{_sentence(place)} A {noun} read far above the rest. The chance that this is real, and "
        f"no fault, is about {percent(top['chance'])}, and the intervals there allow for both. "
        "Measure there again."
    )
    return Answer("Unconfirmed reading", figure(top["value"]), unit, text, "unconfirmed")


def highest_on_map(
    dataset: "xr.Dataset", measured: "xr.Dataset", describe: Describe, unit: str
) -> Answer:
    """The ends of the main map, among the places that were `measured`."""
    from crowdfield.queries.geometry.grids import masked

    mean = masked(measured, "mean")
    if mean.isnull().all():
        return Answer("The map", "Blank", "", "The readings say too little to map anything.", "map")
    low, high = (
        dataset.isel(dict(zip(mean.dims, np.unravel_index(k, mean.shape), strict=True)))
        for k in (np.nanargmin(mean.values), np.nanargmax(mean.values))
    )
    when = map_period(dataset)
    if not when:
        least, most = (
            f"{figure(float(cell['mean']))}, {describe(float(cell['x']), float(cell['y']))}"
            for cell in (low, high)
        )
        text = (
            f"Half of the map lies below this. Where there are readings, its highest is {most}. "
            f"Its lowest is {least}."
        )
        return Answer("Typical", figure(float(masked(dataset, "mean").median())), unit, text, "map")
    text = _sentence(describe(float(high["x"]), float(high["y"])))
    text += f" There the {when} was" if when.startswith("average") else f" At {when} it was"
    if "lower" in dataset and "upper" in dataset:
        text += f" {_range(float(high['lower']), float(high['upper']), unit)}."
    else:
        text += f" about {figure(float(high['mean']))}."
    text += f" Of the places with readings, the lowest was {figure(float(low['mean']))}"
    text += f", {describe(float(low['x']), float(low['y']))}."
    question = "Highest on average" if when.startswith("average") else "Highest on the map"
    return Answer(question, figure(float(high["mean"])), unit, text, "map")


def over_limit(
    dataset: "xr.Dataset",
    limit: Limit,
    count: Count | None,
    timeline: Timeline | None,
    peaks: Peaks | None,
    describe: Describe,
) -> Answer | None:
    """How often the limit was passed, if that was counted; or else on what share of the map."""
    from crowdfield.queries.geometry.grids import masked

    over = 0
    if peaks is not None and _applies_to_peaks(limit, peaks):
        over = int((peaks.table["p_above"] > 0.5).sum())
    briefly = (
        f" The limit was probably passed at {over} of the peaks, which can be small or brief."
        if over
        else ""
    )
    if count is not None:
        periods = f"periods of {count.every}" if " " in count.every else f"{count.every}s"
        ends = f"{count.lower} to {count.upper}" if count.lower < count.upper else count.lower
        text = (
            f"{count.why.capitalize()}, {describe(count.x, count.y)}, very likely {ends} of the "
            f"{periods} had a mean above {limit.text}."
        )
        if count.every == "day" and timeline is not None and timeline.days is not None:
            days = timeline.days[timeline.days["whole"]]
            often = counted(round(days["p_above"].sum()), "day")
            text += f" The average of {timeline.area} was above it on {often}."
        out_of = f"of {count.periods:,} {periods}"
        if not round(count.mean) and over:
            out_of += ", but see the peaks"
        return Answer("Over the limit", f"{count.mean:,.0f}", out_of, text + briefly, "map")
    if "p_above" not in dataset or masked(dataset, "p_above").isnull().all():
        return None
    chances = masked(dataset, "p_above").values
    share = np.mean(chances[np.isfinite(chances)] > 0.5)
    when = map_period(dataset)
    what = f"the {when}" if when.startswith("average") else f"the value at {when}" if when else "it"
    where = "In that part," if share else "There is no place on the map where"
    text = f"{where} {what} is more likely than not above {limit.text}."
    text += "" if share and not when else briefly  # a map of one moment shows its own peaks
    return Answer("Over the limit", findings.percent(share), "of the map", text, "map")


def to_visit(ranked: pd.DataFrame, noun: str) -> Answer:
    """Which observers need attention. `ranked` is the observers, worst first."""
    question = f"{noun.capitalize()}s to {'visit' if noun == 'sensor' else 'check'}"
    wanting = ranked[findings.needs_attention(ranked)]
    out_of = f"of {len(ranked):,}"
    if not len(wanting):
        text = findings.verdict_finding(ranked["verdict"], noun)
        return Answer(question, "0", out_of, text, "observers")
    alike: dict[str, list[str]] = {}
    for name, row in wanting.head(_MOST_NAMED).iterrows():
        alike.setdefault(findings.trouble(row, noun), []).append(label(name))
    entries = {", ".join(names): words for words, names in alike.items()}
    more = len(wanting) - min(len(wanting), _MOST_NAMED)
    text = f"{more:,} more {'is' if more == 1 else 'are'} listed below." if more else ""
    if more and (silent := int((wanting["status"] == "silent").sum())):
        text += f" In all, {len(wanting) - silent:,} with a fault and {silent:,} silent."
    return Answer(question, f"{len(wanting):,}", out_of, text, "observers", entries)


def ends_of_ranking(items: pd.DataFrame, unit: str) -> list[Answer]:
    """The first item and the last, and how many others might take their place."""
    if "label" in items and "raw" not in items:
        return _classes(items)
    mean = items["mean"].to_numpy()
    # An item at the foot of a scale is not given more decimals than one at its head.
    digits = len(figure(np.abs(mean).max(), np.ptp(mean)).partition(".")[2])
    answers = []
    for end, position in (("Highest", mean.argmax()), ("Lowest", mean.argmin())):
        row = items.iloc[position]
        score, lower, upper = (f"{row[name]:,.{digits}f}" for name in ("mean", "lower", "upper"))
        known = f"Allowing for who rated it, its score is very likely between {lower} and {upper}"
        if row["upper"] - row["lower"] <= _KNOWN * np.ptp(mean):
            known = f"Its score is known to be {score}"
        rivals = ((items["lower"] <= row["upper"]) & (row["lower"] <= items["upper"])).sum() - 1
        text = (
            f"Item {label(row.name)}, from {counted(int(row['ratings']), 'rating')}. {known}. "
            "That overlaps with the range of "
            f"{counted(rivals, 'other item') if rivals else 'no other item'}."
        )
        answers.append(Answer(f"{end} of {len(items):,} items", score, unit, text, "items"))
    return answers


def leader(board: pd.DataFrame, unit: str) -> Answer:
    """`board` is that of `RatedItems`."""
    top = board.iloc[0]
    text = f"Its mean is {_range(top['lower'], top['upper'], unit)}."
    if len(board) > 1:
        text += f" It is {chance(top['beats'])} higher than the next, {label(board.index[1])}."
    question = f"Highest of {len(board):,} by {label(board.index.name)}"
    return Answer(question, label(top.name), "", text, "board")


def _classes(items: pd.DataFrame) -> list[Answer]:
    shares = items["label"].value_counts(normalize=True)
    commonest = f"It is the likeliest class of {percent(shares.iloc[0])} of {len(items):,} items."
    doubted = int(np.sum(items["chance"] < _SETTLED))
    right = f"About {percent(items['chance'].mean())} of all the likeliest classes are right."
    unsure = f"Their likeliest class has a chance under {percent(_SETTLED)}. {right}"
    return [
        Answer("Commonest class", label(shares.index[0]), "", commonest, "items"),
        Answer("Items that need a person", f"{doubted:,}", "", unsure, "items"),
    ]


def map_period(dataset: "xr.Dataset") -> str:
    """What time a map is about, such as "average of the whole period"; nothing if it has none."""
    when = TimeLabel.of(dataset.attrs)
    if not when.mean_of:
        return when.span
    hours = when.hours and f", hours {when.hours}"
    if when.whole_record:
        return f"average of the whole period{hours}"
    word = "from" if " to " in when.span else "of"
    return f"average {word} {when.span or 'the period'}{hours}"


def moment(time: pd.Timestamp, step: str) -> str:
    """Such as "on Thursday 9 January at 19:00". `step` is as `duration` gives it."""
    day = f"on {time.day_name()} {time.day} {time.month_name()}"
    if "month" in step:
        return f"in {time.month_name()} {time.year}"
    return day if step.endswith(" d") else f"{day} at {time:%H:%M}"


def span(step: str) -> str:
    """A `duration` as a noun."""
    return _SPANS.get(step, step)


def chance(probability: float) -> str:
    return next(words for words, least in _CHANCES.items() if not probability < least)


def _applies_to_peaks(limit: Limit, peaks: Peaks) -> bool:
    """A peak is one step's value, so it says nothing of a limit on a longer mean."""
    return limit.every in (None, span(peaks.step or ""))


def _range(lower: float, upper: float, unit: str) -> str:
    ends = (figure(end, upper - lower) for end in (lower, upper))
    return f"very likely between {' and '.join(ends)} {unit}".rstrip()


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}." if words else ""
