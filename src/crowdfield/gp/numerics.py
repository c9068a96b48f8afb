"""The numbers that a saved fit needs and does not hold. They belong to the saved format.

None is a choice of the model's. They say how precisely a fit's equations are evaluated, so
changing one moves the answers of every file that was ever saved.
"""

import numpy as np

from crowdfield.arrays import Floats

EARTH_RADIUS_KM = 6371.0088  # the mean radius

# Kernels and processes
FAR = 60.0  # exp(-FAR) is nothing, and the subnormal numbers beyond it are slow
BETWEEN_IDS = 1e-5  # the distance between successive ids, in lengths
LEAST_VARIANCE = 1e-14  # rounding can take a variance below zero
KNOWN_VARIANCE = 1e-12  # of a value that is known exactly
LEAF = 16  # points in a leaf of the k-d tree, at most; it decides the sparser subsets of sites

# Tables of stations by steps
SLIGHT_NOISE = 0.25  # of a left-out reading's variance; less further noise than this is ignored
SLIGHT_SHARE = 0.01  # of the modes' errors, that stays in the rest to give it a shape at a station
NO_SHARE = 1e-9  # of a step in the estimate between two

# Means and draws over many points, for which an exact process consults only the nearest sites
MOST_DRAWN_DENSELY = 3000  # points; the joint distribution of more is approximated
MOST_CHEAP = 200  # sites; beyond this, local solves are cheaper
LOCAL_REACH = (48, 6, 3, 3)  # this and the next three are as in `VecchiaProcess`
LOCAL_GAP = 1 / 6
LOCAL_JOINT_NEIGHBOURS = 20
LOCAL_MOST_NOISE = 1e6
ROUGH_REACH = (16, 3)  # about five times quicker
FORGOTTEN = 1e-3  # a correlation with the sites, below which they say nothing

# The way back to the user's units
# Equally spaced standard scores integrate a clipped curve better than Gauss-Hermite nodes do.
NODES = np.linspace(-6, 6, 97)
MASS = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()
LEAST_SD_SHARE = 1e-3  # of an sd, that is left at a limit, since a limit is not certainty
LEAST_ROOT = 0.1  # working units; with no floor, the square root's slope is taken there at least
LARGEST_LOG = 300.0  # so that a slope's square does not overflow
LEAST_SLOPE = 1e-9  # of an ordinal scale's range, so that its curve can be inverted
SLOPE_STEP = 0.25  # on either side; a precise rater's curve is a staircase at finer steps
BISECTIONS = 30
BUMP_REACH = 4.0  # widths, beyond which a bump is nothing
FARTHEST_SCORE = 9.0  # of a Gaussian, for the chance of exceeding a limit
REPORT_NODES = 5  # of the Gauss-Hermite rule that averages an observer's report over the truth


def untied(queries: Floats) -> Floats:
    """Points nudged so that rounding does not choose between neighbours that are equally near."""
    return queries - 1e-6 * np.sqrt(np.arange(2, 2 + queries.shape[1]))
