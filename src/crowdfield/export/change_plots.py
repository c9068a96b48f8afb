"""Charts of a change, and of the truth by the wind."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Circle, Patch, Wedge
from matplotlib.transforms import Affine2D

from crowdfield.arrays import TINY, Floats
from crowdfield.errors import InputError
from crowdfield.export.colours import BLANK, COLOUR_MAPS, INK, LINES
from crowdfield.export.findings import label as id_text
from crowdfield.export.outlines import coast
from crowdfield.export.plots import MOST_NAMED, heading, legend, scale_bar
from crowdfield.figures import figure
from crowdfield.queries.changes.wind import SPEEDS
from crowdfield.queries.geometry import geography
from crowdfield.queries.geometry.geography import usual_gap
from crowdfield.queries.geometry.grids import Grid

_FEW_STEPS = 5  # a class of wind with fewer is drawn pale
_BACKGROUND = 0.25  # the quantile, over places, that stands for what the wind brings to all
_PETAL = (0.07, 0.2)  # the least and the most that the longest reaches, in heights of the map


def draw_change(axes: Axes, table: pd.DataFrame, quantity: str) -> None:
    """Each place's change with its interval, the greatest at the top. Clear ones are coloured."""
    in_percent = table["percent"].notna().all()
    names = (
        ["percent", "percent_lower", "percent_upper"] if in_percent else ["mean", "lower", "upper"]
    )
    ranked = table.sort_values(names[0], kind="stable")
    middle, lower, upper = ranked[names].to_numpy().T
    rank = np.arange(len(ranked))
    colours = np.select([lower > 0, upper < 0], [LINES[1], LINES[0]], LINES[-1])
    axes.hlines(rank, lower, upper, list(colours), linewidth=2 if len(rank) <= MOST_NAMED else 1)
    axes.plot(middle, rank, "o", color=INK, markersize=3.5 if len(rank) <= MOST_NAMED else 1)
    axes.axvline(0, color=INK, linestyle="--", linewidth=1)
    named = rank if len(rank) <= MOST_NAMED else rank[:0]
    axes.set_yticks(named, list(map(id_text, ranked.index[named])), fontsize=7, parse_math=False)
    axes.set_ylim(-1, len(rank))
    attrs = table.attrs
    what = f"{attrs['title']} (%)" if in_percent else quantity
    axes.set_xlabel(f"change in {what}, with {100 * attrs['level']:g}% intervals", parse_math=False)
    allowed = attrs["allowed_for"] and f"allowing for {', '.join(attrs['allowed_for'])}"
    heading(axes, f"{attrs['after']} against {attrs['before']}", allowed or "")


def draw_polar(axes: Axes, table: pd.DataFrame, quantity: str) -> None:
    """The mean in each sector, with the speed growing outwards and calms in the middle."""
    place, cells = _one_place(table)
    cells = cells[cells["speed"] != "variable"]
    half = table.attrs["sector"] / 2
    shapes: list[Patch] = [
        Circle((0, 0), 0.7)
        if speed == "calm"
        else _sector(direction, half, ring := 0.7 + list(SPEEDS).index(speed), ring + 1)
        for direction, speed in zip(cells["direction"], cells["speed"], strict=True)
    ]
    sure = cells["steps"] >= _FEW_STEPS
    sure = sure if sure.any() else ~sure
    drawn = PatchCollection(shapes, cmap=COLOUR_MAPS["mean"], edgecolor="white", linewidth=0.5)
    drawn.set(array=cells["mean"].to_numpy(), alpha=np.where(sure, 1, 0.35))
    drawn.set_clim(cells["mean"][sure].min(), cells["mean"][sure].max())
    axes.add_collection(drawn)
    _compass(
        axes, 0.7 + len(SPEEDS), {0.7 + k: f"{edge:g}" for k, edge in enumerate(SPEEDS.values())}
    )
    bar = axes.figure.colorbar(drawn, ax=axes, location="bottom", shrink=0.7, pad=0.03)
    bar.set_label(quantity, parse_math=False)
    detail = (
        f"by where the wind comes from, and its speed in m/s; pale with under {_FEW_STEPS} steps"
    )
    heading(axes, f"The mean: {place}", detail)


