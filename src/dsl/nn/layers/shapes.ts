// The shapes that layers give, for tsc.
import type { Shape } from "../../../base/shape.js";

export type Appended<S extends Shape, N extends number> = number extends S["length"] ? Shape : [...S, N];

export type WithLast<S extends Shape, N extends number> = S extends readonly [
  ...infer Lead extends number[],
  number,
]
  ? [...Lead, N]
  : Shape;

export type LinearInput<S extends Shape, In extends number> = S extends readonly [
  ...number[],
  infer Last extends number,
]
  ? number extends Last | In
    ? unknown
    : Last extends In
      ? unknown
      : `Linear: the layer takes ${In} features, but the input has ${Last}`
  : unknown;
