// Before a fit: what was understood of the files, and menus to mend it.
import { button, call, card, commandOf, element, fileList, hint, labelled, problem, start, whole } from "./parts.js";

const COLUMNS = {
  value: "The reading or score", observer: "Who reported", time: "When", lon: "Longitude", lat: "Latitude", item: "What was rated",
};
const RARE_COLUMNS = {
  conditions: "Errors depend on", group: "Make or network", criterion: "Separate criteria", x: "East, if not in degrees", y: "North, if not in degrees",
  first: "First of a pair", second: "Second of a pair", winner: "Winner of a pair",
};
const SEVERAL = ["observer", "item"]; // two columns may make one id
const MENUS = {
  transform: ["Kind of value", { "Ordered grades": "ordinal", "Classes with no order": "nominal", "Plain numbers": "linear" }],
  decimal: ["Decimal mark", { "Point, as in 1.5": ".", "Comma, as in 1,5": "," }],
  dayfirst: ["03/04 means", { "3 April": true, "4 March": false }],
};
const LIMITS = {
  "WHO, a day of PM2.5": "who-pm25-day", "WHO, a day of PM10": "who-pm10-day", "WHO, a day of NO₂": "who-no2-day",
};
const TEXTS = { title: "Title", unit: "Unit" };
const RARE_TEXTS = { crs: "Coordinate system", sheet: "Sheet", encoding: "Encoding", missing: "Codes for no reading", labels: "Grades in words, lowest first" };
const LISTS = ["missing", "labels"]; // typed with commas

function controlsFor(project, found) {
  const { choices } = project;
  const set = (name, value, more) => call("PUT", `${project.address}/choices`, { ...choices, [name]: value, ...more }).then(project.reload);
  // A named limit needs a unit. The usual one is filled in, where it can be seen and changed.
  const setLimit = (limit) => set("above", limit, limit && !choices.unit && !found.roles?.unit && { unit: "µg/m³" });
  const named = (found.settings ?? []).filter((name) => name in { ...COLUMNS, ...RARE_COLUMNS, ...MENUS, ...TEXTS, ...RARE_TEXTS, timezone: 1 });

  function field(name, text, control) {
    const wrong = name === named[0];
    Object.assign(control, { id: `choose-${name}`, ariaInvalid: named.includes(name) });
    return element("div", { className: wrong ? "field wide" : "field" }, labelled(text, control), wrong && problem(found.problem));
  }

  // `options` are pairs of a text and a value. The first leaves the choice to crowdfield.
  function menu(name, text, options, chosen = choices[name], act = (value) => set(name, value)) {
    const control = element("select", { onchange: () => act(options[control.selectedIndex][1]) }, ...options.map(([shown]) => element("option", {}, shown)));
    control.selectedIndex = Math.max(options.findIndex(([, value]) => value === chosen), 0);
    return field(name, text, control);
  }

  function column([name, text]) {
    const columns = (found.columns ?? []).map((each) => [each, each]);
    const guess = [found.roles?.[name] ?? []].flat().join(" and ");
    const automatic = choices[name] !== undefined || !found.roles ? "Automatic" : guess ? `${guess} (found)` : "None found";
    const [first, second] = [choices[name]].flat();
    const main = menu(name, text, [[automatic, undefined], ...(name === "value" ? [] : [["None", null]]), ...columns], first);
    if (!SEVERAL.includes(name) || !first) return [main];
    return [main, menu(`${name}-too`, "together with", [["Nothing else", undefined], ...columns], second, (more) => set(name, more ? [first, more] : first))];
  }

  function typed([name, text]) {
    const read = (given) => (!given ? undefined : LISTS.includes(name) ? given.split(",").map((part) => part.trim()) : given);
    const control = element("input", { value: [choices[name] ?? ""].flat().join(", "), placeholder: found.roles?.[name] ?? "", onchange: () => set(name, read(control.value.trim())) });
    return field(name, text, control);
  }

  const zones = [[`${found.roles?.timezone ?? "UTC"} (assumed)`, undefined], ...Intl.supportedValuesOf("timeZone").map((zone) => [zone, zone])];
  if (choices.timezone) zones[0][0] = "UTC";
  const rated = found.counts?.items && !found.map;
  const usual = [
    ...Object.entries(COLUMNS).flatMap(column),
    menu("timezone", "Time zone", zones),
    ...Object.entries(TEXTS).map(typed),
    !rated && menu("above", "Limit to compare with", [["None", undefined], ...Object.entries(LIMITS)], choices.above, setLimit),
  ];
  const rare = [
    ...Object.entries(RARE_COLUMNS).flatMap(column),
    ...Object.entries(MENUS).map(([name, [text, options]]) => menu(name, text, [["Automatic", undefined], ...Object.entries(options)])),
    ...Object.entries(RARE_TEXTS).map(typed),
  ];
  const isRare = (name) => name in { ...RARE_COLUMNS, ...MENUS, ...RARE_TEXTS };
  return {
    placed: named.length > 0,
    parts: [
      element("div", { className: "fields" }, ...usual),
      element("details", { open: [...named, ...Object.keys(choices)].some(isRare) }, element("summary", {}, "More choices"), element("div", { className: "fields" }, ...rare)),
    ],
  };
}

