// Small parts that all pages are built from. Strings become text nodes, and nothing is ever parsed as markup.
export type Child = Node | string | false | undefined | readonly Child[];

type Properties<E> = Partial<Omit<E, "style" | "innerHTML" | "outerHTML">> & { readonly style?: string };

function nodesOf(child: Child): (Node | string)[] {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  return child ? [child as Node | string] : [];
}

/** If the focus was inside, it goes to the new control in the same place. */
export function fill<E extends Element>(element: E, ...children: Child[]): E {
  const controls = (): HTMLElement[] => [...element.querySelectorAll<HTMLElement>("button, [tabindex]")];
  const focused = document.activeElement as HTMLElement;
  const place = element.contains(focused) ? controls().indexOf(focused) : -1;
  element.replaceChildren(...nodesOf(children));
  if (place >= 0) controls()[place]?.focus({ preventScroll: true });
  return element;
}

export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Properties<HTMLElementTagNameMap[K]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  return fill(Object.assign(document.createElement(tag), properties), children);
}

export function div(className: string, ...children: Child[]): HTMLDivElement {
  return h("div", { className }, children);
}

export function span(className: string, ...children: Child[]): HTMLSpanElement {
  return h("span", { className }, children);
}

export function button(className: string, label: Child, onclick: () => void): HTMLButtonElement {
  return h("button", { type: "button", className, onclick }, label);
}

export function card(title: Child, tools: Child, ...body: Child[]): HTMLElement {
  return h("section", { className: "card" }, h("header", {}, h("h2", {}, title), div("tools", tools)), body);
}

export function stat(label: string, value: string, note: Child, tone = ""): HTMLElement {
  return div(`stat ${tone}`, div("label", label), div("value", value), div("note", note));
}

export function pairs(rows: readonly (readonly [Child, Child] | false)[]): HTMLElement {
  return h(
    "dl",
    {},
    rows.map((row) => row && [h("dt", {}, row[0]), h("dd", {}, row[1])]),
  );
}

/** `colour` names a variable of the style sheet. */
export function swatch(colour: string): HTMLElement {
  return h("i", { className: "swatch", style: `background: var(--${colour})` });
}

export function legend(items: readonly (readonly [colour: string, label: Child])[]): HTMLElement {
  return div(
    "legend",
    items.map(([colour, label]) => span("", swatch(colour), label)),
  );
}

/** Stacked parts of a whole. */
export function bar(
  parts: readonly (readonly [colour: string, amount: number])[],
  whole: number,
): HTMLElement {
  const part = ([colour, amount]: readonly [string, number]): Child =>
    amount > 0 && h("i", { style: `width: ${(100 * amount) / whole}%; background: var(--${colour})` });
  return div("bar", parts.map(part));
}

/** Buttons of which one is pressed. */
export function choice<K extends string>(
  labels: Readonly<Partial<Record<K, string>>>,
  chosen: K,
  choose: (key: K) => void,
): HTMLElement {
  const buttons = (Object.keys(labels) as K[]).map((key) =>
    Object.assign(
      button("", labels[key], () => choose(key)),
      { ariaPressed: String(key === chosen) },
    ),
  );
  return div("choice", buttons);
}

export function searchBox(label: string, oninput: () => void): HTMLInputElement {
  return h("input", { type: "search", placeholder: label, ariaLabel: label, oninput });
}

export function matches(box: HTMLInputElement, ...texts: string[]): boolean {
  const text = texts.join(" ").toLowerCase();
  return box.value
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

export function masthead(title: string, facts: readonly Child[]): HTMLElement {
  return h(
    "header",
    { className: "masthead" },
    span(
      "brand",
      span(
        "logo",
        [0, 1, 2, 3].map(() => h("i")),
      ),
      "tilewright",
    ),
    h("h1", { title }, title),
    div(
      "facts",
      facts.map((fact) => fact && span("", fact)),
    ),
  );
}
