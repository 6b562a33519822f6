// Line and area charts, by uPlot, in the page's colours.
import uPlot from "uplot";
import { colour, FONT } from "./canvas.js";
import { type Child, h } from "./dom.js";
import { moved, moves, onKeys } from "./keys.js";
import { hideTip, showTip, showTipAt } from "./tooltip.js";

export interface Series {
  readonly values: ArrayLike<number | null>;
  readonly colour: string;
}

export interface Plot {
  readonly x: ArrayLike<number>;
  readonly series: readonly Series[];
  /** "stacked" piles the series up in steps, the first at the bottom. */
  readonly form: "stacked" | "lines";
  readonly xLabel: string;
  readonly showX?: (x: number) => string;
  /** With these, x has no other ticks. */
  readonly xTicks?: readonly number[];
  readonly showY: (y: number) => string;
  /** Steps between ticks, such as powers of two for bytes. */
  readonly ySteps?: readonly number[];
  readonly limit?: { readonly y: number; readonly label: string };
  /** The x of the selection. */
  readonly mark?: number;
  readonly describe: (index: number) => readonly Child[];
  /** `passing` is true while the arrow keys move through the points. */
  readonly pick?: (index: number, passing: boolean) => void;
}

export const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);

const WHOLE_STEPS = Array.from({ length: 27 }, (_, i) => [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3));
const HEIGHT = 220;
const FEWEST_SHOWN = 8;
/** A limit this far above the data would flatten it, and is left out. */
const FARTHEST_LIMIT = 2;

/** Each layer is drawn from the axis up, so the tallest comes first. */
function stack(series: readonly Series[]): Series[] {
  let total: number[] = [];
  const layers = series.map(({ values, colour }) => {
    total = Array.from(values, (value, i) => (total[i] ?? 0) + (value ?? 0));
    return { values: total, colour };
  });
  return layers.reverse();
}

function drawMarks(chart: uPlot, { limit, mark }: Plot): void {
  const { ctx: pen, bbox: box } = chart;
  const line = (name: string, x0: number, y0: number, x1: number, y1: number, width = 1): void => {
    Object.assign(pen, {
      strokeStyle: colour(name),
      fillStyle: colour(name),
      lineWidth: width * devicePixelRatio,
    });
    pen.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
  };
  pen.save();
  const x = mark === undefined ? -1 : chart.valToPos(mark, "x", true);
  if (x >= box.left && x <= box.left + box.width) line("text", x, box.top, x, box.top + box.height);
  const y = limit ? chart.valToPos(limit.y, "y", true) : -1;
  if (limit && y >= box.top) {
    line("surface", box.left, y, box.left + box.width, y, 4);
    line("bad", box.left, y, box.left + box.width, y, 2);
    const [right, pad] = [box.left + box.width - 8 * devicePixelRatio, 5 * devicePixelRatio];
    const width = pen.measureText(limit.label).width + 2 * pad;
    pen.fillRect(right - width, y - 1.7 * pad, width, 3.4 * pad);
    Object.assign(pen, { textAlign: "right", textBaseline: "middle", fillStyle: colour("surface") });
    pen.fillText(limit.label, right - pad, y);
  }
  pen.restore();
}

export class Chart {
  readonly element: HTMLElement;
  private chart: uPlot | undefined;
  /** The point that the keys are at. */
  private cursor: number | undefined;

  constructor(label: string) {
    const ariaLabel = `${label}. The arrow keys move through it.`;
    const onfocus = (): void => {
      this.cursor = undefined;
    };
    this.element = h("div", {
      className: "chart-area",
      tabIndex: 0,
      role: "application",
      ariaLabel,
      onfocus,
    });
  }

