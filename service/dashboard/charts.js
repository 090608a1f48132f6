// Time charts of a policy's activity. A second figure gets an axis of its own, on the right.

import { card, clock, colour, el, empty, number } from "./dom.js";

const HEIGHT = 160;
const IDLE_SECONDS = 30;

/** `lines` maps a point's field to its label. */
export function chart(title, lines, whenEmpty) {
  const [holder, note, fields] = [el("div.chart", { hidden: true }), empty(whenEmpty), Object.keys(lines)];
  const series = fields.map((field, at) => ({
    label: lines[field],
    scale: field,
    stroke: () => colour(at ? "second" : "accent"),
    width: at ? 1.25 : 2,
    points: { show: (plot) => plot.data[0].length < 12 },
    value: (plot, value, index) => number(value ?? plot.data[index].findLast(Number.isFinite)),
  }));
  const axis = { stroke: () => colour("soft"), ticks: { show: false }, grid: { stroke: () => colour("line"), width: 1 } };
  const axes = fields.map((field, at) => ({
    ...axis,
    ...(at ? { side: 1, grid: { show: false }, stroke: () => colour("second") } : {}),
    scale: field,
    size: at ? 40 : 54,
    values: (_, ticks) => ticks.map(number),
  }));
  const fromZero = { range: (_, _low, high) => [0, Math.max(high * 1.1, 1)] };
  const plot = new uPlot(
    {
      width: 300,
      height: HEIGHT,
      series: [{ class: "time", value: (_, time) => (time ? clock(time) : "now") }, ...series],
      axes: [{ ...axis, space: 90, size: 30, incrs: [1, 5, 15, 30, 60, 300, 900, 3600, 21600, 86400], values: (_, ticks) => ticks.map(clock) }, ...axes],
      scales: { epsilon: { range: [0, 1] }, lag: fromZero, per_second: fromZero },
      cursor: { drag: { x: false }, y: false },
    },
    [[], ...fields.map(() => [])],
    holder,
  );
  const resizer = new ResizeObserver(() => holder.clientWidth && plot.setSize({ width: holder.clientWidth, height: HEIGHT }));
  resizer.observe(holder);
  return {
    element: card(title, note, holder),
    draw(points) {
      note.hidden = points.some((point) => point[fields[0]] !== null);
      holder.hidden = !note.hidden;
      // uPlot joins across undefined and breaks at null, which marks a time with no traffic.
      const rows = points.flatMap((point, at) => {
        const row = [point.time, ...fields.map((field) => point[field] ?? undefined)];
        const idle = point.time - points[at - 1]?.time > IDLE_SECONDS;
        return idle ? [[point.time - 1, ...fields.map(() => null)], row] : [row];
      });
      plot.setData(["time", ...fields].map((_, column) => rows.map((row) => row[column])));
    },
    close() {
      resizer.disconnect();
      plot.destroy();
    },
  };
}
