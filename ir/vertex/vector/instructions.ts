// What a worker can do, and the issues that each thing takes. An opcode is "TYPE.NAME": in a codelet it is
// the function `tw::NAME` on that type. docs/accuracy.md lists the sources in brackets.

export interface Cost {
  /** Integer, load, store and branch instructions. */
  readonly main: number;
  /** Issues of the floating-point pipeline, each of which can share a bundle with a main instruction. */
  readonly aux: number;
  /** Issues in a library routine, which share with nothing. */
  readonly called: number;
  /** Code or data that a tile holds once, however many vertices use it. */
  readonly shared?: { readonly name: string; readonly bytes: number };
}

const cost = (main: number, aux: number): Cost => ({ main, aux, called: 0 });
const main = (issues: number): Cost => cost(issues, 0);
const aux = (issues: number): Cost => cost(0, issues);
const FREE = cost(0, 0);

/** Inferred: no sizes are published for the library's routines. */
const ROUTINE_BYTES = 512;

function routine(name: string, called: number): Cost {
  return { ...FREE, called, shared: { name, bytes: ROUTINE_BYTES } };
}

function each<const Name extends string>(names: readonly Name[], price: Cost): Record<Name, Cost> {
  return Object.fromEntries(names.map((name) => [name, price])) as Record<Name, Cost>;
}

// Integers and floats have separate registers. One instruction takes a word from a float register to
// an integer one, but the way back is a store and a load. [LLVM]
const INSTRUCTIONS = {
  /** Names the value that a variable has now. */
  "any.copy": FREE,

  // On int, unsigned and bool. Those above 1 are inferred.
  ...each(["int.add", "int.sub", "int.mul", "int.neg", "int.min", "int.max", "int.shl", "int.shr"], main(1)),
  ...each(["int.bitAnd", "int.bitOr", "int.bitXor", "int.bitNot"], main(1)),
  ...each(["int.eq", "int.ne", "int.lt", "int.le"], main(1)),
  "int.select": main(2),
  "int.abs": main(2),
  "int.convert": FREE,
  /** There is no divide instruction. [OPS] */
  ...each(["int.div", "int.rem"], routine("divide", 277)),
  /** By a constant it is the high half of a product, which takes four multiplications. [LLVM] */
  "int.divByConstant": main(16),
  "int.remByConstant": main(18),
  /** With the correction for a negative dividend. */
  ...each(["int.divByPowerOfTwo", "int.remByPowerOfTwo"], main(4)),
  "int.toFloat": cost(2, 1),
  "int.asFloat": main(2),
  /** A word of the table with which sin and cos reduce their argument. */
  "int.inversePi": { ...main(1), shared: { name: "bits of 1 / pi", bytes: 788 } },

  // [ISA table 4.3]
  ...each(
    ["float.add", "float.sub", "float.mul", "float.neg", "float.abs", "float.min", "float.max"],
    aux(1),
  ),
  ...each(["float.floor", "float.ceil", "float.round", "float.trunc"], aux(1)),
  ...each(["float.div", "float.exp"], aux(3)),
  "float.rsqrt": aux(4),
  ...each(["float.sqrt", "float.tanh", "float.sigmoid"], aux(5)),
  "float.log": aux(6),
  /** Inferred from the library's pow. [OPS] */
  "float.rem": routine("fmod", 312),
  ...each(["float.eq", "float.ne", "float.lt", "float.le"], cost(1, 1)),
  /** Two masks and their union. */
  "float.select": aux(3),
  "float.asInt": main(1),
  /** For a value that is known to be in range. */
  "float.truncate": cost(1, 2),
  /** With the tests that saturate, and take NaN to 0. */
  ...each(["float.toInt", "float.toUnsigned"], cost(7, 6)),
  "float.narrow": aux(1),
  /** The chip has no subnormal results, so this is code only for IPUModel. */
  ...each(["float.flush", "float2.flush"], FREE),

  ...each(["float2.add", "float2.sub", "float2.mul", "float2.neg", "float2.abs"], aux(1)),
  ...each(["float2.min", "float2.max", "float2.splat"], aux(1)),
  /** A comparison gives a mask: all ones or all zeros in each lane. */
  ...each(["float2.eq", "float2.ne", "float2.lt", "float2.le"], aux(1)),
  ...each(["float2.bitAnd", "float2.bitAndNot", "float2.bitOr", "float2.bitNot"], aux(1)),
  /** A vector of floats is two neighbouring registers. */
  ...each(["float2.pack", "float2.lane"], FREE),
  /** The same lane of each of two vectors, by sort4x32lo or sort4x32hi. */
  "float2.across": aux(1),
  "float2.mask": main(5),
  "float2.isSet": main(2),

  "half.widen": aux(1),
  "half.select": aux(3),
  "half.tanh": aux(1),
  ...each(["half.exp", "half.sigmoid"], aux(2)),

  ...each(
    ["half4.add", "half4.sub", "half4.mul", "half4.neg", "half4.abs", "half4.min", "half4.max"],
    aux(1),
  ),
  ...each(["half4.eq", "half4.ne", "half4.lt", "half4.le"], aux(1)),
  ...each(["half4.bitAnd", "half4.bitAndNot", "half4.bitOr", "half4.bitNot"], aux(1)),
  /** These work on a pair of halves at a time. */
  ...each(["half4.tanh", "half4.narrow", "half4.pack", "half4.splat"], aux(2)),
  ...each(["half4.exp", "half4.sigmoid"], aux(4)),
  ...each(["half4.widenLow", "half4.widenHigh", "half4.lane"], aux(1)),
  /** The same lane of each of four vectors, by sort4x16lo or sort4x16hi for each pair. */
  "half4.across": aux(2),
  /** Adds neighbouring lanes, in f32. */
  "half4.sumPairs": aux(1),
  "half4.mask": main(4),

  "pointer.offset": main(1),
  /** A load or store also steps its pointer. */
  ...each(["pointer.load", "pointer.load2", "pointer.load4"], main(1)),
  ...each(["pointer.store", "pointer.store2", "pointer.store4"], main(1)),
  /** A store under 32 bits reads its word, merges and writes it back. Inferred from [OPS]. */
  "pointer.storeNarrow": main(7),
  /** Four bools in memory, as a mask of halves. */
  "pointer.loadMask": main(8),
  "pointer.storeMask": main(5),

  /** Hashes the seed, moves four words to the generator, and sets and restores the rounding mode. */
  "random.seed": cost(24, 7),
  /** 32 bits from the worker's generator. */
  "random.bits": cost(1, 1),
  /** A mask of halves, each lane set with a given probability. */
  "random.mask": aux(2),
} satisfies Record<string, Cost>;

export type Opcode = keyof typeof INSTRUCTIONS;

/** The workers of one kind of chip. */
export interface VectorUnit {
  readonly costs: Readonly<Record<Opcode, Cost>>;
  /** The limits of the repeat instruction, which loops at no cost for each trip. [ISA 2.5.1; LLVM] */
  readonly repeat: { readonly trips: number; readonly bundles: number };
}

export const COLOSSUS: VectorUnit = { costs: INSTRUCTIONS, repeat: { trips: 4095, bundles: 256 } };