function firstRows({ columns, rows }) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const table = element("table", {}, element("thead", {}, line("th", columns)), element("tbody", {}, ...rows.map((row) => line("td", row))));
  return element("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: "The first rows" }, table);
}

function placesOnMap({ bounds: [west, south, east, north], aspect, places, lines, towns, middle }) {
  const shape = (tag, attributes, ...children) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  };
  const [width, height] = [480, 300];
  const scale = Math.min(width / (east - west), height / ((north - south) * aspect));
  const at = ([x, y]) => [width / 2 + (x - (west + east) / 2) * scale, height / 2 - (y - (south + north) / 2) * scale * aspect];
  const overlap = ([x, y], [u, v]) => Math.abs(x - u) < 90 && Math.abs(y - v) < 14;
  const isClear = (town, k) => !towns.slice(0, k).some((other) => overlap(at(town.slice(1)), at(other.slice(1))));
  const picture = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Map of the places" },
    ...lines.map((line) => shape("polyline", { points: line.map(at).join(" ") })),
    ...places.map(at).map(([cx, cy]) => shape("circle", { cx, cy, r: 3 })),
    ...towns.filter(isClear).map(([name, ...place]) => shape("text", { x: at(place)[0], y: at(place)[1] }, name)));
  return element("figure", {}, picture, element("figcaption", {}, `Their middle is ${middle}. If that is wrong, check the longitude and the latitude.`));
}

function understood({ counts, period, roles, set_aside: aside, notes, warnings, map }) {
  const what = [`${whole(counts.used)} of ${whole(counts.rows)} rows can be used, from ${whole(counts.observers)} observer${counts.observers === 1 ? "" : "s"}`, counts.items && ` on ${whole(counts.items)} items`, "."];
  const facts = [
    what.filter(Boolean).join(""),
    period && `They run from ${period[0]} to ${period[1]}, in ${roles.timezone}.`,
    counts.references && `There are ${whole(counts.references)} trusted readings.`,
    ...Object.entries(aside).map(([reason, count]) => `Set aside: ${whole(count)} (${reason}).`),
    ...notes,
  ].filter(Boolean);
  return element("div", { id: "understood", className: "beside" },
    element("div", {}, element("ul", {}, ...facts.map((text) => element("li", {}, text))), ...warnings.map((text) => element("p", { className: "caution" }, text))),
    map && placesOnMap(map));
}

export async function showSetup(project) {
  const found = project.files.readings.length ? await call("GET", `${project.address}/preview`) : null;
  const controls = found && controlsFor(project, found);
  const sideFiles = ["reference", "stations", "items"].some((kind) => project.files[kind].length);
  return [
    card("Files",
      found?.problem && !controls.placed && problem(found.problem),
      fileList(project, "readings", "Readings or ratings"),
      element("details", { open: sideFiles || ["stations", "items"].some((name) => found?.settings?.includes(name)) },
        element("summary", {}, "Trusted readings, and tables of places or items"),
        element("div", { className: "cards" },
          fileList(project, "reference", "Official monitors, or gold scores"),
          fileList(project, "stations", "A table of where each sensor is"),
          fileList(project, "items", "A table that describes the items")))),
    found && card("Columns", found.columns && firstRows(found), ...controls.parts),
    found && card("What was understood",
      found.problem ? hint("Mend the problem above, and this will appear.") : understood(found),
      button(project.fitted ? "Fit again" : "Fit", () => start(project, "fit"), { id: "fit", className: "main", disabled: Boolean(found.problem) }),
      commandOf(found.command)),
  ];
}
