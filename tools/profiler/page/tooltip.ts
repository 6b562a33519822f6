// The page's one tooltip.
import { type Child, div, fill } from "./dom.js";

const tip = div("tip");

export function hideTip(): void {
  tip.remove();
}

/** Shows lines beside the pointer, the first as their title. With none, it hides them. */
export function showTip(event: Pick<MouseEvent, "clientX" | "clientY">, lines: readonly Child[]): void {
  if (!lines.length) {
    hideTip();
    return;
  }
  document.body.append(
    fill(
      tip,
      lines.map((line) => line && div("", line)),
    ),
  );
  const beside = (at: number, size: number, room: number): string =>
    `${Math.max(0, at + 14 + size > room ? at - 10 - size : at + 14)}px`;
  tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
}

/** The same for the keyboard, at a point of the focused element. */
export function showTipAt(element: HTMLElement, x: number, y: number, lines: readonly Child[]): void {
  const { left, top } = element.getBoundingClientRect();
  element.onblur = hideTip;
  showTip({ clientX: left + x, clientY: top + y }, lines);
}
