// What every chart shares.
"use strict";

// A trace of markers for each verdict, with the worst observers on top.
function verdictTraces(report, x, y) {
  const { name, verdict, trust } = report.observers;
  const drawn = indices(name).filter((i) => x[i] != null && y[i] != null);
  const size = Math.max(4, Math.min(11, Math.min(innerWidth, 1000) / 3.5 / Math.sqrt(drawn.length)));
  return [...new Set(drawn.map((i) => verdict[i]))].reverse().map((kind) => {
    const members = drawn.filter((i) => verdict[i] === kind);
    const [color, symbol] = markOf(report, kind);
    const line = { color: cssColour("--ink"), width: size / 12 };
    return {
      mode: "markers",
      meta: kind,
      x: members.map((i) => x[i]),
      y: members.map((i) => y[i]),
      customdata: members,
      text: members.map((i) => `<b>${plain(name[i])}</b><br>${plain(spoken(report, kind))}, trust ${share(trust[i])}`),
      hoverinfo: "text",
      showlegend: false,
      marker: { color, symbol, line, size: symbol === "circle" ? 0.7 * size : size },
    };
  });
}

const axis = (title, settings = {}) => ({
  title: title ? { text: plain(title), standoff: 8 } : undefined,
  gridcolor: cssColour("--line"),
  zeroline: false,
  automargin: true,
  ...settings,
});

// Charts take no drags on a touch screen, where a drag should scroll the page.
const touchScreen = matchMedia("(pointer: coarse)").matches;

function draw(id, traces, layout) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: cssColour("--ink") };
  const chart = byId(id);
  const defaults = {
    width: chart.clientWidth,
    height: chart.clientHeight,
    font,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hovermode: "closest",
    hoverlabel: { bgcolor: cssColour("--card"), bordercolor: GREY, font },
    dragmode: touchScreen ? false : "zoom",
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  };
  return Plotly.react(chart, traces, { ...defaults, ...layout }, { displayModeBar: false, showTips: false, doubleClick: id === "map-chart" ? false : "reset" });
}

function keepDrawn(drawChart) {
  onLayout(drawChart);
  return drawChart();
}

const diagonal = (ends) => ({
  x: ends,
  y: ends,
  mode: "lines",
  name: "agreement",
  line: { color: GREY, width: 1, dash: "dash" },
  hoverinfo: "skip",
});

// The area between two lines, broken wherever they are missing.
function band(x, lower, upper) {
  const outline = { x: [], y: [] };
  let run = [];
  for (const i of [...indices(x), null]) {
    if (i !== null && lower[i] != null) {
      run.push(i);
    } else if (run.length) {
      const back = [...run].reverse();
      outline.x.push(...run.map((j) => x[j]), ...back.map((j) => x[j]), null);
      outline.y.push(...run.map((j) => lower[j]), ...back.map((j) => upper[j]), null);
      run = [];
    }
  }
  return { ...outline, mode: "none", fill: "toself", fillcolor: "rgba(22,130,196,0.22)", hoverinfo: "skip", showlegend: false };
}

// Columns with a blank row wherever `parted(i)` says that row i does not follow on from the last.
function withGaps(columns, parted) {
  const rows = indices(columns[0]).flatMap((i) => (i > 0 && parted(i) ? [null, i] : [i]));
  return columns.map((column) => rows.map((i) => (i === null ? null : column[i])));
}

function chooseOnClick(id) {
  byId(id).on("plotly_click", ({ points: [point] }) => {
    if (point.customdata != null) choose(point.customdata);
  });
}
