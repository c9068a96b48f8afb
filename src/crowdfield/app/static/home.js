// The first screen: the ways to begin, and earlier projects.
import { addressOf, button, call, card, checkSizes, dropZone, element, form, go, hint, labelled, upload } from "./parts.js";

const QUANTITIES = { pm25: "Fine particles (PM2.5)", pm10: "Particles (PM10)", no2: "Nitrogen dioxide", o3: "Ozone", temperature: "Temperature" };
const WEEK_MILLISECONDS = 7 * 86400e3;

async function begin(title, prepare) {
  const { name } = await call("POST", "projects", { name: title });
  await prepare(name);
  go(name);
}

const withJob = (job, keywords = {}) => (name) => call("POST", `${addressOf(name)}/jobs/${job}`, keywords);

async function beginWithFiles(files) {
  await checkSizes(files);
  await begin(files[0].name.split(".")[0], (name) => upload(name, "readings", files));
}

export function showHome({ folder, projects, mostUpload }) {
  const since = new Date(Date.now() - WEEK_MILLISECONDS).toISOString().slice(0, 10);
  const town = form([
    labelled("Town", element("input", { name: "place", required: true, placeholder: "Stuttgart, DE" })),
    labelled("What", element("select", { name: "quantity" }, ...Object.entries(QUANTITIES).map(([value, text]) => element("option", { value }, text)))),
    labelled("Since", element("input", { name: "since", type: "date", required: true, value: since })),
  ], "Fetch and fit", (given) => begin(given.place, withJob("fetch", given)));
  const earlier = projects.map(({ name, folder, fitted }) =>
    element("li", {}, element("a", { href: `#${new URLSearchParams({ project: name })}` }, folder), !fitted && element("span", { className: "hint" }, "not fitted yet")));
  return [
    element("div", { className: "cards" },
      card("I have files",
        element("p", {}, "Readings from sensors, or ratings from people or models. You will see what was understood before anything is fitted."),
        dropZone("first-files", "Drop files here, or choose some", beginWithFiles),
        hint(`CSV, Excel, JSON, Parquet, NetCDF or a network's export, up to ${mostUpload / 1e6} MB each. They stay on this computer.`)),
      card("I have a town",
        element("p", {}, "Download its citizen sensors and official monitors. This is the only part that needs the internet."),
        town),
      card("Show me first",
        element("p", {}, "A simulated week of air sensors in a town, with some faults and a fire to find."),
        button("Open the demo", () => begin("demo", withJob("demo")), { className: "main" }))),
    card("Earlier projects", earlier.length && element("ul", { id: "projects", className: "list" }, ...earlier),
      hint(`Each is an ordinary folder in ${folder}. To open other results, copy their folder there.`)),
  ];
}
