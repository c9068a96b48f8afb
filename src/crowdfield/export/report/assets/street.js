// The chosen place through time, against the limit and against the rest of the map.
"use strict";

// The finest series of maps that covers the whole record.
const seriesSource = ({ map }) => map.periods ?? (map.frames?.complete ? map.frames : null);

// Each layer's value at a place in every frame of a source, or null if it is blank there.
function cellOf({ corner, cell, layers }, x, y) {
  const [column, row] = [Math.round((x - corner[0]) / cell[0]), Math.round((corner[1] - y) / cell[1])];
  const values = Object.entries(layers).map(([name, { frames }]) => [name, frames.map((rows) => rows[row]?.[column] ?? null)]);
  const found = Object.fromEntries(values);
  return found.mean.some((value) => value !== null) ? found : null;
}

const shownCells = (rows) => rows.flat().filter((value) => value !== null);
const average = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

// Such as "about 8 of 29 days, very likely 5 to 14". A count that the map lacks is made from the
// days' own intervals, which gives a wider range.
function countWords(report, x, y) {
  const { limit, map: { main, periods } } = report;
  const counted = main?.layers.exceedances && cellOf(main, x, y);
  const words = (mean, lower, upper, total, every) => {
    const sure = lower === upper ? "" : `, very likely ${lower} to ${upper}`;
    return `${sure && "about "}${Math.round(mean)} of ${whole(total)} ${every.includes(" ") ? `periods of ${every}` : `${every}s`}${sure}`;
  };
  if (counted) return words(counted.exceedances[0], counted.exceedances_lower[0], counted.exceedances_upper[0], main.periods, limit.every);
  const daily = limit && periods?.every === "day" && cellOf(periods, x, y);
  if (!daily) return null;
  const days = indices(periods.times).filter((i) => periods.whole[i]);
  const over = (end) => days.filter((i) => daily[end][i] > limit.value).length;
  const expected = days.reduce((sum, i) => sum + daily.p_above[i], 0);
  return days.length ? words(expected, over("lower"), over("upper"), days.length, "day") : null;
}

function placeSentences(report, x, y) {
  const { main } = report.map;
  const here = main && cellOf(main, x, y);
  if (!here) return ["The readings say too little here."];
  const [mean] = here.mean;
  const others = shownCells(main.layers.mean.frames[0]);
  const higher = Math.round((100 * others.filter((value) => value < mean).length) / others.length);
  const count = countWords(report, x, y);
  return [
    `${main.label.startsWith("average") ? `The ${main.label}` : "The estimate"} here is ${estimate(report, mean, here.lower?.[0], here.upper?.[0])}.`,
    `That is above ${higher}% of the map, whose mean is ${inUnit(report, figure(average(others)))}.`,
    count && `It was over the limit of ${report.limit.text} on ${count}.`,
  ].filter(Boolean);
}

function drawPlaceSeries(report, source, here) {
  const { times } = source;
  const words = indices(times).map((i) => `${describeTime(report, { source, time: times[i] })}<br>${plain(estimate(report, here.mean[i], here.lower?.[i], here.upper?.[i]))}`);
  const overall = source.layers.mean.frames.map((rows) => average(shownCells(rows)));
  const usual = Math.min(...times.slice(1).map((time, i) => time - times[i]));
  const columns = [times.map(stamp), times, here.mean, here.lower ?? [], here.upper ?? [], overall, words];
  const [x, customdata, y, lower, upper, area, text] = withGaps(columns, (i) => times[i] - times[i - 1] > 1.5 * usual);
  const mode = x.length < FEW_PERIODS ? "lines+markers" : "lines";
  const comparable = report.limit && [null, source.every ?? report.step].includes(report.limit.every);
  return draw("place-chart", [
    ...(here.lower && here.upper ? [band(x, lower, upper)] : []),
    { x, y: area, mode: "lines", name: "the whole map", line: { color: GREY, width: 1.2 }, hoverinfo: "skip" },
    { x, y, customdata, text, mode, name: "this place", line: { color: BLUE, width: 2 }, hoverinfo: "text" },
  ], { xaxis: axis("", { type: "date" }), yaxis: axis(report.unit), showlegend: true, hoverdistance: -1, shapes: comparable ? [level(report.limit.value)] : [] });
}

function showStreet(report) {
  const source = seriesSource(report);
  let listening = false;
  async function show() {
    byId("place").hidden = !view.place;
    if (!view.place) return;
    byId("place-name").textContent = capitalised(placeName(report.map, ...view.place));
    byId("place-words").textContent = placeSentences(report, ...view.place).join(" ");
    const here = source && cellOf(source, ...view.place);
    byId("place-chart").parentElement.hidden = !here;
    if (!here) return;
    const metres = source.cell[0] * report.map.metresPerX;
    const square = metres ? `, for a square of about ${lengthWords(Number(metres.toPrecision(1)))}` : "";
    byId("place-caption").textContent = `The mean of each ${source.every ?? report.step} with its interval${square}.`;
    await drawPlaceSeries(report, source, here);
    if (listening) return;
    listening = true;
    byId("place-chart").on("plotly_click", ({ points: [{ customdata }] }) =>
      setView(source.every ? { period: customdata, time: null, peak: null } : { time: customdata, peak: null }));
  }
  let shown = null;
  onView(() => shown !== String(view.place) && show((shown = String(view.place))));
  onLayout(show);
  return show();
}

function showUnconfirmed(report) {
  const { unconfirmed: doubts, noun, map } = report;
  const all = indices(doubts.peak);
  const look = (i) => {
    setView({ place: [doubts.x[i], doubts.y[i]], observer: doubts.observer[i] });
    jumpTo("observer");
  };
  showTable("doubt-table", [
    { title: capitalised(noun), values: doubts.observer, kind: "name" },
    { title: "When", values: doubts.time, kind: "time-cell", show: minute },
    { title: "Where", values: all.map((i) => placeName(map, doubts.x[i], doubts.y[i])), kind: "words" },
    { title: "If real", values: doubts.peak, show: figure },
    { title: "Otherwise", values: doubts.usual, show: figure },
    { title: "Chance it is real", values: doubts.chance, show: percent },
  ], "readings", { act: look });
}
