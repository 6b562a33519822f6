import type { Node, ParseError } from "jsonc-parser";
import { encodingOf } from "../formats/encoding.js";
import { openFile, type Path, writeFileAtomically } from "../formats/files.js";
import { wrongFormat } from "../formats/recognise.js";
import { badFile } from "../formats/source.js";
import { aMapOf, aWholeNumber, satisfying } from "../ir/base/checks.js";
import { badInput, TilewrightError } from "../ir/base/errors.js";
import { showValue } from "../ir/base/messages.js";
import type { CompileOptions } from "../ir/program/options.js";
import { COMPILE_FIELDS, checkOptions } from "./options.js";

const VERSION = 1;
const MAX_BYTES = 2 ** 26;
const MAX_DEPTH = 32;

const FILE_FIELDS = {
  version: satisfying(`${VERSION}, the version that this tilewright reads`, (value) => value === VERSION),
  dims: aMapOf(aWholeNumber(0)),
};

export interface OptionsFile {
  readonly options: CompileOptions;
  /** The model's sizes that the options were chosen for. */
  readonly dims: Readonly<Record<string, number>>;
}

function place(text: string, offset: number): string {
  const lines = text.slice(0, offset).split(/\r\n|\r|\n/);
  return `line ${lines.length}, column ${lines[lines.length - 1].length + 1}`;
}

function firstRepeatedKey(node: Node): Node | undefined {
  const seen = new Set<string>();
  for (const child of node.children ?? []) {
    const key = child.type === "property" ? child.children?.[0] : undefined;
    if (key && seen.has(key.value)) return key;
    if (key) seen.add(key.value);
    const inner = firstRepeatedKey(child);
    if (inner) return inner;
  }
  return undefined;
}

/** Reads compile options from JSON, which may have comments and trailing commas. Its `dims` are left out. */
export async function readOptions(path: Path): Promise<CompileOptions> {
  return (await readOptionsFile(path)).options;
}

export async function writeOptions(path: string, { options, dims }: OptionsFile): Promise<void> {
  const file = { version: VERSION, ...options, ...(Object.keys(dims).length > 0 && { dims }) };
  await writeFileAtomically(path, `${JSON.stringify(file, undefined, 2)}\n`);
}

/** Reads the compile options of a file, and the sizes that `plan` chose with them. */
export async function readOptionsFile(path: Path): Promise<OptionsFile> {
  const { getNodeValue, parseTree, printParseErrorCode, visit } = await import("jsonc-parser");
  const source = await openFile(path);
  const refuse = (reason: string): Promise<Error> => wrongFormat(source, "JSON text", reason);
  if (source.sizeBytes > MAX_BYTES)
    throw await refuse(`it has ${source.sizeBytes} bytes, and the limit is 64 MiB`);
  const bytes = await source.read(0, source.sizeBytes);
  let text: string;
  try {
    text = new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
  } catch {
    throw await refuse("it is neither UTF-8 nor UTF-16; save it as UTF-8");
  }

  // The parser recurses, so depth is checked as it goes down, before the stack can run out.
  let depth = 0;
  const down = (): void => {
    if (++depth > MAX_DEPTH)
      throw badFile(source, `is nested more than ${MAX_DEPTH} deep, as no options are`);
  };
  const up = (): number => depth--;
  visit(text, { onObjectBegin: down, onArrayBegin: down, onObjectEnd: up, onArrayEnd: up });

  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true });
  if (errors.length || !tree) {
    const [{ error, offset, length }] = errors;
    const problem = printParseErrorCode(error).replace(/(?<=.)[A-Z]/g, " $&");
    const found = length ? `, where it has ${showValue(text.slice(offset, offset + length))}` : "";
    throw await refuse(`${problem.toLowerCase()} at ${place(text, offset)}${found}`);
  }
  const repeated = firstRepeatedKey(tree);
  if (repeated)
    throw badFile(source, `gives "${repeated.value}" again at ${place(text, repeated.offset)}; keep one`);

  const value = getNodeValue(tree);
  try {
    // A later version's options may be unknown here, and then the version is the cause to name.
    if (value?.version !== undefined) FILE_FIELDS.version(value.version, "version");
    checkOptions(value, COMPILE_FIELDS, FILE_FIELDS);
  } catch (error) {
    throw error instanceof TilewrightError ? badInput(`${source.name}: ${error.message}`) : error;
  }
  const { dims = {}, ...options } = JSON.parse(JSON.stringify({ ...value, version: undefined }));
  return { options, dims };
}
