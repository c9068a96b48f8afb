// Rated items: the leaderboard, the ranking, those that need a person, and one item's own ratings.
"use strict";

const MOST_ITEM_POINTS = 2000; // on the line of a long ranking
const MOST_DOUBTED = 10;

const likeliest = (chances) => indices(chances).sort((a, b) => chances[b] - chances[a]);

// The same decimals for every score, as many as the largest needs to show their spread.
function scoreFormat(scores) {
  const [low, high] = extent(scores);
  const digits = figure(Math.max(-low, high), high - low).split(".")[1]?.length ?? 0;
  return new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" }).format;
}

function chooseItem(report, item) {
  setView({ item: report.items.name[item] });
  jumpTo("item", "nearest");
}

// A table of some items. A click shows an item's ratings, unless the report is anonymous.
function itemTable(report, id, rows, columns) {
  const of = ({ values, ...rest }) => ({ ...rest, values: values && rows.map((i) => values[i]) });
  const named = [{ title: "Item", values: report.items.name, kind: "name" }, ...columns, { title: "Ratings", values: report.items.ratings, show: whole }];
  showTable(id, named.map(of), "items", { act: report.readings?.item && ((row) => chooseItem(report, rows[row])) });
}

// The likeliest answers stand for a column of each, which would be too wide for many grades.
function choices({ items, grades }, titles) {
  const ranked = items.grades?.map(likeliest) ?? [];
  return titles.flatMap((title, k) => (k < grades?.length ? [
    { title, values: ranked.map((order) => grades[order[k]]), kind: "text" },
    { title: "Chance", values: ranked.map((order, i) => items.grades[i][order[k]]), show: percent },
  ] : []));
}

function showLeaderboard({ board, value }) {
  const score = scoreFormat(board.mean);
  drawIntervals("board-chart", board.name, board, value);
  showTable("board-table", [
    { title: board.by, values: board.name, kind: "name" },
    { title: "Mean", values: board.mean, show: score },
    { title: "Very likely", values: indices(board.name).map((i) => `${score(board.lower[i])} to ${score(board.upper[i])}`), kind: "time-cell" },
    { title: "Chance that it beats the next", values: board.beats, show: (chance) => (chance == null ? "–" : percent(chance)) },
  ], "groups");
}

function drawRanking(report) {
  const { name, mean, lower, upper } = report.items;
  const title = report.kind === "pairs" ? "Strength" : report.value;
  if (name.length <= MOST_BARS) return drawIntervals("item-chart", name, report.items, title);
  const stride = Math.ceil(name.length / MOST_ITEM_POINTS);
  const drawn = indices(name).filter((i) => i % stride === 0 || i === name.length - 1);
  const at = (column) => drawn.map((i) => column[i]);
  const x = drawn.map((i) => i + 1);
  const text = drawn.map((i) => `<b>${plain(name[i])}</b><br>${estimate({ unit: "" }, mean[i], lower[i], upper[i])}`);
  const line = { x, y: at(mean), text, hoverinfo: "text", mode: name.length > 80 ? "lines" : "markers", marker: { color: BLUE } };
  keepDrawn(() => draw("item-chart", [band(x, at(lower), at(upper)), line], { xaxis: axis("Rank"), yaxis: axis(title) }));
}

function showItems(report) {
  const { items } = report;
  const all = indices(items.name);
  if (report.board) showLeaderboard(report);
  if (report.readings?.item) followItem(report);
  if (report.kind === "classes") return itemTable(report, "item-table", all.reverse(), choices(report, ["Likeliest class", "Next"]));
  const score = scoreFormat(items.mean);
  const estimates = [
    { title: "Estimate", values: items.mean, show: score },
    { title: "Very likely", values: all.map((i) => `${score(items.lower[i])} to ${score(items.upper[i])}`), kind: "time-cell" },
    ...choices(report, ["Likeliest grade"]),
  ];
  drawRanking(report);
  itemTable(report, "item-table", all, [
    { title: "Rank", values: all.map((i) => i + 1), show: whole },
    { title: "Could be", values: items.rank_lower && all.map((i) => `${whole(items.rank_lower[i])} to ${whole(items.rank_upper[i])}`), kind: "time-cell" },
    ...estimates,
  ]);
  const doubt = items.grades?.map((chances) => 1 - Math.max(...chances)) ?? items.sd;
  const doubted = [...all].sort((a, b) => doubt[b] - doubt[a]).slice(0, MOST_DOUBTED);
  if (byId("doubted-table")) itemTable(report, "doubted-table", doubted, estimates);
}

function followItem(report) {
  const { items, readings, observers, grades, noun } = report;
  const owner = indices(observers.name).flatMap((i) => Array(readings.starts[i + 1] - readings.starts[i]).fill(i));
  let shown = null;
  const show = () => {
    const item = items.name.indexOf(view.item);
    byId("item").hidden = item < 0;
    if (item < 0 || item === shown) return;
    shown = item;
    const rows = indices(owner).filter((row) => readings.item[row] === item || readings.second?.[row] === item);
    const of = (column) => column && rows.map((row) => column[owner[row]]);
    const other = (row) => items.name[readings.item[row] === item ? readings.second[row] : readings.item[row]];
    const outcome = (row) => ["lost", "tied", "won"][2 * (readings.item[row] === item ? readings.value[row] : 1 - readings.value[row])];
    const chances = items.grades && likeliest(items.grades[item]).filter((k) => items.grades[item][k]).map((k) => `${grades[k]}: ${percent(items.grades[item][k])}`);
    byId("item-name").textContent = view.item;
    byId("item-words").textContent = [
      report.kind !== "classes" && `Its estimate is ${estimate(report, items.mean[item], items.lower[item], items.upper[item])}.`,
      chances && `The chances are ${chances.join("; ")}.`,
      rows.length < items.ratings[item] && `This page holds ${whole(rows.length)} of its ${whole(items.ratings[item])} ratings.`,
    ].filter(Boolean).join(" ");
    byId("own-table").replaceChildren();
    if (!rows.length) return;
    showTable("own-table", [
      { title: capitalised(noun), values: of(observers.name), kind: "name" },
      ...{
        values: [{ title: "Gave", values: rows.map((row) => readings.value[row]), show: String }],
        classes: [{ title: "Said", values: rows.map((row) => grades?.[readings.answer?.[row]]), kind: "text" }],
        pairs: readings.second && [{ title: "Against", values: rows.map(other), kind: "text" }, { title: "It", values: rows.map(outcome), kind: "text" }],
      }[report.kind],
      { title: "Verdict", values: of(observers.verdict), kind: "verdict-cell", show: (verdict) => verdictBadge(report, verdict) },
      { title: "Trust", values: of(observers.trust), show: share },
    ], "ratings", { owners: rows.map((row) => owner[row]) });
  };
  onView(show);
  show();
}
