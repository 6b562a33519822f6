// Optimisers as plain descriptions. update.ts turns one into the nodes of a training step.
import {
  aBoolean,
  aFunction,
  aListOf,
  aMapOf,
  aNumber,
  anObject,
  type Check,
  type Fields,
  pick,
  satisfying,
} from "../../ir/base/checks.js";
import type { FloatType } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import type { Shape } from "../../ir/base/shape.js";
import { aFiniteNumber, aFloatType, checkName, parseOptions } from "../nn/options.js";
import type { Value } from "../value.js";
import { MAX_LOSS_SCALE } from "./loss-scale.js";
import { type OptimizerRule, RULES, termsOf } from "./rules.js";
import { Schedule } from "./schedule.js";

/** A parameter's key, the path of a module above it, a pattern for keys, or a test. */
export type ParameterSelector = string | RegExp | ((key: string, shape: Shape) => boolean);

/** The numbers that may differ between parameter groups, and change without recompiling. */
export interface Hyperparameters {
  readonly lr: number;
  readonly weightDecay: number;
  readonly momentum: number;
  readonly dampening: number;
  readonly betas: readonly [number, number];
  readonly eps: number;
  readonly alpha: number;
  readonly maxWeightNorm: number;
}

/** The choices that decide which nodes and state an update has. */
export interface Switches {
  readonly nesterov: boolean;
  readonly amsgrad: boolean;
  readonly biasCorrection: boolean;
  readonly centered: boolean;
  /** TensorFlow's RMSprop: the mean square starts at 1, eps is under the root, and lr is inside the momentum. */
  readonly useTfVariant: boolean;
}

type Group<Numbers> = Partial<Numbers> & {
  readonly params: ParameterSelector | readonly ParameterSelector[];
};

interface SharedOptions<Numbers> {
  /** A parameter belongs to the first group that selects it. The others use the optimiser's own values. */
  readonly groups?: readonly Group<Numbers>[];
  /** Scales all gradients down together when their joint L2 norm is greater. */
  readonly maxGradNorm?: number;
  readonly schedule?: Schedule;
  /** The backward pass starts from this number instead of 1, and a step that overflows f16 is skipped. */
  readonly lossScaling?: number;
  /** Halves or doubles the loss scale after each step, starting from `lossScaling`. */
  readonly automaticLossScaling?: boolean;
  /** The type in which gradients add up over micro batches. */
  readonly accumType?: FloatType;
  /** The type of velocities and running means of gradients. */
  readonly firstMomentType?: FloatType;
  /** The type of running means of squares. */
  readonly secondMomentType?: FloatType;
  /** Keeps an f32 copy of each f16 parameter, so that small updates add up. On by default. */
  readonly masterWeights?: boolean;
}

/** The options of an optimiser with these hyperparameters and switches. */
export type OptimizerOptions<Numbers = object, Flags = object> = SharedOptions<Numbers> &
  Partial<Numbers & Flags>;

type BuiltIn<H extends keyof Hyperparameters, S extends keyof Switches> = OptimizerOptions<
  Pick<Hyperparameters, H>,
  Pick<Switches, S>
>;
type AdamNumbers = "lr" | "betas" | "eps" | "weightDecay";

export type SgdOptions = BuiltIn<"lr" | "momentum" | "dampening" | "weightDecay", "nesterov">;
export type AdamOptions = BuiltIn<AdamNumbers, "amsgrad" | "biasCorrection">;
export type LambOptions = BuiltIn<AdamNumbers | "maxWeightNorm", "biasCorrection">;
export type RmspropOptions = BuiltIn<
  "lr" | "alpha" | "eps" | "momentum" | "weightDecay",
  "centered" | "useTfVariant"
>;

type Resolved = BuiltIn<keyof Hyperparameters, keyof Switches> & Hyperparameters & Switches;

/** A kind of optimiser. The built-in ones are defined this way too. */
export interface OptimizerDefinition<
  Numbers extends { readonly lr: number },
  Flag extends string = never,
  Term extends string = keyof Numbers & string,
