// Moves a vertex's elementwise work into f16 arithmetic, for `halfMath: "f16"`. It says so with a `roundHalf`
// after each such operation, so the simulator rounds where the chip does:
//
//   store(x * sigmoid(x))   becomes   store(roundHalf(x * halfSigmoid(x)))
//
// An operation moves if its operands are halves, or constants that f16 holds well, and unless:
// - it feeds a statistic: a reduction, an f32 result, a comparison, a divisor or any function that has no f16 form;
// - its result could pass 65504 where that would change what is stored;
// - it is part of a function of one value that comes out wrong in f16 for some argument, such as exp(x) - 1.

import { HALF_MAX } from "../base/dtype.js";
import { clampToHalf, HALF_MIN_NORMAL, roundToHalf } from "../base/half.js";
import { range } from "../base/shape.js";
import { apply, constant, withKey } from "./build.js";
import type { Expr, LoopVertex, VertexOp } from "./ir.js";
import { variationAlong } from "./lanes.js";
import { Definitions, type KnownFields, mapValues, variesWithAll, withoutUnused } from "./rewrite.js";
import { expressionsOf, statementsIn } from "./walk.js";

/** An `annotate` with this label says that a value is an f16 in the graph. Any other constant bounds its size. */
export const STANDS_FOR_HALF = 0;

const halfConstant = (value: number): Expr => constant("f32", roundToHalf(value));
const inHalf = (op: VertexOp, ...args: Expr[]): Expr => apply("roundHalf", apply(op, ...args));

/** A minimax fit of atanh(erf x) / x in x², up to x = 4. Its error is a tenth of f16's last place. */
const ERF_BY_TANH = [-0.00161636218, 0.103642234, 1.12831378];

function halfErf(x: Expr): Expr {
  const square = apply("min", inHalf("mul", x, x), halfConstant(16));
  const slope = ERF_BY_TANH.map(halfConstant).reduce((total, next) =>
    inHalf("add", inHalf("mul", total, square), next),
  );
  return apply("halfTanh", inHalf("mul", x, slope));
}

interface HalfOp {
  readonly exact: (a: number, b: number) => number;
  /** The greatest size of the result, from those of the operands. */
  readonly bound: (a: number, b: number) => number;
  readonly write: (...args: Expr[]) => Expr;
  /** It is worth narrowing an f32 operand for. */
  readonly isCostly?: boolean;
}

const arithmetic = (op: VertexOp, exact: HalfOp["exact"], bound: HalfOp["bound"]): HalfOp => ({
  exact,
  bound,
  write: (...args) => inHalf(op, ...args),
});
const choosing = (op: VertexOp, exact: HalfOp["exact"]): HalfOp => ({
  exact,
  bound: (a, b = 0) => Math.max(a, b),
  write: (...args) => apply(op, ...args),
});
const squashing = (exact: HalfOp["exact"], write: HalfOp["write"]): HalfOp => ({
  exact,
  bound: () => 1,
  write,
  isCostly: true,
});

const HALF_OPS = {
  add: arithmetic(
    "add",
    (a, b) => a + b,
    (a, b) => a + b,
  ),
  sub: arithmetic(
    "sub",
    (a, b) => a - b,
    (a, b) => a + b,
  ),
  mul: arithmetic(
    "mul",
    (a, b) => a * b,
    (a, b) => a * b,
  ),
  neg: choosing("neg", (a) => -a),
  abs: choosing("abs", Math.abs),
  min: choosing("min", Math.min),
  max: choosing("max", Math.max),
  select: choosing("select", () => Number.NaN),
  exp: { exact: Math.exp, bound: Math.exp, write: (x) => apply("halfExp", x), isCostly: true },
  tanh: squashing(Math.tanh, (x) => apply("halfTanh", x)),
  sigmoid: squashing(
    (a) => 1 / (1 + Math.exp(-a)),
    (x) => apply("halfSigmoid", x),
  ),
  erf: squashing(
    (a) => Math.tanh(a * ERF_BY_TANH.reduce((total, next) => total * Math.min(a * a, 16) + next)),
    halfErf,
  ),
  /** What `saturate` puts round a result that may be infinite. f16 arithmetic does it anyway. */
  limit: { exact: clampToHalf, bound: clampToHalf, write: (x) => x },
} satisfies Record<string, HalfOp>;

/** One float of the body. */
interface Node {
  readonly expr: Expr;
  readonly op?: keyof typeof HALF_OPS;
  /** Its float operands, if it has an `op` or is a quotient. */
  readonly args: readonly Node[];
  readonly constant?: number;
  readonly bound: number;
  readonly users: Node[];
  /** An f16 that is the same for many elements, such as a bias. */
  readonly isBroadcast: boolean;
  /** It may be rounded to f16 before use, as it would be if it were stored. */
  readonly standsForHalf: boolean;
  isHalf: boolean;
  /** It is rounded to f16 as it is, to be stored. */
  isRounded?: boolean;
  /** Something needs it in full precision. */
  isStatistic: boolean;
  /** The one value that it is a function of: at the least, itself. */
  source: Node;
}

