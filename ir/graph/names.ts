import type { Origin } from "./graph.js";

const PASS_SUFFIX = { backward: ".grad", recompute: ".again", update: "" } as const;

export function nameOf({ path, op, pass }: Origin): string {
  return (path || op) + (pass ? PASS_SUFFIX[pass] : "");
}

/** For a message, as in "in fc1 at model.ts:14". Empty if neither is known. */
export function locationOf({ path, source }: Origin): string {
  return [path && `in ${path}`, source && `at ${source}`].filter(Boolean).join(" ");
}

/** Equal for the nodes that one op of the user's made in one pass. */
export function userOpKey({ op, path, source, pass }: Origin): string {
  return JSON.stringify([op, path, source, pass]);
}

/** The origin of a forward node's repeat in the backward pass. */
export function asRecomputed(origin: Origin): Origin {
  const { label } = origin;
  return { ...origin, pass: "recompute", ...(label && { label: label + PASS_SUFFIX.recompute }) };
}

/** The second taker of a name gets "name#2". */
export class UniqueNames {
  private readonly counts = new Map<string, number>();

  take(name: string, scope = ""): string {
    const key = JSON.stringify([scope, name]);
    const count = (this.counts.get(key) ?? 0) + 1;
    this.counts.set(key, count);
    return count === 1 ? name : this.take(`${name}#${count}`, scope);
  }
}
