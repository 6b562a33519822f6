// Learning-rate schedules. The device works them out from its count of updates, so they are exact
// within a run of many steps, after a checkpoint and in an export.
import { aFunction, aListOf, aMapOf, aNumber, aWholeNumber, type Check } from "../../ir/base/checks.js";
import { aCount, aFiniteNumber, checkName, parseOptions } from "../nn/options.js";
import { add, cos, div, floor, ge, lerp, lt, maximum, minimum, mul, pow, sub, where } from "../ops/index.js";
import { refuse } from "../scope.js";
import type { Tensor } from "../tensor.js";
import { describe, Value } from "../value.js";

/** The rate after `step` updates, counted from the end of the warm-up. All are f32 scalars. */
export type Rate<Name extends string = string, T = Tensor<"f32">> = (
  lr: T,
  step: T,
  setting: (name: Name) => T,
) => T;

/** How the learning rate follows the number of updates. */
export class Schedule {
  constructor(
    readonly kind: string,
    /** These can change without recompiling. */
    readonly numbers: Readonly<Record<string, number>>,
    private readonly rate: Rate<string, Value>,
  ) {}

  /** The rate after `step` updates. */
  at(lr: Value, step: Value, setting: (name: string) => Value): Value {
    const warmup = setting("warmupSteps");
    const rising = mul(lr, div(add(step, 1), maximum(warmup, 1)));
    const rate = this.rate(lr, maximum(sub(step, warmup), 0), setting);
    if (rate instanceof Value && rate.shape.length === 0) return where(lt(step, warmup), rising, rate);
    throw refuse(`the schedule ${this.kind} must give a scalar tensor, but gave ${describe(rate)}`);
  }
}

export interface ScheduleOptions {
  /** The rate first rises evenly to `lr` over this many updates. The schedule starts after them. */
  readonly warmupSteps?: number;
}

const aFactor = aNumber(0, 1e30);

function read<T extends ScheduleOptions>(
  kind: string,
  given: T,
  fields: Record<string, Check>,
  needed: string[] = [],
): T & Required<ScheduleOptions> {
  return {
    warmupSteps: 0,
    ...parseOptions(`optim.${kind}`, given, { ...fields, warmupSteps: aWholeNumber(0) }, needed),
  };
}

export interface ScheduleDefinition<Name extends string = never> {
  /** The defaults of the numbers that `rate` reads, which can change without compiling. */
  readonly settings?: Readonly<Record<Name, number>>;
  readonly rate: Rate<NoInfer<Name>>;
}

/** Makes a kind of schedule, which takes `warmupSteps` as the built-in ones do. */
export function defineSchedule<Name extends string = never>(
  name: string,
  definition: ScheduleDefinition<Name>,
): (options?: ScheduleOptions & Partial<Readonly<Record<Name, number>>>) => Schedule {
  const owner = "optim.defineSchedule";
  checkName(owner, "the name", name);
  const parts = { settings: aMapOf(aFiniteNumber), rate: aFunction };
  const { settings = {}, rate } = parseOptions(owner, definition, parts, ["rate"]);
  const fields = Object.fromEntries(Object.keys(settings).map((each) => [each, aFiniteNumber]));
  return (options = {}) =>
    new Schedule(
      name,
      { ...settings, ...read<ScheduleOptions>(name, options, fields) },
      rate as unknown as Rate<string, Value>,
    );
}

export interface StepLrOptions extends ScheduleOptions {
  readonly stepSize: number;
  readonly gamma?: number;
}

export interface MultiStepLrOptions extends ScheduleOptions {
  readonly milestones: readonly number[];
  readonly gamma?: number;
}

export interface ExponentialLrOptions extends ScheduleOptions {
  readonly gamma: number;
}

export interface LinearLrOptions extends ScheduleOptions {
  readonly startFactor?: number;
  readonly endFactor?: number;
  readonly totalIters?: number;
}

export interface CosineAnnealingLrOptions extends ScheduleOptions {
  readonly tMax: number;
  readonly etaMin?: number;
}

/** Multiplies the rate by `gamma` (0.1) after every `stepSize` updates. */
export function stepLr(options: StepLrOptions): Schedule {
  const numbers = {
    gamma: 0.1,
    ...read("stepLr", options, { stepSize: aCount, gamma: aFactor }, ["stepSize"]),
  };
  return new Schedule("stepLr", numbers, (lr, step, setting) =>
    mul(lr, pow(setting("gamma"), floor(div(step, setting("stepSize"))))),
  );
}

/** Multiplies the rate by `gamma` (0.1) at each of the milestones. */
export function multiStepLr(options: MultiStepLrOptions): Schedule {
  const fields = { milestones: aListOf(aWholeNumber(0)), gamma: aFactor };
  const { milestones, ...rest } = read("multiStepLr", options, fields, ["milestones"]);
  const marks = Object.fromEntries(milestones.map((step, i) => [`milestone${i}`, step]));
  return new Schedule(
    `multiStepLr${milestones.length}`,
    { gamma: 0.1, ...rest, ...marks },
    (lr, step, setting) =>
      Object.keys(marks).reduce(
        (rate, mark) => where(ge(step, setting(mark)), mul(rate, setting("gamma")), rate),
        lr,
      ),
  );
}

/** Multiplies the rate by `gamma` after every update. */
export function exponentialLr(options: ExponentialLrOptions): Schedule {
  const numbers = { ...read("exponentialLr", options, { gamma: aFactor }, ["gamma"]) };
  return new Schedule("exponentialLr", numbers, (lr, step, setting) => mul(lr, pow(setting("gamma"), step)));
}

/** Moves a factor on the rate evenly from `startFactor` (1/3) to `endFactor` (1) over `totalIters` (5) updates. */
export function linearLr(options: LinearLrOptions = {}): Schedule {
  const given = read("linearLr", options, { startFactor: aFactor, endFactor: aFactor, totalIters: aCount });
  return new Schedule(
    "linearLr",
    { startFactor: 1 / 3, endFactor: 1, totalIters: 5, ...given },
    (lr, step, setting) =>
      mul(
        lr,
        lerp(setting("startFactor"), setting("endFactor"), minimum(div(step, setting("totalIters")), 1)),
      ),
  );
}

/** Falls along half a cosine to `etaMin` (0) over `tMax` updates. As in PyTorch, it then rises again. */
export function cosineAnnealingLr(options: CosineAnnealingLrOptions): Schedule {
  const given = read("cosineAnnealingLr", options, { tMax: aCount, etaMin: aFactor }, ["tMax"]);
  return new Schedule("cosineAnnealingLr", { etaMin: 0, ...given }, (lr, step, setting) =>
    lerp(setting("etaMin"), lr, mul(add(cos(mul(div(step, setting("tMax")), Math.PI)), 1), 0.5)),
  );
}
