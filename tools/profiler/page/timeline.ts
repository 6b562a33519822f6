// The timeline: a lane for each tile group, with its ops above its tiles.
import { showCount, showSeconds } from "../../../ir/base/table.js";
import { ACTIVITY_NAMES, showGroup } from "../timeline.js";
import type { SpanProfile } from "../types.js";
import { colour, pointable, roundStep, surface } from "./canvas.js";
import type { Context, View } from "./context.js";
import { button, type Child, card, div, fill, h, legend, span } from "./dom.js";
import { moved, moves, onKeys } from "./keys.js";
import { entriesOf, opLabel, stepLabel } from "./labels.js";
import { Lane, type Period, within } from "./lanes.js";
import { selectedOps, selectedSteps } from "./selection.js";

const GUTTER = 44;
const AXIS = 24;
const TITLE = 22;
const LAYERS = 18;
const OPS = 22;
/** Layers are named at the finest level at which they are this wide on average. */
const LAYER_PIXELS = 90;
const LEAST_LANE = 48;
const IO_LANE = 32;
/** What the page has above and below the canvas. */
const AROUND = 200;
const LEAST_CYCLES_SHOWN = 50;
const DRAG_PIXELS = 4;
const KEYS_HINT = "Keys: + − zoom, ← → pan, Shift with ← → selects a step, ↑ ↓ a tile";

interface Hit {
  readonly lane: Lane;
  /** With neither a step nor trips, it is a wait. */
  readonly span: Omit<SpanProfile, "groups">;
  /** Nothing when the pointer is on the op. */
  readonly tile?: number;
}

/** As much of a label as fits. Layers' names differ at their ends, so that is what is kept. */
function label(pen: CanvasRenderingContext2D, text: string, left: number, right: number, y: number): void {
  const room = right - left - 8;
  if (room < 24) return;
  const kept = Math.floor((text.length * room) / pen.measureText(text).width);
  pen.fillText(kept >= text.length ? text : `…${text.slice(text.length - kept + 2)}`, left + 4, y, room);
}

class Timeline {
  readonly canvas = h("canvas", {
    className: "timeline",
    tabIndex: 0,
    role: "application",
    ariaLabel: `Timeline. ${KEYS_HINT}`,
  });
  readonly scope = span("scope");
  readonly total: number;
  private readonly opening: Period;
  private view: Period;
  private readonly lanes: Lane[];
  /** Where each lane's tiles are. */
  private boxes: { top: number; height: number }[] = [];
  private frame = 0;

  constructor(private readonly context: Context) {
    const { groups, timeline } = context.data;
    this.lanes = groups.map((_, id) => new Lane(context.data, id)).sort((a, b) => a.group.ipu - b.group.ipu);
    this.total = timeline.reduce((last, { end }) => Math.max(last, end), 1);
    // Where most of a run only repeats, it opens on the trips that are drawn.
    const repeats = timeline.filter(({ trips, start, end }) => trips && end - start > this.total / 2);
    const drawn = Math.max(0, ...repeats.map(({ start }) => start));
    this.opening = { start: 0, end: drawn ? Math.min(this.total, 1.15 * drawn) : this.total };
    this.view = this.opening;
    this.listen();
  }

  /** Takes the zoom that the address has. */
  restore(): void {
    const [, start, end] = /^(\d+)-(\d+)$/.exec(this.context.settings.zoom ?? "") ?? [];
    this.view = start ? this.clamped(Number(start), Number(end)) : this.opening;
  }

