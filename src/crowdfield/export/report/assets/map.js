// The map: a layer of the field at some time, names and lines to find one's way by, and markers.
"use strict";

const FRAME_MILLISECONDS = 600;
const MOST_SOUND_MARKERS = 1000; // more would hide the field
const MOST_FAULT_MARKERS = 100; // likewise
const MOST_FLAGS = 6;
const MAP_MARGIN = { l: 20, r: 0, t: 0, b: 44 }; // the insets of .plot-area
const WHEEL_ZOOM = 0.8;
const KEY_STEPS = 40; // of the cursor, across the view
// Colours on the map mean values, so markers have none.
const MAP_MARKS = {
  sensor: ["#ffffff", "circle"],
  "no fault": ["#ffffff", "circle"],
  unchecked: ["#999999", "circle"],
  reference: ["#ffffff", "diamond"],
  "fault or silent": [MAP_INK, "x"],
};

async function showMap(report) {
  const { map, peaks } = report;
  const chart = byId("map-chart");
  const slider = byId("time");
  // The slider's first stop is the main map, and the frames follow.
  const stopsOf = (source) => indices(source?.layers.mean.frames ?? []).map((frame) => ({ source, frame, time: source.times?.[frame] ?? null }));
  const stops = [map.main, map.frames].flatMap(stopsOf);
  const scene = { stop: null, layer: null, peak: null, bounds: map.opening, streets: false };
  let chosen = null;
  let placed = null;
  if (map.places.x.length > MOST_SOUND_MARKERS) {
    const few = report.observers?.trouble.filter(Boolean).length <= MOST_FAULT_MARKERS;
    byId("shown").value = few ? "doubted" : "none";
  }

  const size = () => [chart.clientWidth - MAP_MARGIN.l - MAP_MARGIN.r, chart.clientHeight - MAP_MARGIN.t - MAP_MARGIN.b];

  // The ranges of x and y that hold the view's bounds, and are true to scale.
  function ranges() {
    const [west, south, east, north] = scene.bounds;
    const [width, height] = size();
    const perPixel = Math.max((east - west) / width, ((north - south) * map.aspect) / height);
    const around = (middle, length) => [middle - length / 2, middle + length / 2];
    return [around((west + east) / 2, perPixel * width), around((south + north) / 2, (perPixel * height) / map.aspect)];
  }

  const inView = (place) => ranges().every(([low, high], k) => low <= place[k] && place[k] <= high);

  // These lie over the chart, since Plotly would draw every marker again to move them.
  function placeOverlays() {
    const [xRange, yRange] = ranges();
    const ringed = byId("shown").value === "none" ? [] : [map.places.x[chosen], map.places.y[chosen]];
    for (const [id, [x, y]] of [["ring", ringed], ["cursor", view.place ?? []]]) {
      byId(id).hidden = x == null;
      Object.assign(byId(id).style, { left: `${along(x, xRange)}%`, top: `${100 - along(y, yRange)}%` });
    }
  }

  function redraw() {
    const [xRange, yRange] = ranges();
    const [width, height] = size();
    const lines = (color, width) => ({ ...map.lines, mode: "lines", line: { color, width }, hoverinfo: "skip" });
    const markers = mapMarkers(report, byId("shown").value, width);
    const edge = { showgrid: false, zeroline: false, ticks: "outside", ticklen: 3, nticks: 6, exponentformat: "none", tickfont: { size: 10 }, ticksuffix: map.degrees ? "°" : "" };
    const when = describeTime(report, scene.stop);
    byId("time-label").textContent = when;
    if (slider) slider.ariaValueText = when;
    for (const button of byId("layers").children) button.ariaPressed = button.value === scene.layer;
    byId("map-legend").replaceChildren(...markers.map(({ meta }) => badge(...MAP_MARKS[meta], meta)));
    showScaleBar(xRange, width, map.metresPerX);
    showBackdrop(map, scene.streets, xRange, yRange, width);
    placeOverlays();
    const flagged = flags(report, scene);
    byId("view-name").textContent = `The middle of this view is ${placeName(map, average(xRange), average(yRange))}.`;
    const traces = [...fieldTraces(report, scene), lines("rgba(255,255,255,0.55)", 2.4), lines(MAP_INK, 0.8), ...markers, ...route(report, chosen)];
    return draw("map-chart", traces, {
      xaxis: { ...edge, range: xRange },
      yaxis: { ...edge, range: yRange, tickangle: -90 },
      margin: { ...MAP_MARGIN, autoexpand: false },
      dragmode: touchScreen && [map.bounds, map.opening].includes(scene.bounds) ? false : "pan",
      hoverdistance: 8,
      annotations: [...(scene.streets ? [] : townLabels(map, xRange, yRange, width, height, flagged)), ...flagged],
    });
  }

  // The scene that the view asks for. What a stop lacks gives way to its usual layer.
  function follow() {
    const peak = peaks?.x[view.peak] == null ? null : view.peak;
    const between = peak !== null && view.time !== null ? { source: null, time: view.time } : stops[0];
    const stop = stopsOf(map.periods).find(({ time }) => time === view.period) ?? stops.find(({ time }) => time === view.time) ?? between;
    const offered = (layer) => (layer === "bands" ? report.bands : sheets(report, { stop }).some(({ source }) => source.layers[layer]));
    // A long average is not coloured against a limit on shorter periods.
    const comparable = !stop?.source?.label.startsWith("average") || stop.time !== null;
    const layer = [view.layer, comparable ? "bands" : "exceedances", "mean"].find((each) => layers.includes(each) && offered(each));
    if (peak !== scene.peak) scene.bounds = peak === null ? map.opening : aroundPeak(peak);
    Object.assign(scene, { stop, layer, peak });
    if (slider) slider.value = stops.indexOf(stop?.time == null ? stops[0] : nearest(stops, ({ time }) => Math.abs((time ?? Infinity) - stop.time)));
    byId("readout").textContent = invitation;
    if (view.place) read(...view.place);
    if (view.place && String(view.place) !== placed && !inView(view.place)) scene.bounds = map.bounds;
    placed = String(view.place);
    return redraw();
  }

  function aroundPeak(peak) {
    const [x, y, closeUp] = ["x", "y", "closeUp"].map((column) => peaks[column][peak]);
    const [across, up] = closeUp ? closeUp.cell.map((side) => side * closeUp.layers.mean.frames[0].length) : [];
    return closeUp ? [x - across, y - up, x + across, y + up] : map.bounds;
  }

  function change(changes) {
    Object.assign(scene, changes);
    return redraw();
  }

  function zoom(factor, middle = view.place) {
    const [[west, east], [south, north]] = ranges();
    const [x, y] = middle ?? [(west + east) / 2, (south + north) / 2];
    const [across, up] = [(factor * (east - west)) / 2, (factor * (north - south)) / 2];
    change({ bounds: [x - across, y - up, x + across, y + up] });
  }

  // The spot under the pointer stays there.
  function zoomAt({ clientX, clientY }, factor) {
    const { left, top, width, height } = byId("backdrop").getBoundingClientRect();
    const shares = [(clientX - left) / width, 1 - (clientY - top) / height];
    const [x, y] = ranges().map(([low, high], k) => [low, high].map((end) => factor * end + (1 - factor) * (low + shares[k] * (high - low))));
    change({ bounds: [x[0], y[0], x[1], y[1]] });
  }

  function onWheel(event) {
    if (!event.ctrlKey) return; // a pinch on a touchpad sets this too; otherwise the page scrolls
    event.preventDefault();
    zoomAt(event, event.deltaY < 0 ? WHEEL_ZOOM : 1 / WHEEL_ZOOM);
  }

  function read(x, y, about = null) {
    byId("readout").textContent = [about, capitalised(placeName(map, x, y)), valueWords(report, scene, x, y)].filter(Boolean).join("\n");
  }

  function onKey(event) {
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    const factor = { "+": 1 / 2, "=": 1 / 2, "-": 2 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(move || factor)) return;
    event.preventDefault();
    if (factor) return zoom(factor);
    const seen = ranges();
    const place = seen.map(([low, high], k) => (view.place?.[k] ?? (low + high) / 2) + (move[k] * (high - low)) / KEY_STEPS);
    if (!inView(place)) zoom(1, place);
    setView({ place }, true);
  }

  function findTown({ target }) {
    const town = townsOnMap.find((i) => map.towns.name[i].toLowerCase() === target.value.trim().toLowerCase());
    if (town === undefined) return void (byId("readout").textContent = "No town of that name is on this map.");
    const place = [map.towns.x[town], map.towns.y[town]];
    zoom(scene.bounds === map.bounds ? 1 / 4 : 1, place);
    setView({ place });
  }

  const invitation = byId("readout").textContent;
  const titles = layerTitles(report);
  const layers = Object.keys(titles).filter((name) => stops.some(({ source }) => source.layers[name]) || (name === "bands" && report.bands));
  const timeWith = (layer) => {
    const here = layer === "bands" || sheets(report, scene).some(({ source }) => source.layers[layer]);
    return here ? {} : { time: stops.find(({ source }) => source.layers[layer]).time, peak: null };
  };
  byId("layers").append(...layers.map((layer) => element("button", { value: layer, onclick: () => setView({ layer, ...timeWith(layer) }) }, titles[layer])));
  const townsOnMap = indices(map.towns.name).filter((i) => [map.towns.x[i], map.towns.y[i]].every((at, k) => map.bounds[k] <= at && at <= map.bounds[k + 2]));
  byId("towns")?.append(...[...new Set(townsOnMap.map((i) => map.towns.name[i]))].map((value) => element("option", { value })));
  if (byId("town")) Object.assign(byId("town"), { onchange: findTown, hidden: !townsOnMap.length });
  byId("shown").onchange = redraw;
  byId("zoom-in").onclick = () => zoom(1 / 2);
  byId("zoom-out").onclick = () => zoom(2);
  byId("zoom-reset").onclick = () => change({ bounds: map.bounds });
  byId("map-frame").onkeydown = onKey;
  byId("map-frame").addEventListener("wheel", onWheel, { passive: false });
  byId("map-frame").addEventListener("mousedown", (event) => event.detail === 2 && zoomAt(event, 1 / 2), { capture: true });
  if (map.tiles) byId("streets").onclick = ({ target }) => change({ streets: (target.ariaPressed = !scene.streets) });
  if (slider) startSlider(slider, stops.length, () => setView({ time: stops[slider.value].time, peak: null }, true));

  const [west, south, east, north] = map.bounds;
  chart.style.aspectRatio = (east - west) / ((north - south) * map.aspect);
  await follow();
  onLayout(redraw);
  onView(follow);
  const readPoint = ({ points: [point] }) => read(point.x, point.y, point.data.about?.[point.pointNumber].join(": "));
  chart.on("plotly_hover", readPoint).on("plotly_unhover", () => view.place && read(...view.place));
  chart.on("plotly_click", (clicked) => {
    const { x, y, customdata } = clicked.points[0];
    setView({ place: [x, y], ...(customdata != null && { observer: report.observers.name[customdata] }) });
    readPoint(clicked);
    if (customdata != null && !touchScreen) byId("observer").scrollIntoView({ behavior: "smooth", block: "nearest" });
  });
  chart.on("plotly_clickannotation", ({ annotation }) => showPeak(report, Number(annotation.name)));
  chart.on("plotly_relayouting", () => (byId("ring").hidden = byId("cursor").hidden = true));
  chart.on("plotly_relayout", () => {
    const [x, y] = [chart.layout.xaxis.range, chart.layout.yaxis.range];
    change({ bounds: [x[0], y[0], x[1], y[1]] });
  });
  onChoice((observer) => {
    chosen = observer;
    if (report.readings?.x) redraw();
    else placeOverlays();
  });
}

