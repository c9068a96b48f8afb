"""The priors of the crowd model, each with its meaning and source.

A "worth" is the number of observations that a prior counts for. The slabs of each kind of fault
are in its class, in `observers/faults`, and the papers' models have priors of their own.
"""

import numpy as np

# The field's kernel. Pilot estimates give the medians, in `gp/candidates.py`. By judgement.
KERNEL_LOG_SD = 4.0  # of each log parameter; it decides only where the data cannot
RELEVANCE_SD = 1.0  # of a factor's log lengths about their mean
VARIANCE_FIRMNESS = 0.5  # nats for each factor e far from the median, as one site would give
LENGTH_FIRMNESS = 1.5  # as three would
# The rough share of the variance in each of a network's layers. The rest is smooth. Tried on
# the real and simulated networks of docs/benchmarks.md.
ROUGH_SHARES = {"level": 0.5, "pattern": 0.6, "anomaly": 0.15}
TERM_PENALTY = 3.0  # nats, for each term and for each factor with a length for each column
LENGTH_PENALTY = 1.2  # nats, for each of a factor's lengths after its first
WORTH_OF_A_PLACE = 30.0  # readings; places differ from each other, however long their records
ANOMALY_STEPS = 3.0  # for which an anomaly lasts

# Observers. The crowd's own shares and spreads soon outweigh these. By judgement.
FAULTY_SHARE = 0.15  # of observers
FAULTY_SHARE_WORTH = 6  # observers: the count of the Dirichlet prior about the shares of faults
BIAS_SIZES = np.array([-27.0, -9, -3.5, 3.5, 9, 27])  # in sds of a sound error
BIAS_SIZE_SD = 0.45  # as a share of the size, so that neighbouring sizes overlap
GROSS_BIAS_SD = 4.0  # in sds of the data
NOISE_SIZES = np.array([9.0, 81, 729, 20_000])  # in variances of a sound error
NOISE_SIZE_SD = 1.1  # of the log, so that neighbouring sizes overlap
SOUND_SPREAD = 0.15  # of sound observers' coefficients, in sds of the noise; log-normal
SOUND_SPREAD_LOG_SD = 1.5
NOISE_SPREAD = 0.4  # the sd of the log of sound observers' noise variances
SHARED_EFFECT_SD = 0.3  # for one sd of a condition
UNSEEN_GAIN_SD = 0.15  # where the readings cannot show a gain

# The sd of the log of sound observers' errors, as in well-kept networks of thermometers and of PM10
# monitors.
ERROR_SPREAD = 0.35
ERROR_SPREAD_WORTH = 4  # observers

# Single readings. By judgement.
EXTREMES = np.array([8.0, 60.0])  # factors on the variance, for the field's own extremes
SPIKES = np.array([7.0, 59.0, 2e3, 1e6])  # variances that a spike adds to a standard score
READING_SHARES = np.array(
    [0.975, 5e-4, 1e-4, 0.015, 0.006, 0.003, 0.001]
)  # ordinary, extremes, spikes
READING_SHARES_WORTH = 30  # readings
STUCK_RATE = 2e-9  # of an observer that has not stuck yet; low, as repeats are not independent

# Surprises. Set so that the stated chances came true on simulated peaks and faults.
FAULTS_SEEN = 0.15  # within a factor of two in size, as if so many had been seen already
PEAKS_SEEN = 0.06  # likewise
USUAL_PEAK = 400.0  # a standard score. Higher peaks are rare, and higher faults are not.
USUAL_LONE_PEAK = 30.0  # the same, for a peak so narrow that nobody else sees it
RAGGED = (0.2, 0.7)  # the chance that a neighbour within reach misses a round peak, and a plume
HEIGHT_SD = 0.5  # of a neighbour's height over the reading's, as Student's t
EVENNESS = 0.3  # the shape of the gamma factors: faults keep to a few observers and steps

# The correction by references, on the working scale and for a gain of one. By judgement, and
# tried on the real networks of docs/benchmarks.md.
OFFSET_SD = 100.0
GAIN_SD = 0.2
BEND_SD = 0.12
CONDITION_SD = 0.04  # for one sd of the condition
BEYOND_SD = 0.15  # for each sd outside the range that the references saw
COMPONENT_SD = 0.2  # of the share of one of the crowd's components that is not real
SWING_SD = 0.05  # of the share of a swing that is not real
UNRELATED_SWING_SD = 0.5  # added where the level and the references do not move together
DISCREPANCY_SHARE = 0.15  # of the gaps' variance, for each term of the discrepancy
MONITOR_NOISE_SHARE = 0.05  # of the gaps' variance, for a monitor's noise
NEAR_LENGTH = 0.05  # of a site's own error, in the places' spread
REGIONAL_LENGTH = 1.0  # of a regional error, likewise
PASSING_LENGTH = 1.5  # of a passing error, in the references' intervals
DISCREPANCY_LOG_SD = 1.2  # of each of those variances and lengths
LOUDNESS_SD = 0.25  # of each coefficient in the log of the size of what passes

# The log odds against each departure from a monitor's stamps as they stand. By judgement.
AGAINST_SHORTER = 0.5
AGAINST_END_STAMP = 5.0
AGAINST_WRONG_CLOCK = 9.0

# Gold. Each sd has its chance, most of which is on the crowd being nearly right. By judgement.
GOLD_LINE_SDS = {
    0.03: 0.6,
    0.15: 0.2,
    0.6: 0.15,
    4.0: 0.04,
    100.0: 0.01,
}  # of the offset and the slope
GOLD_BEND_SDS = {1e-3: 0.8, 0.03: 0.1, 0.12: 0.1}  # in sds of the truth
GOLD_SCATTER = 0.25  # about the curve, in sds of the truth; log-normal
GOLD_SCATTER_LOG_SD = 1.5
GOLD_WEIGHT_SD = 0.5  # of the log of the factor on a rater's weight, as Student's t
GOLD_WEIGHT_DEGREES = 3  # of freedom, so that enough gold can overrule any agreement

# Raters. The shared error suited eleven public sets with gold, and four public sets of comparisons
# were ranked best with about this spread of care. The rest are by judgement.
PRECISE_AGREE = 0.2  # the prior chance that raters' offsets are in proportion to their noise
REPEATS_WORTH = 20.0  # by which a rater's correlation is drawn to that of all raters
SHARED_BY_RATERS = 0.7  # the sd of their shared error, over their sd within an item
CARE_SD = 0.4  # of a judge's care in comparisons, about one
SIDE_SD = 0.5  # of a judge's lead for one side, about what all share
SCORE_VARIANCE_WORTH = 2.0  # items of variance one, in the prior on the scores' variance
CONFUSION_WORTHS = (2.0, 5.0, 40.0)  # answers; the one that best predicts left-out ones is taken
ERROR_RATE_WORTH = 2.0  # by which a rater's rate of errors is drawn to the crowd's
