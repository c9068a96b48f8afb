"""The four UCI data sets of Xiao et al., as UCI publishes them or as CSV files with a header."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from crowdfield.errors import InputError

_MOSTLY_THERE = 0.9  # a column with fewer values is dropped, and then each row with a gap
_LEAST_ROWS = 30


@dataclass(frozen=True)
class Source:
    files: tuple[str, ...]
    labels: int = 0  # leading columns that predict nothing


SOURCES = {
    "AUTO": Source(("auto_mpg.csv", "auto-mpg.data")),
    "COMMUNITY": Source(("communities.csv", "communities.data"), labels=5),
    "CONCRETE": Source(("concrete.csv", "Concrete_Data.xls")),
    "WINE": Source(("wine_white.csv", "winequality-white.csv")),
}


def load(folder: Path) -> dict[str, pd.DataFrame]:
    """The data sets that lie in `folder` or one level down. The last column is the truth."""
    tables = {}
    for name, source in SOURCES.items():
        paths = [p for file in source.files for at in ("", "*/") for p in folder.glob(at + file)]
        if paths:
            tables[name] = _numbers(min(paths), source)
    if not tables:
        wanted = "; ".join(" or ".join(source.files) for source in SOURCES.values())
        raise InputError(f"There are no UCI files in {folder}. Put these there: {wanted}.")
    return tables


def _numbers(path: Path, source: Source) -> pd.DataFrame:
    try:
        table = _read(path).iloc[:, source.labels :].apply(pd.to_numeric, errors="coerce")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Download it again.") from error
    table = table.loc[:, table.notna().mean() > _MOSTLY_THERE].dropna()
    if len(table) < _LEAST_ROWS or table.shape[1] < 2:
        raise InputError(
            f"{path} has {len(table)} whole rows in {table.shape[1]} columns of numbers, which is "
            "too few to be the UCI file. Download it again."
        )
    return table.set_axis([f"column {k}" for k in range(table.shape[1])], axis=1).astype(float)


def _read(path: Path) -> pd.DataFrame:
    if path.suffix == ".xls":
        return pd.read_excel(path, engine="calamine")
    if path.name == "auto-mpg.data":  # its truth comes first
        return pd.read_csv(path, sep=r"\s+", header=None).iloc[:, ::-1]
    separator = ";" if path.name.startswith("winequality") else ","
    return pd.read_csv(path, sep=separator, header=None if path.suffix == ".data" else 0)
