// Chooses which variants to measure. From the one that the user gave, it moves along one axis at a time (a size,
// a type, or tensor parallelism) for as long as the best forecast improves.

import { badInput, TilewrightError } from "../../ir/base/errors.js";
import { throwIfCancelled } from "../../ir/base/progress.js";
import { divisors, range } from "../../ir/base/shape.js";
import type { Graph } from "../../ir/graph/graph.js";
import { resolveOptions } from "../../ir/program/options.js";
import { microBatchSize } from "../cost/estimate.js";
import type { CompileContext } from "../job.js";
import { hashOf } from "../mapped/memo.js";
import { type Candidate, candidatesOf, fullest } from "./candidates.js";
import {
  bestOf,
  type Dims,
  ipusUsedBy,
  isSize,
  type Request,
  speedOf,
  TOLERANCE,
  TYPE_OPTIONS,
} from "./request.js";
import { type Analysis, analyse, measureVariant, type Variant } from "./variant.js";

/** How many variants are measured. A graph of more than `LARGE_NODES` gets fewer, once one of them fits. */
const MOST_VARIANTS = { small: 16, large: 3 } as const;
const LARGE_NODES = 8000;
const MOST_IDLE = 0.25;
/** 1, 2, 3, 4, 6, 8, 12 and so on. */
const USUAL_SIZES = [1, ...range(16, 1).flatMap((power) => [2 ** power, 3 * 2 ** (power - 1)])];

type Point = Pick<Variant, "dims" | "options">;

interface Move {
  next(from: Point): Point | undefined;
  /** How many steps that gain nothing it looks past. */
  readonly patience?: number;
}

function isCancellation(error: unknown): boolean {
  return error instanceof TilewrightError && error.code === "cancelled";
}

/** Whether it keeps a whole machine at work, so that tensor parallelism has little to gain. */
function keepsBusy({ options, overheads }: Candidate, maxIpus: number): boolean {
  return ipusUsedBy(options) === maxIpus && overheads.waiting + overheads.streaming < MOST_IDLE;
}

/** The candidate to go by: the best that fits or, if none does, the one that comes nearest. */
export function leaderOf(
  candidates: readonly Candidate[],
  request: Request,
  roomBytes: number,
): Candidate | undefined {
  const least = candidates.reduce((bytes, each) => Math.min(bytes, fullest(each)), Infinity);
  const room = least <= roomBytes ? roomBytes : (1 + TOLERANCE) * least;
  return bestOf(
    candidates.filter((each) => fullest(each) <= room),
    request.goal,
  );
}

export class Survey {
  private readonly variants = new Map<string, Variant | undefined>();
  private readonly analyses = new Map<string, Analysis>();
  private readonly forecasts = new Map<Variant, Map<number, Candidate[]>>();
  /** The sizes that have been seen to change the model. */
  private readonly effective = new Set<string>();
  private at!: Variant;
  /** Set for a training step whose samples must stay as they are. */
  samplesPerUpdate?: number;

  private constructor(
    private readonly request: Request,
    private readonly context: CompileContext,
  ) {}

  static async open(request: Request, context: CompileContext): Promise<Survey> {
    const survey = new Survey(request, context);
    const { given, vary } = request;
    const { dims, graph } = await firstSizes(request);
    const options = { ...given, tensorParallel: given.tensorParallel ?? 1 };
    survey.at = await survey.measure({ dims, options }, graph);
    const { gradientAccumulation, replicationFactor, inputGroups } = resolveOptions(survey.at.graph, given);
    if (survey.at.graph.training && !vary.includes("gradientAccumulation"))
      survey.samplesPerUpdate =
        (survey.at.microBatch * gradientAccumulation * replicationFactor) / inputGroups.size;
    return survey;
  }

  /** Of the graph that it has reached. */
  get nodes(): number {
    return this.at.places.body.nodes.length;
  }

  /** Of all the variants measured so far. */
  candidates(roomBytes: number): Candidate[] {
    return [...this.variants.values()].flatMap((variant) =>
      variant ? this.forecast(variant, roomBytes) : [],
    );
  }

  async explore(roomBytes: number): Promise<void> {
    for (let before: Variant | undefined; before !== this.at; ) {
      before = this.at;
      for (const { next, patience = 0 } of this.moves(roomBytes))
        for (let [point, misses] = [next(this.at), 0]; point && misses <= patience; point = next(point)) {
          const variant = await this.visit(point, roomBytes);
          const gains = variant && this.improves(variant, roomBytes);
          if (gains) this.at = variant;
          misses = gains ? 0 : misses + 1;
        }
    }
  }

  private forecast(variant: Variant, roomBytes: number): Candidate[] {
    const known = this.forecasts.get(variant) ?? new Map<number, Candidate[]>();
    const found =
      known.get(roomBytes) ?? candidatesOf(variant, this.request, this.samplesPerUpdate, roomBytes);
    this.forecasts.set(variant, known.set(roomBytes, found));
    return found;
  }

  private leader(variant: Variant, roomBytes: number): Candidate | undefined {
    return leaderOf(this.forecast(variant, roomBytes), this.request, roomBytes);
  }

  private improves(variant: Variant, roomBytes: number): boolean {
    const [own, old] = [variant, this.at].map((each) => this.leader(each, roomBytes));
    if (!own || !old) return own !== undefined;
    if (Math.max(fullest(own), fullest(old)) > roomBytes) return fullest(own) < fullest(old);
    return speedOf(own, this.request.goal) > (1 + TOLERANCE) * speedOf(old, this.request.goal);
  }