/** Arguments at which a function is tried: every half binade, and closely where activations bend. */
const PROBES = [
  ...range(140).map((i) => 1.03 * 2 ** (i / 2 - 24)),
  ...range(48).map((i) => 0.27 * i),
].flatMap((x) => [x, -x]);
/** Eight last places of f16: of the result or, where that cancels, of an argument up to 1. */
const TOLERANCE = 2 ** -7;

const fitsHalf = (value: number): boolean =>
  value === 0 || (Math.abs(value) >= HALF_MIN_NORMAL && Math.abs(value) <= HALF_MAX);

class HalfMath {
  private readonly definitions: Definitions;
  /** Each after its operands. */
  private readonly nodes = new Map<Expr, Node>();

  constructor(
    private readonly vertex: LoopVertex,
    fields: KnownFields,
  ) {
    this.definitions = new Definitions(vertex, fields);
    for (const statement of statementsIn(vertex.body)) {
      if (statement.kind === "let") continue;
      const narrows = statement.kind === "store" && vertex.edges[statement.edge].dtype === "f16";
      for (const expr of expressionsOf(statement))
        this.nodeOf(expr)[narrows && expr.type === "f32" ? "isRounded" : "isStatistic"] = true;
    }
  }

  run(): LoopVertex {
    const { vertex } = this;
    const nodes = [...this.nodes.values()];
    for (const node of nodes.toReversed())
      if (node.isStatistic && node.op !== "limit") for (const arg of node.args) arg.isStatistic = true;
    for (const node of nodes) {
      const [first, ...others] = node.args
        .filter((arg) => arg.constant === undefined)
        .map((arg) => arg.source);
      if (first && this.canMove(node) && node.op !== "select" && others.every((other) => other === first))
        node.source = first;
    }
    const functions = new Map<Node, Node[]>();
    const maySaturate = new Set<Node>();
    for (const node of nodes.toReversed()) {
      const members = nodes.filter((each) => each.source === node && each !== node);
      if (members.length && this.survivesHalf(node, members, maySaturate)) functions.set(node, members);
      // Within a function, only what leaves it is judged here.
      const tolerates = (user: Node): boolean =>
        user.source === node.source
          ? node.source !== node || functions.has(node)
          : this.tolerates(user, node, maySaturate.has(user) && user.source === user);
      if (node.users.every(tolerates)) maySaturate.add(node);
    }
    const moved = new Set<Node>();
    for (const node of nodes) {
      const isSafe = node.bound <= HALF_MAX || maySaturate.has(node);
      const hasHalves = node.args.every(
        (arg) => arg.isHalf || arg.standsForHalf || arg.constant !== undefined,
      );
      const moving = node.source === node && this.canMove(node) && isSafe && hasHalves ? [node] : [];
      const members = functions.get(node) ?? [];
      const isWorthIt =
        node.isHalf ||
        node.standsForHalf ||
        moving.length ||
        members.some(({ op }) => op && "isCostly" in HALF_OPS[op]);
      for (const each of [...moving, ...(isWorthIt ? members : [])]) {
        each.isHalf = true;
        moved.add(each);
      }
    }
    const body = mapValues(vertex.body, (term, was) => {
      const node = this.nodes.get(was);
      if (!node || term.kind !== "op") return term;
      return moved.has(node) ? this.written(node, term.op, term.args) : this.byReciprocal(node, term);
    });
    return withKey({ ...vertex, body: withoutUnused(body, vertex.generator) });
  }

  private nodeOf(given: Expr): Node {
    const { definitions, vertex } = this;
    const expr = definitions.resolve(given);
    const known = this.nodes.get(expr);
    if (known) return known;
    const [label, annotated] = definitions.argsOf(expr, "annotate");
    if (annotated && this.nodeOf(annotated).isHalf) return this.nodeOf(annotated);
    const stated = definitions.constantOf(label);
    const { op, args } = this.partsOf(expr);
    const constant = definitions.constantOf(expr);
    const isHalf =
      expr.kind === "load"
        ? vertex.edges[expr.edge].dtype === "f16"
        : expr.kind === "op" && expr.op === "roundHalf";
    const standsForHalf = stated === STANDS_FOR_HALF;
    const size = isHalf || standsForHalf ? HALF_MAX : (stated ?? Math.abs(constant ?? Infinity));
    const node = {
      expr,
      op,
      args,
      constant,
      bound: op ? HALF_OPS[op].bound(args[0].bound, args[1]?.bound) : size,
      users: [] as Node[],
      isBroadcast: isHalf && expr.kind === "load" && !variesWithAll(vertex, definitions, expr),
      standsForHalf,
      isHalf,
      isStatistic: false,
    } as Node;
    node.source = node;
    for (const arg of args) arg.users.push(node);
    this.nodes.set(expr, node);
    return node;
  }

