// The finding on a tile that is too full, or nearly.
import { fullestPosition } from "../../../compiler/cost/peak.js";
import { sum } from "../../../ir/base/shape.js";
import { showBytes, showShare } from "../../../ir/base/table.js";
import { liveAt, livenessAt, spreadOf } from "../queries.js";
import type { Facts } from "./facts.js";
import { LISTED, plural, ROUNDS_DIFFERENTLY, type Rule, type Trial } from "./rule.js";

const NEARLY_FULL = 0.85;

/** By what fills the tile. */
function generalAdvice({ memory, batch }: Facts, meanBytes: number): string {
  const { state, constants, temporaries, code, exchangeCode, vertexState } = memory.fullestTile.bytes;
  if (memory.maxTileBytes > 1.5 * meanBytes)
    return "Other tiles have room: spread the largest variables over more of them, with mapTo or a split.";
  const most = Math.max(state + constants, temporaries, code + exchangeCode + vertexState);
  if (most === state + constants)
    return "Weights and state take the most, and each further IPU would take a share of them.";
  if (most === temporaries)
    return `Temporaries take the most, and shrink with ${batch > 1 ? "the micro batch" : "the size of the input"}.`;
  return "Code takes the most. It grows with the number of ops, so a loop in place of unrolled steps saves it.";
}

function trialsFor({ options, macShares, training, memory }: Facts): Trial[] {
  const { state, constants } = memory.fullestTile.bytes;
  const trials: (Trial | false)[] = [
    !options.half &&
      macShares.f32 > 0.5 && { options: { half: true }, goal: "memory", caveat: ROUNDS_DIFFERENTLY },
    training && !options.recompute && { options: { recompute: true }, goal: "memory" },
    !training &&
      options.weightStorage === "float" &&
      state + constants > memory.maxTileBytes / 2 && {
        options: { weightStorage: "int8" },
        goal: "memory",
        caveat: ROUNDS_DIFFERENTLY,
      },
  ];
  return trials.filter((trial) => trial !== false);
}

export const memory: Rule = (facts) => {
  const { fits, maxTileBytes, tileCapacityBytes, fullestTile } = facts.memory;
  if (fits && maxTileBytes < NEARLY_FULL * tileCapacityBytes) return [];
  const tile = { ipu: fullestTile.ipu, tile: fullestTile.tile };
  const { mean } = spreadOf(facts.tiles[tile.ipu].bytes);
  const peak = fullestPosition(livenessAt(facts, tile).bytes, facts.order);
  const atPeak = liveAt(facts, tile, peak);
  const step = facts.order[peak] >= 0 ? facts.order[peak] : undefined;
  const over = sum(facts.tiles.map(({ bytes }) => bytes.filter((each) => each > tileCapacityBytes).length));
  const largest = atPeak
    .slice(0, LISTED)
    .map(({ variable, bytes }) => `“${facts.variables[variable].name}” (${showBytes(bytes)})`);
  return [
    {
      kind: fits ? "memory" : "does-not-fit",
      title: fits
        ? `The fullest tile is ${showShare(maxTileBytes, tileCapacityBytes)} full`
        : `It does not fit on ${plural(over, "tile")}`,
      detail:
        `Tile ${tile.tile} of IPU ${tile.ipu} needs ${showBytes(maxTileBytes)} and has ${showBytes(tileCapacityBytes)}; the mean is ${showBytes(mean)}.` +
        (largest.length
          ? ` The largest at its peak${step === undefined ? "" : `, in step ${step}`}: ${largest.join(", ")}.`
          : ""),
      advice: facts.remedies.length ? "It fits with any one of these:" : generalAdvice(facts, mean),
      remedies: facts.remedies,
      trials: fits ? trialsFor(facts) : [],
      share: 0,
      ops: step === undefined ? [] : [facts.steps[step].op],
      step,
      variable: atPeak[0]?.variable,
      tile,
    },
  ];
};
