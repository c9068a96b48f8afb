"""The migration of a document from format 2 to format 3. It is frozen.

Format 2 had a kind for each of the model's curves, and left their shapes to the code. Here they
become broken lines and polynomials. The numbers that are written out were constants in that code.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats

Part = dict[str, Any]

_GRID = np.linspace(-10, 10, 401)  # of the crowd's levels, on which its corrections were inverted
_ACTIONS = {
    "sound": "Nothing is needed.",
    "unchecked": "Compare it with a reference or with another observer.",
    "faulty": "Look into the reason that is given.",
    "silent": "Check its power and its connection.",
}


def upgraded(document: Part) -> Part:
    """Of a fit, of a cluster's tile, or of a part of a cluster's input, which has not changed."""
    if "outputs" in document:
        return document | {"outputs": [_output(output) for output in document["outputs"]]}
    return _posterior(document) if "components" in document else document


def _output(output: Part) -> Part:
    old = output["result"]
    responses = _responses(old["responses"])
    if old["correction"] is not None:
        truths = _corrected_grid(old["correction"])
        responses = _recalibrated(responses, truths, truths[-1] > truths[0], None)
    grading = old.get("grading")
    result = _without(old, "correction") | {
        "transform": _scale(old["transform"]),
        "posterior": _posterior(old["posterior"]),
        "responses": responses,
        "grading": grading
        and {
            **_without(grading, "cuts", "impressions", "responses"),
            "chances": None,
            "trust": 0,
            "counted": False,
        },
        "observers": _observers(old, output["readings"]),
        "readings": _readings(old["readings"]),
    }
    return output | {"result": result}


# The columns that a result of format 1 lacks, even once it has been saved in format 2


def _readings(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reindex(columns=table.columns.union(["witnessed"], sort=False), fill_value=False)
    columns = ["expected", "expected_sd", "corrected", "corrected_sd", "weight", "witnessed"]
    table = table.reindex(columns=columns)
    return table.assign(sound=table["expected"], sound_sd=table["expected_sd"])


def _observers(result: Part, readings: Part) -> pd.DataFrame:
    """Causes and recoveries were not looked for. Silence is found by the rule of format 2."""
    table: pd.DataFrame = result["observers"]
    if "status" in table:
        return table
    used, roles = readings["used"], readings["roles"]
    status = table["verdict"].astype(str).map({"ok": "sound", "unchecked": "unchecked"})
    status = status.fillna("faulty")
    last = {}
    if "time" in used:
        used = used.sort_values("time", kind="stable")
        # A cluster's `used` is a sample, which does not show when a record ends.
        whole = used if result["folder"] is None else used[:0]
        times = whole.groupby("observer", observed=False)["time"].agg(["size", "min", "max"])
        times = times.set_axis(table.index)
        last["last_seen"] = times["max"].dt.tz_convert(roles["timezone"])
        if result["space"]["clock"] is not None and len(whole):
            interval = (times["max"] - times["min"]) / (times["size"] - 1).replace(0, np.nan)
            pause = min(pd.Timedelta(days=1), (times["max"].max() - times["min"].min()) / 4)
            quiet = times["max"].max() - times["max"]
            status[(quiet > 10 * interval) & (quiet > pause)] = "silent"
    table = table.assign(status=status, cause="", action=status.map(_ACTIONS), **last)
    for name, axis in zip(roles["place"] or (), "xy", strict=False):
        place = used.groupby("observer", observed=False)[axis].last().to_numpy()
        table[f"{name}_input" if name in table else name] = place
    return table


# The posterior


def _posterior(old: Part) -> Part:
    scale = old["local_scale"]
    return old | {
        "components": {name: _component(part) for name, part in old["components"].items()},
        "local_scale": scale and _without(scale, "kind") | {"neighbours": 8, "reach": 3.0},
    }


def _component(old: Part) -> Part:
    """Processes and nuggets stay as they were."""
    match old["kind"]:
        case "tiled":
            return old | {"broad": _posterior(old["broad"])}
        case "referenced":
            return _referenced(old)
        case "anchored":
            return old | {"crowd": _posterior(old["crowd"]), "curve": _gold_curve(old["curve"])}
        case "calibrated":
            flat = old["correction"] | old["conditions"] | _without(old, "correction", "conditions")
            return flat | {"crowd": _posterior(old["crowd"])}
        case "rescaled":
            return old | {"posterior": _posterior(old["posterior"])} | _scales(old)
    return old


def _referenced(old: Part) -> Part:
    seen = old["basis"]
    centre = seen["centre"][0]
    ends = seen["well_seen"][:, 0]

    def loudness(level: Floats) -> Floats:
        rise = np.clip(level, *ends) - centre
        return np.hstack([rise, np.abs(rise)])

    swings = []
    if len(steps := old["swings"]["steps"]):  # they jump to zero outside the record
        values = old["swings"]["values"]
        knots = np.r_[steps[0], steps, [np.nextafter(steps[-1], np.inf)] * 2]
        heights = np.vstack([0 * values[0], values, values[-1], 0 * values[0]])
        swings.append([_joining(old["swings"]["column"], knots, heights)])
    low, high = _corrected(seen, old["weights"], centre + np.array([-1.0, 1.0]))
    products = [[_tabulated(*factor) for factor in each] for each in _correction_basis(seen)]
    return old | {
        "crowd": _posterior(old["crowd"]),
        "conditions": _without(old["conditions"], "kind") | {"neighbours": 6, "softening": 1e-3},
        "swings": {"products": swings},
        "basis": {"products": products},
        "loudness": _tabulated(0, np.r_[ends, centre], loudness),
        "gain": float(high - low) / 2,
        "jitter": 1e-6,
        "near": 0.05,
    }


# A covariate's number, the places at which some broken lines of it turn, and those lines.
_Factor = tuple[int, Floats, Callable[[Floats], Floats]]


def _correction_basis(seen: Part) -> list[list[_Factor]]:
    """Products of broken lines in the crowd's level, which is covariate 0, and the conditions."""
    centre, spread, knots = seen["centre"], seen["spread"], seen["knots"]

    def beyond(k: int, unit: float) -> _Factor:
        ends = seen["seen"][:, k]
        return k, ends, lambda x: (x - np.clip(x, *ends)) / unit

    def turning(k: int) -> _Factor:
        top = seen["seen" if k == 0 else "well_seen"][1, k]
        peak = (knots[-1, k] + seen["well_seen"][1, k]) / 2

        def lines(x: Floats) -> Floats:
            held = np.clip(x[:, 0], seen["well_seen"][0, k], top)
            low, middle, high = held - knots[:, [k]]
            turns = [np.minimum(low, 0), np.abs(middle) / 2, np.maximum(high, 0)]
            columns = [*turns, np.maximum(held - peak, 0)] if k == 0 else [held - centre[k], *turns]
            return np.column_stack(columns) / spread[k]

        return k, np.r_[seen["well_seen"][0, k], knots[:, k], peak, top], lines

    rise: _Factor = (0, centre[:1], lambda level: level - centre[0])
    products = [[], [rise], [turning(0)], [beyond(0, 1.0)]]
    for k in range(1, len(centre)):
        line, outside = turning(k), beyond(k, spread[k])
        products += [[line], [rise, line], [outside], [rise, outside]]
    return products


