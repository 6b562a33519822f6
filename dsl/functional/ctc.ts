// Connectionist temporal classification (Graves et al., 2006): the loss, and two decoders.
// All take log-probabilities [time, batch, classes], and each sequence's length.

import { aBoolean, aWholeNumber } from "../../ir/base/checks.js";
import { showType } from "../../ir/base/shape.js";
import { forLoop } from "../control.js";
import { aCount } from "../nn/options.js";
import {
  add,
  all,
  any,
  argmax,
  cumsum,
  div,
  eq,
  expand,
  flatten,
  floorDivide,
  fmod,
  full,
  gather,
  gt,
  indexSelect,
  isnan,
  logicalAnd,
  logicalOr,
  logsumexp,
  lt,
  maximum,
  mean,
  ne,
  neg,
  scatter,
  select,
  stack,
  sub,
  sum,
  topk,
  transpose,
  unsqueeze,
  where,
} from "../ops/index.js";
import { tensorOp } from "../ops/operands.js";
import { convert, iota, padAxis, shiftAxis, sliceAxis } from "../primitives.js";
import { refuse } from "../scope.js";
import { checkValue, type Value } from "../value.js";
import {
  aReduction,
  atLeast,
  checkFloat,
  given,
  integers,
  LOG_ZERO,
  type LossOptions,
  type Reduction,
  reduced,
  wide,
} from "./shared.js";

interface Blank {
  /** The class that stands for no label: 0 unless told. */
  readonly blank?: number;
}

export interface CtcOptions<R extends Reduction = Reduction> extends Blank, LossOptions<R> {
  /** Gives 0, not infinity, for a target that is too long for its input. */
  readonly zeroInfinity?: boolean;
}

function sizesOf(logProbs: Value): { time: number; batch: number; classes: number } {
  if (checkFloat(logProbs).shape.length !== 3 || logProbs.shape.includes(0))
    throw refuse(`the log-probabilities must be [time, batch, classes], but are ${showType(logProbs)}`);
  const [time, batch, classes] = logProbs.shape;
  return { time, batch, classes };
}

const column = (x: Value): Value => unsqueeze(x, -1);
const logAdd = (...terms: Value[]): Value => logsumexp(stack(terms), 0);
const isPossible = (score: Value): Value => gt(score, LOG_ZERO / 2);
/** `targets` is [batch, longest target], padded with anything. */
export const ctcLoss = tensorOp(
  "ctcLoss",
  (logProbs, targets: Value, inputLengths: Value, targetLengths: Value, options: CtcOptions = {}) => {
    const { time, batch, classes } = sizesOf(logProbs);
    const fields = { blank: aWholeNumber(0, classes - 1), reduction: aReduction, zeroInfinity: aBoolean };
    const { blank = 0, reduction = "mean", zeroInfinity } = given(options, fields);
    const longest = checkValue(targets).shape.at(-1) ?? 0;
    const frames = integers(inputLengths, [batch], "the input lengths");
    const counts = integers(targetLengths, [batch], "the target lengths");
    const labels = where(
      lt(iota([longest], 0), column(counts)),
      integers(targets, [batch, longest], "the targets"),
      blank,
    );
    // The states of a path: the labels, with blanks around and between them.
    const states = longest ? padAxis(labels, 1, 1, 1, blank, 1) : full([batch, 1], blank, "i32");
    const place = iota(states.shape, 1);
    const canSkip = ne(states, shiftAxis(states, 1, 2, blank));
    const emitted = gather(wide(logProbs), 2, expand(states, [time, ...states.shape]));
    const scores = forLoop(time, where(eq(place, 0), 0, LOG_ZERO), (old, t) => {
      const arrived = logAdd(
        old,
        shiftAxis(old, 1, 1, LOG_ZERO),
        where(canSkip, shiftAxis(old, 1, 2, LOG_ZERO), LOG_ZERO),
      );
      return where(column(lt(t, frames)), atLeast(add(arrived, indexSelect(emitted, 0, t)), LOG_ZERO), old);
    });
    const last = column(add(counts, counts));
    const score = logsumexp(where(logicalOr(eq(place, last), eq(add(place, 1), last)), scores, LOG_ZERO), 1);
    const losses = where(logicalOr(isPossible(score), isnan(score)), neg(score), zeroInfinity ? 0 : Infinity);
    const loss = reduction === "mean" ? mean(div(losses, maximum(counts, 1))) : reduced(losses, reduction);
    return convert(loss, logProbs.dtype);
  },
);

export interface Decoded {
  /** Padded with -1 to the length of the input. */
  readonly labels: Value;
  readonly lengths: Value;
}

/** The likeliest class of each frame, without repeats and blanks: labels [batch, time] and lengths [batch]. */
export const ctcGreedyDecode = tensorOp(
  "ctcGreedyDecode",
  (logProbs, inputLengths: Value, options: Blank = {}): Decoded => {
    const { time, batch, classes } = sizesOf(logProbs);
    const { blank = 0 } = given(options, { blank: aWholeNumber(0, classes - 1) });
    const best = transpose(argmax(logProbs, 2));
    const inside = lt(iota([time], 0), column(integers(inputLengths, [batch], "the input lengths")));
    const kept = logicalAnd(inside, logicalAnd(ne(best, blank), ne(best, shiftAxis(best, 1, 1, blank))));
    const lengths = sum(kept, 1);
    // The dropped frames fill the row from its end, so that every write has a place of its own.
    const earlier = cumsum(kept, 1);
    const places = where(kept, sub(earlier, 1), sub(add(earlier, time - 1), iota([time], 0)));
    return { labels: scatter(best, 1, places, where(kept, best, -1)), lengths };
  },
);

