import type { Optimizer } from "../dsl/optim/optimizer.js";
import { optimizerSettings } from "../dsl/optim/settings.js";
import type { Noting } from "../dsl/types/sizes.js";
import { HostArray, zerosOf } from "../ir/base/array.js";
import { aString, type Fields, satisfying } from "../ir/base/checks.js";
import { badInput } from "../ir/base/errors.js";
import type { HostPhase } from "../ir/base/phases.js";
import { TASK_FIELDS, type TaskOptions, throwIfCancelled, untilDoneOrAborted } from "../ir/base/progress.js";
import type { Tag, tag } from "../ir/base/tag.js";
import { portName } from "../ir/graph/entry-points.js";
import type { Signature } from "../ir/graph/graph.js";
import { cellsOf, hold, turnsAt } from "../ir/graph/turns.js";
import { batchedInputs } from "../ir/program/options.js";
import { profileOf } from "../tools/profiler/profile.js";
import type { Profile } from "../tools/profiler/types.js";
import { DataLoader } from "./data/loader.js";
import { type EntryOptions, inputsForEntry, portsOf } from "./entry-points.js";
import { checkInputs } from "./inputs.js";
import { readOptimizerState, writeOptimizerState } from "./optimizer-state.js";
import { checkOptions } from "./options.js";
import { checkTrains, compileMsOf, compilePhasesOf, type Program, tiledOf } from "./program.js";
import { replanner } from "./replan.js";
import type { Session, TimedExecution } from "./session.js";
import { readCheckpoint, writeCheckpoint } from "./stored/checkpoint.js";
import type { InputFaults, Results } from "./types.js";

export type Arrays<Name extends string = string> = Record<Name, HostArray>;

export type RunOptions = Pick<TaskOptions, "signal"> & EntryOptions;

export interface CheckpointOptions {
  /** Its position is saved or restored too. */
  readonly loader?: DataLoader;
}

const CHECKPOINT_FIELDS: Fields<CheckpointOptions> = {
  loader: satisfying("a DataLoader", (value) => value instanceof DataLoader),
};

/** A program on a device. An idle engine does not keep the process alive. */
export interface Engine<
  Input extends string = string,
  Output extends string = string,
  Types extends Signature = Signature,
> {
  readonly [tag]?: Tag<[Types]>;
  readonly program: Program<Input, Output, Types>;
  /** The samples that one run takes: the length of axis 0 of its first input that is not shared. */
  readonly batchSize: number;
  /** For arrays whose names tsc cannot know, such as a loader's or a file's. They are checked when it runs. */
  run<Given extends Arrays, Self = unknown, K = unknown>(
    this: Self,
    inputs: string extends keyof Given ? Given : never,
    options?: RunOptions,
  ): Promise<Results<Self, Output, K>>;
  /** Calls that overlap take their turns. Leave the arrays unchanged until the promise settles. */
  run<Given, Self, K>(
    this: Self,
    inputs: Noting<
      Given,
      [InputFaults<Self, Given, K>] extends [never] ? Readonly<Arrays<Input>> : InputFaults<Self, Given, K>,
      K
    >,
    options?: RunOptions,
  ): Promise<Results<Self, Output, K>>;
  /** The estimate, with the last run's trip counts, and the times that runs took on this host. */
  profile(): Profile;
  /** Changes hyperparameters for the runs that follow, without compiling. Moments and the step count stay. */
  setOptimizer(optimizer: Optimizer): void;
  /** A copy of the optimiser's state, under names such as "step" and "exp_avg.fc.weight". */
  optimizerState(): Promise<Arrays>;
  /** Sets any part of the optimiser's state, for the runs that follow. */
  setOptimizerState(arrays: Readonly<Arrays>): Promise<void>;
  /** Saves the weights, the optimiser's state, the loss scale, the random state and the loader's position. */
  saveCheckpoint(path: string | URL, options?: CheckpointOptions): Promise<void>;
  loadCheckpoint(path: string | URL, options?: CheckpointOptions): Promise<void>;
  /** Waits for the runs that were started, brings the weights back, and frees the device. */
  close(): Promise<void>;
}

const MOST_TIMES_KEPT = 100_000;

