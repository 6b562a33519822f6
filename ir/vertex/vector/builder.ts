// Writes the vector IR. An instruction goes to the outermost scope that has all its operands, and
// equal ones there are one. Callers may emit what they might not need: `finish.ts` removes it.
import type { Opcode } from "./instructions.js";
import type { Induction, Instruction, Literal, Member, Operand, RegisterType, Step, Variable } from "./ir.js";

/** The prologue, one form of a stretch, the body of a loop, or one side of a branch. */
export interface Scope {
  readonly depth: number;
  readonly steps: Step[];
  readonly known: Map<string, Operand>;
  /** For a loop's body. */
  readonly inductions: Induction[];
}

/** What is not taken out of a scope: a load that might not happen could be out of bounds. */
type Keeps = "nothing" | "loads" | "everything";

export function literal(type: RegisterType, value: number): Literal {
  return { kind: "literal", type, value };
}

export const ZERO = literal("int", 0);
export const ONE = literal("int", 1);

export function isLiteral(operand: Operand, value: number): boolean {
  return operand.kind === "literal" && operand.value === value;
}

/** The operand that an instruction would only hand on, or its constant result. */
function simplified(opcode: Opcode, type: RegisterType, [a, b]: readonly Operand[]): Operand | undefined {
  const known = type === "int" && a?.kind === "literal" && b?.kind === "literal" && [a.value, b.value];
  switch (opcode) {
    case "int.add":
      if (known) return literal(type, (known[0] + known[1]) | 0);
      return isLiteral(a, 0) ? b : isLiteral(b, 0) ? a : undefined;
    case "int.mul":
      if (known) return literal(type, Math.imul(known[0], known[1]));
      return isLiteral(a, 0) || isLiteral(b, 1) ? a : isLiteral(b, 0) || isLiteral(a, 1) ? b : undefined;
    case "int.sub":
    case "int.shr":
    case "pointer.offset":
      return isLiteral(b, 0) ? a : undefined;
    case "float2.splat":
    case "half4.splat":
      return a.kind === "literal" ? literal(type, a.value) : undefined;
    case "float2.lane":
    case "half4.lane":
      return a.kind === "instruction" && a.opcode.endsWith(".pack")
        ? a.args[(b as Literal).value]
        : undefined;
    case "float2.pack": {
      const [from, other] = [a, b].map((lane, i) =>
        lane.kind === "instruction" && lane.opcode === "float2.lane" && isLiteral(lane.args[1], i)
          ? lane.args[0]
          : undefined,
      );
      return from === other ? from : undefined;
    }
    default:
      return undefined;
  }
}

/** Both forms of a stretch need the same offsets, so those that depend only on fields are worked out once. */
const INDEX_ARITHMETIC: readonly Opcode[] = ["int.add", "int.mul"];

const newScope = (depth: number): Scope => ({ depth, steps: [], known: new Map(), inductions: [] });

export class Builder {
  readonly root = newScope(0);
  private current = this.root;
  private floors = { loads: this.root, everything: this.root };
  private readonly placed = new Map<Operand, { readonly id: number; readonly scope: Scope }>();

  /** Literals and the stretch's bounds are at hand everywhere. */
  depthOf(operand: Operand): number {
    return this.placed.get(operand)?.scope.depth ?? 0;
  }

  /** Writes the steps of a new scope inside the current one. */
  inside(keeps: Keeps, write: (scope: Scope) => void): Scope {
    const { current, floors } = this;
    const scope = newScope(current.depth + 1);
    this.current = scope;
    if (keeps !== "nothing")
      this.floors = { loads: scope, everything: keeps === "everything" ? scope : floors.everything };
    write(scope);
    this.current = current;
    this.floors = floors;
    return scope;
  }

  get scope(): Scope {
    return this.current;
  }

  append(step: Step): void {
    this.current.steps.push(step);
  }

  /** An instruction whose result depends only on its operands. */
  emit(opcode: Opcode, type: RegisterType, ...args: Operand[]): Operand {
    const isOffset = INDEX_ARITHMETIC.includes(opcode) && args.every((arg) => this.isFixed(arg));
    return (
      simplified(opcode, type, args) ??
      this.hoist(opcode, type, args, isOffset ? this.root : this.floors.everything)
    );
  }

  /** Whether an operand has one value throughout a worker's run. */
  isFixed(operand: Operand): boolean {
    return (
      operand.kind === "literal" ||
      (operand.kind !== "variable" && this.placed.get(operand)?.scope === this.root)
    );
  }

  /** A load from an edge that nothing writes. */
  emitLoad(opcode: Opcode, type: RegisterType, ...args: Operand[]): Operand {
    return this.hoist(opcode, type, args, this.floors.loads);
  }

  /** An instruction that must run here and now. */
  emitInOrder(opcode: Opcode, type: RegisterType, ...args: Operand[]): Operand {
    return this.add(this.current, { kind: "instruction", type, opcode, args });
  }

  member(kind: Member["kind"], type: RegisterType, index: number): Operand {
    return this.once(this.root, `${kind} ${index}`, () => this.add(this.root, { kind, type, index }));
  }

  variable(initial: Operand, scope = this.current): Variable {
    return this.add(scope, { kind: "variable", type: initial.type, initial });
  }

  /** `start` and `step` must come from outside the loop. */
  induction(body: Scope, start: Operand, step: Operand): Operand {
    return this.once(body, `induction ${this.keyOf([start, step])}`, () => {
      const induction: Induction = { kind: "induction", type: start.type, start, step };
      body.inductions.push(induction);
      this.placed.set(induction, { id: this.placed.size, scope: body });
      return induction;
    });
  }

  private hoist(opcode: Opcode, type: RegisterType, args: Operand[], floor: Scope): Operand {
    const scope = args.reduce((deepest, arg) => {
      const own = this.placed.get(arg)?.scope;
      return own && own.depth > deepest.depth ? own : deepest;
    }, floor);
    return this.once(scope, `${opcode} ${type} ${this.keyOf(args)}`, () =>
      this.add(scope, { kind: "instruction", type, opcode, args }),
    );
  }

  private once(scope: Scope, key: string, make: () => Operand): Operand {
    const operand = scope.known.get(key) ?? make();
    scope.known.set(key, operand);
    return operand;
  }

  private add<T extends Instruction | Member | Variable>(scope: Scope, step: T): T {
    scope.steps.push(step);
    this.placed.set(step, { id: this.placed.size, scope });
    return step;
  }

  private keyOf(args: readonly Operand[]): string {
    const name = (arg: Operand): string => {
      if (arg.kind === "literal") return `${arg.type}:${Object.is(arg.value, -0) ? "-0" : arg.value}`;
      return arg.kind === "bound" ? `bound:${arg.of}` : `${this.placed.get(arg)?.id}`;
    };
    return args.map(name).join();
  }
}
