// Concatenation, as a view of the parts' own memory.

import { inferTypes } from "../../ir/graph/infer.js";
import type { Layout } from "../layout/layout.js";
import { concatViews, hasHoles } from "../layout/view.js";
import type { Mapper } from "./mapper.js";
import { materialise, relayoutAtLoad } from "./relayout.js";
import { spreadLayout } from "./spread.js";
import { elementsOf, type Placed, placedValue, type RecipeOf, splat, unplaced, type Value } from "./value.js";

export function concat(mapper: Mapper, all: readonly Value[], axis: number): Value {
  const [type] = inferTypes({ kind: "concat", axis }, all);
  const values = all.filter((value) => elementsOf(value) > 0);
  if (values.length <= 1) return values[0] ?? splat(type, 0);
  const recipe = { kind: "concat", parts: values, axis } as const;
  const loadTime = values.every((value) => value.loadTime);
  if (!loadTime && values.some((value) => value.placed && !value.loadTime))
    return placedValue(placeConcat(mapper, recipe, false));
  return unplaced(mapper, type, recipe, { loadTime });
}

export function placeConcat(
  mapper: Mapper,
  { parts, axis }: RecipeOf<"concat">,
  loadTime?: boolean,
  hint?: Layout,
): Placed {
  const order = hint?.order ?? parts.find((value) => value.placed?.view.pieces.length)?.placed?.view.order;
  const views = parts.map(
    (value) =>
      (value.placed ?? mapper.place(value, spreadLayout(mapper, value, { order, persistent: true }))).view,
  );
  const filler = views.find(hasHoles)?.fill;
  const alike = views.map((view) =>
    hasHoles(view) && !Object.is(view.fill, filler) ? materialise(mapper, view).view : view,
  );
  return relayoutAtLoad(mapper, { view: concatViews(alike, axis) }, loadTime, hint);
}
