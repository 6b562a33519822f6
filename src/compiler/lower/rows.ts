// The rows of the report, to which variables and steps are charged.
import type { Origin } from "../../graph/graph.js";
import type { OpId, OpInfo } from "../../program/program.js";
import { nameOf, UniqueNames } from "../passes/names.js";

export class Rows {
  readonly list: OpInfo[] = [];
  private readonly ids = new Map<string, OpId>();
  private readonly names = new UniqueNames();

  /** A product has a row to itself. Other nodes share one when they come from one op on one line. */
  of(origin: Origin): OpId {
    return this.find(origin.op, origin.label ?? nameOf(origin), origin.source, origin.label !== undefined);
  }

  /** The row for the copies that bring an op's operands into the order that it needs. */
  rearranging(op: OpId): OpId {
    const { name, source, rearranges } = this.list[op];
    if (rearranges) return op;
    const id = this.find("rearrange", name, source, false);
    this.describe(id, { rearranges: true });
    return id;
  }

  describe(op: OpId, details: Partial<OpInfo>): void {
    this.list[op] = { ...this.list[op], ...details };
  }

  private find(kind: string, name: string, source: string, isProduct: boolean): OpId {
    const key = JSON.stringify([kind, name, source, isProduct]);
    const id =
      this.ids.get(key) ?? this.list.push({ name: this.names.take(name, kind), kind, source, plan: "" }) - 1;
    this.ids.set(key, id);
    return id;
  }

  /** Keeps a product's name free for it. */
  reserve(origin: Origin): void {
    if (origin.label !== undefined) this.of(origin);
  }
}
