// The chosen observer: its figures, and its readings against what the others imply.
"use strict";

const FEW_READINGS = 30; // fewer say little alone, so the crowd's are drawn behind them
const FEW_GRADES = 6; // more take the page's whole width
const CROWD_DOTS = 500;
const GAP = 4; // a line breaks where readings are this many times further apart than usual

function showObserver(report, observer) {
  const { observers, map } = report;
  const get = (column) => observers[column]?.[observer];
  const interval = (name, show) =>
    get(`${name}_lower`) == null ? name : `${name} (${show(get(`${name}_lower`))} to ${show(get(`${name}_upper`))})`;
  const inUnits = columnFormat(observers.noise_sd);
  const figures = {
    trust: share(get("trust")),
    usefulness: share(get("usefulness")),
    [interval("bias", inUnits)]: inUnits(get("bias")),
    [interval("gain", share)]: share(get("gain")),
    "noise (sd)": inUnits(get("noise_sd")),
    readings: whole(get("readings")),
  };
  byId("chosen-name").textContent = get("name");
  byId("chosen-verdict").replaceChildren(verdictBadge(report, get("verdict")));
  byId("chosen-reason").textContent = get("reason");
  byId("chosen-action").textContent = [get("status") && `Now: ${get("status")}.`, get("action")].filter(Boolean).join(" ");
  const [x, y] = [map?.places.x[observer], map?.places.y[observer]];
  byId("chosen-place").textContent = x == null ? "" : `Position: ${placeName(map, x, y)}.`;
  byId("chosen-figures").replaceChildren(...Object.entries(figures).map(([name, text]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, text))));
  if (report.confusion) showConfusion(report.grades, report.confusion[observer]);
  if (report.readings) showReadings(report, observer);
}

function showConfusion(grades, chances) {
  const wide = grades.length > FEW_GRADES;
  byId("confusion").closest("figure").classList.toggle("wide", wide);
  const cell = (chance) => {
    const made = element("td", { className: "number" }, wide ? (chance ? Math.round(100 * chance) : "") : `${Math.round(100 * chance)}%`);
    made.style.background = `rgba(22,130,196,${0.6 * chance})`;
    return made;
  };
  const heads = grades.map((grade) => element("th", { scope: "col", className: "number" }, grade));
  byId("confusion").replaceChildren(
    element("tr", {}, element("th", {}, `True grade ↓, answer →${wide ? " (%)" : ""}`), ...heads),
    ...chances.map((row, i) => element("tr", {}, element("th", { scope: "row" }, grades[i]), ...row.map(cell))));
}

function showReadings(report, observer) {
  const { observers, readings } = report;
  const total = observers.readings[observer];
  const [value, expected, sd] = ["value", "expected", "expected_sd"].map((column) => own(readings, column, observer));
  const compared = expected.some((number) => number != null);
  byId("chosen-hint").textContent = [
    value.length < total && `${whole(value.length)} of its ${whole(total)} readings are drawn.`,
    !compared && `No other ${report.noun} says what it should have read.`,
    compared && readings.gaps && "The blue band is two standard deviations either side of what the others imply.",
  ].filter(Boolean).join(" ");

  const marker = { color: VERMILION, size: value.length > 150 ? 3.5 : 7, opacity: value.length > 150 ? 0.6 : 0.9 };
  const dots = { y: value, mode: "markers", name: `this ${report.noun}`, marker };
  if (readings.gaps) drawOverTime(report, observer, dots, expected, sd);
  byId("pair-chart").parentElement.hidden = !compared;
  if (!compared) return;
  const curve = report.curves ? [{ ...responseCurve(report, observer), name: "its response", line: { color: BLUE } }] : [];
  const pairs = { ...dots, x: expected, hovertemplate: "reported %{y}<br>others imply %{x}<extra></extra>" };
  const crowd = value.length < FEW_READINGS ? [crowdDots(report)] : [];
  const agreement = diagonal(extent(expected, crowd[0]?.x ?? []));
  draw("pair-chart", [...crowd, agreement, pairs, ...curve], {
    xaxis: axis("What the others imply"),
    yaxis: axis("Reported"),
    showlegend: true,
  });
}

function crowdDots({ readings }) {
  const stride = Math.ceil(readings.value.length / CROWD_DOTS);
  const [x, y] = [readings.expected, readings.value].map((column) => column.filter((_, i) => i % stride === 0));
  return { x, y, mode: "markers", name: "the crowd", marker: { color: cssColour("--border"), size: 4 }, hoverinfo: "skip" };
}

function drawOverTime(report, observer, dots, expected, sd) {
  const { readings, faults } = report;
  const times = own(readings, "times", observer);
  const x = times.map(stamp);
  const edge = (sds) => expected.map((mean, i) => (mean == null ? null : mean + sds * (sd[i] ?? 0)));
  const hovertemplate = "%{x}<br>%{y}<extra></extra>";
  const waits = times.slice(1).map((time, i) => time - times[i]);
  const usual = waits.filter(Boolean).sort((a, b) => a - b)[(waits.length - 1) >> 1];
  const [along, middle, lower, upper] = withGaps([x, expected, edge(-2), edge(2)], (i) => waits[i - 1] > GAP * usual);
  const others = { x: along, y: middle, mode: times.length > FEW_READINGS ? "lines" : "lines+markers", name: "the others imply", line: { color: BLUE, width: 1.4 }, hovertemplate };
  const episodes = indices(faults?.observer ?? []).filter((i) => faults.observer[i] === observer && (faults.since[i] ?? faults.until[i]) != null);
  const shapes = episodes.map((i, order) => ({
    type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, fillcolor: "rgba(230,159,0,0.16)", line: { width: 0 },
    x0: stamp(faults.since[i] ?? times[0]), x1: stamp(faults.until[i] ?? times.at(-1)),
    name: "fault", showlegend: order === 0,
  }));
  draw("time-chart", [band(along, lower, upper), others, { ...dots, x, hovertemplate }], {
    xaxis: axis(`Time (${ZONE})`, { type: "date" }),
    yaxis: axis(report.unit || report.value),
    showlegend: true,
    shapes,
  });
}

function responseCurve(report, observer) {
  const { curves, observers } = report;
  const x = own(curves, "truth", observer);
  const text = `<b>${plain(observers.name[observer])}</b><br>${plain(spoken(report, observers.verdict[observer]))}`;
  return { x, y: own(curves, "response", observer), mode: "lines", customdata: x.map(() => observer), text, hoverinfo: "text" };
}
