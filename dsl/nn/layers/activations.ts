// Layers that work element by element, for use in a Sequential.
import { type Check, oneOf } from "../../../ir/base/checks.js";
import type { FloatType } from "../../../ir/base/dtype.js";
import { badInput } from "../../../ir/base/errors.js";
import { showType } from "../../../ir/base/shape.js";
import { dropout, elu, hardsigmoid, hardswish, hardtanh, mish, prelu } from "../../functional/activations.js";
import {
  type GeluOptions,
  gelu,
  leakyRelu,
  logSoftmax,
  relu,
  type SoftplusOptions,
  sigmoid,
  silu,
  softmax,
  softplus,
  tanh,
} from "../../ops/index.js";
import { refuse } from "../../scope.js";
import type { Value } from "../../value.js";
import { aFiniteNumber, anInteger, aProbability, checkCounts, parseOptions } from "../options.js";
import type { Parameter } from "../parameter.js";
import { layerOptions, Pointwise, type Stored, weights } from "./layer.js";

abstract class Activation extends Pointwise {
  constructor(
    name: string,
    private readonly fn: (x: Value) => Value,
  ) {
    super(name);
  }

  protected compute(x: Value): Value {
    return this.fn(x);
  }
}

function checkArguments(owner: string, given: Record<string, number>, check: Check): void {
  parseOptions(`nn.${owner}`, given, Object.fromEntries(Object.keys(given).map((name) => [name, check])));
}

export class Identity extends Activation {
  constructor() {
    super("identity", (x) => x);
  }
}

export class ReLU extends Activation {
  constructor() {
    super("relu", relu);
  }
}

export class ReLU6 extends Activation {
  constructor() {
    super("relu6", (x) => hardtanh(x, 0, 6));
  }
}

export class SiLU extends Activation {
  constructor() {
    super("silu", silu);
  }
}

export class Mish extends Activation {
  constructor() {
    super("mish", mish);
  }
}

export class Sigmoid extends Activation {
  constructor() {
    super("sigmoid", sigmoid);
  }
}

export class Tanh extends Activation {
  constructor() {
    super("tanh", tanh);
  }
}

export class Hardsigmoid extends Activation {
  constructor() {
    super("hardsigmoid", hardsigmoid);
  }
}

export class Hardswish extends Activation {
  constructor() {
    super("hardswish", hardswish);
  }
}

export class LeakyReLU extends Activation {
  constructor(negativeSlope = 0.01) {
    checkArguments("LeakyReLU", { negativeSlope }, aFiniteNumber);
    super("leakyRelu", (x) => leakyRelu(x, negativeSlope));
  }
}

export class ELU extends Activation {
  constructor(alpha = 1) {
    checkArguments("ELU", { alpha }, aFiniteNumber);
    super("elu", (x) => elu(x, alpha));
  }
}

export class Hardtanh extends Activation {
  constructor(minVal = -1, maxVal = 1) {
    checkArguments("Hardtanh", { minVal, maxVal }, aFiniteNumber);
    if (minVal > maxVal)
      throw badInput(`nn.Hardtanh: the least value, ${minVal}, is above the greatest, ${maxVal}`);
    super("hardtanh", (x) => hardtanh(x, minVal, maxVal));
  }
}

export class GELU extends Activation {
  constructor(options: GeluOptions = {}) {
    const given = parseOptions("nn.GELU", options, { approximate: oneOf(["none", "tanh"]) });
    super("gelu", (x) => gelu(x, given));
  }
}

export class Softplus extends Activation {
  constructor(options: SoftplusOptions = {}) {
    const given = parseOptions("nn.Softplus", options, { beta: aFiniteNumber, threshold: aFiniteNumber });
    super("softplus", (x) => softplus(x, given));
  }
}

export class Softmax extends Activation {
  constructor(dim = -1) {
    checkArguments("Softmax", { dim }, anInteger);
    super("softmax", (x) => softmax(x, dim));
  }
}

export class LogSoftmax extends Activation {
  constructor(dim = -1) {
    checkArguments("LogSoftmax", { dim }, anInteger);
    super("logSoftmax", (x) => logSoftmax(x, dim));
  }
}

export interface PReluOptions extends Stored {
  readonly init?: number;
}

export class PReLU extends Pointwise {
  weight: Parameter<FloatType>;

  constructor(numParameters = 1, options: PReluOptions = {}) {
    super("prelu");
    checkCounts("nn.PReLU", { numParameters });
    this.weight = weights(
      [numParameters],
      layerOptions("PReLU", options, { init: aFiniteNumber }).init ?? 0.25,
      options,
    );
  }

  protected compute(x: Value): Value {
    return prelu(x, this.weight);
  }
}

export class Dropout extends Pointwise {
  constructor(readonly p = 0.5) {
    super("dropout");
    checkArguments("Dropout", { p }, aProbability);
  }

  protected compute(x: Value): Value {
    return dropout(x, this.p, this.training);
  }
}

/** Drops whole channels of [batch, channels, height, width]. */
export class Dropout2d extends Dropout {
  protected override compute(x: Value): Value {
    if (x.shape.length !== 4)
      throw refuse(`the input must be [batch, channels, height, width], but is ${showType(x)}`);
    return dropout(x, this.p, this.training, [x.shape[0], x.shape[1], 1, 1]);
  }
}