def draw_rose(axes: Axes, table: pd.DataFrame, quantity: str) -> None:
    """Each direction's share of the total, stacked by speed."""
    place, cells = _one_place(table)
    if cells["share"].isna().any():
        raise InputError("Values below zero have no shares of a total. Choose kind='polar'.")
    shades = dict(zip(SPEEDS, colormaps["YlGnBu"](np.linspace(0.25, 1, len(SPEEDS))), strict=True))
    blown = cells.dropna(subset="direction")
    outer = 100 * blown.groupby("direction")["share"].cumsum()
    for row, end in zip(blown.to_dict("records"), outer, strict=True):
        petal = _sector(
            row["direction"], 0.45 * table.attrs["sector"], end - 100 * row["share"], end
        )
        axes.add_patch(petal).set(facecolor=shades[row["speed"]])
    ring = geography.round_length(max(outer, default=1) / 2.5)
    rings = ring * np.arange(1, max(outer, default=1) / ring + 1)
    _compass(axes, rings[-1], {each: f"{each:g}%" for each in rings})
    legend(axes, [(Patch(color=shade), f"{speed} m/s") for speed, shade in shades.items()], 0)
    still = 1 - blown["share"].sum()
    detail = f"by where the wind comes from; {still:.0%} came in calm or variable winds"
    heading(axes, f"Shares of the total of {quantity}: {place}", detail)


def draw_bearings(
    axes: Axes,
    means: pd.DataFrame,
    places: Floats,
    grid: Grid,
    sector: float,
    quantity: str,
) -> None:
    """A rose at each place, whose petals point at where its excess comes from.

    The excess is over the cleaner places under the same wind, and over the place's own usual one.
    """
    in_ratios = bool(means.min(axis=None) > 0)  # or foul air everywhere would stretch every gap
    means = pd.DataFrame(np.log(means)) if in_ratios else means
    excess = means - means.quantile(_BACKGROUND) if len(means) > 1 else means
    excess = excess.sub(excess.median(axis=1), axis=0).clip(lower=0)
    west, south, east, north = grid.bounds
    aspect = geography.aspect(grid.crs, grid.middle[1])
    even = places / np.array([aspect, 1.0])
    gap = usual_gap(even)
    side = max(north - south, (east - west) / aspect)
    reach = float(side * np.clip(2 * gap / side, *_PETAL))
    longest = excess.max(axis=None) + TINY
    for at, own in zip(places, excess.to_numpy() / longest, strict=True):
        where = Affine2D().scale(reach * aspect, reach).translate(*at) + axes.transData
        for direction, length in zip(excess.columns[own > 0], own[own > 0], strict=True):
            petal = _sector(direction, 0.45 * sector, 0, length)
            petal.set(transform=where, facecolor=LINES[1], alpha=0.6, linewidth=0)
            axes.add_artist(petal)
    axes.plot(*coast(grid).T, color=INK, linewidth=0.6)
    axes.plot(*places.T, ".", color=INK, markersize=4)
    axes.set_xlim(west - reach * aspect, east + reach * aspect)
    axes.set_ylim(south - reach, north + reach)
    axes.set(aspect=aspect, facecolor=BLANK)
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.locator_params(nbins=5)
    axes.tick_params(labelsize=8)
    axes.add_artist(scale_bar(axes, grid))
    most = f"{np.expm1(longest):.0%}" if in_ratios else figure(longest)
    detail = f"Petals point into winds that bring more than elsewhere, by up to {most}."
    heading(axes, f"Where {quantity} comes from", detail)


def _one_place(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    names = table.index.droplevel(["direction", "speed"]).unique()
    if len(names) > 1:
        raise InputError(
            f"This chart is of one place, not {len(names):,}. Choose one, or kind='map'."
        )
    return id_text(names[0]), table.reset_index(["direction", "speed"]).reset_index(drop=True)


def _sector(bearing: float, half: float, inner: float, outer: float) -> Wedge:
    """Bearings run clockwise from north, and Matplotlib's angles the other way from east."""
    return Wedge((0, 0), outer, 90 - bearing - half, 90 - bearing + half, width=outer - inner)


def _compass(axes: Axes, radius: float, rings: dict[float, str]) -> None:
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
    for ring, words in rings.items():
        axes.add_patch(Circle((0, 0), ring, fill=False, color=LINES[-1], linewidth=0.4))
        axes.text(0.707 * ring, -0.707 * ring, words, ha="center", va="center", size=7, bbox=box)
    for name, (x, y) in zip("NESW", [(0, 1), (1, 0), (0, -1), (-1, 0)], strict=True):
        axes.text(1.08 * radius * x, 1.08 * radius * y, name, ha="center", va="center", color=INK)
    axes.set(xlim=(-1.15 * radius, 1.15 * radius), ylim=(-1.15 * radius, 1.15 * radius), aspect=1)
    axes.set_axis_off()