> {
  /** The defaults of the numbers that may differ between parameter groups, and change without compiling. */
  readonly hyperparameters: Numbers;
  /** The defaults of the choices that are compiled in. */
  readonly switches?: Readonly<Record<Flag, boolean>>;
  /** The numbers that the rule reads, if they are not the hyperparameters themselves. The host works them out in f64. */
  readonly terms?: (hyperparameters: Numbers) => Readonly<Record<Term, number>>;
  readonly rule: OptimizerRule<NoInfer<Term>, NoInfer<Flag>>;
}

/** A definition without its types. */
interface Method {
  readonly switches: Readonly<Record<string, boolean>>;
  /** Hyperparameters whose zero leaves their ops out. The rule sees each as a switch. */
  readonly optional: readonly "momentum"[];
  readonly terms: (hyperparameters: Hyperparameters) => Readonly<Record<string, number>>;
  readonly rule: OptimizerRule<string, string, Value>;
}

/** An update rule with its hyperparameters. It holds no state: that lives with the training graph. */
export class Optimizer {
  readonly kind: string;
  readonly options: Resolved;
  /** @internal */
  readonly method: Method;

  /** @internal */
  constructor(kind: string, options: Resolved, method: Method) {
    this.kind = kind;
    this.options = options;
    this.method = method;
  }
}

const anAmount = aNumber(0, 1e30);
const isDecay = (value: unknown): boolean => typeof value === "number" && value >= 0 && value < 1;

const NUMBERS: Fields<Hyperparameters> = {
  lr: anAmount,
  weightDecay: anAmount,
  momentum: anAmount,
  dampening: aNumber(0, 1),
  betas: satisfying(
    "two numbers, each at least 0 and below 1",
    (value) => Array.isArray(value) && value.length === 2 && value.every(isDecay),
  ),
  eps: anAmount,
  alpha: aNumber(0, 1),
  maxWeightNorm: anAmount,
};

const SHARED: Fields<Omit<SharedOptions<object>, "groups">> = {
  maxGradNorm: satisfying("a positive number", (value) => typeof value === "number" && value > 0),
  schedule: satisfying("a schedule, such as optim.stepLr(…)", (value) => value instanceof Schedule),
  lossScaling: aNumber(1 / MAX_LOSS_SCALE, MAX_LOSS_SCALE),
  automaticLossScaling: aBoolean,
  accumType: aFloatType,
  firstMomentType: aFloatType,
  secondMomentType: aFloatType,
  masterWeights: aBoolean,
};

const aSelector = satisfying(
  "a key, a module's path, a regular expression or a function, or a list of them",
  (value) =>
    [value].flat().every((v) => typeof v === "string" || typeof v === "function" || v instanceof RegExp),
);

const DEFAULTS: Hyperparameters & Switches = {
  lr: 1e-3,
  weightDecay: 0,
  momentum: 0,
  dampening: 0,
  betas: [0.9, 0.999],
  eps: 1e-8,
  alpha: 0.99,
  maxWeightNorm: 65500,
  nesterov: false,
  amsgrad: false,
  biasCorrection: true,
  centered: false,
  useTfVariant: false,
};

function factory(
  kind: string,
  defaults: object,
  perGroup: Record<string, Check>,
  method: Method,
): (options?: object) => Optimizer {
  const fields = {
    ...perGroup,
    ...Object.fromEntries(Object.keys(method.switches).map((name) => [name, aBoolean])),
    ...SHARED,
    groups: aListOf(anObject({ params: aSelector, ...perGroup }, ["params"])),
  };
  return (given = {}) =>
    new Optimizer(
      kind,
      { ...(defaults as Resolved), ...method.switches, ...parseOptions(`optim.${kind}`, given, fields) },
      method,
    );
}

/** Makes a kind of optimiser, which takes `groups`, `schedule` and the other shared options as `optim.adam` does. */
export function defineOptimizer<
  Numbers extends { readonly lr: number } & Readonly<Record<string, number>>,
  Flag extends string = never,
  Term extends string = keyof Numbers & string,
