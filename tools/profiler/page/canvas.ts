// Colours and pointers for the dense views.
import type { Child } from "./dom.js";
import { hideTip, showTip } from "./tooltip.js";

export type Rgb = readonly [number, number, number];

export const FONT = "11px system-ui, sans-serif";

/** A variable of the style sheet, as "#rrggbb". */
export function colour(name: string): string {
  const text = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  // The bundler shortens what it can.
  return text.length === 4 ? text.replace(/\w/g, "$&$&") : text;
}

export function rgb(name: string): Rgb {
  const value = Number.parseInt(colour(name).slice(1), 16);
  return [value >> 16, (value >> 8) & 255, value & 255];
}

export function mix(from: Rgb, to: Rgb, share: number): Rgb {
  const part = (i: number): number => Math.round(from[i] + (to[i] - from[i]) * share);
  return [part(0), part(1), part(2)];
}

/** From faint at 0, through the colour, to its most striking at 1. */
export function ramp(name: string): (share: number) => string {
  const middle = rgb(name);
  const [faint, strong] = [mix(rgb("surface"), middle, 0.25), mix(middle, rgb("text"), 0.45)];
  return (share) =>
    `rgb(${share < 0.65 ? mix(faint, middle, share / 0.65) : mix(middle, strong, (share - 0.65) / 0.35)})`;
}

/** Colours for numbered things, such that neighbours differ. */
export function distinct(index: number): string {
  return `oklch(${0.66 + 0.06 * (index % 3)} 0.12 ${(250 + index * 137.508) % 360})`;
}

/** Clears a canvas and sizes it for the screen. Drawing is then in CSS pixels. */
export function surface(canvas: HTMLCanvasElement, height: number): CanvasRenderingContext2D {
  canvas.style.height = `${height}px`;
  canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return pen;
}

export function outline(
  pen: CanvasRenderingContext2D,
  x: number,
  y: number,
  width: number,
  height: number,
): void {
  for (const [name, lineWidth] of [
    ["surface", 4],
    ["text", 2],
  ] as const) {
    Object.assign(pen, { strokeStyle: colour(name), lineWidth });
    pen.strokeRect(x, y, width, height);
  }
}

/** Gives the things on a canvas a tip and a click. */
export function pointable<T>(
  canvas: HTMLCanvasElement,
  find: (x: number, y: number) => T | undefined,
  describe: (thing: T) => readonly Child[],
  pick: (thing: T) => void,
): void {
  canvas.onmousemove = (event) => {
    const thing = find(event.offsetX, event.offsetY);
    canvas.style.cursor = thing === undefined ? "" : "pointer";
    showTip(event, thing === undefined ? [] : describe(thing));
  };
  canvas.onmouseleave = hideTip;
  canvas.onclick = (event) => {
    const thing = find(event.offsetX, event.offsetY);
    if (thing !== undefined) pick(thing);
  };
}

/** 1, 2 or 5 times a power of ten, and at least `least`. */
export function roundStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(least));
  return ([1, 2, 5, 10].find((factor) => factor * power >= least) ?? 10) * power;
}

/** Calls `draw` when what a canvas shows may be stale: the window's size or its colours have changed. */
export function whenRestyled(draw: () => void): void {
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}
