// Recurrent layers, as loops on the device. The inputs' product with their weights is taken for the
// whole sequence before the loop, which leaves one small product in each step.
import { forLoop } from "../control.js";
import {
  add,
  chunk,
  indexCopy,
  indexSelect,
  lerp,
  linear,
  lt,
  matmul,
  mul,
  relu,
  select,
  sigmoid,
  stack,
  sub,
  tanh,
  transpose,
  unsqueeze,
  where,
  zeros,
} from "../ops/index.js";
import { convert, iota, reverse } from "../primitives.js";
import type { Value } from "../value.js";
import { along, integers, wide } from "./shared.js";

export interface RecurOptions {
  /** Runs from each sequence's last element to its first. */
  readonly reverse?: boolean;
  /** [batch]. Past its length, a sequence keeps its state and gives zeros. */
  readonly lengths?: Value;
}

export interface Recurrence {
  /** The first state after each step: [time, batch, ...]. */
  readonly outputs: Value;
  readonly states: Value[];
}

/** From one step's input [batch, ...] and the states, each [batch, ...], to the next states. */
export type Step = (input: Value, states: readonly Value[]) => Value[];

/** `timeAt` gives the step that a trip takes, and `isLive` the sequences that have not ended by a step. */
function loopOver(
  inputs: Value,
  initial: readonly Value[],
  step: Step,
  timeAt: (trip: Value) => Value,
  isLive?: (t: Value) => Value,
): Recurrence {
  const [time] = inputs.shape;
  const start = { outputs: zeros([time, ...initial[0].shape], initial[0].dtype), states: [...initial] };
  if (time === 0) return start;
  return forLoop(time, start, ({ outputs, states }, trip) => {
    const t = timeAt(trip);
    const next = step(indexSelect(inputs, 0, t), states);
    const live = (value: Value, otherwise: Value | number): Value =>
      isLive ? where(along(isLive(t), 0, value.shape.length), value, otherwise) : value;
    return {
      outputs: indexCopy(outputs, 0, t, live(next[0], 0)),
      states: next.map((value, i) => live(value, states[i])),
    };
  });
}

/** Runs `step` along axis 0 of `inputs`, which is [time, batch, ...]. */
export function recur(
  inputs: Value,
  initial: readonly Value[],
  step: Step,
  options: RecurOptions = {},
): Recurrence {
  const [time, batch] = inputs.shape;
  const lengths = options.lengths && integers(options.lengths, [batch], "the lengths");
  const timeAt = (trip: Value): Value => (options.reverse ? sub(time - 1, trip) : trip);
  return loopOver(inputs, initial, step, timeAt, lengths && ((t) => lt(t, lengths)));
}

/**
 * Runs forwards over one sequence and backwards over another in one loop, which takes half as long as two. The
 * states, and what `step` takes and gives, have a first axis over the two directions.
 */
export function recurBothWays(
  [forwards, backwards]: readonly Value[],
  initial: readonly Value[],
  step: Step,
  lengths?: Value,
): Recurrence[] {
  const [time, batch] = forwards.shape;
  const turned = (x: Value, direction: number): Value => (direction ? reverse(x, [0]) : x);
  const both = (a: Value, b: Value): Value => stack([a, turned(b, 1)], 1);
  const within = lengths && lt(iota([time, batch], 0), integers(lengths, [batch], "the lengths"));
  const live = within && both(within, within);
  const { outputs, states } = loopOver(
    both(forwards, backwards),
    initial,
    step,
    (trip) => trip,
    live && ((t) => indexSelect(live, 0, t)),
  );
  return [0, 1].map((direction) => ({
    outputs: turned(select(outputs, 1, direction), direction),
    states: states.map((state) => select(state, 0, direction)),
  }));
}

/** The weights that a step uses, in PyTorch's layouts and gate orders. For both directions, each is a stack of two. */
export interface CellWeights {
  readonly weightHh: Value;
  readonly biasHh?: Value;
  /** An LSTM's projection of its output. */
  readonly weightHr?: Value;
}

/** `linear`, by one weight or by one for each direction. */
function project(x: Value, weight: Value, bias?: Value): Value {
  if (weight.shape.length === 2) return linear(x, weight, bias);
  const y = matmul(x, transpose(weight, 1, 2));
  return bias ? add(y, unsqueeze(bias, 1)) : y;
}

export type CellKind = "tanh" | "relu" | "gru" | "lstm";

/** The step of a cell whose input has been multiplied by its weights. An LSTM's states are h and c. */
export function cellStep(kind: CellKind, { weightHh, biasHh, weightHr }: CellWeights): Step {
  return (input, [h, c]) => {
    const narrow = (x: Value): Value => convert(x, h.dtype);
    const [fromInput, fromState] = [wide(input), wide(project(h, weightHh, biasHh))];
    if (kind === "gru") {
      const [[ir, iz, own], [hr, hz, recalled]] = [fromInput, fromState].map((x) => chunk(x, 3, -1));
      const candidate = tanh(add(own, mul(sigmoid(add(ir, hr)), recalled)));
      return [narrow(lerp(candidate, wide(h), sigmoid(add(iz, hz))))];
    }
    const total = add(fromInput, fromState);
    if (kind !== "lstm") return [narrow(kind === "relu" ? relu(total) : tanh(total))];
    const [i, f, g, o] = chunk(total, 4, -1);
    const cell = add(mul(sigmoid(f), wide(c)), mul(sigmoid(i), tanh(g)));
    const output = narrow(mul(sigmoid(o), tanh(cell)));
    return [weightHr ? project(output, weightHr) : output, narrow(cell)];
  };
}
