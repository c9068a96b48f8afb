// What the screens share. Users' text enters the page only as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export async function call(method, path, body) {
  const sent = body instanceof Blob || body === undefined ? body : JSON.stringify(body);
  const reply = await fetch(path, { method, body: sent }).catch(() => {
    throw new Error("The app does not answer. Start it again with: crowdfield app");
  });
  const answer = await reply.json().catch(() => ({ problem: "Something went wrong. The terminal in which the app runs may say why." }));
  if (!reply.ok) throw new Error(answer.problem);
  return answer;
}

export const addressOf = (name) => `projects/${encodeURIComponent(name)}`;

export function go(name, tab = "") {
  const address = `#${new URLSearchParams({ project: name, ...(tab && { tab }) })}`;
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

export const problem = (text = "") => element("p", { className: "problem", role: "alert" }, text);
export const hint = (text) => element("p", { className: "hint" }, text);
export const card = (title, ...children) => element("section", {}, element("h2", {}, title), ...children);
export const labelled = (text, control) => element("label", {}, element("span", {}, text), control);
export const whole = (number) => number.toLocaleString("en");

export const commandOf = (text) =>
  element("details", {}, element("summary", {}, "Show the command"), element("pre", { tabIndex: 0 }, text));

// An action whose error is shown beside its control.
export const guarded = (shown, act) => async (event) => {
  event?.preventDefault();
  shown.textContent = "";
  await act(event).catch((error) => (shown.textContent = error.message));
};

export function button(text, act, properties = {}) {
  const shown = problem();
  return element("div", { className: "action" }, element("button", { type: "button", onclick: guarded(shown, act), ...properties }, text), shown);
}

export function form(controls, action, act) {
  const shown = problem();
  const made = element("form", {}, ...controls, element("button", { className: "main" }, action), shown);
  made.onsubmit = guarded(shown, () => act(Object.fromEntries(new FormData(made))));
  return made;
}

export function dropZone(id, text, take) {
  const shown = problem();
  const give = (files) => files.length && guarded(shown, () => take([...files]))();
  const input = element("input", { id, type: "file", multiple: true, onchange: () => give(input.files) });
  const zone = element("label", { className: "drop" }, element("span", {}, text), input);
  zone.ondragover = (event) => event.preventDefault();
  zone.ondrop = (event) => {
    event.preventDefault();
    give(event.dataTransfer.files);
  };
  return element("div", {}, zone, shown);
}

export async function checkSizes(files) {
  const { mostUpload } = await call("GET", "projects");
  const large = files.find(({ size }) => size > mostUpload);
  if (large) throw new Error(`${large.name} is over the limit of ${mostUpload / 1e6} MB. Compress it, or split it.`);
}

export async function upload(name, kind, files) {
  await checkSizes(files);
  for (const file of files) await call("PUT", `${addressOf(name)}/files/${kind}?${new URLSearchParams({ name: file.name })}`, file);
}

// The project's files of one kind, with ways to add and to remove some.
export function fileList(project, kind, text) {
  const remove = (name) => call("DELETE", `${project.address}/files/${kind}?${new URLSearchParams({ name })}`).then(project.reload);
  const rows = project.files[kind].map((name) =>
    element("li", {}, element("span", {}, name), button("Remove", () => remove(name), { ariaLabel: `Remove ${name}` })));
  const zone = dropZone(`add-${kind}`, text, (files) => upload(project.name, kind, files).then(project.reload));
  return element("div", { className: "files" }, zone, rows.length && element("ul", {}, ...rows));
}

export const start = (project, job, keywords = {}) => call("POST", `${project.address}/jobs/${job}`, keywords).then(project.reload);