def _corrected(seen: Part, weights: Floats, level: Floats) -> Floats:
    """Under the usual conditions."""
    covariates = np.column_stack([level, np.tile(seen["knots"][1, 1:], (len(level), 1))])
    ones = np.ones((len(level), 1))
    design = np.hstack(
        [
            math.prod((lines(covariates[:, [k]]) for k, _, lines in product), start=ones)
            for product in _correction_basis(seen)
        ]
    )
    return level + design @ weights[: design.shape[1]]


def _gold_curve(old: Part) -> Part:
    centre, spread = old["centre"], old["spread"]
    bends = _bends(2.0, 0.7, 1.5) | {"centre": centre, "spread": spread}
    bends |= {"low": old["lowest"], "high": old["highest"]}
    return _without(old, "centre", "spread", "lowest", "highest") | {
        "basis": {"products": [[], [_straight(centre, spread)], [bends]]},
        "rises": np.array([0, 1 / spread, 0, 0]),
        "farthest": 3.0,
    }


# The responses


def _responses(old: Part) -> Part:
    match old["kind"]:
        case "lines":
            return _linear([[], [_straight()]], [old["intercept"], old["gain"]], old["noise"])
        case "nonlinear":
            lines, bends = old["lines"], old["bends"]
            hats = _joining(0, bends["knots"], np.eye(len(bends["knots"])))
            coefficients = [lines["intercept"], lines["gain"], bends["heights"]]
            noise = lines["noise"] + bends["variance"]
            return {
                "kind": "habits",
                "responses": _linear([[], [_straight()], [hats]], coefficients, noise),
                "features": old["features"],
                "processes": [habit and habit["process"] for habit in old["habits"]],
            }
        case "error_terms":
            return _error_terms(old)
        case "anchored":
            return _through_gold(_responses(old["responses"]), old["curve"])
        case "rescaled":
            return old | {"responses": _responses(old["responses"])} | _scales(old)
    return old | {"responses": _responses(old["responses"])}  # with bias paths


