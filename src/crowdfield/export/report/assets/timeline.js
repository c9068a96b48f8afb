// Views of time: the whole period, the list of peaks, the calendar and the daily cycle.
"use strict";

const FEW_PERIODS = 40; // fewer are drawn with a dot each
const NOON = 12 * 3600;
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const CALENDAR_RAMP = ["#e3eef7", "#c0daee", "#98c2e2", "#6ba6d3", "#4289c0", "#2468a6", "#124a84"];

function showTimeline(report) {
  const { timeline: { series, days, hours }, limit, peaks, map } = report;
  const texts = indices(series.time).map((i) => `${minute(series.time[i])}<br>${plain(estimate(report, series.mean[i], series.lower[i], series.upper[i]))}`);
  const parted = (i) => series.time[i] - series.until[i - 1] > (series.until[i] - series.time[i]) / 2;
  const columns = [series.time.map(stamp), series.time, series.mean, series.lower, series.upper, series.highest, texts];
  const [x, customdata, mean, lower, upper, highest, text] = withGaps(columns, parted);
  const mode = series.time.length < FEW_PERIODS ? "lines+markers" : "lines";
  const frames = map?.frames?.times ?? [];
  const flagged = indices(peaks?.time ?? []);
  let mapped = view.time;

  const drawChart = () => draw("timeline", [
    band(x, lower, upper),
    { x, y: highest, customdata, mode, visible: Boolean(map), line: { color: GREY, width: 1 }, hovertemplate: "%{x}<br>highest spot: %{y}<extra></extra>" },
    { x, y: mean, customdata, text, mode, line: { color: BLUE, width: 2 }, hoverinfo: "text" },
    {
      x: flagged.map((i) => stamp(peaks.time[i])), y: flagged.map((i) => peaks.mean[i]), meta: "peaks",
      mode: "markers+text", text: flagged.map((i) => (i < MOST_FLAGS ? i + 1 : "")), textposition: "middle right", cliponaxis: false,
      hovertext: flagged.map((i) => plain(`${estimate(report, peaks.mean[i])} ${peaks.place[i]}`)), hoverinfo: "text",
      marker: { color: cssColour("--ink"), symbol: "triangle-up", size: 8 },
    },
  ], {
    xaxis: axis("", { type: "date" }),
    yaxis: axis(report.unit),
    hoverdistance: -1,
    shapes: [
      ...(limit ? [level(limit.value)] : []),
      ...(onPaper() ? [] : frames).map((time) => upright(time, 0.04, GREY)),
      ...(mapped == null ? [] : [upright(mapped, 1, cssColour("--ink"))]),
    ],
  });
  keepDrawn(drawChart);
  byId("timeline").on("plotly_click", ({ points: [point] }) =>
    point.data.meta === "peaks" && map ? showPeak(report, point.pointNumber) : showMoment(report, point.customdata));
  onView(() => {
    if (view.time === mapped) return;
    mapped = view.time;
    drawChart();
  });
  if (days) showCalendar(report);
  if (hours) showCycle(report);
}

const level = (y) =>
  ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: VERMILION, width: 1.5, dash: "dash" } });

const upright = (time, height, color) =>
  ({ type: "line", yref: "paper", y0: 0, y1: height, x0: stamp(time), x1: stamp(time), line: { color, width: 1.2 } });

function showPeaks(report) {
  const { peaks, noun, limit } = report;
  const all = indices(peaks.mean);
  const local = (i) => (peaks.sunlit?.[i] ? `Sun on ${noun}s` : `Local ${peaks.mean[i] < peaks.background[i] ? "dip" : "event"}`);
  const kind = (i) => (peaks.witnesses[i] ? local(i) : "Peak");
  const lasted = (i) => (peaks.since[i] == null ? null : duration(peaks.until[i] - peaks.since[i]));
  const comparable = limit && [null, report.step].includes(limit.every);
  showTable("peak-table", [
    { title: "What", values: all.map((i) => `${i + 1}. ${kind(i)}`), kind: "name" },
    { title: "When", values: peaks.time, kind: "time-cell", show: (time) => describeTime(report, { time }).replace(` ${ZONE}`, "") },
    { title: "Where", values: peaks.x && all.map((i) => placeName(report.map, peaks.x[i], peaks.y[i])), kind: "words" },
    { title: report.unit || "Value", values: peaks.mean, show: figure },
    { title: "Very likely", values: all.map((i) => range(peaks.lower[i], peaks.upper[i])), kind: "time-cell" },
    { title: `Above ${limit?.value}`, values: comparable ? peaks.p_above : null, show: percent },
    { title: "Lasted", values: all.map(lasted), kind: "time-cell" },
    { title: `${capitalised(noun)}s`, values: peaks.witnesses, show: whole },
  ], "peaks", { act: report.map && ((row) => showPeak(report, row)) });
}

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return seconds ? `${Number((seconds / size).toFixed(1))} ${unit}` : null;
}

