// Unpack the page's content and start each of its parts.
"use strict";

async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const report = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
  let time = 0;
  if (report.readings) report.readings.times = report.readings.gaps?.map((gap) => (time += gap));
  return report;
}

// Charts have a size in pixels, so the page takes the paper's width before it is printed.
function followLayout() {
  const usePaper = (paper) => {
    document.documentElement.classList.toggle("paper", paper);
    announce("paper");
    announce("layout");
  };
  addEventListener("beforeprint", () => usePaper(true));
  addEventListener("afterprint", () => usePaper(false));
  matchMedia("screen and (prefers-color-scheme: dark)").onchange = () => onPaper() || announce("layout");
  let width = innerWidth; // a phone's height changes as it scrolls
  addEventListener("resize", () => {
    if (width !== innerWidth && !onPaper()) announce("layout");
    width = innerWidth;
  });
}

function followObserver(report) {
  let shown = null;
  const show = () => {
    if (shown !== chosenObserver(report)) announce("chosen", (shown = chosenObserver(report)));
  };
  listen("pick", (observer) => setView({ observer: report.observers.name[observer] }));
  onChoice((observer) => showObserver(report, observer));
  onLayout(() => showObserver(report, shown));
  onView(show);
  show();
}

// An answer about the whole period is shown on the map of the whole period.
function showAnswer(report, section) {
  if (section === "peaks" && report.map) return showPeak(report, 0);
  if (section === "map") setView({ time: null, peak: null, place: null, layer: null });
  jumpTo(section);
}

async function start() {
  const report = await unpack(byId("content").textContent);
  readAddress();
  if (report.timeline) showTimeline(report);
  if (report.map) await showMap(report).then(() => showStreet(report));
  if (report.unconfirmed) showUnconfirmed(report);
  if (report.change) showChange(report);
  if (report.wind) showWind(report);
  if (report.peaks) showPeaks(report);
  if (report.items) showItems(report);
  for (const cell of document.querySelectorAll("[data-verdict]")) {
    cell.replaceChildren(verdictBadge(report, cell.dataset.verdict));
  }
  if (report.observers) showObservers(report);
  if (report.curves) showCurves(report);
  if (report.faults?.observer.length) showFaults(report);
  if (report.observers) followObserver(report);
  for (const button of document.querySelectorAll("[data-section]")) {
    button.onclick = () => showAnswer(report, button.dataset.section);
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      event.preventDefault(); // the address holds the view
      jumpTo(link.hash.slice(1));
    };
  }
  followAddress();
  followLayout();
  byId("status").hidden = true;
}

start();
