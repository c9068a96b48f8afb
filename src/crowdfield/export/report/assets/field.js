// The field on the map. A scene has a `layer`, and a `stop`: a frame of some source, and its time.
"use strict";

const OVER_BACKDROP = 0.6; // the field's opacity

const layerTitles = ({ limit }) => ({
  bands: "Against the limit",
  mean: "Estimate",
  sd: "Uncertainty",
  p_above: `Chance above ${limit?.value}`,
  exceedances: limit?.every === "day" ? "Days over" : "Times over",
});

function describeTime({ step }, stop) {
  if (stop?.source?.every) return `Mean of the ${stop.source.every}${stop.source.every === "day" ? "" : " from"} ${stamp(stop.time).slice(0, 10)}`;
  if (stop?.time == null) return stop?.source.label ? capitalised(stop.source.label) : "";
  return /day|week|month| d$/.test(step) ? stamp(stop.time).slice(0, 10) : `${minute(stop.time)} ${ZONE}`;
}

// The stop's own cells, and over them the close-ups of the peaks at its time.
function sheets({ peaks }, { stop }) {
  if (!stop) return [];
  const closeUps = (peaks?.closeUp ?? []).filter((closeUp, i) => closeUp && peaks.time[i] === stop.time && !stop.source?.every);
  return [...(stop.source ? [stop] : []), ...closeUps.reverse().map((source) => ({ source, frame: 0 }))];
}

function fieldTraces(report, scene) {
  const { layer, stop } = scene;
  const name = layer === "bands" ? "mean" : layer;
  const drawn = sheets(report, scene).filter(({ source }) => source.layers[name]);
  byId("colour-bar").hidden = !drawn.length;
  if (!drawn.length) return [];
  const rows = drawn.map(({ source, frame }) => source.layers[name].frames[frame]);
  const first = drawn[0].source.layers[name];
  const seen = extent(...rows.map((each) => each.flat()));
  const usual = byId("same-colours")?.checked ? first.range : first.ranges[drawn[0].frame];
  const ends = scene.peak !== null && name !== "p_above" ? extent(usual, seen) : usual;
  const scheme = layer === "bands" ? bandScheme(report.bands) : rampScheme(report.map.colours[layer], ends, first.power, seen);
  const { limit, unit } = report;
  const captions = {
    bands: `Against the limit of ${limit?.text}`,
    mean: unit ? `Estimate, in ${unit}` : "Estimate",
    sd: `Uncertainty (standard deviation${unit && `, in ${unit}`})`,
    p_above: `Chance of being above ${limit?.text}`,
    exceedances: stop.source?.counted,
  };
  const span = stop.source?.every ?? report.step;
  const otherPeriod = ["bands", "p_above"].includes(layer) && limit.every && (stop.time === null || limit.every !== span);
  const shown = stop.time === null ? "a longer average" : `one ${span}`;
  showKey("colour-bar", captions[layer], scheme, otherPeriod ? `The limit is for each ${limit.every}'s mean, and this map shows ${shown}.` : "");
  return drawn.map(({ source }, k) => ({
    type: "heatmap", z: scheme.z(rows[k]), ...scheme.settings, showscale: false,
    x0: source.corner[0], dx: source.cell[0], y0: source.corner[1], dy: -source.cell[1],
    opacity: scene.streets || report.map.picture ? OVER_BACKDROP : 1,
    hoverongaps: false, hoverinfo: "none",
  }));
}

// What the finest sheet that covers a place says there.
function valueWords(report, scene, x, y) {
  for (const { source, frame } of sheets(report, scene).reverse()) {
    const [here, { periods }] = [cellOf(source, x, y), source];
    const at = (name) => here?.[name]?.[frame];
    if (at("mean") == null) continue;
    return [
      estimate(report, at("mean"), at("lower"), at("upper")),
      at("p_above") != null && `chance above ${report.limit.value}: ${percent(at("p_above"))}`,
      at("exceedances") != null && `${layerTitles(report).exceedances.toLowerCase()}: ${Math.round(at("exceedances"))} of ${periods}, very likely ${at("exceedances_lower")} to ${at("exceedances_upper")}`,
    ].filter(Boolean).join("; ");
  }
  return scene.stop ? "The readings say too little here." : "";
}
