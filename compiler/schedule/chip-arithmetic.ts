// Applies `halfMath` and `randomBits` to the vertices of a finished schedule. Only their code and fields
// change, so this can follow every decision about mapping.
import { addToGroup } from "../../ir/base/grouped.js";
import type { Schedule, Vertices } from "../../ir/program/program.js";
import { vectorUnitOf } from "../../ir/program/target.js";
import { randomWorkOf } from "../../ir/vertex/generator.js";
import type { LoopVertex } from "../../ir/vertex/ir.js";
import { withoutAnnotations } from "../../ir/vertex/rewrite.js";
import { vectorise } from "../../ir/vertex/vector/vectorise.js";
import { Arithmetic, drawnOnChip } from "../cost/arithmetic.js";
import { fieldsThatCount, parallelShapeOf } from "../cost/loop-cost.js";
import { fieldsOf, generatedVertices, type Loops, withVertices } from "./vertices.js";

class ChipArithmetic {
  private streams = 0;

  constructor(
    private readonly schedule: Schedule,
    private readonly arithmetic: Arithmetic,
  ) {}

  run(all: readonly Loops[]): Map<Vertices, Vertices> {
    const drawing = all.filter(({ type }) => randomWorkOf(type).sites.length);
    const drawn = new Map(drawing.map((each) => [each, drawnOnChip(each.type, each.fields)]));
    const bySite = new Map<number, Loops[]>();
    for (const each of drawing)
      for (const site of randomWorkOf(each.type).sites) addToGroup(bySite, site, each);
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
    const varying = [...fieldsThatCount(code)].filter((field) => typeof vertices.fields[field] === "object");
    const known = new Map<string, number>();
    const lanes = Array.from(vertices.tiles, (_, i) => {
      const key = varying.map((field) => (vertices.fields[field] as ArrayLike<number>)[i]).join();
      if (!known.has(key)) known.set(key, parallelShapeOf(code, fieldsOf(vertices, i), unit).lanes);
      return known.get(key);
    });
    const draws = randomWorkOf(vertices.type).describe((field) => String(vertices.fields[field]));
    return JSON.stringify([draws, lanes, code.grain, drawn.key.includes('"chance"')]);
  }

  private converted(vertices: Loops, rounds: boolean): Vertices {
    const type = this.arithmetic.converted(vertices.type, vertices.fields, rounds);
    const streams =
      type.fields.length > vertices.fields.length
        ? [vertices.tiles.map(() => Math.imul(++this.streams, 0x9e3779b9))]
        : [];
    return { ...vertices, type, fields: [...vertices.fields, ...streams] };
  }
}

export function withChipArithmetic(schedule: Schedule): Schedule {
  const arithmetic = new Arithmetic(schedule);
  if (!arithmetic.changesCode) return schedule;
  return withVertices(schedule, new ChipArithmetic(schedule, arithmetic).run(generatedVertices(schedule)));
}