def _error_terms(old: Part) -> Part:
    """Drifts and shifts have coefficients, but add nothing to a response."""
    own = old["coefficients"]
    products: list[list[Part]] = [[], [_straight()]]
    coefficients = [own[:, -1], np.ones(len(own))]
    scores = []
    usual = {}
    first = 0
    for term in old["terms"]:
        width = {"gain": 1, "curve": 2, "drift": 1, "shift": 3, "condition": 1}[term["kind"]]
        curves = {"gain": _straight(), "curve": _bends(2.5, 0.8, 1.9)}.get(term["kind"])
        if term["kind"] == "condition":
            knots = np.array([term["low"], term["typical"], term["high"]])
            heights = (knots[:, None] - term["typical"]) / term["spread"]
            scores.append(curves := _joining(1 + term["index"], knots, heights))
            usual[term["index"]] = term["typical"]
        if curves is not None:
            products.append([curves])
            coefficients.append(own[:, first : first + width])
        first += width
    if scores:
        hinges = [score | {"heights": np.maximum(score["heights"], 0)} for score in scores]
        products += [[curves] for curves in scores + hinges]
        coefficients.append(np.tile(old["shared"], (len(own), 1)))
    typical = np.array([usual.get(k, 0.0) for k in range(max(usual, default=-1) + 1)])
    return _linear(products, coefficients, old["noise"]) | {"usual": typical}


def _corrected_grid(correction: Part) -> Floats:
    if correction["kind"] == "broken_lines":
        return _corrected(correction["basis"], correction["coefficients"], _GRID)
    offset, gain, bow = correction["curve"]
    return _GRID + offset + gain * _GRID + bow * ((2.5 * np.tanh(_GRID / 2.5)) ** 2 - 0.8)


def _through_gold(responses: Part, curve: Part) -> Part:
    source, target = curve["source"], curve["target"]
    x = _GRID
    if source["kind"] == "ordinal":  # and so the target is linear
        grade = np.interp(_GRID, source["knots"], source["heights"])
        x = (np.clip(grade, source["lower"], source["upper"]) - target["centre"]) / target["spread"]
    seen = np.clip(x, curve["lowest"], curve["highest"])
    t = 2 * np.tanh((seen - curve["centre"]) / curve["spread"] / 2)
    offset, gain, bow, bend = curve["coefficients"]
    line = offset + gain * (x - curve["centre"]) / curve["spread"]
    truths = x + line + bow * (t**2 - 0.7) + bend * (t**3 - 1.5 * t)
    return _recalibrated(responses, truths, gain > -curve["spread"], [source, target])


# The parts of format 3


def _linear(products: list[list[Part]], coefficients: list[Floats], noise: Floats) -> Part:
    model = {"basis": {"products": products}, "coefficients": np.column_stack(coefficients)}
    return {"kind": "linear", **model, "noise": noise, "usual": np.zeros(0)}


def _recalibrated(responses: Part, truths: Floats, rises: bool, scales: list[Part] | None) -> Part:
    """`truths` are those of the crowd's levels in `_GRID`."""
    order = slice(None, None, 1 if rises else -1)
    inverse = _joining(0, np.maximum.accumulate(truths[order]), _GRID[order, None])
    return {"kind": "recalibrated", "responses": responses, "to_crowd": inverse, "scales": scales}


def _joining(column: int, knots: Floats, heights: Floats) -> Part:
    lines = {"knots": knots, "heights": heights, "slopes": np.zeros((2, heights.shape[1]))}
    return {"kind": "broken_lines", "column": column, **lines}


def _tabulated(column: int, turns: Floats, lines: Callable[[Floats], Floats]) -> Part:
    knots = np.unique(turns)
    step = 1 + np.abs(knots).max()
    heights = lines(np.r_[knots[0] - step, knots, knots[-1] + step][:, None])
    slopes = np.diff(heights, axis=0)[[0, -1]] / step
    return _joining(column, knots, heights[1:-1]) | {"slopes": slopes}


def _straight(centre: float = 0.0, spread: float = 1.0) -> Part:
    return _tabulated(0, np.array([centre]), lambda x: (x - centre) / spread)


def _bends(reach: float, bow: float, bend: float) -> Part:
    """t^2 - bow, and t^3 - bend t."""
    coefficients = np.array([[-bow, 0, 1, 0], [0, -bend, 0, 1]]).T
    whole = {"centre": 0.0, "spread": 1.0, "low": -np.inf, "high": np.inf}
    return {
        "kind": "polynomials",
        "column": 0,
        "coefficients": coefficients,
        "reach": reach,
    } | whole


def _scale(old: Part) -> Part:
    return {"floor": -np.inf} | old


def _scales(old: Part) -> Part:
    return {"source": _scale(old["source"]), "target": _scale(old["target"])}


def _without(part: Part, *keys: str) -> Part:
    return {key: value for key, value in part.items() if key not in keys}
