// What the reader has chosen. It is kept in the address, so that Back and bookmarks work, and every
// part of the page is drawn from it.
"use strict";

// `place` is [x, y]. `time` is a moment and `period` the start of a day or longer, both in seconds.
// `peak` is a position in the list, and `observer` and `item` are ids. Each is null until chosen.
const view = { place: null, time: null, period: null, layer: null, peak: null, observer: null, item: null };

const asNumber = (text) => (text && Number.isFinite(Number(text)) ? Number(text) : null);

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const place = ["x", "y"].map((name) => asNumber(given.get(name)));
  Object.assign(view, {
    place: place.includes(null) ? null : place,
    time: asNumber(given.get("time")),
    period: asNumber(given.get("period")),
    item: given.get("item"),
    layer: given.get("layer"),
    peak: asNumber(given.get("peak")),
    observer: given.get("observer"),
  });
}

// The changes of a drag, or of a held key, are `passing`: together they make one step of history.
let wasPassing = false;
let [pendingAddress, timer] = [null, null];

function settleAddress() {
  if (pendingAddress) history.replaceState(null, "", pendingAddress);
  pendingAddress = null;
}

function setView(changes, passing = false) {
  Object.assign(view, "time" in changes && { period: null }, changes);
  const { place, ...rest } = view;
  const chosen = Object.entries({ x: place?.[0], y: place?.[1], ...rest }).filter(([, value]) => value != null);
  const address = `#${new URLSearchParams(chosen)}`;
  clearTimeout(timer);
  // Browsers refuse an address that changes many times a second.
  if (passing && wasPassing) [pendingAddress, timer] = [address, setTimeout(settleAddress, 200)];
  else {
    settleAddress();
    if (address !== (location.hash || "#")) history.pushState(null, "", address);
  }
  wasPassing = passing;
  announce("view", passing);
}

const onView = (draw) => listen("view", draw);

function followAddress() {
  addEventListener("popstate", () => {
    pendingAddress = null;
    wasPassing = false;
    readAddress();
    announce("view", false);
  });
}

// Bring a part of the page into sight, and take the keyboard along.
function jumpTo(id, block = "start") {
  const part = byId(id);
  if (!part.hasAttribute("tabindex")) part.tabIndex = -1;
  part.scrollIntoView({ block });
  part.focus({ preventScroll: true });
}

const chosenObserver = ({ observers }) => Math.max(observers.name.indexOf(view.observer), 0);

const peakView = ({ peaks }, peak) => ({ peak, time: peaks.time[peak], place: [peaks.x[peak], peaks.y[peak]], layer: null });

function showPeak(report, peak) {
  setView(peakView(report, peak));
  jumpTo("map-frame", "center");
}

// The map whose time is nearest, among those that `fit`.
function showMoment({ map }, time, fits = () => true) {
  const times = [...(map?.main?.times ?? []), ...(map?.frames?.times ?? [])].filter(fits);
  if (times.length) setView({ time: nearest(times, (each) => Math.abs(each - time)), peak: null });
  return times.length > 0;
}
