import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Result, Row } from "./timing.js";

/** A row that works in a temporary folder. */
export function inFolder(work: (folder: string) => Promise<Result>): Row {
  return () => {
    const folder = mkdtempSync(join(tmpdir(), "tilewright-bench-"));
    return work(folder).finally(() => rmSync(folder, { recursive: true }));
  };
}
