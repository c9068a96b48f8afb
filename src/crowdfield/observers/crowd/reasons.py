"""A sentence for each observer, with figures in the user's units."""

import numpy as np

from crowdfield.figures import figure
from crowdfield.observers.crowd.case import Case
from crowdfield.observers.crowd.state import (
    spans,
)


def reasons(case: Case, verdict: np.ndarray) -> list[str]:
    account, opinion, transform = case.account, case.opinion, case.transform
    typical = account.truth / account.rows
    unit, own = transform.slope(typical), case.own
    truth, bias, gain = case.felt
    noise, usual = unit * np.sqrt(opinion.noise), unit * np.sqrt(case.typical_noise)
    gain, team_size = gain.round(2) + 0.0, np.bincount(opinion.team)
    chorus = opinion.chorus

    def reason(j: int) -> str:
        rows = int(account.rows[j])
        off = f"{figure(abs(bias[j]))} too {'high' if bias[j] > 0 else 'low'}"
        readings = f"{rows:,} reading{'s' * (rows != 1)}"
        match verdict[j]:
            case "ok":
                own_error = f"off by {bias[j]:+.2g}, with noise of {noise[j]:.2g}"
                return f"Agrees with the others over {readings}: {own_error}."
            case "unchecked":
                return f"Too few others overlap with its {readings} to check it."
            case "biased":
                return f"Reads {off} where the others imply {figure(truth[j])}, over {readings}."
            case "scaled":
                return f"Its readings change {gain[j]:.2f} times as much as the truth does."
            case "noisy":
                wild = f", and {int(account.wild[j]):,} are wild" if account.wild[j] else ""
                against = f"against {figure(usual[j])} for a sound observer"
                return f"Its readings scatter by {figure(noise[j])}, {against}{wild}."
            case "stuck":
                share = f"{int(account.stuck[j]):,} of {readings}"
                return f"Repeats one value while the truth changes, in {share}."
            case "unrelated":
                slope = f"its gain is {gain[j]:.2f} over {readings}"
                return f"Does not follow the truth: {slope}. It is left out."
            case "inverted":
                return f"Falls when the truth rises: its gain is {gain[j]:.2f}. It is turned round."
            case "colluding":
                what = "errors move together" if chorus[j] > 1 else f"readings are all about {off}"
                ring = team_size[opinion.team[j]]
                return f"One of {ring} observers whose {what}. They count as one."
        kinds = [
            (f, s)
            for f, s in zip(case.faults, spans(case.faults), strict=True)
            if f.verdict == verdict[j]
        ]
        fault, span = max(kinds, key=lambda kind: np.abs(own[j, kind[1]]).max())
        return fault.reason(own[j, span], unit[j])

    return [reason(j) for j in range(len(verdict))]