  private partsOf(expr: Expr): Pick<Node, "op" | "args"> {
    const { definitions } = this;
    if (expr.kind !== "op") return { args: [] };
    const [first, second, third] = expr.args.map((arg) => definitions.resolve(arg));
    if (expr.op === "select" && Math.abs(definitions.constantOf(second) ?? 0) === HALF_MAX) {
      const limit = definitions.constantOf(second) as number;
      const [low, high] = definitions.argsOf(first, "le");
      const [edge, value] = limit > 0 ? [low, high] : [high, low];
      if (value === third && definitions.constantOf(edge) === limit)
        return { op: "limit", args: [this.nodeOf(third)] };
    }
    const operands = expr.args.map((arg) => this.nodeOf(arg));
    if (expr.op === "roundHalf") {
      operands[0].isRounded = true;
      return { args: [] };
    }
    const divisor = expr.op === "div" && expr.type === "f32" && operands[1].constant;
    if (divisor) return { op: "mul", args: [operands[0], this.nodeOf(constant("f32", 1 / divisor))] };
    const op = expr.type === "f32" && expr.op in HALF_OPS ? (expr.op as keyof typeof HALF_OPS) : undefined;
    for (const operand of operands) operand.isStatistic ||= !op || operand.expr.type !== "f32";
    return { op, args: op ? operands.filter((operand) => operand.expr.type === "f32") : [] };
  }

  private canMove({ op, args, isStatistic }: Node): boolean {
    const constants = args.flatMap(({ constant }) => constant ?? []);
    return op !== undefined && !isStatistic && constants.length < args.length && constants.every(fitsHalf);
  }

  /** Whether `user` gives what it should when `operand` saturates. `maySaturate` is about `user` itself. */
  private tolerates(user: Node, operand: Node, maySaturate: boolean): boolean {
    const addsBias = ({ op, args }: Node): boolean =>
      (op === "add" || op === "sub") && args.some((arg) => arg.isBroadcast);
    if (user.op === "limit") return true;
    // A bias is taken to be far too small to bring a sum back into range.
    if (user.op === "add" || user.op === "sub") return maySaturate && (addsBias(user) || addsBias(operand));
    return maySaturate && user.op !== "mul";
  }

  /** Tries the function that `members` make of `source`, in f16 and exactly, over all of the source's range. */
  private survivesHalf(source: Node, members: readonly Node[], maySaturate: ReadonlySet<Node>): boolean {
    if (!(source.bound <= Math.max(...PROBES))) return false;
    const results = members.filter(
      ({ users, isRounded }) => isRounded || users.some((user) => user.source !== source),
    );
    const evaluate = (x: number, round: (value: number) => number): Map<Node, number> => {
      const values = new Map([[source, round(x)]]);
      for (const member of members) {
        const [a, b] = member.args.map((arg) => values.get(arg) ?? round(arg.constant as number));
        values.set(member, round(HALF_OPS[member.op as keyof typeof HALF_OPS].exact(a, b)));
      }
      return values;
    };
    return PROBES.every((probe) => {
      const x =
        Math.abs(probe) > HALF_MAX
          ? Math.sign(probe) * Math.min(Math.abs(probe), source.bound)
          : roundToHalf(probe);
      if (Math.abs(x) > source.bound) return true;
      const [exact, half] = [evaluate(x, (value) => value), evaluate(x, roundToHalf)];
      return results.every((result) => {
        const wanted = maySaturate.has(result)
          ? clampToHalf(exact.get(result) as number)
          : (exact.get(result) as number);
        const scale = Math.max(Math.min(Math.abs(wanted), HALF_MAX), Math.min(Math.abs(x), 1), 2 ** -16);
        return Math.abs((half.get(result) as number) - wanted) <= TOLERANCE * scale;
      });
    });
  }

  /** `operands` are the rewritten arguments of the operation as it was written, which is `was`. */
  private written({ op, args }: Node, was: VertexOp, operands: readonly Expr[]): Expr {
    const floats = op === "limit" ? operands.slice(2) : was === "select" ? operands.slice(1) : operands;
    const halves = args.map((arg, i) =>
      arg.constant !== undefined
        ? halfConstant(arg.constant)
        : arg.isHalf
          ? floats[i]
          : apply("roundHalf", floats[i]),
    );
    const { write }: HalfOp = HALF_OPS[op as keyof typeof HALF_OPS];
    return write(...(op === "select" ? [operands[0], ...halves] : halves));
  }

  /** Dividing a row by one number takes one division, if the quotients are only going to be rounded to f16. */
  private byReciprocal(node: Node, term: Extract<Expr, { kind: "op" }>): Expr {
    const { parallel, body } = this.vertex;
    if (term.op !== "div" || term.type !== "f32" || node.isStatistic) return term;
    const [dividend, divisor] = term.args;
    const isShared = variationAlong(parallel[parallel.length - 1].id, body)(divisor) === "uniform";
    const isBounded = this.nodeOf((node.expr as typeof term).args[0]).bound <= HALF_MAX ** 2;
    return isShared && isBounded ? apply("mul", dividend, apply("div", constant("f32", 1), divisor)) : term;
  }
}

export function withHalfMath(vertex: LoopVertex, fields: KnownFields): LoopVertex {
  return new HalfMath(vertex, fields).run();
}
