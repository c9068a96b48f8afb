// The address says which project and screen to show. Everything else is asked of the server.
import { showHome } from "./home.js";
import { addressOf, button, byId, call, commandOf, element, go, problem } from "./parts.js";
import { showDownloads, showExplore, showUpdate } from "./results.js";
import { showSetup } from "./setup.js";

const POLL_MILLISECONDS = 500;
const DOING = {
  fit: "Fitting", demo: "Fitting the demo", update: "Updating", fetch: "Fetching", refresh: "Refreshing",
  publish: "Writing the public page", export: "Writing the GIS files",
};

let turn = 0; // a slow reply for an earlier screen is dropped

function screensOf({ fitted, fetched, files }) {
  return {
    ...(fitted && { explore: ["Explore", showExplore] }),
    ...((fitted || fetched) && { update: ["Add data", showUpdate] }),
    ...(fitted && { download: ["Download", showDownloads] }),
    ...(!fetched && (!fitted || files.readings.length) && { setup: ["Files and columns", showSetup] }),
  };
}

function showJob(project) {
  const { job } = project;
  const notes = job ? [job.problem, ...job.warnings].filter(Boolean).map(problem) : [];
  if (job?.cancelled) notes.push(element("p", { role: "status" }, "It was cancelled, and any earlier results are as they were."));
  if (!job?.running) return byId("job").replaceChildren(...notes);
  byId("job").replaceChildren(element("section", {},
    element("h2", {}, DOING[job.name]),
    element("progress", { ariaLabel: DOING[job.name] }),
    element("p", { id: "stage", role: "status" }),
    element("p", { id: "elapsed", className: "hint" }),
    button("Cancel", () => call("DELETE", `${project.address}/job`), { id: "cancel" }),
    commandOf(job.command)));
}

async function follow(project, mine) {
  let { job } = project;
  while (job?.running && mine === turn) {
    byId("stage").textContent = job.stage || "Starting";
    byId("elapsed").textContent = `${job.seconds} s so far. You may leave this page, and come back.`;
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    ({ job } = await call("GET", `${project.address}/`));
  }
  if (mine !== turn) return;
  const changed = job && !job.problem && !job.cancelled && !["publish", "export"].includes(job.name);
  if (changed) go(project.name);
  else await show();
}

async function showScreen(mine) {
  const given = new URLSearchParams(location.hash.slice(1));
  const name = given.get("project");
  const state = await call("GET", name ? `${addressOf(name)}/` : "projects");
  if (mine !== turn) return;
  byId("title").textContent = name ? state.folder.split(/[\\/]/).at(-1) : "True maps and scores from many observers";
  byId("tabs").replaceChildren();
  if (!name) {
    byId("job").replaceChildren();
    return byId("screen").replaceChildren(...showHome(state));
  }
  const project = { ...state, name, address: addressOf(name), reload: show };
  showJob(project);
  if (project.job?.running) {
    byId("screen").replaceChildren();
    return follow(project, mine);
  }
  const screens = screensOf(project);
  const tab = Object.hasOwn(screens, given.get("tab")) ? given.get("tab") : Object.keys(screens)[0];
  byId("tabs").append(...Object.entries(screens).map(([each, [text]]) =>
    element("a", { href: `#${new URLSearchParams({ project: name, tab: each })}`, ariaCurrent: each === tab ? "page" : null }, text)));
  byId("screen").ariaBusy = true;
  const parts = await screens[tab][1](project);
  if (mine !== turn) return;
  const focused = document.activeElement.id;
  byId("screen").replaceChildren(...parts.filter(Boolean));
  byId("screen").ariaBusy = false;
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

async function show() {
  const mine = ++turn;
  await showScreen(mine).catch((error) => {
    if (mine !== turn) return;
    byId("screen").ariaBusy = false;
    byId("job").replaceChildren(problem(error.message));
  });
}

addEventListener("hashchange", show);
// A file that misses its target must not take the app's place.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
show();