  show(start: number, end: number): void {
    this.view = this.clamped(start, end);
    this.context.note({ zoom: `${Math.round(this.view.start)}-${Math.round(this.view.end)}` });
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  zoom(factor: number, about = (this.view.start + this.view.end) / 2): void {
    const { start, end } = this.view;
    const scale = Math.max(factor, LEAST_CYCLES_SHOWN / (end - start));
    this.show(about - (about - start) * scale, about + (end - about) * scale);
  }

  /** Frames the first occurrence of the selected ops. */
  showSelection(onlyIfHidden = false): void {
    const ops = new Set(selectedOps(this.context));
    const own = this.lanes.flatMap(({ stretches }) => stretches.filter(({ op }) => ops.has(op)));
    if (!own.length || (onlyIfHidden && own.some((each) => within([each], this.view).length))) return;
    const { start, end } = own[0];
    this.show(2 * start - end, 2 * end - start);
  }

  draw(): void {
    this.frame = 0;
    const { canvas, lanes, view, context } = this;
    const computing = lanes.filter(({ group }) => group.role === "compute").length;
    const room =
      innerHeight -
      AROUND -
      AXIS -
      lanes.length * (TITLE + LAYERS + OPS) -
      (lanes.length - computing) * IO_LANE;
    let bottom = AXIS;
    this.boxes = lanes.map(({ group }) => {
      const height =
        group.role === "io"
          ? IO_LANE
          : Math.max(LEAST_LANE, Math.min(group.tileCount * 24, Math.floor(room / computing)));
      bottom += TITLE + LAYERS + OPS + height;
      return { top: bottom - height, height };
    });
    const pen = surface(canvas, bottom + 2);
    const step = roundStep(Math.max(1, ((view.end - view.start) * 110) / this.width));
    for (let tick = Math.ceil(view.start / step) * step; tick <= view.end; tick += step) {
      pen.fillStyle = colour("line");
      pen.fillRect(Math.round(this.xOf(tick)), 4, 1, AXIS - 6);
      pen.fillStyle = colour("muted");
      const text = showCount(tick);
      if (this.xOf(tick) + pen.measureText(text).width < GUTTER + this.width - 5)
        pen.fillText(text, this.xOf(tick) + 5, 12);
    }
    const chosen = selectedSteps(context);
    const selected = new Set(chosen);
    lanes.forEach((lane, i) => {
      this.drawTiles(pen, lane, this.boxes[i], (id) => !chosen || selected.has(id));
      this.drawLayers(pen, lane, this.boxes[i].top - OPS - LAYERS);
      this.drawOps(pen, lane, this.boxes[i].top - OPS);
    });
    const { seconds, cycles } = context.data;
    const time = showSeconds(((view.end - view.start) * seconds) / (cycles.total || 1));
    fill(this.scope, `cycles ${showCount(view.start)} to ${showCount(view.end)}, ${time}`);
  }

  private clamped(start: number, end: number): Period {
    const length = Math.min(this.total, Math.max(LEAST_CYCLES_SHOWN, end - start));
    const from = Math.max(0, Math.min(this.total - length, (start + end - length) / 2));
    return { start: from, end: from + length };
  }

  private get width(): number {
    return Math.max(1, this.canvas.clientWidth - GUTTER);
  }

  private xOf(cycle: number): number {
    const { start, end } = this.view;
    return GUTTER + Math.max(0, Math.min(1, (cycle - start) / (end - start))) * this.width;
  }

  private cycleAt(x: number): number {
    return this.view.start + ((x - GUTTER) / this.width) * (this.view.end - this.view.start);
  }

  private drawTiles(
    pen: CanvasRenderingContext2D,
    lane: Lane,
    { top, height }: { top: number; height: number },
    isSelected: (step: number) => boolean,
  ): void {
    const { ipu, firstTile, tileCount } = lane.group;
    const image = lane.paint(
      this.view,
      Math.round(this.width * devicePixelRatio),
      Math.min(tileCount, height),
      isSelected,
    );
    const sheet = new OffscreenCanvas(image.width, image.height);
    sheet.getContext("2d")?.putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(sheet, GUTTER, top, this.width, height);
    Object.assign(pen, { strokeStyle: colour("line"), lineWidth: 1 });
    pen.strokeRect(GUTTER - 0.5, top - 0.5, this.width, height + 1);
    for (const { trips, start, end } of within(lane.spans, this.view)) {
      if (!trips) continue;
      const [left, right] = [this.xOf(start), this.xOf(end)];
      pen.fillStyle = colour("line");
      for (let x = left; x < right; x += 6) pen.fillRect(Math.round(x), top, 1, height);
      pen.fillStyle = colour("text");
      label(pen, `${showCount(trips)} more trips`, left, right, top + height / 2);
    }
    pen.fillStyle = colour("muted");
    for (const { start, end } of within(lane.waits, this.view)) {
      const room = this.xOf(end) - this.xOf(start) - 8;
      const text = [lane.waitLabel, "waiting"].find((each) => pen.measureText(each).width < room);
      if (text) pen.fillText(text, this.xOf(start) + 4, top + height / 2);
    }
    const { tile } = this.context.selection;
    const yOf = (at: number): number => top + ((at + 0.5 - firstTile) / tileCount) * height;
    pen.fillStyle = colour("text");
    if (tile?.ipu === ipu && tile.tile >= firstTile && tile.tile < firstTile + tileCount) {
      const y = Math.floor(yOf(tile.tile));
      pen.fill(new Path2D(`M${GUTTER} ${y + 0.5}l-6 -4v8z`));
      for (let x = GUTTER; x < GUTTER + this.width; x += 8) pen.fillRect(x, y, 2, 1);
    }
    pen.fillText(`IPU ${ipu} · ${showGroup(lane.group)}`, GUTTER, top - OPS - LAYERS - TITLE / 2 + 2);
    Object.assign(pen, { fillStyle: colour("muted"), textAlign: "right" });
    const every = 2 ** Math.max(0, Math.ceil(Math.log2((36 * tileCount) / height)));
    for (let at = firstTile; at < firstTile + tileCount; at += every)
      pen.fillText(String(at), GUTTER - 8, Math.min(top + height - 5, Math.max(top + 5, yOf(at))));
    pen.textAlign = "left";
  }

  private drawLayers(pen: CanvasRenderingContext2D, lane: Lane, top: number): void {
    const levels = lane.layers.map((layers) => within(layers, this.view));
    const shown = levels.findLast((layers) => layers.length * LAYER_PIXELS <= this.width) ?? levels[0];
    pen.fillStyle = colour("muted");
    for (const { name, start, end } of shown) {
      const [left, right] = [this.xOf(start), this.xOf(end)];
      if (right - left > 6) pen.fillRect(left, top + LAYERS - 3, right - left - 3, 1);
      label(pen, name, left - 4, right, top + LAYERS / 2 - 1);
    }
  }

  private drawOps(pen: CanvasRenderingContext2D, lane: Lane, top: number): void {
    const { data } = this.context;
    const selected = new Set(selectedOps(this.context));
    const [plain, accent, text, onAccent] = ["idle", "accent", "text", "surface"].map(colour);
    for (const { op, start, end } of within(lane.stretches, this.view)) {
      const [left, right, own] = [this.xOf(start), this.xOf(end), selected.has(op)];
      pen.fillStyle = own ? accent : plain;
      pen.fillRect(
        left,
        top,
        right - left > 3 ? right - left - 1 : Math.max(right - left, own ? 2 : 0),
        OPS - 3,
      );
      pen.fillStyle = own ? onAccent : text;
      label(pen, data.ops[op].name, left, right, top + OPS / 2 - 1);
    }
  }

  private hitAt(x: number, y: number): Hit | undefined {
    const at = this.boxes.findIndex(({ top, height }) => y >= top - OPS && y < top + height);
    if (at < 0 || x < GUTTER) return undefined;
    const [lane, { top, height }, cycle] = [this.lanes[at], this.boxes[at], this.cycleAt(x)];
    const [span] = [lane.spans, lane.waits].flatMap((periods) =>
      within(periods, { start: cycle, end: cycle }),
    );
    const tile = lane.group.firstTile + Math.floor(((y - top) / height) * lane.group.tileCount);
    return span && { lane, span, tile: y < top ? undefined : tile };
  }

  private describe({ lane, span, tile }: Hit): Child[] {
    const { data } = this.context;
    const length = `${showCount(span.end - span.start)} cycles`;
    if (span.trips) return [`${showCount(span.trips)} more trips of the loop`, length];
    if (span.step === undefined) return [`IPU ${lane.group.ipu}: ${lane.waitLabel}`, length];
    const step = data.steps[span.step];
    if (tile === undefined)
      return [opLabel(data, step.op), `${showCount(data.ops[step.op].cycles)} cycles in a run`];
    return [
      opLabel(data, step.op),
      [stepLabel(data, span.step), `, ${length}`],
      `Tile ${tile} works for ${showCount(lane.cyclesOf(step, tile))}`,
    ];
  }

  private pick({ lane, span: { step }, tile }: Hit): void {
    if (step === undefined) return;
    if (tile === undefined) this.context.select({ op: this.context.data.steps[step].op, step: undefined });
    else this.context.select({ step, tile: { ipu: lane.group.ipu, tile } });
  }

  /** The next or the previous step, or with none selected the first in view. */
  private moveStep(by: number): void {
    const { data, selection } = this.context;
    const drawn = data.timeline.filter(({ step }) => step !== undefined);
    const inView = ({ start, end }: Period): boolean => end > this.view.start && start < this.view.end;
    const steps = [...new Set(drawn.map(({ step }) => step))];
    const at = steps.indexOf(selection.step);
    const step = at < 0 ? drawn.find(inView)?.step : steps[moved(at, by, steps.length)];
    const own = drawn.filter((span) => span.step === step);
    if (!own.length) return;
    const half = (this.view.end - this.view.start) / 2;
    if (!own.some(inView)) this.show(own[0].start - half, own[0].start + half);
    this.context.go({ select: { step }, passing: at >= 0 });
  }

  /** Through the tiles of one IPU after another. */
  private moveTile(by: number): void {
    const { data, selection } = this.context;
    const perIpu = data.tiles[0].bytes.length;
    const from = selection.tile && selection.tile.ipu * perIpu + selection.tile.tile;
    const at = moved(from, by, perIpu * data.tiles.length);
    const tile = { ipu: Math.floor(at / perIpu), tile: at % perIpu };
    this.context.go({ select: { tile }, passing: from !== undefined });
  }

  private listen(): void {
    const { canvas } = this;
    const pan = (pixels: number, from = this.view): void => {
      const shift = (pixels / this.width) * (from.end - from.start);
      this.show(from.start + shift, from.end + shift);
    };
    let dragged = false;
    pointable(
      canvas,
      (x, y) => this.hitAt(x, y),
      (hit) => this.describe(hit),
      (hit) => dragged || this.pick(hit),
    );
    canvas.onpointerdown = (down) => {
      const from = this.view;
      dragged = false;
      canvas.setPointerCapture(down.pointerId);
      canvas.onpointermove = ({ clientX }) => {
        dragged ||= Math.abs(clientX - down.clientX) > DRAG_PIXELS;
        if (dragged) pan(down.clientX - clientX, from);
      };
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = null;
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX);
      else this.zoom(1.003 ** event.deltaY, this.cycleAt(event.offsetX));
    };
    onKeys(canvas, {
      ...moves((by) => this.moveTile(by)),
      "Shift+ArrowLeft": () => this.moveStep(-1),
      "Shift+ArrowRight": () => this.moveStep(1),
      "+": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      ArrowLeft: () => pan(-this.width / 4),
      ArrowRight: () => pan(this.width / 4),
    });
  }
}

