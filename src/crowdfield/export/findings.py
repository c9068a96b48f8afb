"""What a fit found, in plain sentences."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.inference.output import Label
from crowdfield.inference.reasons import KEEP_ONLY
from crowdfield.tables.messages import count as counted
from crowdfield.tables.messages import listing

Summary = Mapping[str, Any]

FAULTS = {
    "biased": "reads steadily too high or too low",
    "scaled": "exaggerates or understates changes",
    "curved": "follows the truth, but not in proportion",
    "inverted": "goes down when the truth goes up",
    "noisy": "scatters far more than the rest",
    "drifting": "has an error that grows with time",
    "shifted": "jumped, or was wrong for a stretch",
    "stuck": "repeats one value",
    "unrelated": "does not follow the truth",
    "conditional": "has an error that follows a condition, such as humidity",
    "colluding": "shares an error with others",
}
VERDICTS = {"ok": "shows no fault that matters", **FAULTS, "unchecked": "has too little to go by"}
_CAUSES = {
    "dead": "dead: it stays at one value",
    "pegged": "stuck at its limit",
    "indoors": "seems to be indoors",
    "sunlit": "seems to be in the sun",
    "clock": "keeps the wrong time",
    "unit": "reports in another unit",
    "misplaced": "seems to be somewhere else",
}

_COVERAGE_SLACK = 0.03  # a miss smaller than this changes nobody's decision
_FEW_CHECKS = 30  # fewer left-out values than this are too few to judge the intervals by


def findings(summary: Summary, observers: pd.DataFrame, noun: str = "observer") -> list[str]:
    """What was read and whom to trust. `noun` is what to call an observer."""
    read = summary["read"]
    aside = read["rows"] - read["used"]
    trusted = read.get("references")
    what, known = ("rating", "gold answer") if noun == "rater" else ("reading", "reference reading")
    sentences = [
        *(_unconfirmed(each, noun) for each in summary.get("unconfirmed", ())),
        f"The estimate of {quantity(summary)} rests on {counted(read['used'], what)} from "
        f"{counted(read['observers'], noun)}"
        + (f"; {aside:,} more could not be used." if aside else ".")
        + (f" Its scale is set by {counted(trusted, known)}." if trusted else ""),
        verdict_finding(observers["verdict"], noun),
    ]
    if len(faulty := worst_faulty(observers)):
        worst = faulty.iloc[0]
        reason = str(worst["reason"]).rstrip(".")
        sentences.append(
            f"Look first at {label(worst.name)} ({in_words(worst['verdict'])}): {reason}."
        )
    if summary.get("agreement"):
        sentences.append(_agreement(summary["agreement"]))
    unseen = f" An error that every {noun} shares would not show in this."
    by_crowd = (summary.get("intervals") or {}).get("count") and not trusted
    return [*sentences, interval_finding(summary) + (unseen if by_crowd else "")]


def quantity(summary: Summary) -> str:
    """The title of the values, with their unit."""
    return str(Label(str(summary.get("title", summary["value"])), summary.get("unit")))


def _unconfirmed(peak: Summary, noun: str) -> str:
    when = f" at {pd.Timestamp(peak['time']):%Y-%m-%d %H:%M}" if peak.get("time") else ""
    x, y = peak["place"]
    return (
        f"Unconfirmed: {noun} {label(peak['observer'])} shows {figure(peak['peak'])}{when}, where "
        f"the others imply {figure(peak['usual'])}. The chance that this is real is about "
        f"{percent(peak['chance'])}. Measure again at {x:.7g}, {y:.7g}; if it is, name the {noun} "
        "in believe= (--believe)."
    )


def _agreement(measures: Summary) -> str:
    sentence = (
        f"Before any correction, Krippendorff's alpha is {measures['alpha']:.2f} and the "
        f"intraclass correlation {measures['icc']:.2f}."
    )
    needs = [
        f"{need['ratings']:,} for \u00b1{need['margin']:g}"
        for need in measures["ratings_for_margin"][:3]
    ]
    if needs:
        sentence += (
            f" For a 95% margin, an item's plain mean needs this many raters: {', '.join(needs)}."
        )
    return sentence


def verdict_finding(verdicts: pd.Series, noun: str) -> str:
    counts = verdicts.astype(str).value_counts()
    faults = counts[counts.index.isin(list(FAULTS))]
    unchecked = int(counts.get("unchecked", 0))
    if unchecked == len(verdicts):
        return f"No {noun} could be checked, as there was too little to compare with."
    if len(faults):
        kinds = ", ".join(f"{count:,} {in_words(kind)}" for kind, count in faults.items())
        share = percent(faults.sum() / len(verdicts))
        sentence = f"A fault was found in {counted(faults.sum(), noun)} ({share}): {kinds}."
    else:
        sentence = f"No fault was found in any {noun}."
    if unchecked:
        sentence += f" {counted(unchecked, noun)} had too little to compare with."
    return sentence


def interval_finding(summary: Summary) -> str:
    """How far the intervals can be trusted."""
    check = summary.get("intervals")
    if not check or not check["count"]:
        return "The intervals could not be checked against left-out data."
    level = check["level"]
    coverage = check["coverage"]
    count = check["count"]
    chance = 2 * math.sqrt(level * (1 - level) / count)  # two binomial standard errors
    if count < _FEW_CHECKS:
        judgement = "which is too few to judge them by"
    elif abs(coverage - level) <= max(chance, _COVERAGE_SLACK):
        independent = check["against"].endswith("references")
        judgement = "which is about right" if independent else "so the crowd agrees with itself"
    elif coverage < level:
        judgement = "so they are too narrow: allow for more error than they show"
    else:
        judgement = "so they are on the cautious side"
    return (
        f"The {percent(level)} intervals held {percent(coverage)} of {count:,} "
        f"{check['against']}, {judgement}."
    )


def is_fault(verdicts: pd.Series) -> pd.Series:
    return verdicts.isin(list(FAULTS))


def worst_faulty(observers: pd.DataFrame) -> pd.DataFrame:
    """The observers that have had a fault and have not been retired, worst first."""
    return worst_first(observers[is_fault(observers["verdict"]) & ~_is_retired(observers)])


def _is_retired(observers: pd.DataFrame) -> pd.Series:
    return observers["status"] == "retired"


def needs_attention(observers: pd.DataFrame) -> pd.Series:
    """Who is faulty or silent now."""
    return observers["status"].isin(["faulty", "silent"])


def trouble(observer: Mapping[Any, Any], noun: str) -> str:
    """What is wrong with an observer, and what to do."""
    verdict = observer["verdict"]
    cause = observer["cause"]
    action = observer["action"]
    words = VERDICTS.get(verdict, str(verdict))
    if observer["status"] == "silent":
        words = "silent"
    elif isinstance(cause, str) and cause:
        words = _CAUSES.get(cause, cause)
    elif noun == "rater" and verdict == "biased":
        words = "harsh" if observer["bias"] < 0 else "generous"
    elif verdict == "biased":
        side = "low" if observer["bias"] < 0 else "high"
        words = f"reads steadily too {side}" if observer["readings"] > 1 else f"read far too {side}"
    elif noun == "rater" and verdict in ("noisy", "unrelated"):
        words = f"careless, and {words}"
    return f"{words.capitalize()}. {action if isinstance(action, str) else ''}".strip()


def worst_first(observers: pd.DataFrame) -> pd.DataFrame:
    """Observers faulty now, then those that were, then unchecked ones, then the rest.

    Each set is in order of rising trust. Among those with the same trust to two places, the one
    with most readings matters most.
    """
    verdict = observers["verdict"]
    faulty = is_fault(verdict) & ~_is_retired(observers)
    now = observers["status"] == "faulty"
    tier = np.select([now, faulty, verdict == "unchecked"], [0, 1, 2], 3)
    trust, readings = (observers[name].to_numpy(float) for name in ("trust", "readings"))
    return observers.iloc[np.lexsort([trust, -readings, trust.round(2), tier])]


def in_words(verdict: object) -> str:
    """A verdict as people should read it. Sharing an error implies no intent."""
    return "sharing an error" if verdict == "colluding" else str(verdict)


def label(identifier: Any) -> str:
    """An id as text; the parts of a compound id are joined by a slash."""
    return " / ".join(map(str, identifier)) if isinstance(identifier, tuple) else str(identifier)


def percent(share: float) -> str:
    """A share in whole percent, which never rounds to none or all."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return "under 1%" if share < 0.01 else "over 99%"
    return f"{share:.0%}"


def figure(number: float, spread: float = 0.0) -> str:
    """A number to three figures, or to more if they are needed to show a smaller spread."""
    if not math.isfinite(number) or number == 0:
        return "0" if number == 0 else "n/a"
    size = min(abs(number), 10 * spread) if spread > 0 else abs(number)
    return f"{number:,.{max(0, 2 - math.floor(math.log10(size)))}f}"


def families(observers: pd.DataFrame) -> list[str]:
    """A sentence on each set of raters who err together, and on each set of copies."""
    named = observers[observers["family"] != ""].groupby("family", sort=False)
    found = [
        f"{listing(members.index)} make the same errors, so "
        f"they count for less than {len(members)} raters."
        for _, members in sorted(named, key=lambda family: -len(family[1]))
    ]
    copies = (
        observers["reason"].str.extract(f"({KEEP_ONLY} .*?)[.](?: [A-Z]|$)", expand=False).dropna()
    )
    return found + [
        f"{listing(members.index)} are copies: they give all but the same answers. {advice}."
        for advice, members in copies.groupby(copies)
    ]
