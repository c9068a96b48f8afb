// Colour schemes for the map and the calendar. Each has Plotly's settings, the `z` to draw for a
// value, that value's `colour`, and a `key`.
"use strict";

const channels = (hex) => [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16));

function inkOn(colour) {
  const [red, green, blue] = channels(colour).map((each) => ((each / 255 + 0.055) / 1.055) ** 2.4);
  // At this luminance, black and white have the same contrast by WCAG's measure.
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 ? "#000" : "#fff";
}

// A smooth ramp. `seen` is the least and the greatest value drawn, so that the key can say if it clips.
function rampScheme(ramp, [zmin, zmax], power, seen) {
  const colorscale = ramp.map(([at, colour]) => [at ** (1 / power), colour]);
  const text = (value) => figure(value, zmax - zmin);
  const slack = (zmax - zmin) / 100;
  const [under, over] = [seen[0] < zmin - slack, seen[1] > zmax + slack];
  const bar = element("div", { className: "ramp" });
  bar.style.background = `linear-gradient(to right, ${colorscale.map(([at, colour]) => `${colour} ${100 * at}%`)})`;
  const ends = [(under ? "≤ " : "") + text(zmin), text((zmin + zmax) / 2), (over ? "≥ " : "") + text(zmax)];
  const clipped = under || over ? `The colours stop short: values run from ${text(seen[0])} to ${text(seen[1])}.` : "";
  return {
    settings: { colorscale, zmin, zmax },
    z: (rows) => rows,
    colour: (value) => nearest(colorscale, ([at]) => Math.abs(zmin + at * (zmax - zmin) - value))[1],
    key: [
      bar,
      element("div", { className: "ends" }, ...ends.map((end) => element("span", {}, end))),
      element("p", { className: "hint" }, clipped),
    ],
  };
}

// A colour for each band of values, on either side of a limit.
function bandScheme({ edges, colours, names }) {
  const bandOf = (value) => (value == null ? null : edges.filter((edge) => value > edge).length);
  const words = (k) => (k === 0 ? `up to ${edges[0]}` : k === edges.length ? `over ${edges[k - 1]}` : `${edges[k - 1]} to ${edges[k]}`);
  const swatches = colours.map((colour, k) => {
    const swatch = element("span", {}, names ? `${names[k]}: ${words(k)}` : words(k));
    swatch.style.borderColor = colour;
    return swatch;
  });
  return {
    settings: { colorscale: colours.map((colour, k) => [k / edges.length, colour]), zmin: 0, zmax: edges.length },
    z: (rows) => rows.map((row) => row.map(bandOf)),
    colour: (value) => colours[bandOf(value)],
    key: [element("div", { className: "swatches" }, ...swatches)],
  };
}

function showKey(id, title, scheme, note = "") {
  byId(id).className = "key";
  byId(id).replaceChildren(element("b", {}, title), ...scheme.key, element("p", { className: "hint" }, note));
}