export function timelineView(context: Context): View {
  const timeline = new Timeline(context);
  const present = new Set(context.data.steps.map(({ activity }) => activity));
  const toSelection = button("plain", "Selection", () => timeline.showSelection());
  const tools = [
    button("plain", "Zoom in", () => timeline.zoom(0.4)),
    button("plain", "Zoom out", () => timeline.zoom(2.5)),
    toSelection,
    button("plain", "Whole run", () => timeline.show(0, timeline.total)),
  ];
  const key = div(
    "key",
    legend([
      ...entriesOf(ACTIVITY_NAMES).filter(([activity]) => present.has(activity)),
      ["sync", "sync"],
      ["idle", "waiting for other tiles"],
      ...(context.data.groups.length > 1
        ? [["waiting", "waiting for another IPU or tile group"] as const]
        : []),
    ]),
    span("hint", `Scroll to zoom, drag to pan, click to select. ${KEYS_HINT}`),
  );
  const chosen = (): string => [context.selection.total, context.selection.op].join();
  // A zoom that comes with the address stays, even if it hides the selection.
  let last = context.settings.zoom ? chosen() : undefined;
  const update = (): void => {
    toSelection.disabled = !selectedOps(context);
    timeline.restore();
    if (chosen() !== last) timeline.showSelection(true);
    last = chosen();
    timeline.draw();
  };
  return { element: div("view", card(["Timeline", timeline.scope], tools, timeline.canvas, key)), update };
}
