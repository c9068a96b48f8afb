// After a fit: the report with live questions beside it, new data, and downloads.
import { button, call, card, commandOf, element, fileList, form, hint, labelled, start } from "./parts.js";

const DAY_MILLISECONDS = 86400e3;
const ADDRESS_MILLISECONDS = 250; // by which the report has put a drag into its address
const FILES = {
  "public.html": "the public page, with no ids, readings or exact places",
  "report.html": "the whole report, with ids and readings",
  "observers.csv": "each observer's trust, verdict and what to do",
  "readings.csv": "every row, with its corrected value",
  "faults.csv": "each fault, and when it lasted",
  "events.csv": "local events",
  "unconfirmed.csv": "readings that may be real",
  "items.csv": "each item's estimate and interval",
  "grades.csv": "each item's chance of each grade",
  "series.csv": "the mean of each period",
  "exceedances.csv": "how often each sensor's place was over the limit",
  "map.tif": "the map, for a GIS",
  "map.nc": "the map, as NetCDF",
  "map.png": "the map, as a picture",
  "visits.geojson": "the sensors to visit, for a GIS",
  "model.crowdfield": "the fit itself, with every reading",
};

const input = (name, type, properties = {}) => element("input", { name, type, ...properties });
const fileAddress = ({ address }, name) => `${address}/results/${encodeURIComponent(name)}`;
const inTime = ({ outputs }) => Boolean(outputs[0].chosen?.step);
const placed = ({ downloads }) => Object.keys(downloads).some((name) => name.endsWith(".tif"));
const rated = ({ downloads }) => "items.csv" in downloads;

// `prepare` turns the form's fields into the question's keywords.
function question(project, name, title, controls, prepare) {
  const answer = element("div", { className: "answer", role: "status" });
  const asking = form(controls, "Ask", async (given) => {
    answer.replaceChildren(hint("Working it out…"));
    const found = await call("POST", `${project.address}/ask/${name}`, prepare(given)).finally(() => answer.replaceChildren());
    answer.replaceChildren(element("p", {}, found.answer), commandOf(found.command));
  });
  return Object.assign(card(title, asking, answer), { id: `ask-${name}` });
}

// A period includes its last day, where crowdfield's leaves out its end.
const period = (first, last) => `${first}/${new Date(Date.parse(last) + DAY_MILLISECONDS).toISOString().slice(0, 10)}`;

function trustCard(project, chosen) {
  const name = element("p", { id: "chosen-observer" });
  const act = (keyword) => () => start(project, "update", { [keyword]: [chosen.observer] });
  const part = card(rated(project) ? "This rater" : "This sensor", name,
    !rated(project) && button("Believe its readings", act("believe"), { id: "believe" }),
    button("It has left: retire it", act("retired"), { id: "retire" }),
    hint(rated(project) ? "Its ratings still count, but it is no longer listed." : "Believe it if you know that a surprising reading was real. A retired sensor's readings still count, but it needs no visit."));
  return { part, name };
}

export function showExplore(project) {
  const reports = Object.keys(project.downloads).filter((name) => /^report.*\.html$/.test(name));
  const frame = element("iframe", { id: "report", title: "The report", src: fileAddress(project, reports[0]) });
  const chosen = { place: null, observer: null };
  const where = element("p", { id: "chosen-place", className: "hint" });
  const trust = trustCard(project, chosen);

  // The report keeps its view in its address.
  function follow() {
    const view = new URLSearchParams(frame.contentWindow?.location.hash.slice(1));
    chosen.place = view.has("x") ? ["x", "y"].map((axis) => Number(view.get(axis))) : null;
    chosen.observer = view.get("observer");
    where.textContent = chosen.place ? frame.contentDocument.getElementById("place-name")?.textContent || chosen.place.join(", ") : "Choose a place on the report's map.";
    trust.name.textContent = chosen.observer ?? "Choose one in the report.";
    for (const each of trust.part.querySelectorAll("button")) each.disabled = chosen.observer === null;
  }
  frame.onload = () => {
    frame.contentDocument.addEventListener("view", () => setTimeout(follow, ADDRESS_MILLISECONDS));
    follow();
  };
  follow();
  const now = (keywords) => (follow(), { ...keywords, place: chosen.place });

  const dates = (which) => element("fieldset", {}, element("legend", {}, which),
    labelled("from", input(`${which}From`, "date", { required: true })), labelled("to", input(`${which}To`, "date", { required: true })));
  const text = (label, name, required = false) => labelled(label, input(name, "text", { required }));
  const choice = element("select", { onchange: () => (frame.src = fileAddress(project, choice.value)) },
    ...reports.map((value, k) => element("option", { value }, project.outputs[k]?.value ?? value)));
  const beside = [
    reports.length > 1 && card("Report", labelled("On", choice)),
    placed(project) && question(project, "value", "Any place and time",
      [where, inTime(project) && labelled("Time, in the report's zone, or none for the average", input("time", "datetime-local"))], now),
    inTime(project) && question(project, "change", "Did it change?", [
      placed(project) && hint("At the chosen place, or else over the whole map."), dates("Before"), dates("After"),
      placed(project) && element("label", { className: "tick" }, input("rest", "checkbox"), "Take off the change elsewhere"),
    ], (given) => now({ before: period(given.BeforeFrom, given.BeforeTo), after: period(given.AfterFrom, given.AfterTo), rest: "rest" in given })),
    rated(project) && question(project, "compare", "Is A better than B?", [
      text("A", "a", true), text("B", "b", true), text("Their column, if they are groups such as systems", "by"), text("What they have in common, such as the prompt", "paired"),
    ], (given) => given),
    trust.part,
  ];
  return [element("div", { className: "explore" }, frame, element("aside", { ariaLabel: "Questions" }, ...beside))];
}

export function showUpdate(project) {
  if (project.fetched) {
    return [card("Refresh", element("p", {}, "Fetch what is new, fit it, and write the pages again. A download that stopped goes on from there."),
      button("Refresh", () => start(project, "refresh"), { id: "refresh", className: "main" }))];
  }
  const waiting = project.files["new-readings"].length + project.files["new-reference"].length;
  return [card("Add this week's files",
    element("p", {}, "They are read as the first ones were. A row that was sent before counts once."),
    element("div", { className: "cards" }, fileList(project, "new-readings", "New readings or ratings"), fileList(project, "new-reference", "New trusted readings")),
    button("Update the fit", () => start(project, "update"), { id: "update", className: "main", disabled: !waiting }))];
}

export function showDownloads(project) {
  const { downloads } = project;
  const order = (name) => [...Object.keys(FILES), name].indexOf(name);
  const stale = (name) => downloads[name] < downloads["model.crowdfield"] && /^(public|visits|map\.(nc|png))/.test(name);
  const rows = Object.keys(downloads).filter((name) => !stale(name)).sort((a, b) => order(a) - order(b)).map((name) =>
    element("li", {}, element("a", { href: `${fileAddress(project, name)}?download`, download: name }, name), element("span", { className: "hint" }, Object.hasOwn(FILES, name) && FILES[name])));
  return [card("Download",
    element("div", { className: "actions" },
      button("Make the public page", () => start(project, "publish"), { id: "publish", className: "main" }),
      placed(project) && button("Make more GIS files", () => start(project, "export"), { id: "export" })),
    element("ul", { id: "downloads", className: "list" }, ...rows),
    hint(`Only the public page is anonymous. All of these are also in ${project.folder}.`),
    project.job && commandOf(project.job.command))];
}