  show(plot: Plot): void {
    const stacked = plot.form === "stacked";
    const series = stacked ? stack(plot.series) : plot.series;
    const x = Array.from(plot.x);
    const axis = {
      stroke: colour("muted"),
      font: FONT,
      labelFont: FONT,
      grid: { stroke: colour("line"), width: 1 },
      ticks: { show: false },
    };
    const top = (most: number): number =>
      1.1 * (plot.limit && plot.limit.y < FARTHEST_LIMIT * most ? Math.max(plot.limit.y, most) : most || 1);
    const { xTicks, showX = String } = plot;
    const options: uPlot.Options = {
      width: this.element.clientWidth,
      height: HEIGHT,
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: !stacked }, drag: { x: stacked, dist: 4 } },
      scales: {
        x: { time: false, ...(!stacked && { range: [x[0] - 0.25, x[x.length - 1] + 0.25] }) },
        y: { range: (_, __, most) => [0, top(most)] },
      },
      axes: [
        {
          ...axis,
          label: plot.xLabel,
          size: 24,
          labelSize: 16,
          incrs: WHOLE_STEPS,
          grid: { show: false },
          values: (_, ticks) => ticks.map((tick) => showX(tick)),
          ...(xTicks && { splits: [...xTicks] }),
        },
        {
          ...axis,
          size: 72,
          values: (_, ticks) => ticks.map((tick) => (tick ? plot.showY(tick) : "0")),
          ...(plot.ySteps && { incrs: [...plot.ySteps] }),
        },
      ],
      series: [
        {},
        ...series.map(
          ({ colour }): uPlot.Series =>
            stacked
              ? {
                  fill: colour,
                  stroke: colour,
                  width: 0.5,
                  points: { show: false },
                  paths: uPlot.paths.stepped?.({ align: 1 }),
                }
              : { stroke: colour, width: 2, points: { show: true, size: 7, fill: colour } },
        ),
      ],
      hooks: { draw: [(chart) => drawMarks(chart, plot)] },
    };
    // A zoom outlives a change of selection.
    const { min, max } = this.chart?.data[0].length === x.length ? this.chart.scales.x : ({} as uPlot.Scale);
    this.chart?.destroy();
    const chart = new uPlot(options, [x, ...series.map(({ values }) => Array.from(values))], this.element);
    if (stacked && min != null && max != null) chart.setScale("x", { min, max });
    this.chart = chart;
    // A step covers from its x to the next.
    const indexAt = ({ offsetX }: MouseEvent): number =>
      stacked
        ? Math.max(
            0,
            x.findLastIndex((at) => at <= chart.posToVal(offsetX, "x")),
          )
        : chart.posToIdx(offsetX);
    chart.over.onmousemove = (event) => showTip(event, plot.describe(indexAt(event)));
    chart.over.onmouseleave = hideTip;
    chart.over.onclick = (event) => {
      hideTip();
      this.cursor = undefined;
      if (event.detail === 1) plot.pick?.(indexAt(event), false);
    };
    const zooms = { "+": () => this.zoom(plot, 0.5), "-": () => this.zoom(plot, 2) };
    onKeys(this.element, { ...moves((by) => this.move(plot, by)), ...(stacked && zooms) });
  }

  private move(plot: Plot, by: number): void {
    // The last x of steps only ends the one before it.
    const count = plot.x.length - Number(plot.form === "stacked");
    const at = moved(this.cursor ?? (plot.mark === undefined ? undefined : Math.floor(plot.mark)), by, count);
    const passing = this.cursor !== undefined;
    this.cursor = at;
    plot.pick?.(at, passing);
    if (plot.form === "stacked") this.zoom({ ...plot, mark: at + 0.5 }, 1);
    const x = this.chart ? this.chart.over.offsetLeft + this.chart.valToPos(plot.x[at], "x") : 0;
    showTipAt(this.element, x, 0, plot.describe(at));
  }

  /** About the mark. */
  private zoom({ x, mark = 0 }: Plot, factor: number): void {
    const whole = x[x.length - 1];
    const { min, max } = this.chart?.scales.x ?? {};
    const length = Math.min(whole, Math.max(FEWEST_SHOWN, ((max ?? whole) - (min ?? 0)) * factor));
    const start = Math.max(0, Math.min(whole - length, mark - length / 2));
    this.chart?.setScale("x", { min: start, max: start + length });
  }
}
