/** Stacked bars, one a line. When they do not all fit, a chart of all of them sits above. */

import { clamp, counted, el, frame, numeral, penFor, ruler } from "./dom.js";
import { itemList } from "./items.js";

/** @import { BarsData, Context, Panel } from "./types.js" */

const [BARS_IN_VIEW, SKYLINE_HEIGHT] = [12, 64];
const MARKED_TONES = ["accent", "alert", "sensitive"];

/** @type {(data: BarsData, context: Context) => Panel} */
export function barsPanel(data, context) {
  const { labels, series, limit, unit } = data;
  const length = (/** @type {number} */ value) => (Number.isFinite(value) ? Math.abs(value) : 0);
  const totals = labels.map((_, index) =>
    series.reduce((sum, { values }) => sum + length(values[index]), 0),
  );
  const longest = totals.reduce((a, b) => Math.max(a, b), 0);
  // A far-off limit would flatten every bar, so it is then only named.
  const limitShows = limit !== null && (limit <= longest * 4 || !longest);
  const scale = Math.max(longest, limitShows ? limit : 0) || 1;
  const tones = series.map(
    ({ tone, name }) => `--tone:${context.colour(tone === "plain" ? "on" : tone, name)}`,
  );
  const swatches = series.map((_, which) => el("i.swatch", { style: tones[which] }));
  const key = el(
    "div.key",
    {},
    ...new Map(
      series.map(({ name }, which) => [name, el("span", {}, swatches[which], name)]),
    ).values(),
  );
  if (limit !== null)
    key.append(el("span", {}, limitShows && el("i.limit-key"), `limit ${numeral(limit)}`));
  const tally = el("span.count", {}, `${counted(labels.length, "bar")}, in ${unit}`);
  const { node, reading } = frame("bars", data.title, [tally, key]);
  const list = itemList(context, { ...data, reading, describe });
  const skyline = el("canvas.skyline", { role: "img", "aria-label": `All ${labels.length} bars` });
  if (labels.length > BARS_IN_VIEW) node.append(skyline);
  node.append(list.node);

  /** @param {number} index */
  function describe(index) {
    const parts = series.map(({ name, values }) => `${name} ${numeral(values[index])}`);
    return [`\u2068${labels[index]}\u2069`, ...parts].join(" · ");
  }

  /** @param {number} index */
  function drawLine(index) {
    const share = (/** @type {number} */ value) => `${(100 * length(value)) / scale}%`;
    const parts = series.map(
      ({ values, tone }, which) => {
        const size = length(values[index]);
        const isMarked = MARKED_TONES.includes(tone) && size < totals[index] / 50;
        const style = `${tones[which]};width:${share(size)}`;
        return size > 0 && el(isMarked ? "i.bar.marked" : "i.bar", { style });
      },
    );
    const line = limitShows && el("i.limit", { style: `left:${share(limit)}` });
    const values = series.map(({ values }) => values[index]).filter((value) => value !== 0);
    return el(
      "div.row",
      { "data-index": index },
      el("div.cell", { title: labels[index] }, el("bdi", {}, labels[index])),
      el("div.track", {}, ...parts, line),
      el("div.cell", {}, values.map(numeral).join(" + ") || "0"),
    );
  }

  /** Where bars share a pixel the longest is drawn, so that an outlier stays in sight. */
  function drawSkyline() {
    const width = node.clientWidth;
    const pen = penFor(skyline, width, SKYLINE_HEIGHT);
    const colours = series.map(({ name }) => {
      const shown = swatches[series.findLastIndex((other) => other.name === name)];
      return getComputedStyle(shown).backgroundColor;
    });
    const slots = Math.min(labels.length, Math.floor(width / 2));
    const [pitch, rise] = [width / slots, (SKYLINE_HEIGHT - 1) / scale];
    for (let slot = 0; slot < slots; slot++) {
      const [from, to] = [slot, slot + 1].map((edge) => Math.floor((edge * labels.length) / slots));
      let index = from;
      for (let other = from; other < to; other++) if (totals[other] > totals[index]) index = other;
      const [left, right] = [slot, slot + 1].map((edge) => Math.round(edge * pitch));
      let top = SKYLINE_HEIGHT;
      series.forEach(({ values }, which) => {
        const height = length(values[index]) * rise;
        pen.fillStyle = colours[which];
        pen.fillRect(left, (top -= height), right - left - (pitch > 4 ? 1 : 0), height);
      });
    }
    pen.fillStyle = context.theme().get("ink");
    if (limitShows) pen.fillRect(0, Math.floor(SKYLINE_HEIGHT - limit * rise), width, 1);
  }

  function draw() {
    const measure = ruler(`12px ${context.theme().font}`);
    const longestLabel = labels.reduce((a, b) => (b.length > a.length ? b : a), "");
    const widest = Math.max(...[longestLabel, ...labels.slice(0, 100)].map(measure));
    const figures = series.map(({ values }) =>
      [...values].reduce((a, b) => Math.max(a, numeral(b).length), 0),
    );
    const valueWidth = measure("0".repeat(figures.reduce((sum, size) => sum + size + 3, 0)));
    const columns = `${clamp(widest + 18, 30, node.clientWidth * 0.35)}px 1fr ${valueWidth + 4}px`;
    node.style.setProperty("--tk-columns", columns);
    if (skyline.isConnected) drawSkyline();
    const same = (/** @type {number} */ index) => index;
    const lines = labels.length;
    list.arrange({
      lines,
      lineHeight: 22,
      linesInView: BARS_IN_VIEW,
      drawLine,
      lineOf: same,
      firstOf: same,
    });
  }

  skyline.addEventListener("click", (/** @type {MouseEvent} */ event) => {
    list.scrollTo(Math.floor((event.offsetX / skyline.clientWidth) * labels.length));
  });
  const { light, reveal, resume } = list;
  return { node, draw, light, resume, reveal: (place, gently) => gently || reveal(place) };
}
