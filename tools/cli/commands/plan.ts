import { type Command, Option } from "commander";
import type { MachinePlan, PlanChoice } from "../../../compiler/plan/plan.js";
import {
  CHOSEN_OPTIONS,
  type Goal,
  ipusUsedBy,
  isSize,
  TYPE_OPTIONS,
} from "../../../compiler/plan/request.js";
import { badInput } from "../../../ir/base/errors.js";
import { printable, showBytes, showCount, showSeconds, showTable } from "../../../ir/base/table.js";
import { usesReplicas } from "../../../ir/graph/traits.js";
import type { CompileOptions } from "../../../ir/program/options.js";
import { writeOptions } from "../../../runtime/options-file.js";
import { type PlanModel, plan } from "../../../runtime/plan.js";
import { collect, type ModelFlags, modelCommand, wholeNumber } from "../flags.js";
import { loadUncompiled, optionsOf } from "../model.js";
import { isCompiled, keepSafe } from "../paths.js";
import { onProgress, printJson, printMessage, printResult } from "../terminal.js";

interface PlanFlags extends ModelFlags {
  readonly goal: Goal;
  readonly vary?: readonly string[];
  readonly maxIpus?: number;
  readonly trials?: number;
  readonly out?: string;
}

/** The choices that differ from a plain run on one IPU. */
function describe({ options, dims }: PlanChoice, vary: readonly string[]): string {
  const {
    ipus = 1,
    tensorParallel = 1,
    replicationFactor = 1,
    gradientAccumulation = 1,
    deviceIterations = 1,
  } = options;
  const streamed = Object.entries(options.offChip ?? {}).flatMap(([kind, moves]) => (moves ? kind : []));
  const parts = [
    ...vary.filter(isSize).map((name) => `${name} ${dims[name]}`),
    ...Object.entries(options).flatMap(([name, value]) =>
      name in TYPE_OPTIONS && vary.includes(name) ? `${name} ${value}` : [],
    ),
    ipus > tensorParallel && `${options.execution} over ${ipus / tensorParallel}`,
    tensorParallel > 1 && `tensor parallel ${tensorParallel}`,
    replicationFactor > 1 && `${replicationFactor} replicas`,
    gradientAccumulation > 1 && `accumulation ${gradientAccumulation}`,
    deviceIterations > 1 && `${deviceIterations} iterations`,
    options.recompute && "recompute",
    options.shardOptimizerState && "sharded optimiser state",
    streamed.length > 0 && `off chip: ${streamed.join(" + ")}`,
    options.ioTiles && `${options.ioTiles} IO tiles`,
  ];
  return parts.filter(Boolean).join(", ") || "one IPU";
}

/** The first layer of each stage. */
function showStages({ stages = {} }: CompileOptions): string[] {
  const firsts: string[] = [];
  for (const [name, place] of Object.entries(stages)) {
    const { stage, ipu } = typeof place === "number" ? { stage: place, ipu: place } : place;
    firsts[stage] ??= ipu === stage ? name : `${name} (on IPU ${ipu})`;
  }
  return firsts.length ? [`the stages of the best start at ${firsts.filter(Boolean).join(", ")}`] : [];
}

function showPlan({ best, others, misfits, notes }: MachinePlan, vary: readonly string[]): string {
  const rowOf = (choice: PlanChoice, label: string): string[] => {
    const mark = choice.confirmed ? "" : "~";
    const { samplesPerSecond: rate } = choice;
    return [
      label,
      mark + (rate < 100 ? rate.toPrecision(3) : showCount(rate)),
      mark + showSeconds(choice.seconds),
      mark + showBytes(choice.maxTileBytes),
      String(ipusUsedBy(choice.options)),
      describe(choice, vary),
    ];
  };
  const losers = [...others, ...misfits];
  const table = showTable("lrrrrl", [
    ["", "samples/s", "a run", "fullest tile", "IPUs", ""],
    rowOf(best, "best"),
    ...losers.map((choice, at) => rowOf(choice, String(at + 2))),
  ]);
  const lines = [
    ...losers.map(({ reason }, at) => `${at + 2}: ${reason}`),
    ...(losers.every(({ confirmed }) => confirmed) ? [] : ["~ is a forecast; --trials N compiles more"]),
    ...showStages(best.options),
    ...notes.map((note) => `note: ${note}`),
  ];
  return [table, ...(lines.length ? [lines.map(printable).join("\n")] : [])].join("\n\n");
}