  private moves(roomBytes: number): Move[] {
    const { vary, given, goal, maxIpus } = this.request;
    const leader = this.leader(this.at, roomBytes);
    const overflow = leader ? fullest(leader) / roomBytes : Infinity;
    const resizing = (...factors: number[]): Move[] =>
      vary.filter(isSize).flatMap((name) => factors.map((factor) => this.resizing(name, factor)));
    const narrowing = Object.entries(TYPE_OPTIONS)
      .filter(([name]) => vary.includes(name))
      .map(
        ([name, values]: [string, readonly unknown[]]): Move => ({
          next({ dims, options }) {
            const narrower = values[Math.max(0, values.indexOf(options[name as keyof typeof options])) + 1];
            return narrower === undefined ? undefined : { dims, options: { ...options, [name]: narrower } };
          },
        }),
      );
    const content = goal === "throughput" && overflow <= 1 && leader && keepsBusy(leader, maxIpus);
    const most = given.tensorParallel ?? given.ipus ?? maxIpus / (given.replicationFactor ?? 1);
    const cutting: Move = {
      patience: Number(!content),
      next: ({ dims, options }) =>
        2 * options.tensorParallel > most
          ? undefined
          : { dims, options: { ...options, tensorParallel: 2 * options.tensorParallel } },
    };
    const coarse =
      overflow > 4
        ? resizing(1 / 4, 1 / 2)
        : overflow > 1 || goal === "latency"
          ? resizing(1 / 2, 2)
          : resizing(2, 1 / 2);
    const cuts = content && this.nodes > LARGE_NODES ? [] : [cutting];
    return [...narrowing, ...coarse, ...cuts, ...(goal === "latency" ? [] : resizing(3 / 2, 3 / 4))];
  }

  /** To the allowed size that is nearest to `factor` times the old one. A micro batch must divide a weight update. */
  private resizing(name: string, factor: number): Move {
    const { samplesPerUpdate, at } = this;
    const sizes =
      samplesPerUpdate && at.dims[name] === at.microBatch ? divisors(samplesPerUpdate) : USUAL_SIZES;
    return {
      next({ dims, options }) {
        const distance = (size: number): number => Math.abs(Math.log(size / (factor * dims[name])));
        const [size] = sizes
          .filter((each) => Math.sign(each - dims[name]) === Math.sign(factor - 1))
          .sort((a, b) => distance(a) - distance(b));
        return size === undefined ? undefined : { dims: { ...dims, [name]: size }, options };
      },
    };
  }

  private async visit(point: Point, roomBytes: number): Promise<Variant | undefined> {
    const key = keyOf(point);
    if (this.variants.has(key)) return this.variants.get(key);
    const leader = this.leader(this.at, roomBytes);
    const settled =
      this.nodes > LARGE_NODES &&
      leader &&
      fullest(leader) <= roomBytes &&
      this.request.goal === "throughput";
    if (this.variants.size >= MOST_VARIANTS[settled ? "large" : "small"]) return undefined;
    // A size or a cut that the model refuses is no choice.
    const variant = await this.measure(point).catch((error) => {
      if (!(error instanceof TilewrightError) || isCancellation(error)) throw error;
      this.variants.set(key, undefined);
      return undefined;
    });
    const name = Object.keys(point.dims).find((each) => point.dims[each] !== this.at.dims[each]);
    if (!variant || name === undefined || this.effective.has(name)) return variant;
    if (hashOf(variant.graph.body.types) === hashOf(this.at.graph.body.types))
      throw badInput(
        `the model is the same for every size "${name}", so there is nothing to vary; check the name`,
      );
    this.effective.add(name);
    return variant;
  }

  private async measure({ dims, options }: Point, known?: Graph): Promise<Variant> {
    const { context, request } = this;
    const progress = { phase: "measuring layers", done: this.variants.size, total: MOST_VARIANTS.small };
    const onProgress = (): void => context.onProgress?.(progress);
    onProgress();
    throwIfCancelled(context.signal);
    // Quantised weights are expanded in pieces that suit the cut.
    const tensorParallel =
      options.weightStorage && options.weightStorage !== "float" ? options.tensorParallel : 1;
    const key = keyOf({ dims, options: { ...options, tensorParallel } });
    const analysis =
      this.analyses.get(key) ?? analyse(known ?? (await request.graphFor(dims, options)), options);
    this.analyses.set(key, analysis);
    const variant = await measureVariant(analysis, dims, options, { ...context, onProgress });
    this.variants.set(keyOf(variant), variant);
    return variant;
  }
}

function keyOf({ dims, options }: Point): string {
  return JSON.stringify([
    dims,
    options.tensorParallel,
    Object.keys(TYPE_OPTIONS).map((name) => options[name as keyof typeof options]),
  ]);
}

/** A size that is varied but not given starts at the model's own micro batch or, if the model has no default, at 1. */
async function firstSizes({ graphFor, dims, given, vary }: Request): Promise<{ dims: Dims; graph: Graph }> {
  const open = vary.filter((name) => isSize(name) && dims[name] === undefined);
  if (!open.length) return { dims, graph: await graphFor(dims, given) };
  const samplesOf = (graph: Graph): number =>
    microBatchSize({ graph, options: resolveOptions(graph, given) });
  const own = await graphFor(dims, given).catch((error) => {
    if (isCancellation(error)) throw error;
    return undefined;
  });
  const sizes = { ...dims, ...Object.fromEntries(open.map((name) => [name, own ? samplesOf(own) : 1])) };
  const graph = await graphFor(sizes, given);
  if (
    graph.training &&
    !vary.includes("gradientAccumulation") &&
    (!own || samplesOf(own) !== samplesOf(graph))
  )
    throw badInput(
      `a plan keeps the samples in a weight update, so it must know the size "${open[0]}" that they are counted with; give --dim ${open[0]}=SIZE (the option dims)`,
    );
  return { dims: sizes, graph };
}
