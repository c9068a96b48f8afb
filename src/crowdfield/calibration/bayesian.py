"""Bayesian linear regression (Bishop 2006, sections 3.3 and 3.5), for monitors and for gold."""

from typing import NamedTuple

import numpy as np

from crowdfield.arrays import Floats


class Weights(NamedTuple):
    """The posterior of p weights. Any leading axes are separate regressions."""

    mean: Floats  # (..., p)
    root: Floats  # (..., p, p): R, where R R' is their covariance
    log_evidence: Floats  # less the log density of the data under weights of zero


def regress(gram: Floats, information: Floats, prior_root: Floats) -> Weights:
    """From X' C^-1 X and X' C^-1 y, for the noise covariance C and the prior covariance L L'.

    R R' = L (I + L' X' C^-1 X L)^-1 L', which needs no inverse of the prior.
    """
    eigenvalues, vectors = np.linalg.eigh(prior_root.mT @ gram @ prior_root)
    growth = 1 + np.maximum(eigenvalues, 0)
    root = prior_root @ vectors / np.sqrt(growth)[..., None, :]
    scores = information[..., None, :] @ root
    log_evidence = np.sum(scores[..., 0, :] ** 2 - np.log(growth), axis=-1) / 2
    return Weights((scores @ root.mT)[..., 0, :], root, log_evidence)
