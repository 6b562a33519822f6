// Says in an op's row of the report how its product runs.
import { product, type Shape } from "../../../ir/base/shape.js";
import type { OpId } from "../../../ir/program/program.js";
import { ROLES, type Role } from "../../layout/product.js";
import type { MappedBuilder } from "../../mapped/builder.js";

export function showPlan(method: string, split: Readonly<Record<Role, number>>): string {
  const cuts = ROLES.filter((role) => split[role] > 1).map((role) => `${role} ${split[role]}`);
  const tiles = product(ROLES.map((role) => split[role]));
  return `${method}, ${cuts.length ? `split ${cuts.join(" × ")} over ${tiles} tiles` : "on one tile"}`;
}

/** Axis i has `roles[i]` and is cut into `parts[i]`. A sliced product reports the split of its first slice. */
export function describeSplit(
  { opTable }: MappedBuilder,
  op: OpId,
  method: string,
  roles: readonly Role[],
  parts: Shape,
): void {
  const row = opTable.list[op];
  if (!row.product || row.plan.includes(" unit, ")) return;
  const [batch, m, k, n] = ROLES.map((role) => product(parts.filter((_, axis) => roles[axis] === role)));
  const split = { batch, m, k, n };
  // The vector unit always sums in 32 bits.
  const partials = method === "vector unit" && row.product.partials === "f16" ? "f32" : row.product.partials;
  opTable.describe(op, {
    plan: row.plan + showPlan(method, split),
    product: { ...row.product, partials, split },
  });
}

/** Begins the row's plan, which `describeSplit` ends. */
export function describeSlices({ opTable, site }: MappedBuilder, role: Role, count: number): void {
  const { plan } = opTable.list[site.op];
  if (!plan.includes(`slices of ${role}`) && (!plan || plan.endsWith(" ")))
    opTable.describe(site.op, { plan: `${plan}${count} slices of ${role}, each on the ` });
}
