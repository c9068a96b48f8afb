// Whether something changed between two periods, and which winds bring it.
"use strict";

const MOST_BARS = 25;
const BAR_PIXELS = 26;

// Estimates with their intervals, one on each line, from the top down.
function drawIntervals(id, names, { mean, lower, upper }, title, zeroline = false) {
  const y = indices(names).slice(0, MOST_BARS);
  const text = y.map((i) => `<b>${plain(names[i])}</b><br>${figure(mean[i], upper[i] - lower[i])} (${range(lower[i], upper[i])})`);
  const error_x = { array: y.map((i) => upper[i] - mean[i]), arrayminus: y.map((i) => mean[i] - lower[i]), color: GREY, thickness: 2, width: 0 };
  const short = (name) => plain(name.length > 24 ? `${name.slice(0, 23)}…` : name);
  byId(id).style.height = `${60 + BAR_PIXELS * y.length}px`;
  keepDrawn(() => draw(id, [{ x: y.map((i) => mean[i]), y, text, error_x, mode: "markers", hoverinfo: "text", marker: { color: BLUE, size: 9 } }], {
    xaxis: axis(title, { zeroline, zerolinecolor: cssColour("--ink"), rangemode: zeroline ? "tozero" : "normal" }),
    yaxis: axis("", { tickvals: y, ticktext: y.map((i) => short(names[i])), range: [y.length - 0.5, -0.5], showgrid: false }),
  }));
}

function showChange({ change, unit }) {
  const all = indices(change.name);
  const signed = (number) => (number == null ? "–" : `${number > 0 ? "+" : ""}${figure(number)}`);
  const verdict = (i) => (change.lower[i] > 0 ? "rose" : change.upper[i] < 0 ? "fell" : "not clear");
  drawIntervals("change-chart", change.name, change, unit ? `Change, in ${unit}` : "Change", true);
  showTable("change-table", [
    { title: "Place", values: change.name, kind: "name" },
    { title: "Before", values: change.before, show: figure },
    { title: "After", values: change.after, show: figure },
    { title: "Change", values: change.mean, show: signed },
    { title: "Very likely", values: all.map((i) => `${signed(change.lower[i])} to ${signed(change.upper[i])}`), kind: "time-cell" },
    { title: "In percent", values: change.percent, show: (number) => (number == null ? "–" : `${signed(number)}%`) },
    { title: "So it", values: all.map(verdict), kind: "text" },
  ], "places");
}

function showWind(report) {
  const { name, direction, mean, sector } = report.wind;
  const [least, most] = extent(...mean);
  const gridcolor = cssColour("--line");
  for (const place of indices(name)) {
    const chart = element("div", { id: `rose-${place}`, className: "chart", role: "img", ariaLabel: `The mean by wind direction: ${name[place]}` });
    byId("roses").append(element("figure", {}, element("h3", {}, name[place]), chart));
  }
  const text = (place) => direction.map((bearing, k) => `From ${bearing}°: ${plain(estimate(report, mean[place][k]))}`);
  for (const place of indices(name)) {
    const base = Math.min(least, 0);
    const petals = { type: "barpolar", r: mean[place].map((value) => value - base), base, theta: direction, width: 0.9 * sector, marker: { color: BLUE } };
    keepDrawn(() => draw(`rose-${place}`, [{ ...petals, hovertext: text(place), hoverinfo: "text" }], {
      margin: { l: 30, r: 30, t: 24, b: 24 },
      dragmode: false,
      polar: {
        bgcolor: "rgba(0,0,0,0)",
        angularaxis: { direction: "clockwise", tickvals: [0, 90, 180, 270], ticktext: [..."NESW"], gridcolor, linecolor: gridcolor },
        radialaxis: { range: [base, most], nticks: 4, angle: 45, tickangle: 45, gridcolor, showline: false },
      },
    }));
  }
}
