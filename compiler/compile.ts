// The compiler, as a list of passes:
//
//   Graph ─ simplify ─ precision ─ partition ─ slice ─ fuse ─ find repeats ─ map ─► MappedGraph
//   MappedGraph ─ share code ─ stream ─ emit ─ schedule ─ allocate ─► Program
//
// Everything is decided by the time that there is a mapped graph, which can be priced as it stands. So the
// searches for stage cuts, for limits and for remedies compare mapped graphs, and only the winner is emitted.

import { perEntry } from "../ir/graph/entry-points.js";
import type { Body, Graph } from "../ir/graph/graph.js";
import { type CompileOptions, ipusOfOneRank } from "../ir/program/options.js";
import type { Program } from "../ir/program/program.js";
import { targetNamed } from "../ir/program/target.js";
import { memoryOf } from "./cost/mapped-memory.js";
import { residentBytes } from "./cost/resident.js";
import { emit } from "./emit/emit.js";
import { blockLimits } from "./fit/block-limits.js";
import { firstLimits } from "./fit/first-limits.js";
import { type Allocated, type Attempt, overflowsOf } from "./fit/limits.js";
import { shareCode } from "./fit/outline.js";
import { type SplitGraph, searchSplits } from "./fit/splits.js";
import { streamed } from "./fit/streaming.js";
import { type CompileContext, type Job, jobFor } from "./job.js";
import { mapGraph } from "./map/body.js";
import type { MappedGraph } from "./mapped/graph.js";
import type { Limits } from "./mapped/limits.js";
import { withLeanerLastStage } from "./partition/last-stage.js";
import { checkMachine, checkStreamingMemory } from "./partition/machine-checks.js";
import { computeGroups, wholeRun, withStages, withStagesThatCount } from "./partition/run.js";
import type { BlockMapper, MappedBlock } from "./partition/split/measure.js";
import type { Split } from "./partition/split/split.js";
import { type Rank, rankOf } from "./partition/tensor-parallel/tensor-parallel.js";
import { GRAPH, MAPPED, PassRunner, PROGRAM, STEPS, UNITS } from "./pass-runner.js";
import { type FusedGraph, findRepeats, fuseGraph, leastBytesOf } from "./passes/analyse.js";
import { assertsAsTraps } from "./passes/asserts.js";
import { markDraws, markRounding } from "./passes/chip-random.js";
import { foldScales } from "./passes/fold-scales.js";
import { half } from "./passes/half.js";
import { prepareHalfMath } from "./passes/half-math.js";
import { planKnownLookups } from "./passes/known-lookups.js";
import { applyOpOptions } from "./passes/names.js";
import { widenSums } from "./passes/output-sums.js";
import { assertNoOverflows } from "./passes/overflows.js";
import { recomputed } from "./passes/recompute.js";
import { rematerialise } from "./passes/rematerialise.js";
import { saturate } from "./passes/saturate.js";
import { selectInsteadOfSorting } from "./passes/select.js";
import { simplify } from "./passes/simplify.js";
import { sinkReshapes } from "./passes/sink-reshapes.js";
import { sliceChains } from "./passes/slice.js";
import { stochastic } from "./passes/stochastic.js";
import { synthetic } from "./passes/synthetic.js";
import { addTraps, joinTraps, withTraps } from "./passes/traps.js";
import { allocate } from "./schedule/allocate.js";
import { withChipArithmetic } from "./schedule/chip-arithmetic.js";
import { interchangeLoops } from "./schedule/interchange.js";
import { withIoTiles } from "./schedule/io-tiles.js";
import { joinSteps } from "./schedule/join.js";
import { withMergedStreams } from "./schedule/merge-streams.js";

/** A whole run as one graph, for the IPUs of one rank. */
export interface Partitioned {
  readonly job: Job;
  readonly rank: Rank;
  readonly run: Body;
  /** After an automatic split under which tiles overflowed by these bytes: another that may fit. */
  recut?(overflows: readonly number[]): Promise<Partitioned | undefined>;
}

export interface Decided extends Attempt {
  readonly mapped: MappedGraph;
  readonly rank: Rank;
  readonly passes: PassRunner;
}

