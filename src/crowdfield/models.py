"""Observer models that carry their own settings, and priors for `LOB` and `NLOB`."""

from crowdfield.observers.crowd import Crowd
from crowdfield.observers.gp import GP, HGP
from crowdfield.observers.lob import LOB
from crowdfield.observers.nlob import NLOB
from crowdfield.observers.priors import General, Laplace, Pooled, Proximity
from crowdfield.observers.trust import Trust

__all__ = [
    "GP",
    "HGP",
    "LOB",
    "NLOB",
    "Crowd",
    "General",
    "Laplace",
    "Pooled",
    "Proximity",
    "Trust",
]
