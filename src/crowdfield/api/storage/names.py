"""The only classes that a saved file may name. A name is for ever, wherever its class moves."""

from importlib import import_module
from typing import Any

CLASSES = {
    "Output": "api.output:Output",
    "Recipe": "api.output:Recipe",
    "Readings": "tables.readings:Readings",
    "Roles": "tables.readings:Roles",
    "Result": "inference.result:Result",
    "Settings": "inference.result:Settings",
    "Space": "field.space:Space",
    "Places": "field.space:Places",
    "Clock": "field.clock:Clock",
    "Transform": "field.transforms:Transform",
    "Kernel": "field.kernels:Kernel",
    "Kernel.Term": "field.kernels:Term",
    "Kernel.Factor": "field.kernels:Factor",
    "Surface.Exact": "solvers.exact:ExactSurface",
    "Surface.Vecchia": "solvers.vecchia:VecchiaSurface",
    "Surface.Independent": "solvers.independent:IndependentSurface",
    "Surface.Layers": "solvers.network:Layers",
    "Surface.Grainy": "solvers.widening:Grainy",
    "Surface.Widened": "solvers.widening:Widened",
    "Surface.Lively": "observers.crowd.amplitude:Lively",
    "Surface.Eventful": "observers.crowd.events:Eventful",
    "Events": "observers.crowd.events:Events",
    "Surface.Rescaled": "inference.rescaling:Rescaled",
    "Responses.Rescaled": "inference.rescaling:RescaledResponses",
    "Surface.Calibrated": "inference.calibration:Calibrated",
    "Surface.Stitched": "api.cluster.stitched:Stitched",
    "Tiling": "inference.tiling:Tiling",
    "Calibration.Conditions": "inference.calibration:Conditions",
    "Calibration.Correction": "inference.correction:Correction",
    "Responses.Lines": "observers.standing:Lines",
    "Responses.Crowd": "observers.crowd.findings:Curves",
    "Responses.NLOB": "observers.nlob:Curves",
    "Responses.Bends": "observers.bends:Bends",
    "Responses.Habit": "observers.habits:Habit",
    "Fault.Condition": "observers.faults.condition:Condition",
    "Fault.Curve": "observers.faults.curve:Curve",
    "Fault.Drift": "observers.faults.drift:Drift",
    "Fault.Gain": "observers.faults.gain:Gain",
    "Fault.Shift": "observers.faults.shift:Shift",
    "Memory.Crowd": "observers.crowd.memory:Memory",
    "Memory.Opinion": "observers.crowd.state:Opinion",
    "Memory.Population": "observers.crowd.state:Population",
    "Model.Crowd": "observers.crowd:Crowd",
    "Model.GP": "observers.gp:GP",
    "Model.HGP": "observers.gp:HGP",
    "Model.Trust": "observers.trust:Trust",
    "Model.LOB": "observers.lob:LOB",
    "Model.NLOB": "observers.nlob:NLOB",
    "Prior.General": "observers.priors:General",
    "Prior.Laplace": "observers.priors:Laplace",
    "Prior.Pooled": "observers.priors:Pooled",
    "Prior.Proximity": "observers.priors:Proximity",
}
_NAMES = {f"crowdfield.{home}": name for name, home in CLASSES.items()}


def name_of(kind: type) -> str | None:
    return _NAMES.get(f"{kind.__module__}:{kind.__qualname__}")


def class_named(name: str) -> Any:
    """Imported only now, so that opening a small fit does not load the compiled solver."""
    module, attribute = CLASSES[name].split(":")
    return getattr(import_module(f"crowdfield.{module}"), attribute)