export class DeviceEngine<Input extends string, Output extends string> implements Engine<Input, Output> {
  readonly #session: Session;
  readonly #opening: readonly HostPhase[];
  readonly #runs: HostPhase[] = [];
  #counts: Pick<TimedExecution, "branches" | "measuredCycles"> = {};
  #queue: Promise<unknown> = Promise.resolve();
  #closed: Promise<void> | undefined;

  constructor(
    readonly program: Program<Input, Output>,
    session: Session,
    opening: readonly HostPhase[],
  ) {
    this.#opening = opening;
    this.#session = session;
  }

  get batchSize(): number {
    const program = this.program as Program;
    return Object.values(batchedInputs(program, program.options))[0]?.shape[0] ?? 1;
  }

  async run(inputs: Readonly<Arrays>, options: RunOptions = {}): Promise<Arrays<Output>> {
    checkOptions(options, {
      signal: TASK_FIELDS.signal,
      entry: aString("a name"),
    });
    if (this.#closed) throw badInput("run: the engine is closed; open another to run the program again");
    const [tiled, { entry }] = [tiledOf(this.program), options];
    const given = checkInputs(
      tiled,
      entry === undefined
        ? (inputs ?? {})
        : inputsForEntry(tiled.graph, this.program.inputs, entry, inputs ?? {}),
      this.#session.checked,
    );
    const { arrays, branches, measuredCycles, phases } = await this.#inTurn(
      () => this.#session.run(given, options.signal),
      options.signal,
    );
    this.#counts = { branches, measuredCycles };
    if (this.#runs.length >= MOST_TIMES_KEPT) this.#runs.splice(0, MOST_TIMES_KEPT / 2);
    this.#runs.push(...phases);
    const types = (this.program as Program).outputs;
    const outputs = Object.entries(entry === undefined ? types : portsOf(entry, types)).map(
      ([name, type]) => {
        const flat = arrays.get(entry === undefined ? name : portName(entry, name));
        return [name, flat ? new HostArray(type.dtype, type.shape, flat.data) : zerosOf(type)];
      },
    );
    return Object.fromEntries(outputs);
  }

  profile(): Profile {
    const runMs = this.#runs
      .filter(({ name }) => name === "run")
      .map(({ startMs, endMs }) => endMs - startMs);
    return profileOf(tiledOf(this.program), {
      ...this.#counts,
      replan: replanner(tiledOf(this.program)),
      wall: { compileMs: compileMsOf(this.program), runMs },
      hostPhases: [...compilePhasesOf(this.program), ...this.#opening, ...this.#runs],
    });
  }

  setOptimizer(optimizer: Optimizer): void {
    checkTrains("setOptimizer", tiledOf(this.program));
    const { states } = tiledOf(this.program).graph;
    const values = optimizerSettings(states, optimizer);
    this.#inTurn(async () => {
      for (const { key, cell } of states) {
        const value = values.get(key);
        if (value) cell.set(value);
      }
    });
  }

  optimizerState(): Promise<Arrays> {
    return this.#inTurn(() => readOptimizerState(tiledOf(this.program)));
  }

  setOptimizerState(arrays: Readonly<Arrays>): Promise<void> {
    return this.#inTurn(async () => writeOptimizerState(tiledOf(this.program), arrays));
  }

  async saveCheckpoint(path: string | URL, options: CheckpointOptions = {}): Promise<void> {
    checkOptions(options, CHECKPOINT_FIELDS);
    const position = options.loader?.position;
    await this.#inTurn(() => writeCheckpoint(path, tiledOf(this.program), position));
  }

  async loadCheckpoint(path: string | URL, options: CheckpointOptions = {}): Promise<void> {
    checkOptions(options, CHECKPOINT_FIELDS);
    await this.#inTurn(() => readCheckpoint(path, tiledOf(this.program), options.loader));
  }

  close(): Promise<void> {
    this.#closed ??= this.#inTurn(() => this.#session.close());
    return this.#closed;
  }

  /** Does `work` after all that was asked of this engine, and of any other that changes its state. */
  #inTurn<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const [used, changed] = [this.#session.used, this.#session.changed].map(cellsOf);
    const turn = Promise.all([this.#queue, turnsAt(used)]);
    const result = untilDoneOrAborted(turn, signal).then(() => {
      throwIfCancelled(signal);
      return work();
    });
    this.#queue = hold(changed, turn, result);
    return result;
  }
}
