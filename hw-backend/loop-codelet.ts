// A vertex's vector IR as a MultiVertex class: one line for each instruction, over poplar-project/codelet-*.hpp.
import { indented } from "../ir/base/table.js";
import type { Edge, LoopVertex } from "../ir/vertex/ir.js";
import type { VectorUnit } from "../ir/vertex/vector/instructions.js";
import { isStore, type Loop, type Operand, type Step, type VectorCode } from "../ir/vertex/vector/ir.js";
import { vectorise } from "../ir/vertex/vector/vectorise.js";
import { cppLiteral, HELD_AS, STORED_AS } from "./cpp-types.js";
import { type MemberNames, memberNames } from "./identifiers.js";

type Lines = string[];

const ACCESS: Readonly<Record<Edge["access"], string>> = { in: "Input", out: "Output", inout: "InOut" };

function block(head: string, body: Lines): Lines {
  return [`${head} {`, ...indented(body), "}"];
}

function branch(condition: string, body: Lines, otherwise: Lines): Lines {
  const taken = block(`if (${condition})`, body);
  return otherwise.length ? [...taken.slice(0, -1), ...block("} else", otherwise)] : taken;
}

class Printer {
  private readonly names = new Map<Operand, string>();
  private loops = 0;

  constructor(
    private readonly members: MemberNames,
    private readonly unit: VectorUnit,
  ) {}

  /** `isCustom` says that the counts may be far larger than a tile's memory. */
  body(code: VectorCode, isCustom: boolean): Lines {
    const { counts, lanes, grain, shortRow, wide, generator } = code;
    const prologue = this.steps(code.prologue);
    const type = `tw::Share<${[counts.length, lanes, grain, shortRow, isCustom].join(", ")}>`;
    const share = `${type} share(workerId, {${counts.map((count) => this.name(count)).join(", ")}}, ${this.name(code.aligned)});`;
    const stretch = wide
      ? branch("share.wide", this.steps(wide), this.steps(code.narrow))
      : this.steps(code.narrow);
    const seeding = generator
      ? [
          `tw::Generator generator(${this.name(generator.seed)}, share.first * ${generator.draws || 1}, ${generator.rounds});`,
        ]
      : [];
    return [...prologue, share, ...seeding, ...block("while (share.next())", stretch)];
  }

  private name(operand: Operand): string {
    if (operand.kind === "literal") return cppLiteral(operand);
    if (operand.kind === "bound")
      return typeof operand.of === "number" ? `share.at[${operand.of}]` : `share.${operand.of}`;
    const name = this.names.get(operand) ?? `v${this.names.size}`;
    this.names.set(operand, name);
    return name;
  }

  private declare(operand: Operand, value: string): string {
    const changes = operand.kind === "variable" || operand.kind === "induction";
    return `${changes ? "" : "const "}${HELD_AS[operand.type]} ${this.name(operand)} = ${value};`;
  }

  private steps(steps: readonly Step[]): Lines {
    return steps.flatMap((step) => this.step(step));
  }

  private step(step: Step): Lines {
    switch (step.kind) {
      case "edge":
        return [this.declare(step, `&${this.members.edges[step.index]}[0]`)];
      case "field":
        return [this.declare(step, this.members.fields[step.index])];
      case "variable":
        return [this.declare(step, this.name(step.initial))];
      case "assign":
        return [`${this.name(step.to)} = ${this.name(step.value)};`];
      case "instruction": {
        const [on, name] = step.opcode.split(".");
        const call = `${on === "random" ? "generator." : "tw::"}${name}(${step.args.map((arg) => this.name(arg)).join(", ")})`;
        return [isStore(step) ? `${call};` : this.declare(step, call)];
      }
      case "if":
        return branch(this.name(step.condition), this.steps(step.body), this.steps(step.otherwise));
      case "loop":
        return this.loop(step);
    }
  }

  private loop({ trips, form, inductions, body }: Loop): Lines {
    const [counter, left] = [`i${this.loops}`, `n${this.loops++}`];
    const starts = inductions.map((induction) => this.declare(induction, this.name(induction.start)));
    const advances = inductions.map((induction) => {
      const [name, step] = [this.name(induction), this.name(induction.step)];
      return induction.type === "pointer" ? `${name} += ${step};` : `${name} = tw::add(${name}, ${step});`;
    });
    const counted = (count: string): Lines =>
      block(`for (int ${counter} = ${count}; ${counter} > 0; --${counter})`, [
        ...this.steps(body),
        ...advances,
      ]);
    if (form !== "chunked") return [...starts, ...counted(this.name(trips))];
    const most = this.unit.repeat.trips;
    const head = `for (int ${left} = ${this.name(trips)}; ${left} > 0; ${left} -= ${most})`;
    return [...starts, ...block(head, counted(`tw::min(${left}, ${most}) & ${most}`))];
  }
}

export function loopCodelet(name: string, vertex: LoopVertex, unit: VectorUnit): string {
  const names = memberNames(vertex);
  const members = [
    ...vertex.edges.map(
      ({ access, dtype }, i) =>
        `${ACCESS[access]}<Vector<${STORED_AS[dtype]}, VectorLayout::ONE_PTR, 8>> ${names.edges[i]};`,
    ),
    ...vertex.fields.map(({ type }, i) => `${STORED_AS[type]} ${names.fields[i]};`),
  ];
  // A user's text goes in as it is: indenting it could change a raw string.
  const body =
    vertex.cpp === undefined
      ? new Printer(names, unit).body(vectorise(vertex, unit), vertex.custom === true)
      : [vertex.cpp];
  const compute = block("TW_KEEP_LOOPS bool compute(unsigned workerId)", [...body, "return true;"]);
  return [
    `class ${name} : public MultiVertex {`,
    "public:",
    ...indented([...members, "", ...compute]),
    "};",
  ].join("\n");
}
