"""True maps and ratings from many observers of unknown quality."""

from crowdfield.api.fitting import fit

__all__ = ["fit"]