>(
  name: string,
  definition: OptimizerDefinition<Numbers, Flag, Term>,
): (options?: OptimizerOptions<Record<keyof Numbers, number>, Record<Flag, boolean>>) => Optimizer {
  const owner = "optim.defineOptimizer";
  checkName(owner, "the name", name);
  const fields = {
    hyperparameters: aMapOf(aFiniteNumber),
    switches: aMapOf(aBoolean),
    terms: aFunction,
    rule: aFunction,
  };
  const {
    hyperparameters,
    switches = {},
    terms,
    rule,
  } = parseOptions(owner, definition, fields, ["hyperparameters", "rule"]);
  if (hyperparameters.lr === undefined) throw badInput(`${owner}: the hyperparameters must include "lr"`);
  const names = Object.keys(hyperparameters);
  const taken = ["params", "groups", ...Object.keys(SHARED)];
  for (const each of [...names, ...Object.keys(switches)]) {
    if (taken.includes(checkName(owner, "an option's name", each)))
      throw badInput(`${owner}: there is already an option "${each}"; choose another name`);
    taken.push(each);
  }
  const perGroup = Object.fromEntries(names.map((each) => [each, each === "lr" ? anAmount : aFiniteNumber]));
  const own = (all: object): Numbers => pick(all as Record<string, unknown>, perGroup) as Numbers;
  return factory(name, hyperparameters, perGroup, {
    switches,
    optional: [],
    terms: (group) => (terms ?? own)(own(group)),
    rule: rule as unknown as Method["rule"],
  });
}

function builtIn(
  kind: keyof typeof RULES,
  numbers: readonly (keyof Hyperparameters)[],
  switches: readonly (keyof Switches)[],
  defaults: Partial<Hyperparameters> = {},
): (options?: object) => Optimizer {
  const make = factory(
    kind,
    { ...DEFAULTS, ...defaults },
    Object.fromEntries(numbers.map((name) => [name, NUMBERS[name]])),
    {
      switches: Object.fromEntries(switches.map((name) => [name, DEFAULTS[name]])),
      optional: numbers.includes("momentum") ? ["momentum"] : [],
      terms: termsOf,
      rule: RULES[kind],
    },
  );
  return (given) => {
    const optimizer = make(given);
    const { nesterov, momentum, dampening } = optimizer.options;
    if (nesterov && (momentum === 0 || dampening !== 0))
      throw badInput("optim.sgd: nesterov needs a momentum above 0 and no dampening");
    return optimizer;
  };
}

const ADAM: readonly AdamNumbers[] = ["lr", "betas", "eps", "weightDecay"];

/** Stochastic gradient descent, with optional momentum. */
export const sgd: (options?: SgdOptions) => Optimizer = builtIn(
  "sgd",
  ["lr", "momentum", "dampening", "weightDecay"],
  ["nesterov"],
);
/** Adam. Its weight decay is added to the gradient. */
export const adam: (options?: AdamOptions) => Optimizer = builtIn("adam", ADAM, [
  "amsgrad",
  "biasCorrection",
]);
/** Adam with decoupled weight decay, 0.01 unless told. */
export const adamw: (options?: AdamOptions) => Optimizer = builtIn(
  "adamw",
  ADAM,
  ["amsgrad", "biasCorrection"],
  { weightDecay: 0.01 },
);
/** AdamW's direction, with each tensor's step in proportion to its norm. */
export const lamb: (options?: LambOptions) => Optimizer = builtIn(
  "lamb",
  [...ADAM, "maxWeightNorm"],
  ["biasCorrection"],
  { weightDecay: 0.01 },
);
/** Divides each gradient by the root of its running mean square. */
export const rmsprop: (options?: RmspropOptions) => Optimizer = builtIn(
  "rmsprop",
  ["lr", "alpha", "eps", "momentum", "weightDecay"],
  ["centered", "useTfVariant"],
  { lr: 0.01 },
);
