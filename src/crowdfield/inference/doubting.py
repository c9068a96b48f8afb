"""A result's doubts: surprises that may be real, strange references, and a shared error."""

import numpy as np
import pandas as pd

from crowdfield.arrays import TINY, Z95, Floats, means, number, sums
from crowdfield.calibration.by_references import ByReferences
from crowdfield.calibration.scales import Calibration
from crowdfield.gp.parts.doubts import Bumps, Doubts
from crowdfield.gp.space import Space
from crowdfield.observers.crowd.local.own_places import OWN_PLACE
from crowdfield.observers.interface import CrowdFit, Observations
from crowdfield.observers.tolerance import Tolerance

UNCONFIRMED = ["observer", "time", "x", "y", "peak", "usual", "chance", "readings"]
_TAIL = 3.0  # a power. Left-out stations of real networks have errors with tails about this heavy.
_NEGLIGIBLE = 0.002  # a chance, of a surprise or of its being a fault after all
_WORTH_CHECKING = 0.01  # likewise
_OWN_ERROR = 3.0  # stated sds, by which a reference may miss the interval and not be strange
_PLACE = ["place 0", "place 1", "place 2"]  # the columns of a bump's centre, as far as it has them


def doubts_of(
    data: Observations, fit: CrowdFit, calibration: Calibration, shared: Tolerance, heavy: bool
) -> tuple[Doubts, pd.DataFrame | None]:
    """What the posterior leaves out: the shared error, heavy tails and unconfirmed peaks.

    Also gives `Result.unconfirmed`. `heavy` is whether the model allows for heavy tails.
    """
    space = data.space
    parts = []
    unconfirmed = None
    if fit.surprises is not None:
        surprises = _surprises(fit.surprises, data, calibration)
        unconfirmed = _unconfirmed(surprises)
        parts.append(_other_answers(surprises, space))
    if isinstance(calibration, ByReferences) and not space.item:
        parts.append(_strange_references(calibration, data))
    tail = _TAIL if heavy and space.place else np.inf
    return Doubts(_bumps(parts, space), shared.amount, shared.share, tail), unconfirmed


def _surprises(found: pd.DataFrame, data: Observations, calibration: Calibration) -> pd.DataFrame:
    """The fit's surprises, with each one's `usual` value and `height` in the user's units."""
    points = found.filter(like="point ").to_numpy()
    level = found["level"].to_numpy()
    usual, seen = (
        data.transform.unbounded(calibration.corrected(each, points))
        for each in (level, level + found["error"].to_numpy())
    )
    assert data.space.places is not None
    x, y = np.round(data.space.places.located(points), 7)
    found = found.assign(x=x, y=y, usual=usual, height=seen - usual)
    return found.join(_extent(points, data.space, found["lasts"].to_numpy()).set_axis(found.index))


def _extent(points: Floats, space: Space, lasts: np.ndarray | bool) -> pd.DataFrame:
    """The centre and the span of a bump at each site."""
    table = pd.DataFrame(points[:, space.place], columns=_PLACE[: len(space.place)])
    time = points[:, space.time].sum(axis=1)
    # A site's time is the middle of the readings that were snapped to it, or else their stamp.
    start = np.floor(time) if space.clock and space.clock.snaps else time - 0.5
    table["since"] = np.where(lasts, -np.inf, start)
    table["until"] = np.where(lasts, np.inf, start + 1)
    return table


