// Running totals: each block totals itself, the totals are scanned, and each block starts from those before it.

import { wideType } from "../../ir/base/dtype.js";
import { type Combiner, identityOf } from "../../ir/base/scalar-ops.js";
import { product } from "../../ir/base/shape.js";
import { scanVertex } from "../../ir/vertex/kinds/scan.js";
import { scanPricer } from "../cost/lookup-cost.js";
import { cheapestCut } from "../layout/cuts.js";
import { roomOf } from "../layout/layout.js";
import { rowMajor } from "../layout/order.js";
import { mapFormula } from "./fused.js";
import type { Mapper } from "./mapper.js";
import { addNest } from "./nest.js";
import { addRelayout, deliver } from "./relayout.js";
import { resultLayout } from "./space.js";
import { layoutOf } from "./spread.js";
import { cast, leaf, reduceTerm } from "./terms.js";
import { elementsOf, placedValue, splat, type Value, wholeVariable } from "./value.js";
import { padAlong, reshape, sliceAlong } from "./views.js";

/** Along axis 1 of [batch, steps, columns], in 32 bits. */
function scanWords(mapper: Mapper, x: Value, fn: Combiner): Value {
  const { shape, dtype } = x;
  const { target, site } = mapper;
  const extents = mapper.memo.get("scan", [shape, dtype, fn, site.tileCount, target.name], () => {
    const price = scanPricer(shape, dtype, fn, target);
    // Ties go to fewer blocks.
    return cheapestCut(shape, [1, 1, 2], site.tileCount, (cut, blocks) => price(cut) + blocks / 16);
  });
  const layout = layoutOf(mapper, x, extents, rowMajor(3));
  const input = addRelayout(mapper, mapper.place(x, layout).view, layout);
  const identity = identityOf(fn, dtype);
  const ends = resultLayout(layout, [1]);
  const parts = ends.shape[1];
  let before = splat({ dtype, shape: ends.shape }, identity);
  if (parts > 1) {
    const totals = placedValue(addNest(mapper, layout, [reduceTerm(fn, leaf(placedValue(input)))], [1])[0]);
    before = padAlong(
      mapper,
      scanWords(mapper, sliceAlong(mapper, totals, 1, 0, parts - 1), fn),
      1,
      1,
      0,
      identity,
    );
  }
  const out = mapper.variable(dtype, layout);
  mapper.compute(
    layout.tiles,
    scanVertex(
      roomOf(layout),
      fn,
      deliver(mapper, input.view, layout),
      deliver(mapper, mapper.place(before).view, ends),
      mapper.blocks(out),
    ),
  );
  return placedValue(wholeVariable(mapper, out, layout));
}

export function mapScan(mapper: Mapper, x: Value, fn: Combiner, axis: number): Value {
  if (elementsOf(x) === 0 || x.shape[axis] === 1) return x;
  const shape = [product(x.shape.slice(0, axis)), x.shape[axis], product(x.shape.slice(axis + 1))];
  const wide = mapFormula(mapper, shape, cast(leaf(reshape(mapper, x, shape)), wideType(x.dtype)));
  return reshape(
    mapper,
    mapFormula(mapper, shape, cast(leaf(scanWords(mapper, wide, fn)), x.dtype)),
    x.shape,
  );
}
