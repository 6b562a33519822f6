import { TilewrightError } from "../../ir/base/errors.js";
import type { NodeProto } from "./proto.js";

const MOST_LISTED = 100;

/** What stands in the way of an import, gathered so that one message can list it all. */
export class Gaps {
  private readonly places = new Map<string, Set<string>>();

  get any(): boolean {
    return this.places.size > 0;
  }

  add(what: string, node?: NodeProto): void {
    const places = this.places.get(what) ?? new Set();
    this.places.set(what, node ? places.add(nodeName(node)) : places);
  }

  /** Notes an "unsupported" error, and throws any other again. */
  addError(error: unknown): void {
    if (!(error instanceof TilewrightError) || error.code !== "unsupported") throw error;
    this.add(error.message);
  }

  lines(): string[] {
    const lines = [...this.places].map(([what, places]) => {
      const [first] = places;
      return places.size
        ? `${what} (in ${first}${places.size > 1 ? ` and ${places.size - 1} more` : ""})`
        : what;
    });
    const rest = lines.length - MOST_LISTED;
    return rest > 0 ? [...lines.slice(0, MOST_LISTED), `and ${rest} more`] : lines;
  }
}

export const nodeName = (node: NodeProto): string =>
  node.name || node.output.find(Boolean) || (node.opType ?? "");