export interface BeamSearchOptions extends Blank {
  /** How many prefixes stay in the running: 16 unless told. */
  readonly beamWidth?: number;
  /** How many to return, the likeliest first: 1 unless told. */
  readonly topPaths?: number;
}

/** Prefixes [batch, beams, ...], each with the scores of its paths that end in a blank and in its last label. */
type Beams = Record<"labels" | "lengths" | "last" | "afterBlank" | "afterLabel", Value>;

function advance(
  { labels, lengths, last, afterBlank, afterLabel }: Beams,
  frame: Value,
  blank: number,
): Beams {
  const [, width, time] = labels.shape;
  const classes = frame.shape[1];
  const [label, place] = [iota([classes], 0), iota([time], 0)];
  const total = logAdd(afterBlank, afterLabel);
  const repeats = eq(column(last), label);
  const emitted = unsqueeze(frame, 1);
  const grown = add(where(repeats, column(afterBlank), column(total)), emitted);
  // Beam j may already hold what beam i becomes by one label. Axes here are [batch, i, j, ...].
  const [asI, asJ] = [2, 1].map((axis) => (x: Value) => unsqueeze(x, axis));
  const agrees = all(logicalOr(eq(asI(labels), asJ(labels)), asI(eq(column(lengths), place))), -1);
  const follows = logicalAnd(
    logicalAnd(agrees, eq(asI(add(lengths, 1)), asJ(lengths))),
    asJ(isPossible(total)),
  );
  const joins = logicalAnd(column(follows), asJ(repeats));
  const stayed = logAdd(
    add(afterLabel, sum(where(repeats, emitted, 0), -1)),
    logsumexp(where(joins, asI(grown), LOG_ZERO), [1, 3]),
  );
  // Among a beam's candidates, the blank stands for staying as it is.
  const stays = eq(label, blank);
  const [blanks, others] = [
    where(stays, column(add(total, column(select(frame, 1, blank)))), LOG_ZERO),
    where(stays, column(stayed), where(any(joins, 2), LOG_ZERO, grown)),
  ].map((scores) => flatten(maximum(scores, LOG_ZERO), 1));
  const { indices } = topk(logAdd(blanks, others), width);
  const [parent, added] = [floorDivide(indices, classes), fmod(indices, classes)];
  const grows = ne(added, blank);
  const before = gather(lengths, 1, parent);
  const inherited = gather(labels, 1, expand(column(parent), labels.shape));
  return {
    labels: where(logicalAnd(column(grows), eq(column(before), place)), column(added), inherited),
    lengths: add(before, grows),
    last: where(grows, added, gather(last, 1, parent)),
    afterBlank: gather(blanks, 1, indices),
    afterLabel: gather(others, 1, indices),
  };
}

/** Prefix beam search: labels [batch, topPaths, time], with their lengths and log-probabilities [batch, topPaths]. */
export const ctcBeamSearch = tensorOp(
  "ctcBeamSearch",
  (
    logProbs,
    inputLengths: Value,
    options: BeamSearchOptions = {},
  ): Decoded & { readonly logProbs: Value } => {
    const { time, batch, classes } = sizesOf(logProbs);
    const fields = { blank: aWholeNumber(0, classes - 1), beamWidth: aCount, topPaths: aCount };
    const { blank = 0, beamWidth = 16, topPaths = 1 } = given(options, fields);
    if (topPaths > beamWidth)
      throw refuse(`topPaths is ${topPaths}, but the beam holds only ${beamWidth}; raise beamWidth`);
    const frames = column(integers(inputLengths, [batch], "the input lengths"));
    const shape = [batch, beamWidth];
    const start: Beams = {
      labels: full([...shape, time], -1, "i32"),
      lengths: full(shape, 0, "i32"),
      last: full(shape, -1, "i32"),
      afterBlank: where(eq(iota(shape, 1), 0), 0, LOG_ZERO),
      afterLabel: full(shape, LOG_ZERO),
    };
    // A frame past the end is a certain blank, which changes no prefix's score.
    const end = forLoop(time, start, (beams, t) => {
      const silence = where(eq(iota([classes], 0), blank), 0, LOG_ZERO);
      return advance(
        beams,
        where(lt(t, frames), maximum(wide(indexSelect(logProbs, 0, t)), LOG_ZERO), silence),
        blank,
      );
    });
    const top = (x: Value): Value => sliceAxis(x, 1, 0, topPaths);
    const scores = top(logAdd(end.afterBlank, end.afterLabel));
    const found = isPossible(scores);
    return {
      labels: where(column(found), top(end.labels), -1),
      lengths: where(found, top(end.lengths), 0),
      logProbs: where(found, scores, -Infinity),
    };
  },
);
