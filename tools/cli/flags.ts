// The flags that every command with a MODEL shares.

import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { badInput } from "../../ir/base/errors.js";
import type { CompileOptions } from "../../ir/program/options.js";
import { TARGETS } from "../../ir/program/target.js";
import { readOptionsFile } from "../../runtime/options-file.js";
import { isCompiled, keepSafe } from "./paths.js";

/** The compile options that have a flag of their own name. */
export const OPTION_FLAGS = [
  "target",
  "tiles",
  "ipus",
  "tensorParallel",
  "half",
  "halfMath",
  "weightStorage",
  "partials",
] as const;

export interface ModelFlags extends Pick<CompileOptions, (typeof OPTION_FLAGS)[number]> {
  readonly dim?: Readonly<Record<string, number>>;
  readonly options?: readonly string[];
  readonly input?: readonly string[];
  readonly output?: readonly string[];
  readonly feedback?: Readonly<Record<string, string>>;
  readonly weights?: string;
  readonly cacheDir?: string;
  readonly dump?: string;
  readonly verbose?: boolean;
  readonly remedies?: boolean;
  readonly json?: boolean;
}

export function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number of at least ${least}.`);
  };
}

export function collect(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

function collectDim(text: string, earlier: ModelFlags["dim"]): ModelFlags["dim"] {
  const [, name, size] = /^(.+)=(\d+)$/s.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError("It must be a name and a whole number, as in batch=4.");
  return { ...earlier, [name]: wholeNumber(0)(size) };
}

function collectFeedback(text: string, earlier: ModelFlags["feedback"]): ModelFlags["feedback"] {
  const [, output, input] = /^(.+?)=(.+)$/s.exec(text) ?? [];
  if (!output) throw new InvalidArgumentError("It must be two names, as in 'present.*=past_key_values.*'.");
  return { ...earlier, [output]: input };
}

type Outputs = Partial<Record<"out" | "trace" | "saveWeights", string>>;

/** The sizes that the options files name, each with the last value that a file or a flag gives it. A compiled program has its own. */
export async function storedDims(
  model: string,
  { options = [], dim }: ModelFlags,
): Promise<Record<string, number>> {
  const stored: Record<string, number> = {};
  for (const file of isCompiled(model) ? [] : options)
    for (const [name, size] of Object.entries((await readOptionsFile(file)).dims))
      stored[name] = dim?.[name] ?? size;
  return stored;
}

/** A command that takes a MODEL. `action` gets the shared flags and the command's own. */
export function modelCommand<Flags extends ModelFlags>(
  about: { readonly name: string; readonly description: string; readonly example: string },
  action: (model: string, flags: Flags) => Promise<void>,
): Command {
  const shared = [
    new Option(
      "--input <name=file.npy>",
      "an input, or an .npz of several; for ONNX it also binds sizes (repeatable)",
    ).argParser(collect),
    new Option("--dim <name=size>", "bind a symbolic size (repeatable)").argParser(collectDim),
    new Option(
      "--output <name>",
      "of an ONNX model, keep only this value, which may be an inner one (repeatable)",
    ).argParser(collect),
    new Option(
      "--feedback <output=input>",
      "of an ONNX model, keep an output on the tiles as the next run's input (repeatable)",
    ).argParser(collectFeedback),
    new Option("--weights <file>", "take the weights from a safetensors file, an .npz or a checkpoint"),
    new Option("--target <name>", "the chip or machine; gc200 unless told").choices(
      TARGETS.map(({ name }) => name),
    ),
    new Option("--tiles <n>", "tiles of each IPU to use").argParser(wholeNumber(1)),
    new Option("--ipus <n>", "IPUs in each replica").argParser(wholeNumber(1)),
    new Option("--tensor-parallel <n>", "cut each stage's ops and weights over this many IPUs").argParser(
      wholeNumber(1),
    ),
    new Option("--half", "compute in f16; files stay f32"),
    new Option("--half-math <type>", "the type of elementwise work on f16 tensors").choices(["f32", "f16"]),
    new Option("--weight-storage <type>", "keep frozen matrices on the tiles as integers").choices([
      "float",
      "int8",
      "int4",
    ]),
    new Option("--partials <type>", "the type that products add up in").choices(["f32", "f16"]),
    new Option(
      "--options <file>",
      "compile options in JSON; later files, then flags, win (repeatable)",
    ).argParser(collect),
    new Option("--cache-dir <dir>", "keep compiled programs in this folder"),
    new Option("--verbose", "say why the cache had no program"),
    new Option("--no-remedies", "when it does not fit, do not search for what would"),
    new Option("--dump <dir>", "write what each pass of the compiler gives, with its time"),
    new Option("--json", "print the report as JSON"),
  ];
  const command = new Command(about.name)
    .description(about.description)
    .argument(
      "<model>",
      "an .onnx file, a Hugging Face folder or hf:OWNER/NAME, a compiled .twx, or a .ts or .js module",
    )
    .argument("[name=file.npy...]", "more inputs, as after --input")
    .usage("<model> [options]")
    .addHelpText("after", `\nExample:\n  tilewright ${about.name} ${about.example}`);
  for (const option of shared) command.addOption(option.helpGroup("Model options:"));
  // `--input` is not variadic, or it would swallow a MODEL that came after it.
  return command.action(async (model: string, more: string[], flags: Flags & Outputs) => {
    if ((flags.output || flags.feedback) && (about.name === "generate" || !/\.onnx$/i.test(model)))
      throw badInput(
        `--output and --feedback change how an .onnx file is imported, and do not go with ${about.name} ${model}`,
      );
    // A program may be compiled again in its place.
    const inPlace = about.name === "compile" && isCompiled(model);
    if (!inPlace) keepSafe([model], [flags.out, flags.trace, flags.saveWeights]);
    const stored = await storedDims(model, flags);
    const dim = Object.keys(stored).length ? { ...stored, ...flags.dim } : flags.dim;
    // A config.json stands for the folder that it is in.
    const path = basename(model) === "config.json" && existsSync(model) ? dirname(model) : model;
    return action(path, { ...flags, dim, input: [...(flags.input ?? []), ...more] });
  });
}