/** The passes over the graph of one micro batch. The result repeats nodes on purpose, so it must not be simplified again. */
async function microBatch({ graph, options, passes, traps }: Job): Promise<Body> {
  const pipelined = options.execution === "pipelined" && ipusOfOneRank(options) > 1;
  let body = await passes.step("name", GRAPH, () =>
    applyOpOptions(withStagesThatCount(graph, options).body, options.ops),
  );
  const step = async (name: string, pass: (main: Body) => Body): Promise<void> => {
    body = await passes.step(name, GRAPH, () => perEntry(graph, body, pass));
  };
  if (options.floatingPointTraps) await step("overflow checks", assertNoOverflows);
  await step("simplify", simplify);
  await step("fold scales", foldScales);
  await step("sink reshapes", sinkReshapes);
  await step("rematerialise", rematerialise);
  if (options.half) await step("half", (main) => half(main, options.outputMode));
  await step("saturate", (main) => saturate(main, graph.states));
  await step("widen sums", (main) => widenSums(main, options.outputMode));
  if (options.halfMath === "f16") await step("half math", (main) => prepareHalfMath(main, graph.states));
  const onChip = options.randomBits === "chip";
  if (onChip) await step("chip draws", markDraws);
  if (options.stochasticRounding)
    await step("stochastic rounding", (main) =>
      onChip ? markRounding(main, options) : stochastic(main, options),
    );
  if (options.syntheticData) await step("synthetic data", synthetic);
  await step("select", (main) => selectInsteadOfSorting(main, options.tiles - options.ioTiles));
  await step("known lookups", (main) => planKnownLookups(main, options.tiles - options.ioTiles));
  await step("asserts", (main) => assertsAsTraps(main, traps));
  if (options.floatingPointTraps) await step("traps", (main) => addTraps(main, traps));
  // Last, so that the repeats round where the originals did. A pipeline repeats each stage by itself.
  if (!(options.recompute && pipelined))
    await step("recompute", (main) => recomputed(main, options.recompute));
  return body;
}

/** Spreads a micro batch over IPUs and over time: tensor parallelism, stages, accumulation, pipelining and collectives. */
export async function partition(whole: Job): Promise<Partitioned> {
  const { passes, traps } = whole;
  checkMachine(whole.graph, whole.options);
  const rank = rankOf(await microBatch(whole), whole.graph, whole.options);
  const { graph, options } = rank;
  if (whole.options.tensorParallel > 1) await passes.step("tensor parallel", GRAPH, () => rank.body);
  const asRun = (main: Body): Body => {
    const run = wholeRun(main, rank);
    return traps.length > 0 ? joinTraps(run) : run;
  };
  const job = { ...whole, graph, options };
  const runOf = (body: Body): Body => {
    const run = perEntry(graph, body, asRun);
    const leaner = graph.training && withLeanerLastStage(body, fusedRun({ job, run }), options);
    return leaner ? perEntry(graph, leaner, asRun) : run;
  };
  const batch = async ({ body, recut }: Split): Promise<Partitioned> => ({
    job,
    rank,
    run: await passes.step("partition", GRAPH, () => runOf(body)),
    async recut(overflows) {
      const split = recut?.(overflows);
      return split && batch(split);
    },
  });
  const mapAlone: BlockMapper = (block, own) => {
    const alone = { ...rank, body: block.body, graph: block, options: own };
    const quiet = {
      ...job,
      graph: block,
      options: own,
      passes: new PassRunner(passes.pace),
      budget: undefined,
    };
    return mapBlock({ job: quiet, rank: alone, run: wholeRun(block.body, alone) });
  };
  return batch(await withStages(rank.body, graph, options, mapAlone));
}

/** Maps one block of a larger graph, with the room that it could expect beside the others. */
export async function mapBlock(block: Partitioned): Promise<MappedBlock> {
  const { options } = block.job;
  const ownBytes = fusedRun(block).persistentBytes[0] / options.tiles;
  const { mapped, needs, evenBytes } = await map(block, blockLimits(options, ownBytes));
  return { body: block.rank.body, mapped, needs: needs[0], liveBytes: evenBytes[0] - ownBytes };
}

const fusedRuns = new WeakMap<Body, FusedGraph>();

/** Every round of the search over limits starts from it. */
function fusedRun({ job, run }: Pick<Partitioned, "job" | "run">): FusedGraph {
  if (!fusedRuns.has(run)) fusedRuns.set(run, fuseGraph(run, job.graph, job.options));
  return fusedRuns.get(run) as FusedGraph;
}