/** A compiled program has a value for every option, so its use of the machine is chosen anew. Its weight update keeps its samples. */
async function replanned(path: string, flags: PlanFlags): Promise<[PlanModel, CompileOptions]> {
  const size = flags.vary?.find(isSize);
  if (size)
    throw badInput(
      `the sizes in ${path} are fixed; to vary ${size}, plan the model that it was compiled from`,
    );
  const given = await optionsOf(flags);
  const { graph, options } = await loadUncompiled(path, flags);
  const open: readonly string[] = [
    ...CHOSEN_OPTIONS,
    ...(graph.training || options.outputMode !== "all" ? [] : ["deviceIterations"]),
  ];
  const kept = Object.fromEntries(Object.entries(options).filter(([name]) => !open.includes(name)));
  const { gradientAccumulation = 1, replicationFactor = 1, inputGroups } = options;
  if (inputGroups?.size !== 1 || usesReplicas(graph))
    return [graph, { ...kept, replicationFactor, ...given }];
  const moves = graph.training && !given.replicationFactor;
  return [
    graph,
    { ...kept, ...given, ...(moves && { gradientAccumulation: gradientAccumulation * replicationFactor }) },
  ];
}

/** The sizes that inputs bind in an ONNX model become dims, which can be varied and written down. */
async function withBoundSizes(path: string, flags: PlanFlags): Promise<Pick<ModelFlags, "dim" | "input">> {
  if (!/\.onnx$/i.test(path) || !flags.input?.length) return flags;
  const { graph } = await loadUncompiled(path, flags);
  const { symbolicSizesOf } = await import("../../../formats/onnx/import.js");
  const dim = { ...(await symbolicSizesOf(path, graph)), ...flags.dim };
  const needsValues = !flags.vary?.some(isSize) || Object.keys(graph.frozenInputs ?? {}).length > 0;
  return { dim, input: needsValues ? flags.input : [] };
}

async function run(path: string, flags: PlanFlags): Promise<void> {
  const { goal, vary = [], maxIpus, trials, cacheDir, out } = flags;
  if (flags.dump) throw badInput("plan compiles many times, so it has no dump; give --dump to estimate");
  keepSafe([flags.weights ?? [], flags.input ?? []].flat(), [out]);
  const { dim: dims, input } = await withBoundSizes(path, flags);
  const load: PlanModel = async ({ dims: dim, options: { half } }) =>
    (await loadUncompiled(path, { ...flags, dim, input }, { half })).graph;
  const [model, options] = isCompiled(path) ? await replanned(path, flags) : [load, await optionsOf(flags)];
  const found = await plan(model, { ...options, goal, dims, vary, maxIpus, trials, cacheDir, onProgress });
  if (flags.json) printJson(found);
  else printResult(showPlan(found, vary));
  if (!out) return;
  await writeOptions(out, found.best);
  printMessage(`wrote ${out}; give it to --options`);
}

export function planCommand(): Command {
  const about = {
    name: "plan",
    description: "choose the IPUs, stages, replicas and other options for a machine",
    example: "resnet50.onnx --half --target pod16 --vary batch -o options.json",
  };
  return modelCommand(about, run)
    .option("-o, --out <file>", "the options file to write")
    .addOption(
      new Option("--goal <goal>", "the most samples a second, or the shortest run")
        .choices(["throughput", "latency"])
        .default("throughput"),
    )
    .option(
      "--vary <name>",
      "a size that it may choose, a type option, or gradientAccumulation (repeatable)",
      collect,
    )
    .option("--max-ipus <n>", "the IPUs at hand; by default all of a machine", wholeNumber(1))
    .option("--trials <n>", "how many of the leading candidates to compile", wholeNumber(1));
}
