// Every tile of every IPU as a square, in rows by tile number.
import { ceilDiv, powerOfTwoFrom } from "../../../ir/base/shape.js";
import { showGroup } from "../timeline.js";
import { colour, outline, pointable, ramp, surface } from "./canvas.js";
import type { Context } from "./context.js";
import { type Child, div, fill, h, legend, span } from "./dom.js";
import { moved, moves, onKeys } from "./keys.js";
import { showTile } from "./labels.js";
import { showTipAt } from "./tooltip.js";

export interface Paint {
  /** Nothing for a tile that takes no part. */
  colourOf(ipu: number, tile: number): string | undefined;
  describe(ipu: number, tile: number): readonly Child[];
  readonly legend: Child;
  /** The only IPU to show. */
  readonly ipu?: number;
}

const MOST_COLUMNS = 64;
const LARGEST_CELL = 28;
const GUTTER = 34;

/** Colours by amount, from the least that is not zero to the most. Those over `limit` are in red. */
export function heat(
  values: readonly Float64Array[],
  name: string,
  show: (value: number) => string,
  limit = Infinity,
): Paint {
  let [least, most, idle, over] = [Infinity, 0, false, false];
  for (const value of values.flatMap((tiles) => [...tiles])) {
    if (value > limit) over = true;
    else if (value) [least, most] = [Math.min(least, value), Math.max(most, value)];
    else idle = true;
  }
  const [shade, bad] = [ramp(name), colour("bad")];
  const shareOf = (value: number): number => (most > least ? (value - least) / (most - least) : 0.65);
  const stops = [0, 0.25, 0.5, 0.75, 1].map((at) => shade(shareOf(least + at * (most - least))));
  const gradient = h("i", {
    className: "ramp",
    style: `background: linear-gradient(90deg, ${stops.join()})`,
  });
  return {
    colourOf: (ipu, tile) => {
      const value = values[ipu][tile];
      return value > limit ? bad : value ? shade(shareOf(value)) : undefined;
    },
    describe: (ipu, tile) => [show(values[ipu][tile])],
    legend: [
      most > 0 && div("legend", span("", most > least && show(least), gradient, show(most))),
      idle && legend([["idle", "none"]]),
      over && legend([["bad", `over ${show(limit)}`]]),
    ],
  };
}

export class TileMap {
  readonly element: HTMLElement;
  private readonly canvases: HTMLCanvasElement[];
  private readonly figures: HTMLElement[];
  private readonly key = div("key");
  private readonly count: number;
  private readonly columns: number;
  private paint: Paint | undefined;

  constructor(private readonly context: Context) {
    const { data } = context;
    this.count = data.tiles[0].bytes.length;
    this.columns = Math.min(MOST_COLUMNS, this.count, powerOfTwoFrom(Math.sqrt(4 * this.count)));
    this.canvases = data.tiles.map((_, ipu) => {
      const canvas = h("canvas", {
        className: "tiles",
        tabIndex: 0,
        role: "application",
        ariaLabel: `The tiles of IPU ${ipu}. The arrow keys select one.`,
      });
      onKeys(
        canvas,
        moves((by) => this.move(ipu, by), this.columns),
      );
      pointable(
        canvas,
        (x, y) => this.tileAt(canvas, x, y),
        (tile) => this.describe(ipu, tile),
        (tile) => context.select({ tile: { ipu, tile } }),
      );
      return canvas;
    });
    const several = data.tiles.length > 1;
    this.figures = this.canvases.map((canvas, ipu) => {
      const io = data.groups.filter((group) => group.ipu === ipu && group.role === "io");
      const caption = [...(several ? [`IPU ${ipu}`] : []), ...io.map(showGroup)].join(" · ");
      return h("figure", {}, caption && h("figcaption", {}, caption), canvas);
    });
    this.element = div("", div("ipus", this.figures), this.key);
  }

  show(paint: Paint): void {
    this.paint = paint;
    fill(this.key, paint.legend);
    this.figures.forEach((figure, ipu) => {
      figure.hidden = ipu !== (paint.ipu ?? ipu);
    });
    const { columns, count } = this;
    const [idle, rows] = [colour("idle"), ceilDiv(count, columns)];
    this.canvases.forEach((canvas, ipu) => {
      if (this.figures[ipu].hidden) return;
      const cell = this.cellOf(canvas);
      const pen = surface(canvas, rows * cell + 4);
      const snap = (at: number): number => Math.round(at * devicePixelRatio) / devicePixelRatio;
      const gap = cell < 4 ? 0 : cell < 18 ? 1 : 2;
      const square = (tile: number): [number, number, number, number] => {
        const [x, y] = [GUTTER + (tile % columns) * cell, 2 + Math.floor(tile / columns) * cell];
        return [snap(x), snap(y), snap(x + cell) - snap(x) - gap, snap(y + cell) - snap(y) - gap];
      };
      for (let tile = 0; tile < count; tile++) {
        pen.fillStyle = paint.colourOf(ipu, tile) ?? idle;
        pen.fillRect(...square(tile));
      }
      Object.assign(pen, { fillStyle: colour("muted"), textAlign: "right" });
      for (let row = 0; row < rows; row += 2 ** Math.max(0, Math.ceil(Math.log2(26 / cell))))
        pen.fillText(String(row * columns), GUTTER - 5, Math.max(6, 2 + (row + 0.5) * cell));
      const { tile } = this.context.selection;
      if (tile?.ipu === ipu) outline(pen, ...square(tile.tile));
    });
  }

  private describe(ipu: number, tile: number): Child[] {
    return [showTile(this.context.data, { ipu, tile }), ...(this.paint?.describe(ipu, tile) ?? [])];
  }

  private move(ipu: number, by: number): void {
    const { context, columns } = this;
    const from = context.selection.tile?.ipu === ipu ? context.selection.tile.tile : undefined;
    const tile = moved(from, by, this.count);
    context.go({ select: { tile: { ipu, tile } }, passing: from !== undefined });
    const [canvas, cell] = [this.canvases[ipu], this.cellOf(this.canvases[ipu])];
    const [column, row] = [tile % columns, Math.floor(tile / columns)];
    showTipAt(canvas, GUTTER + (column + 0.5) * cell, (row + 0.5) * cell, this.describe(ipu, tile));
  }

  private cellOf(canvas: HTMLCanvasElement): number {
    return Math.min(LARGEST_CELL, Math.max(1, canvas.clientWidth - GUTTER - 1) / this.columns);
  }

  private tileAt(canvas: HTMLCanvasElement, x: number, y: number): number | undefined {
    const [column, row] = [x - GUTTER, y - 2].map((at) => Math.floor(at / this.cellOf(canvas)));
    const tile = row * this.columns + column;
    return column >= 0 && column < this.columns && tile >= 0 && tile < this.count ? tile : undefined;
  }
}
