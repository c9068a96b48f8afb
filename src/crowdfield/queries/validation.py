"""Cross-validation of a model, beside baselines and the plain answer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Flags, Floats, Ints, means, spaced
from crowdfield.calibration.references import pair
from crowdfield.errors import InputError
from crowdfield.gp.parts.doubts import Doubts
from crowdfield.gp.transforms import Transform
from crowdfield.inference.observations import observe
from crowdfield.inference.output import Output, Recipe
from crowdfield.inference.pipeline import infer, lay_out
from crowdfield.inference.result import Result
from crowdfield.inference.workspace import InMemory
from crowdfield.observers.crowd.local import ground
from crowdfield.observers.interface import Model
from crowdfield.progress import Announce
from crowdfield.queries import estimates, scores
from crowdfield.queries.calendar import clock_of
from crowdfield.queries.folds import as_given, assign
from crowdfield.queries.periods import within
from crowdfield.tables import Readings
from crowdfield.tables.checking.checks import drop_unused_ids

INVERSE_DISTANCE = "idw"
KRIGING = "kriging"
_MOST_SCORED = 4000  # left-out values, in all the folds together
_DRAWS = 400  # of each prediction, for its CRPS and its interval


@dataclass(frozen=True)
class CrossValidation:
    """Fits one output without each fold in turn, and scores the model beside its baselines."""

    readings: Readings
    reference: Readings | None
    recipe: Recipe
    baselines: list[Model | str]  # models, `INVERSE_DISTANCE` and `KRIGING`
    stage: Announce
    split: Any = None  # the folds, if the user chose them
    hours: Any = None  # of the day, in which values are scored

    @property
    def models(self) -> dict[str, Model]:
        """The recipe's model, and then the baselines. Further ones of a class are numbered."""
        own = self.recipe.settings.model
        models = {own.name: own}
        for model in (each for each in self.baselines if isinstance(each, Model)):
            alike = [other for other in models.values() if other.name == model.name]
            if model not in alike:
                models[f"{model.name} {len(alike) + 1}" if alike else model.name] = model
        return models

    def run(self, by: str | None, folds: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row of scores for each method, and a row for each of its predictions."""
        rng = np.random.default_rng(self.recipe.seed)
        if self.readings.roles.second or self.readings.roles.nominal:
            return self._of_choices(by, folds, rng)
        by, fold = self._folds(by, folds, rng)
        count = int(fold.max()) + 1
        earlier: dict[str, Result] = {}
        scored: dict[str, list[pd.DataFrame]] = {}
        most = _MOST_SCORED // count
        for k in range(count):
            self.stage(f"Fold {k + 1} of {count}, leaving out by {by}")
            for method, part in self._fold(fold == k, by == "reference", most, earlier, rng):
                scored.setdefault(method, []).append(part.assign(fold=k + 1))
        if not scored:
            raise InputError("No left-out value lies in those hours. Choose others.")
        joined = {name: pd.concat(parts, ignore_index=True) for name, parts in scored.items()}
        table = pd.DataFrame({name: scores.total(each) for name, each in joined.items()}).T
        against = "left-out references" if by == "reference" else "left-out readings"
        table = table.astype({"count": int}).assign(by=by, against=against).rename_axis("method")
        return table, _by_method(joined).drop(columns=["error", "crps", "coverage"])

    def _folds(self, by: str | None, folds: int, rng: np.random.Generator) -> tuple[str, Ints]:
        if self.split is None:
            return assign(self.readings, self.reference, by, folds, rng)
        return as_given(self.readings, self.reference, by, self.split)

    def _of_choices(
        self, by: str | None, folds: int, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Comparisons and classes are scored by the share that is wrong, and by their log loss."""
        if self.hours is not None:
            raise InputError("Comparisons and classes have no time of day. Leave out hours.")
        if self.split is None:
            by = by or ("reading" if self.reference is None else "reference")
        by, fold = self._folds(by, folds, rng)
        scored: dict[str, list[pd.DataFrame]] = {}
        for k in range(int(fold.max()) + 1):
            self.stage(f"Fold {k + 1}, leaving out by {by}")
            test, readings, reference = self._split(fold == k, by == "reference")
            output = Output(readings, reference, infer(readings, reference, self.recipe.settings))
            for method, part in scores.of_choices(output, test).items():
                scored.setdefault(method, []).append(part)
        joined = {name: pd.concat(parts) for name, parts in scored.items()}
        table = pd.DataFrame({name: each.mean() for name, each in joined.items()}).T
        against = "left-out references" if by == "reference" else "left-out readings"
        table["count"] = [len(each) for each in joined.values()]
        return table.assign(by=by, against=against).rename_axis("method"), _by_method(joined)

    def _split(
        self, out: Flags, of_reference: bool
    ) -> tuple[pd.DataFrame, Readings, Readings | None]:
        """The rows that are `out`, and the readings and the reference without them."""
        if of_reference and self.reference is not None:
            rest = None if out.all() else _without(self.reference, out)
            return self.reference.used[out], self.readings, rest
        return self.readings.used[out], _without(self.readings, out), self.reference

    def _fold(
        self,
        out: Flags,
        of_reference: bool,
        most: int,
        earlier: dict[str, Result],
        rng: np.random.Generator,
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Fit without the rows that are `out`, and score each method on `most` of them."""
        test, readings, reference = self._split(out, of_reference)
        results = {
            name: infer(
                readings,
                reference,
                replace(self.recipe.settings, model=model),
                previous=earlier.get(name),
            )
            for name, model in self.models.items()
        }
        if of_reference:  # the crowd's readings are the same each time, so nothing leaks
            earlier |= results

        # Every method predicts at the same points: those of the one that knows of time.
        lead = max(results.values(), key=lambda result: result.space.width)
        if self.hours is not None:
            clock = clock_of(lead)
            test = test[
                within(pd.DatetimeIndex(test["time"]).tz_convert(clock.timezone), self.hours, clock)
            ]
        if len(test):
            known, points, of = _targets(lead, readings, test, of_reference, most)
            value = known.pop("value").to_numpy()
            for name, part in self._methods(
                results, lead, readings, (value, points, of), not of_reference, rng
            ):
                yield name, known.join(part)

    def _methods(
        self,
        results: dict[str, Result],
        lead: Result,
        readings: Readings,
        targets: tuple[Floats, Floats, Ints],
        noisy: bool,
        rng: np.random.Generator,
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        value, points, of = targets
        timed = np.array(lead.space.time + lead.space.time_of_day, int)
        for name, result in results.items():
            at = points if result.space.clock else np.delete(points, timed, axis=1)
            yield name, _scores(result, value, at, of, noisy, rng)
        if INVERSE_DISTANCE in self.baselines:
            guess = scores.inverse_distance(lead.space, readings.used, points)
            yield INVERSE_DISTANCE, scores.scores(value, means(of, guess), None)
        if KRIGING in self.baselines:
            guess, sd = (
                means(of, each) for each in scores.kriging(lead.space, readings.used, points)
            )
            draws = guess[:, None] + sd[:, None] * rng.standard_normal((len(guess), _DRAWS))
            yield KRIGING, scores.scores(value, guess, draws)
        name, plain = scores.plain_answer(lead.space, readings.used, points)
        yield name, scores.scores(value, means(of, plain), None)


def usual_baselines(readings: Readings, recipe: Recipe) -> list[str]:
    """The methods to compare with by default.

    The papers' models pool all times, so a series is compared with methods that do not.
    """
    space = lay_out(InMemory(readings), recipe.settings)
    return [INVERSE_DISTANCE, KRIGING] if space.place and space.time else ["gp", "trust"]


def _without(readings: Readings, out: Flags) -> Readings:
    return replace(readings, used=drop_unused_ids(readings.used[~out]))


def _targets(
    lead: Result, readings: Readings, test: pd.DataFrame, of_reference: bool, most: int
) -> tuple[pd.DataFrame, Floats, Ints]:
    """Left-out rows; the points that they are means over; and which value each point is of."""
    if not of_reference:
        test = test.iloc[spaced(len(test), most)]
        rows = test.filter(["observer", "item", "time", "x", "y", "value"]).reset_index(drop=True)
        rows = rows.rename(columns=dict(zip("xy", readings.roles.place or (), strict=False)))
        return rows, lead.space.points(test, snap=True), np.arange(len(test))
    # A straight scale gives the references' values back exactly.
    data = observe(readings.used, lead.space, Transform())
    pairing = pair(test, data)
    some = spaced(len(pairing.value), max(1, most * len(pairing.value) // len(pairing.of)))
    kept = np.isin(pairing.of, some)
    first = pairing.points[np.unique(pairing.of, return_index=True)[1][some]]
    space = lead.space
    rows = pd.DataFrame({"observer": pairing.names[pairing.monitor[some]]})
    if space.items is not None:
        rows["item"] = (
            pd.Series(space.items).reindex(first[:, space.item[0]].astype(int)).to_numpy()
        )
    if space.clock is not None:
        rows["time"] = space.clock.moments(first[:, space.time[0]])
    if space.places is not None and readings.roles.place:
        rows[list(readings.roles.place)] = np.column_stack(space.places.located(first)).round(7)
    rows["value"] = pairing.value[some]
    return rows, pairing.points[kept], np.searchsorted(some, pairing.of[kept])


def _by_method(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["method"]).droplevel(1)


def _scores(
    result: Result, value: Floats, points: Floats, of: Ints, noisy: bool, rng: np.random.Generator
) -> pd.DataFrame:
    """Score one model. `noisy` is whether the values are readings, with errors of their own."""
    centre = means(of, estimates.at_points(result, points)["mean"])
    if noisy:  # the observers' errors, which are added below, include the unresolved scatter
        # A left-out reading has the error that all share, too.
        posterior = result.posterior.without(ground.SITE, ground.DETAIL)
        result = replace(result, posterior=posterior, doubts=Doubts(result.doubts.bumps))
    draws = pd.DataFrame(estimates.draws(result, points, _DRAWS, rng)).groupby(of).mean().to_numpy()
    if noisy:  # a left-out reading is like that of an observer drawn from the crowd
        observers = result.observers
        share = observers["readings"] / observers["readings"].sum()
        who = rng.choice(len(observers), draws.shape, p=share)
        bias, noise = observers[["bias", "noise_sd"]].fillna(0).to_numpy().T
        draws = draws + bias[who] + noise[who] * rng.standard_normal(draws.shape)
    return scores.scores(value, centre, draws)