/** Makes every decision, under one set of limits. */
export async function map(partitioned: Partitioned, given: Limits): Promise<Decided> {
  const { job, rank, run } = partitioned;
  const { graph, options, memo, answers } = job;
  const passes = job.passes.fork();
  const [target, groups] = [targetNamed(options.target), computeGroups(options)];
  const room = given.tensorBytes.map((bytes, ipu) => bytes * groups[ipu].tileCount);
  const whole = fusedRun(partitioned);
  const sliced = await passes.step("slice", GRAPH, () => sliceChains(whole, room));
  const fused = await passes.step("fuse", UNITS, () =>
    sliced === run ? whole : fuseGraph(sliced, graph, options),
  );
  const evenBytes = leastBytesOf(fused).map((bytes, ipu) => bytes / groups[ipu].tileCount);
  const hopeless = evenBytes.some((bytes) => bytes > target.tileBytes);
  job.budget?.spend(hopeless);
  // What cannot fit is mapped only for its report, as if there were room.
  const limits = hopeless ? { ...given, variableBytes: room.map(() => Infinity), trials: false } : given;
  const analysed = await passes.step("find repeats", UNITS, () => findRepeats(fused));
  const inline = await passes.step("map", MAPPED, () =>
    mapGraph(analysed, { graph, options, groups, limits, memo, answers }, passes.pace),
  );
  const needs = memoryOf(streamed(inline));
  const excess = hopeless ? [] : overflowsOf(needs, target, limits.gapBytes, limits.extraCodeBytes);
  const shared = await passes.step("share code", MAPPED, () => shareCode(inline, excess, memo));
  const mapped = await passes.step("stream", MAPPED, () => streamed(shared));
  return { mapped, rank, passes, evenBytes, hopeless, needs: shared === inline ? needs : memoryOf(mapped) };
}

/** The mapped graph that fits with the fewest cycles, or else the one that comes nearest to fitting. `allocate` confirms one that should fit. */
export async function decide(
  job: Job,
  allocate: (decided: Decided) => Promise<Allocated | undefined>,
): Promise<Decided> {
  const toSearch = (partitioned: Partitioned): SplitGraph<Decided> => ({
    firstLimits: firstLimits(fusedRun(partitioned), partitioned.job.options, !job.budget),
    map: (limits) => map(partitioned, limits),
    async recut(overflows) {
      const next = await partitioned.recut?.(overflows);
      return next && toSearch(next);
    },
  });
  return searchSplits(toSearch(await partition(job)), targetNamed(job.options.target), allocate);
}

export async function emitProgram(
  { passes, traps }: Job,
  { mapped, rank, passes: kept }: Decided,
): Promise<Program> {
  await kept.keep();
  const emitted = await passes.step("emit", STEPS, () => emit(mapped));
  const joined = await passes.step("schedule", STEPS, () =>
    withTraps(withIoTiles(joinSteps(emitted)), traps),
  );
  checkStreamingMemory(joined);
  const vectorised = await passes.step("chip arithmetic", STEPS, () => withChipArithmetic(joined));
  const ordered = await passes.step("interchange", STEPS, () => interchangeLoops(vectorised));
  const schedule = await passes.step("merge streams", STEPS, () => withMergedStreams(ordered));
  return passes.step("allocate", PROGRAM, () =>
    rank.wholeProgram({ ...schedule, allocation: allocate(schedule), remedies: [] }),
  );
}

/** A program that does not fit is returned too, so that it can be estimated. */
export async function compileGraph(
  graph: Graph,
  given: CompileOptions,
  context: CompileContext = {},
): Promise<Program> {
  const job = jobFor(graph, given, context);
  let last: { decided: Decided; program: Program } | undefined;
  const decided = await decide(job, async (each) => {
    last = { decided: each, program: await emitProgram(job, each) };
    const codeBytes = residentBytes(last.program).map(({ code, exchangeCode }) =>
      Math.max(...code.map((bytes, tile) => bytes + exchangeCode[tile])),
    );
    return { ...last.program.allocation, codeBytes };
  });
  return last?.decided === decided ? last.program : emitProgram(job, decided);
}