def _other_answers(surprises: pd.DataFrame, space: Space) -> pd.DataFrame:
    """A bump for the less likely explanation of each surprise.

    The posterior holds the likelier answer. Where that is a peak, the bump takes it away.
    """
    held = surprises["chance"] > 0.5
    other = surprises.assign(
        height=surprises["height"].mask(held, -surprises["height"]),
        chance=surprises["chance"].mask(held, 1 - surprises["chance"]),
        event=2 * surprises["event"] + held,
    )
    if space.time:  # what a moving observer saw is held only at the steps of its passes
        passes = other[held & other["lasts"]]
        other = pd.concat([other[~(held & other["lasts"])], _at_own_steps(passes, space)])
    other = other[other["chance"] > _NEGLIGIBLE].reset_index(drop=True)
    # Where the witnesses of an event overlap, their bumps share the height that they saw.
    mine = other.reset_index().merge(other, on=["event", "since"], suffixes=("", " of other"))
    places = _PLACE[: len(space.place)]
    gaps = mine[places].to_numpy() - mine[[f"{name} of other" for name in places]].to_numpy()
    q = np.exp(-np.sum(gaps**2, axis=1) / (2 * mine["width of other"].to_numpy() ** 2))
    return other.assign(height=other["height"] / sums(mine["index"].to_numpy(), q, len(other)))


def _at_own_steps(surprises: pd.DataFrame, space: Space) -> pd.DataFrame:
    whole = surprises["whole"].to_numpy(bool)
    extent = _extent(surprises.filter(like="point ").to_numpy(), space, whole)
    return surprises.assign(since=extent["since"].to_numpy(), until=extent["until"].to_numpy())


def _unconfirmed(surprises: pd.DataFrame) -> pd.DataFrame | None:
    events = surprises.groupby("event")
    peaks = surprises.loc[surprises["height"].abs().groupby(surprises["event"]).idxmax()]
    peaks = peaks.assign(
        peak=peaks["usual"] + peaks["height"], readings=events.size()[peaks["event"]].to_numpy()
    )
    peaks = peaks[peaks["chance"].between(_WORTH_CHECKING, 1 - _WORTH_CHECKING)]
    peaks = peaks.iloc[np.argsort(-(peaks["chance"] * peaks["height"].abs()), kind="stable")]
    table = peaks.drop_duplicates("row").set_index("row").rename_axis(None)
    return table[UNCONFIRMED] if len(table) else None


def _strange_references(calibration: ByReferences, data: Observations) -> pd.DataFrame:
    """A sure bump for each reference that lies outside the interval at its own place and time."""
    pairing = calibration.pairing
    space = data.space
    of = pairing.of
    scale = calibration.transform
    mean, variance = calibration.posterior.predict(pairing.points)
    sd = np.sqrt(variance / np.sqrt(np.bincount(of))[of])
    lower, upper = (means(of, scale.back(mean + z * sd)) for z in (-Z95, Z95))
    spans = dict.fromkeys(_PLACE[: len(space.place)], "first") | {"since": "min", "until": "max"}
    table = _extent(pairing.points, space, not space.time).groupby(of).agg(spans)
    # Monitors that stand together are pooled by their precisions.
    spot, first = number(*table.to_numpy().T)
    learned = calibration.noise[pairing.monitor] * scale.slope(scale.forward(pairing.value))
    precision = 1 / (np.where(np.isnan(pairing.sd), learned, pairing.sd) ** 2 + TINY)
    value = means(spot, pairing.value, precision)
    own = _OWN_ERROR * means(spot, np.nan_to_num(pairing.sd), precision)
    strange = np.flatnonzero((value + own < lower[first]) | (value - own > upper[first]))
    height = value - means(of, scale.moments(mean, np.sqrt(variance))[0])[first]
    width = OWN_PLACE * ((space.places and space.places.spacing) or 1.0)
    table = table.iloc[first[strange]]
    return table.assign(height=height[strange], width=width, chance=1.0, event=-1 - strange)


def _bumps(parts: list[pd.DataFrame], space: Space) -> Bumps | None:
    if not any(map(len, parts)):
        return None
    table = pd.concat([part for part in parts if len(part)])
    event = pd.factorize(table["event"])[0]
    width, since, until, height, chance = (
        table[["width", "since", "until", "height", "chance"]].to_numpy(float).T
    )
    centres = table[_PLACE[: len(space.place)]].to_numpy(float)
    return Bumps(
        space.place, space.time, centres, width, since, until, height, event, means(event, chance)
    )