function showCalendar(report) {
  const { days, area } = report.timeline;
  const seen = extent(days.mean);
  const ramp = CALENDAR_RAMP.map((colour, k) => [k / (CALENDAR_RAMP.length - 1), colour]);
  const scheme = report.bands ? bandScheme(report.bands) : rampScheme(ramp, seen, 1, seen);
  const digits = figure(Math.max(...seen.map(Math.abs))).split(".")[1]?.length ?? 0;
  const months = new Map();
  const buttons = days.date.map((date, i) => {
    const day = new Date(date); // at midnight UTC, so only its UTC parts are used
    const month = day.toLocaleDateString("en-GB", { month: "long", year: "numeric", timeZone: "UTC" });
    const weekday = (day.getUTCDay() + 6) % 7;
    const week = Math.floor((day.getUTCDate() + 5 - weekday) / 7);
    if (!months.has(month)) {
      months.set(month, { firstWeek: week, grid: element("div", { className: "month" }, ...WEEKDAYS.map((name) => element("span", {}, name))) });
    }
    const title = `${day.getUTCDate()} ${month}: ${estimate(report, days.mean[i], days.lower[i], days.upper[i])}`;
    const button = element("button", { title, ariaLabel: title, className: days.whole[i] ? "" : "partial", tabIndex: i ? -1 : 0 },
      element("small", {}, day.getUTCDate()), days.mean[i].toFixed(digits));
    const background = scheme.colour(days.mean[i]);
    const gridRow = week - months.get(month).firstWeek + 2;
    Object.assign(button.style, { background, color: inkOn(background), gridColumn: weekday + 1, gridRow });
    button.onkeydown = ({ key }) => buttons[i + { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -7, ArrowDown: 7 }[key]]?.focus();
    button.onclick = () => {
      const period = report.map?.periods?.every === "day" ? report.map.periods.times.find((time) => stamp(time).startsWith(date)) : undefined;
      if (period !== undefined) setView({ time: null, period, peak: null });
      const mapped = period !== undefined || showMoment(report, day / 1000 + NOON, (time) => stamp(time).startsWith(date));
      const shown = period === undefined ? describeTime(report, { time: view.time }) : "this day's mean";
      const further = mapped ? ` The map now shows ${shown}.` : report.map ? " This report has no map of that day." : "";
      byId("day-readout").textContent = `${title}, as the mean of ${area}.${further}`;
    };
    months.get(month).grid.append(button);
    return button;
  });
  byId("calendar").append(...[...months].map(([month, { grid }]) => element("div", {}, element("h3", {}, month), grid)));
  showKey("calendar-key", "", scheme);
}

function showCycle(report) {
  const { hours: { hour, mean, lower, upper }, area } = report.timeline;
  const clockTime = (i) => `${String(hour[i]).padStart(2, "0")}:00`;
  const texts = indices(hour).map((i) => `${clockTime(i)}<br>${plain(estimate(report, mean[i], lower[i], upper[i]))}`);
  const usual = Math.min(...hour.slice(1).map((each, i) => each - hour[i]));
  const [x, y, low, high, text] = withGaps([hour, mean, lower, upper, texts], (i) => hour[i] - hour[i - 1] > usual);
  keepDrawn(() => draw("cycle", [band(x, low, high), { x, y, text, mode: "lines+markers", line: { color: BLUE }, marker: { size: 4 }, hoverinfo: "text" }], {
    xaxis: axis(`Hour (${ZONE})`, { dtick: 3, range: [-0.5, 23.5] }),
    yaxis: axis(report.unit),
  }));
  const [least, most] = extent(mean).map((value) => mean.indexOf(value));
  byId("cycle-caption").textContent =
    `The mean at each hour over ${area} and all days: highest at ${clockTime(most)}, with ${estimate(report, mean[most])}, ` +
    `and lowest at ${clockTime(least)}, with ${figure(mean[least])}.`;
}
