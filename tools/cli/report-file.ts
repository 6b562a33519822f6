// Reads what `--json` printed. Later releases may add fields, so only those that a diff needs are checked.

import { encodingOf } from "../../formats/encoding.js";
import { openFile } from "../../formats/files.js";
import { wrongFormat } from "../../formats/recognise.js";
import { badFile } from "../../formats/source.js";
import { isRecord } from "../../ir/base/checks.js";
import { showValue } from "../../ir/base/messages.js";
import type { Comparable } from "../profiler/diff.js";

/** A list has the form of its items. A name that ends in "?" may be missing. */
type Form = "number" | "string" | "boolean" | readonly [Form] | { readonly [name: string]: Form };

const MAX_BYTES = 2 ** 28;
const WAY_OUT = "make one with: tilewright estimate MODEL --json";

const REPORT: Form = {
  target: "string",
  options: {},
  cycles: { total: "number", compute: "number", exchange: "number", sync: "number", hostIo: "number" },
  seconds: "number",
  "measuredCycles?": "number",
  memory: { fits: "boolean", maxTileBytes: "number", totalBytes: "number" },
  ops: [
    {
      name: "string",
      kind: "string",
      "layer?": "string",
      source: "string",
      plan: "string",
      cycles: "number",
      "breakdown?": { hostIo: "number" },
    },
  ],
};

function faultsIn(value: unknown, form: Form, path: string): string[] {
  const fault = (wanted: string): string[] => [
    `${path || "it"} ${value === undefined ? "is missing" : `must be ${wanted}, but is ${showValue(value)}`}`,
  ];
  if (form === "number")
    return Number.isFinite(value) && Number(value) >= 0 ? [] : fault("a number of at least 0");
  if (typeof form === "string") return typeof value === form ? [] : fault(`a ${form}`);
  if (Array.isArray(form))
    return Array.isArray(value)
      ? value.flatMap((item, i) => faultsIn(item, form[0], `${path}[${i}]`))
      : fault("a list");
  if (!isRecord(value)) return fault("an object");
  return Object.entries(form).flatMap(([key, inner]) => {
    const name = key.replace("?", "");
    return name !== key && value[name] === undefined
      ? []
      : faultsIn(value[name], inner, path ? `${path}.${name}` : name);
  });
}

export async function readReport(path: string): Promise<Comparable> {
  const source = await openFile(path);
  const refuse = (reason: string): Promise<Error> =>
    wrongFormat(source, "JSON text", `${reason}; ${WAY_OUT}`);
  if (source.sizeBytes > MAX_BYTES) throw await refuse("it is larger than 256 MiB");
  const bytes = await source.read(0, source.sizeBytes);
  let report: unknown;
  try {
    report = JSON.parse(new TextDecoder(encodingOf(bytes)).decode(bytes));
  } catch (error) {
    throw await refuse((error as Error).message);
  }
  if (isRecord(report) && typeof report.version === "number" && report.version !== 1)
    throw badFile(source, `is a report of version ${report.version}, and this tilewright reads version 1`);
  const [fault] = faultsIn(report, REPORT, "");
  if (fault) throw badFile(source, `is not a report: ${fault}; ${WAY_OUT}`);
  return report as Comparable;
}