function mapMarkers(report, shown, pixels) {
  const { observers, map: { places, references } } = report; // an anonymous report has no observers
  const kindOf = (i) => (!observers ? "sensor" : observers.trouble[i] ? "fault or silent" : observers.verdict[i] === "unchecked" ? "unchecked" : "no fault");
  const drawn = indices(places.x).filter((i) => places.x[i] != null && (shown === "all" || (shown === "doubted" && observers.trouble[i])));
  const size = Math.max(4, Math.min(11, pixels / 3 / Math.sqrt(drawn.length + (references?.x.length ?? 0))));
  return Object.entries(MAP_MARKS).map(([kind, [color, symbol]]) => {
    const members = drawn.filter((i) => kindOf(i) === kind);
    const points = kind === "reference" && references
      ? { x: references.x, y: references.y, about: references.name.map((name) => [name, "reference"].filter(Boolean)) }
      : {
        x: members.map((i) => places.x[i]),
        y: members.map((i) => places.y[i]),
        customdata: observers && members,
        about: members.map((i) => (observers ? [observers.name[i], spoken(report, observers.verdict[i])] : ["Blurred place"])),
      };
    const line = { color: color === MAP_INK ? "#fff" : MAP_INK, width: size / 11 };
    const marker = { color, symbol, line, size: symbol === "circle" ? 0.6 * size : size };
    return { ...points, mode: "markers", meta: kind, marker, text: points.about.map((lines) => lines.map(plain).join("<br>")), hoverinfo: "text" };
  }).filter(({ x }) => x.length);
}

