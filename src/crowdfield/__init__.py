"""True maps and ratings from many observers of unknown quality."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crowdfield.errors import InputError

if TYPE_CHECKING:
    from crowdfield import kernels, models
    from crowdfield.api.downloads import fetch, refresh
    from crowdfield.api.evaluate import evaluate
    from crowdfield.api.fit import fit
    from crowdfield.api.fitted import Fit, load
    from crowdfield.api.folder import Folder
    from crowdfield.api.preview import preview
    from crowdfield.api.regressor import CrowdRegressor as CrowdRegressor
    from crowdfield.tables import read

__version__ = "1.0.0"
# CrowdRegressor is left out, so that `import *` works without scikit-learn.
__all__ = [
    "Fit",
    "Folder",
    "InputError",
    "evaluate",
    "fetch",
    "fit",
    "kernels",
    "load",
    "models",
    "preview",
    "read",
    "refresh",
]

# Names are imported on first use, so that the command line's help needs no pandas.
_HOMES = {
    "CrowdRegressor": "api.regressor",
    "Fit": "api.fitted",
    "Folder": "api.folder",
    "evaluate": "api.evaluate",
    "fetch": "api.downloads",
    "fit": "api.fit",
    "load": "api.fitted",
    "preview": "api.preview",
    "read": "tables",
    "refresh": "api.downloads",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_HOMES})
