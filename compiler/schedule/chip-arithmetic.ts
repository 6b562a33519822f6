// Applies `halfMath` and `randomBits` to the vertices of a finished schedule. Only their code and fields
// change, so this can follow every decision about mapping.
import type { Schedule, Vertices } from "../../ir/program/program.js";
import { vectorUnitOf } from "../../ir/program/target.js";
import {
  randomWorkOf,
  seededForRounding,
  withChipDraws,
  withChipRounding,
  withoutMarks,
} from "../../ir/vertex/generator.js";
import { withHalfMath } from "../../ir/vertex/half-math.js";
import type { LoopVertex } from "../../ir/vertex/ir.js";
import { withoutAnnotations } from "../../ir/vertex/rewrite.js";
import { vectorise } from "../../ir/vertex/vector/vectorise.js";
import { geometryOf } from "../cost/loop-cost.js";
import { loopCycles } from "../cost/vertex-cost.js";
import { fieldsOf, generatedVertices, type Loops, withVertices } from "./vertices.js";

/** Only floats, so that the code does not depend on sizes. */
const knownFloats = ({ type, fields }: Loops): (number | undefined)[] =>
  fields.map((field, i) => (typeof field === "number" && type.fields[i].type === "f32" ? field : undefined));

class ChipArithmetic {
  private readonly types = new Map<string, LoopVertex>();
  private readonly inHalves = new Map<string, LoopVertex>();
  private streams = 0;

  constructor(private readonly schedule: Schedule) {}

  run(all: readonly Loops[]): Map<Vertices, Vertices> {
    const drawing = all.filter(({ type }) => randomWorkOf(type).sites.length);
    const drawn = new Map(
      drawing
        .filter(({ type }) => randomWorkOf(type).isPlain)
        .map((each) => [each, withChipDraws(each.type, knownFloats(each))]),
    );
    const bySite = new Map<number, Loops[]>();
    for (const each of drawing)
      for (const site of randomWorkOf(each.type).sites) bySite.set(site, [...(bySite.get(site) ?? []), each]);
    const patterns = new Map<Loops, string | undefined>();
    const patternOf = (each: Loops): string | undefined => {
      const type = drawn.get(each);
      if (!patterns.has(each)) patterns.set(each, type && this.patternOf(each, type));
      return patterns.get(each);
    };
    return new Map(
      all.map((each) => {
        // Recomputation and the gradient of a loop draw again, and must get the same bits. The generator gives
        // them only to vertices that take their elements in one order; others keep the portable hash.
        const { sites, rounds } = randomWorkOf(each.type);
        const twins = sites.flatMap((site) => bySite.get(site) ?? []).filter((twin) => twin !== each);
        const type = twins.every((twin) => patternOf(twin) === patternOf(each)) ? drawn.get(each) : undefined;
        // Rounding takes bits from the same generator, so it would put different code out of step.
        const inStep = !type || twins.every((twin) => drawn.get(twin)?.key === type.key);
        return [each, this.converted({ ...each, type: type ?? each.type }, rounds && inStep)];
      }),
    );
  }

  /** All that decides which element gets which bits. */
  private patternOf(vertices: Loops, drawn: LoopVertex): string {
    const unit = vectorUnitOf(this.schedule.target);
    const code = vectorise(withoutAnnotations(drawn), unit);
    const lanes = Array.from(vertices.tiles, (_, i) => geometryOf(code, fieldsOf(vertices, i), unit).lanes);
    const draws = randomWorkOf(vertices.type).describe((field) => String(vertices.fields[field]));
    return JSON.stringify([draws, lanes, code.grain, drawn.key.includes('"chance"')]);
  }

  private converted(vertices: Loops, rounds: boolean): Vertices {
    const seeded = rounds ? seededForRounding(vertices.type) : withoutMarks(vertices.type);
    const streams =
      seeded.fields.length > vertices.fields.length
        ? [vertices.tiles.map(() => Math.imul(++this.streams, 0x9e3779b9))]
        : [];
    const plain = { ...vertices, type: seeded, fields: [...vertices.fields, ...streams] };
    const computed = withoutAnnotations(
      this.schedule.options.halfMath === "f16" ? this.fasterOf(plain) : seeded,
    );
    const type = rounds ? withChipRounding(computed) : computed;
    // Readers cache their work by a type's identity.
    if (!this.types.has(type.key)) this.types.set(type.key, type);
    return { ...plain, type: this.types.get(type.key) as LoopVertex };
  }

  /** Conversions can cost more than f16 arithmetic saves, as they do where vectors are not aligned. */
  private fasterOf(vertices: Loops): LoopVertex {
    const { type } = vertices;
    if (!type.edges.some(({ dtype, access }) => dtype === "f16" && access !== "in")) return type;
    const key = `${knownFloats(vertices)} ${type.key}`;
    const inHalves = this.inHalves.get(key) ?? withHalfMath(type, knownFloats(vertices));
    this.inHalves.set(key, inHalves);
    const [before, after] = [type, inHalves].map((each) =>
      loopCycles(each, fieldsOf(vertices, 0), this.schedule.target),
    );
    return after < before ? inHalves : type;
  }
}

export function withChipArithmetic(schedule: Schedule): Schedule {
  const { halfMath, randomBits } = schedule.options;
  if (halfMath === "f32" && randomBits === "portable") return schedule;
  return withVertices(schedule, new ChipArithmetic(schedule).run(generatedVertices(schedule)));
}