function route({ readings }, chosen) {
  if (chosen === null || !readings?.x) return [];
  const marker = { size: 4, color: MAP_INK, line: { color: "#fff", width: 0.5 } };
  return [{ x: own(readings, "x", chosen), y: own(readings, "y", chosen), mode: "markers", marker, hoverinfo: "skip" }];
}

// The map of the whole period points at the highest peaks of any time, and a frame at its own.
function flags({ peaks }, { stop, peak }) {
  if (!peaks) return [];
  const then = indices(peaks.x).filter((i) => stop?.time == null || (peaks.time[i] === stop.time && !stop.source?.every));
  const shown = then.filter((i, rank) => rank < MOST_FLAGS || i === peak);
  const there = (i) => shown.filter((j) => peaks.x[j] === peaks.x[i] && peaks.y[j] === peaks.y[i]);
  return shown.filter((i) => there(i)[0] === i).map((i, rank) => ({
    x: peaks.x[i], y: peaks.y[i], name: String(i), text: `<b>${there(i).map((j) => j + 1).join(", ")}</b>`, captureevents: true,
    ax: 28 * Math.sin(0.6 + rank), ay: -28 * Math.cos(0.6 + rank), standoff: 3, arrowhead: 0, arrowwidth: 1.2,
    arrowcolor: MAP_INK, bgcolor: "#fff", bordercolor: MAP_INK, borderpad: 2, font: { color: MAP_INK, size: 11 },
  }));
}

function startSlider(slider, stops, show) {
  let timer = null;
  const play = (playing) => {
    timer = playing ? setInterval(advance, FRAME_MILLISECONDS) : clearInterval(timer);
    byId("play").textContent = playing ? "Pause" : "Play";
  };
  const advance = () => {
    slider.value = (Number(slider.value) + 1) % stops;
    show();
  };
  slider.max = stops - 1;
  slider.oninput = () => {
    play(false);
    show();
  };
  byId("same-colours").onchange = () => announce("view", true);
  byId("play").onclick = () => play(!timer);
  onView((passing) => passing || play(false));
}
