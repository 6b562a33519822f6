// Gives stages to a graph that has none. The cuts are chosen on a forecast, for which each distinct block is mapped once.
// Only if the graph then does not fit, and some IPUs have room to spare, is it cut again.
import { range, sum } from "../../../ir/base/shape.js";
import { entryBodies, perEntry } from "../../../ir/graph/entry-points.js";
import type { Body, Graph, Node } from "../../../ir/graph/graph.js";
import type { ResolvedOptions } from "../../../ir/program/options.js";
import { targetNamed } from "../../../ir/program/target.js";
import { stagedLike } from "../follow-stages.js";
import { staged } from "../placement.js";
import { bestStages, cutsIn } from "./cuts.js";
import { Forecaster, type Stage } from "./forecast.js";
import type { BlockMapper } from "./measure.js";
import { Places } from "./places.js";
import { Workload } from "./workload.js";

const MOST_SPLITS = 4;
/** The search is quadratic, so a longer graph is cut only at this many of its blocks, and as many other places. */
const MOST_CUTS = 200;

export interface Split {
  /** With its stages. */
  readonly body: Body;
  /** Given the bytes by which a tile of each IPU overflowed, negative where it had room: a split that may fit. */
  recut?(overflows: readonly number[]): Split | undefined;
}

/** `body` with the stages of its first entry point, which `places` are of. The others follow it. */
function stagedAs(stages: readonly Stage[], { places, starts, graph }: Workload, body: Body): Body {
  const stageOf = (node: Node): number => stages.findLastIndex(({ from }) => starts[from] <= places.of(node));
  const ipuOf = (stage: number): number => stages[stage].ipu;
  const leader = staged(...places.unrolled.rolledUp(stageOf, ipuOf), ipuOf);
  const [first] = entryBodies(graph, body);
  return perEntry(graph, body, (main) => (main === first ? leader : stagedLike(leader, main, ipuOf)));
}

export async function splitAutomatically(
  body: Body,
  graph: Graph,
  options: ResolvedOptions,
  map: BlockMapper,
): Promise<Split> {
  const [first] = entryBodies(graph, body);
  const places = new Places(first, graph.training, options.execution === "sharded" && !graph.training);
  const most = Math.max(MOST_CUTS, 2 * options.ipus);
  const cuts = [places.blockStarts, range(places.count - 1, 1)].flatMap((list) => places.thinned(list, most));
  const forecaster = new Forecaster(await Workload.of(places, cuts, graph, options, map), options, false);
  const ipus = Math.min(options.ipus, cutsIn(forecaster).length + 1);
  const tried = new Set<string>();
  const splitWithin = (room: readonly number[]): Split | undefined => {
    const stages = bestStages(forecaster, ipus, (ipu) => room[ipu]);
    if (tried.size === MOST_SPLITS || tried.size === tried.add(JSON.stringify(stages)).size) return undefined;
    return {
      body: stagedAs(stages, forecaster.workload, body),
      recut(overflows) {
        // If the IPUs overflow in total, no other cut can fit.
        if (sum(overflows) > 0) return undefined;
        const expected = forecaster.ipus(stages, (ipu) => room[ipu]);
        return splitWithin(expected.map(({ bytes }, ipu) => bytes - overflows[ipu]));
      },
    };
  };
  return splitWithin(range(ipus).map(() => targetNamed(options.target).tileBytes)) as Split;
}
