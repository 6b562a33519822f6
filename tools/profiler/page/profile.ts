// The page of a profile: tabs of views over one selection.
import { showCount } from "../../../ir/base/table.js";
import type { ProfileData } from "../html.js";
import { Address, type PageState, readAddress } from "./address.js";
import { whenRestyled } from "./canvas.js";
import {
  type Change,
  type Context,
  type Model,
  modelOf,
  NO_OPS,
  TABS,
  type Tab,
  type View,
} from "./context.js";
import { button, div, fill, h, masthead } from "./dom.js";
import { graphView } from "./graph.js";
import { inspect } from "./inspector.js";
import { moved, moves, onKeys } from "./keys.js";
import { entriesOf } from "./labels.js";
import { memoryView } from "./memory.js";
import { opsView } from "./ops.js";
import { selectionAfter } from "./selection.js";
import { summaryView } from "./summary.js";
import { tensorsView } from "./tensors.js";
import { tilesView } from "./tiles.js";
import { timelineView } from "./timeline.js";
import { hideTip } from "./tooltip.js";

const VIEWS: Record<Tab, (context: Context) => View> = {
  summary: summaryView,
  graph: graphView,
  tiles: tilesView,
  timeline: timelineView,
  memory: memoryView,
  ops: opsView,
  tensors: tensorsView,
};

const INPUTS_SHOWN = 2;
const NOTHING = { ...NO_OPS, tile: undefined, variable: undefined };

function mastheadFacts({ target, options, ipus, inputs }: ProfileData): (string | false)[] {
  const count = (n: number, what: string): string | false => n > 1 && `${showCount(n)} ${what}`;
  return [
    target,
    count(options.tiles, "tiles"),
    count(options.ioTiles, "IO tiles"),
    count(ipus.length, `IPUs, ${options.execution}`),
    count(options.tensorParallel, "IPUs to each op, of which one is shown"),
    count(options.replicationFactor, "replicas"),
    count(options.deviceIterations, "device iterations"),
    count(options.gradientAccumulation, "accumulations"),
    options.half && "half",
    options.partials === "f16" && "f16 partials",
    options.halfMath === "f16" && "f16 arithmetic",
    ...inputs.slice(0, INPUTS_SHOWN),
  ];
}

/** Settings are kept, except those that would hide a new selection. */
function stateAfter(
  model: Model,
  before: PageState,
  { tab = before.tab, select = {}, set }: Change,
): PageState {
  const selection = selectionAfter(model, before.selection, select);
  const { layer, part, only, metric, ...kept } = before.settings;
  const keepsPlace = (["op", "total"] as const).every((key) =>
    [undefined, before.selection[key]].includes(selection[key]),
  );
  // A step either computes or exchanges, and the other map would be blank.
  const keepsMetric =
    metric === "memory" || selection.step === undefined || selection.step === before.selection.step;
  const settings = {
    ...kept,
    ...(keepsPlace && { layer, part, only }),
    ...(keepsMetric && { metric }),
    ...set,
  };
  return { tab, selection, settings };
}

export function showProfile(title: string, data: ProfileData): void {
  const model = modelOf(data);
  const main = h("main", { role: "tabpanel", tabIndex: -1 });
  const aside = h("aside", { ariaLabel: "Selection" });
  const views = new Map<Tab, View>();
  let state = readAddress(model);
  const address = new Address(() => {
    state = readAddress(model);
    update();
  });
  const context: Context = {
    ...model,
    get selection() {
      return state.selection;
    },
    get settings() {
      return state.settings;
    },
    go(change) {
      state = stateAfter(context, state, change);
      address[change.passing ? "replace" : "push"](state);
      update();
    },
    select: (select) => context.go({ select }),
    note(set) {
      state = stateAfter(context, state, { set });
      address.replace(state);
    },
    reveal(tab, selection) {
      views.delete(tab);
      state = { tab, selection: selectionAfter(model, {}, selection), settings: {} };
      address.push(state);
      update();
      const target = main.querySelector<HTMLElement>("[aria-selected=true]");
      target?.scrollIntoView({ block: "nearest" });
      target?.focus();
    },
  };
  const names = entriesOf(TABS).map(([name]) => name);
  const tabs = names.map((name, at) => {
    const tab = button("", TABS[name], () => context.go({ tab: name }));
    onKeys(
      tab,
      moves((by) => {
        const next = moved(at, by, names.length);
        tabs[next].focus();
        context.go({ tab: names[next] });
      }),
    );
    return Object.assign(tab, { role: "tab" });
  });
  const update = (): void => {
    const { tab } = state;
    const focused = document.activeElement;
    for (const [at, each] of tabs.entries()) each.ariaSelected = String(names[at] === tab);
    main.ariaLabel = TABS[tab];
    // The panel first, since it takes its room from the view.
    fill(aside, inspect(context));
    const view = views.get(tab) ?? VIEWS[tab](context);
    views.set(tab, view);
    if (!view.element.isConnected) {
      hideTip();
      main.replaceChildren(view.element);
      main.scrollTop = 0;
    }
    view.update();
    // Tab goes on from the view, and not from the top of the page, when what had the focus is gone.
    if (focused !== document.body && document.activeElement === document.body)
      main.focus({ preventScroll: true });
  };
  document.body.append(
    masthead(title, mastheadFacts(data)),
    h("nav", { role: "tablist" }, tabs),
    div("body", main, aside),
  );
  addEventListener("keydown", ({ key, target }) => {
    if (key === "Escape" && !(target instanceof HTMLInputElement && target.type === "search"))
      context.select(NOTHING);
  });
  whenRestyled(update);
  update();
}
