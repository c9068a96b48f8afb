// Views of the whole crowd: observers, their faults and their curves.
"use strict";

const MOST_CURVES = 60;

function showObservers(report) {
  const { observers, noun } = report;
  showTable("observer-table", [
    { title: capitalised(noun), values: observers.name, kind: "name" },
    { title: "Verdict", values: observers.verdict, kind: "verdict-cell", show: (verdict) => verdictBadge(report, verdict) },
    { title: "Now", values: observers.status, kind: "text" },
    { title: "Group", values: observers.group, kind: "text" },
    { title: "Family", values: observers.family?.map((name) => name || null), kind: "text" },
    { title: "Trust", values: observers.trust, show: share },
    { title: "Usefulness", values: observers.usefulness, show: share },
    { title: "t", values: observers.t },
    { title: "Bias", values: observers.bias, show: columnFormat(observers.noise_sd) },
    { title: "Gain", values: observers.gain, show: share },
    { title: "Noise", values: report.kind === "pairs" ? null : observers.noise_sd },
    { title: "Readings", values: observers.readings, show: whole },
    { title: "Why", values: observers.reason, kind: "reason" },
  ], `${noun}s`, { owners: indices(observers.name) });
  showVisits(report);

  const traces = () => verdictTraces(report, observers.bias, observers.noise_sd);
  const telling = report.kind === "values" && observers.bias && observers.noise_sd && traces().length && observers.name.length > 1;
  byId("crowd-chart").parentElement.hidden = !telling;
  if (!telling) return;
  const [left, right, top] = noun === "rater" ? ["harsh", "generous", "scattered"] : ["reads low", "reads high", "erratic"];
  const reach = 1.15 * Math.max(...extent(observers.bias).map(Math.abs)) || 1;
  keepDrawn(() => draw("crowd-chart", traces(), {
    xaxis: axis(`← ${left} · bias · ${right} →`, { zeroline: true, zerolinecolor: GREY, range: [-reach, reach] }),
    yaxis: axis(`noise (sd) · ${top} →`, { range: [0, 1.2 * extent(observers.noise_sd)[1]] }),
  }));
  chooseOnClick("crowd-chart");
}

// Those that need someone's attention now, with where to go and what to do.
function showVisits({ observers, map, noun }) {
  const owners = indices(observers.name).filter((i) => observers.trouble[i]);
  byId("visits").hidden = !owners.length;
  if (!owners.length) return;
  const of = (column) => owners.map((i) => column[i]);
  const place = (i) => map && (map.places.x[i] == null ? "beyond the map's edges" : placeName(map, map.places.x[i], map.places.y[i]));
  showTable("visit-table", [
    { title: capitalised(noun), values: of(observers.name), kind: "name" },
    { title: "Where", values: owners.map(place), kind: "words" },
    { title: "Last heard", values: owners.map((i) => (observers.status[i] === "silent" ? observers.last_seen?.[i] : null)), kind: "time-cell", show: minute },
    { title: "What is wrong", values: of(observers.trouble), kind: "reason" },
  ], `${noun}s`, { owners });
}

function showFaults(report) {
  const { faults, observers, noun } = report;
  const lasts = (i) => observers.status[faults.observer[i]] === "faulty" && faults.kind[i] !== "spike" && faults.until[i] >= observers.last_seen?.[faults.observer[i]];
  const until = faults.until.map((time, i) => (lasts(i) ? Number.MAX_VALUE : time));
  showTable("fault-table", [
    { title: capitalised(noun), values: faults.observer.map((i) => observers.name[i]), kind: "name" },
    { title: "Kind", values: faults.kind, kind: "verdict-cell", show: (kind) => verdictBadge(report, kind) },
    { title: `Since (${ZONE})`, values: faults.since, kind: "time-cell", show: minute },
    { title: "Until", values: until, kind: "time-cell", show: (time) => (time === Number.MAX_VALUE ? "still now" : minute(time)) },
    { title: "Size", values: faults.size },
    { title: "Shares an error with", values: faults.group, kind: "text" },
  ], "faults", { owners: faults.observer });
}

function showCurves(report) {
  const { curves, observers, noun } = report;
  const all = indices(observers.name).filter((i) => curves.starts[i + 1] > curves.starts[i]);
  const drawn = all.filter((_, position) => position % Math.ceil(all.length / MOST_CURVES) === 0);
  const traces = drawn.reverse().map((observer) => {
    const [colour, shape] = markOf(report, observers.verdict[observer]);
    const line = shape === "circle" ? { color: "#b8c2cc", width: 1 } : { color: colour, width: 1.8 };
    return { ...responseCurve(report, observer), line };
  });
  traces.push(diagonal(extent(curves.truth)));
  keepDrawn(() => draw("curve-chart", traces, { xaxis: axis("Truth"), yaxis: axis("Reported") }));
  chooseOnClick("curve-chart");
  byId("curve-caption").textContent =
    `What each ${noun} reports for a given truth; those with a fault are in their verdict's colour.` +
    (drawn.length < all.length ? ` ${drawn.length} of ${whole(all.length)} are drawn, evenly spaced from worst to best.` : "");
}
