// Paints one tile group's lane of the timeline: time across, tiles down, and each pixel the mean of what it covers.
import { firstIndexWhere } from "../../../ir/base/binary-search.js";
import type { TileGroup } from "../../../ir/program/program.js";
import type { ProfileData } from "../html.js";
import { partsOfPath } from "../layers.js";
import { type OpStretch, opStretches } from "../timeline.js";
import type { SpanProfile, StepProfile } from "../types.js";
import { mix, type Rgb, rgb } from "./canvas.js";

export interface Period {
  readonly start: number;
  readonly end: number;
}

/** What is left of the colour of steps that are not selected. */
const UNSELECTED = 0.35;

/** Of periods in order, those that overlap `view`. */
export function within<T extends Period>(periods: readonly T[], view: Period): T[] {
  const first = firstIndexWhere(periods.length, (i) => periods[i].end >= view.start);
  let end = first;
  while (end < periods.length && periods[end].start <= view.end) end++;
  return periods.slice(first, end);
}

export interface LayerStretch extends Period {
  readonly name: string;
}

const LAYER_LEVELS = [1, 2, 3, 4, 5];

/** Joins ops whose layers start with the same `depth` parts, such as "layer1.0". */
function layerStretches(
  stretches: readonly OpStretch[],
  { ops }: ProfileData,
  depth: number,
): LayerStretch[] {
  const names = ops.map(({ layer }) => partsOfPath(layer).slice(0, depth).join(""));
  const layers: { name: string; start: number; end: number }[] = [];
  for (const { op, start, end } of stretches) {
    // The row of ops says as much.
    if (!names[op] || (names[op] === ops[op].name && depth === 1)) continue;
    const last = layers.at(-1);
    if (last?.name === names[op] && start - last.end < 0.5) last.end = end;
    else layers.push({ name: names[op], start, end });
  }
  return layers;
}

export class Lane {
  readonly group: TileGroup;
  readonly spans: readonly SpanProfile[];
  readonly stretches: readonly OpStretch[];
  /** In which the whole group waits for another, or for the run to end. */
  readonly waits: readonly Period[];
  /** From coarse to fine. */
  readonly layers: readonly LayerStretch[][];
  /** For each step, the mean cycles of the tiles in each row of pixels. */
  private readonly means = new Map<StepProfile, Float32Array>();

  constructor(
    private readonly data: ProfileData,
    id: number,
  ) {
    this.group = data.groups[id];
    this.spans = data.timeline.filter(({ groups, start, end }) => groups.includes(id) && end > start);
    this.stretches = opStretches(this.spans, data.steps);
    this.waits = [...this.spans, { start: data.cycles.total }]
      .map(({ start }, i) => ({ start: this.spans[i - 1]?.end ?? 0, end: start }))
      .filter(({ start, end }) => end - start > 1);
    this.layers = LAYER_LEVELS.map((depth) => layerStretches(this.stretches, data, depth));
  }

  /** What the group may be waiting for. */
  get waitLabel(): string {
    const { ipus, options } = this.data;
    if (this.group.role === "io") return "waiting for the compute tiles";
    return `waiting for ${[options.ioTiles > 0 && "the IO tiles", ipus.length > 1 && "another IPU"].filter(Boolean).join(" or ")}`;
  }

  /** The cycles that a tile of this lane works in a step. The far end of a link is busy as a whole. */
  cyclesOf(step: StepProfile, tile: number): number {
    return step.ipu === this.group.ipu ? step.tileCycles[tile] : step.workCycles;
  }

  paint(view: Period, width: number, rows: number, isSelected: (step: number) => boolean): ImageData {
    const ground = rgb("surface");
    const scale = width / (view.end - view.start);
    // How far each pixel is from the ground's colour, column by column, as most steps are under a pixel wide.
    const tint = new Float32Array(width * rows * 3);
    const stroke = (row: number, from: number, to: number, ink: Rgb): void => {
      const left = Math.max(0, (from - view.start) * scale);
      const right = Math.min(width, (to - view.start) * scale);
      for (let x = Math.floor(left); x < right; x++) {
        const cover = Math.min(x + 1, right) - Math.max(x, left);
        const at = (x * rows + row) * 3;
        for (let part = 0; part < 3; part++) tint[at + part] += cover * (ink[part] - ground[part]);
      }
    };
    const inks = new Map<string, Rgb[]>();
    const ink = (name: string, selected: boolean): Rgb => {
      if (!inks.has(name)) inks.set(name, [mix(ground, rgb(name), UNSELECTED), rgb(name)]);
      return (inks.get(name) as Rgb[])[Number(selected)];
    };
    for (const { step: id, start, end } of within(this.spans, view)) {
      if (id === undefined) continue;
      const step = this.data.steps[id];
      const [sync, work, idle] = ["sync", step.activity, "idle"].map((name) => ink(name, isSelected(id)));
      const [means, begin] = [this.meansOf(step, rows), start + step.syncCycles];
      for (let row = 0; row < rows; row++) {
        if (step.syncCycles) stroke(row, start, begin, sync);
        stroke(row, begin, begin + means[row], work);
        stroke(row, begin + means[row], end, idle);
      }
    }
    const waiting = ink("waiting", true);
    for (const { start, end } of within(this.waits, view))
      for (let row = 0; row < rows; row++) stroke(row, start, end, waiting);
    const image = new ImageData(width, rows);
    image.data.fill(255);
    for (let pixel = 0; pixel < width * rows; pixel++)
      for (let part = 0; part < 3; part++)
        image.data[pixel * 4 + part] =
          ground[part] + tint[((pixel % width) * rows + Math.floor(pixel / width)) * 3 + part];
    return image;
  }

  private meansOf(step: StepProfile, rows: number): Float32Array {
    const known = this.means.get(step);
    if (known?.length === rows) return known;
    const { firstTile, tileCount } = this.group;
    const means = new Float32Array(rows).map((_, row) => {
      const [from, to] = [row, row + 1].map((edge) => firstTile + Math.floor((edge * tileCount) / rows));
      let total = 0;
      for (let tile = from; tile < to; tile++) total += this.cyclesOf(step, tile);
      return total / (to - from);
    });
    this.means.set(step, means);
    return means;
  }
}
