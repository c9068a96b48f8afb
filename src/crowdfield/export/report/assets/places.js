// Words for places on the map, and the names that are written on it.
"use strict";

const COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];
const AT_HAND_METRES = 1000;
const FARTHEST_METRES = 100000;
const PIXELS_PER_NAME = 22000; // of the map's area
const LETTER_PIXELS = 7;

function coordinates({ bounds, degrees }, x, y) {
  const digits = degrees ? 4 : Math.max(0, 3 - Math.floor(Math.log10(bounds[3] - bounds[1])));
  if (!degrees) return `x ${x.toFixed(digits)}, y ${y.toFixed(digits)}`;
  const lon = x - 360 * Math.round(x / 360);
  return `${Math.abs(y).toFixed(digits)}°\u00a0${y < 0 ? "S" : "N"}, ${Math.abs(lon).toFixed(digits)}°\u00a0${lon < 0 ? "W" : "E"}`;
}

// Such as "2 km north of Utting (48.04° N, 11.09° E)".
function placeName(map, x, y) {
  const { towns, aspect, metresPerX } = map;
  const offset = (i) => [(x - towns.x[i]) * metresPerX, (y - towns.y[i]) * metresPerX * aspect];
  const town = nearest(indices(towns.name), (i) => Math.hypot(...offset(i)));
  const metres = Math.hypot(...offset(town));
  if (!(metres < FARTHEST_METRES)) return coordinates(map, x, y);
  const direction = COMPASS.at(Math.round(Math.atan2(...offset(town)) / (Math.PI / 4)));
  const relation = metres < AT_HAND_METRES ? "near" : `${Math.round(metres / 1000)} km ${direction} of`;
  return `${relation} ${towns.name[town]} (${coordinates(map, x, y)})`;
}

// The largest towns in view whose names touch no other, no flag and no edge.
function townLabels({ towns }, [west, east], [south, north], width, height, flagged) {
  const pixels = (x, y) => [(width * (x - west)) / (east - west), (height * (north - y)) / (north - south)];
  const taken = flagged.map(({ x, y, ax, ay, text }) => ({ left: pixels(x, y)[0] + ax, top: pixels(x, y)[1] + ay, half: (LETTER_PIXELS * (text.length - 7)) / 2 }));
  const placed = [];
  for (const i of indices(towns.name)) {
    const [left, top] = pixels(towns.x[i], towns.y[i]);
    const half = (LETTER_PIXELS * towns.name[i].length) / 2;
    const inside = left > half && left < width - half && top > 10 && top < height - 10;
    const touches = (other) => Math.abs(other.left - left) < other.half + half + 12 && Math.abs(other.top - top) < 30;
    if (inside && !placed.some(touches) && !taken.some((flag) => touches(flag) && Math.abs(flag.top - top) < 18)) placed.push({ i, left, top, half });
    if (placed.length > (width * height) / PIXELS_PER_NAME) break;
  }
  const font = { color: MAP_INK, size: 11 };
  return placed.map(({ i }) => ({ x: towns.x[i], y: towns.y[i], text: plain(towns.name[i]), showarrow: false, font }));
}

const lengthWords = (metres) => (metres >= 1000 ? `${metres / 1000} km` : `${metres} m`);

function showScaleBar([left, right], pixels, metresPerX) {
  const across = (right - left) * (metresPerX ?? 1);
  const power = 10 ** Math.floor(Math.log10(across / 3));
  const length = Number(([5, 2, 1].find((digit) => digit * power <= across / 3) * power).toPrecision(1));
  const bar = byId("scale-bar");
  bar.style.width = `${(pixels * length) / across}px`;
  bar.textContent = metresPerX === null ? `${length >= 1 ? whole(length) : length} units` : lengthWords(length);
}
