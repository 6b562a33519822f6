// The code that a generated vertex has under `halfMath` and `randomBits`. Programs get it, and mapped graphs are sized by it.
import type { Schedule, Vertices } from "../../ir/program/program.js";
import {
  randomWorkOf,
  seededForRounding,
  withChipDraws,
  withChipRounding,
  withoutMarks,
} from "../../ir/vertex/generator.js";
import { withHalfMath } from "../../ir/vertex/half-math.js";
import type { LoopVertex, VertexType } from "../../ir/vertex/ir.js";
import { withoutAnnotations } from "../../ir/vertex/rewrite.js";
import { loopCycles } from "./vertex-cost.js";

type Fields = Vertices["fields"];

/** Only floats, so that the code does not depend on sizes. */
const knownFloats = (type: LoopVertex, fields: Fields): (number | undefined)[] =>
  fields.map((field, i) => (typeof field === "number" && type.fields[i].type === "f32" ? field : undefined));

/** Undefined unless the vertex draws random bits in a way that the tile's own generator can. */
export function drawnOnChip(type: LoopVertex, fields: Fields): LoopVertex | undefined {
  const { sites, isPlain } = randomWorkOf(type);
  return sites.length && isPlain ? withChipDraws(type, knownFloats(type, fields)) : undefined;
}

export class Arithmetic {
  private readonly types = new Map<string, LoopVertex>();
  private readonly inHalves = new Map<string, LoopVertex>();

  constructor(private readonly program: Pick<Schedule, "options" | "target">) {}

  get changesCode(): boolean {
    const { halfMath, randomBits } = this.program.options;
    return halfMath !== "f32" || randomBits !== "portable";
  }

  /** If it `rounds` by the tile's generator, the result may have one more field: its stream. */
  converted(given: LoopVertex, fields: Fields, rounds: boolean): LoopVertex {
    const seeded = rounds ? seededForRounding(given) : withoutMarks(given);
    const computed = withoutAnnotations(
      this.program.options.halfMath === "f16" ? this.fasterOf(seeded, fields) : seeded,
    );
    const type = rounds ? withChipRounding(computed) : computed;
    // Readers cache their work by a type's identity.
    if (!this.types.has(type.key)) this.types.set(type.key, type);
    return this.types.get(type.key) as LoopVertex;
  }

  /** What a vertex will most likely become, whatever the others draw. */
  expected(type: VertexType, fields: Fields): VertexType {
    if (!this.changesCode || type.form !== "loops" || type.custom) return type;
    return this.converted(drawnOnChip(type, fields) ?? type, fields, randomWorkOf(type).rounds);
  }

  /** Conversions can cost more than f16 arithmetic saves, as they do where vectors are not aligned. */
  private fasterOf(type: LoopVertex, fields: Fields): LoopVertex {
    if (!type.edges.some(({ dtype, access }) => dtype === "f16" && access !== "in")) return type;
    const floats = knownFloats(type, fields);
    const key = `${floats} ${type.key}`;
    const inHalves = this.inHalves.get(key) ?? withHalfMath(type, floats);
    this.inHalves.set(key, inHalves);
    const first = type.fields.map((_, i) =>
      typeof fields[i] === "object" ? fields[i][0] : (fields[i] ?? 0),
    );
    const [before, after] = [type, inHalves].map((each) => loopCycles(each, first, this.program.target));
    return after < before ? inHalves : type;
  }
}
