import {
  aBoolean,
  aFunction,
  aMapOf,
  anObject,
  aSeed,
  aWholeNumber,
  type Fields,
  satisfying,
} from "../../ir/base/checks.js";
import { counting } from "../../ir/base/columns.js";
import { badInput } from "../../ir/base/errors.js";
import type { Arrays } from "../engine.js";
import { rebatched, shuffledOrder, shuffledStream } from "./order.js";
import { prefetched } from "./prefetch.js";
import {
  asRow,
  checkArrays,
  checkRows,
  concatRows,
  joinPacks,
  type PackRows,
  rowCount,
  sliceRows,
  splitPacks,
  takeRows,
} from "./rows.js";
import { checkSampled, drawFrom, type Sampler } from "./samplers.js";
import {
  type Chunk,
  chunksOf,
  type DataSource,
  type Dataset,
  inMemory,
  isDataset,
  isStream,
  lengthOf,
  readChunk,
  type ToRows,
} from "./sources.js";

/** The batch that a loader gives next. Both count from 0. */
export interface LoaderPosition {
  readonly epoch: number;
  readonly batch: number;
}

/** `Sample` is what a dataset gives. */
export interface DataLoaderOptions<Sample = Readonly<Arrays>> {
  /** Samples in each batch: an engine's `batchSize`. With `packed` or `batchSampler`, the micro batches of a run. */
  readonly batchSize: number;
  /** The indices of an epoch's samples. All of them unless told. */
  readonly sampler?: Sampler;
  /** The indices of each micro batch's samples, which may differ in number if `collate` pads them. */
  readonly batchSampler?: Sampler<Iterable<number>>;
  /** Makes a dataset's samples into a batch, or with `batchSampler` a micro batch. Unless told, they are stacked. */
  readonly collate?: (samples: Sample[]) => Readonly<Arrays> | Promise<Readonly<Arrays>>;
  /**
   * The data is packs: whole micro batches, whose arrays differ in length. With true, each sample of a dataset or
   * chunk of a stream is one. Where a chunk holds several, give the rows that one has of each array.
   */
  readonly packed?: boolean | PackRows;
  /** A new order each epoch, which follows from `seed` and the epoch's number alone. */
  readonly shuffle?: boolean;
  readonly seed?: number;
  /** How many samples of a stream are held and shuffled together. 10,000 by default. */
  readonly shuffleBuffer?: number;
  /** Whether to leave out a last batch that is short, which `run` would refuse. True by default. */
  readonly dropLast?: boolean;
  /** Batches made ahead, while the device is busy. 2 by default. */
  readonly prefetch?: number;
  /** For one of several processes with the same data and seed: its own batches, as many as each other's. */
  readonly instance?: { readonly index: number; readonly count: number };
  /** Changes each batch, say to scale or augment it. It must keep the number of rows. */
  readonly transform?: (batch: Arrays, position: LoaderPosition) => Arrays | Promise<Arrays>;
}

const aSampler = satisfying(
  "a list of indices, or a function from the epoch to one",
  // A generator would be empty in the second epoch.
  (value) =>
    typeof value === "function" || (typeof value === "object" && isStream(value) && !("next" in value)),
);

const LOADER_FIELDS: Fields<DataLoaderOptions> = {
  batchSize: aWholeNumber(1),
  sampler: aSampler,
  batchSampler: aSampler,
  collate: aFunction,
  packed: (value, path) => typeof value === "boolean" || aMapOf(aWholeNumber(1))(value, path),
  shuffle: aBoolean,
  seed: aSeed,
  shuffleBuffer: aWholeNumber(1),
  dropLast: aBoolean,
  prefetch: aWholeNumber(0, 1024),
  instance: anObject({ index: aWholeNumber(0), count: aWholeNumber(1) }, ["index", "count"]),
  transform: aFunction,
};

export function checkPosition(position: LoaderPosition): LoaderPosition {
  anObject({ epoch: aWholeNumber(0), batch: aWholeNumber(0) }, ["epoch", "batch"])(position, "position");
  return { epoch: position.epoch, batch: position.batch };
}

function checkLoaderOptions(source: unknown, options: DataLoaderOptions<never>): void {
  const { instance, dropLast, sampler, batchSampler, collate } = options;
  if (instance && instance.index >= instance.count)
    throw badInput(
      `option "instance.index" is ${instance.index}, but must be below the count, ${instance.count}`,
    );
  if (instance && instance.count > 1 && dropLast === false)
    throw badInput(
      'option "dropLast" cannot be false with several instances, which must run equally many batches',
    );
  if (sampler && batchSampler) throw badInput('give either "sampler" or "batchSampler", but not both');
  if ((sampler || batchSampler) && isStream(source))
    throw badInput(
      "a sampler needs arrays, a file or a dataset, but the data is a stream, which has no indices",
    );
  if (options.packed && (collate || batchSampler))
    throw badInput(
      'option "packed" is for data that is packed already; "collate" and "batchSampler" make packs themselves',
    );
  if (collate && !isDataset(source))
    throw badInput(
      'option "collate" needs a dataset, with a length and a get; to change batches, use "transform"',
    );
}

/** Every sample in the loader's order, the last short batch included, without moving its position. */
export let everyBatch: (loader: DataLoader) => AsyncIterable<Arrays>;
/** Whether `batchSize` counts micro batches instead of samples. */
export let countsMicroBatches: (loader: DataLoader) => boolean;

/**
 * Cuts samples into batches. Each `for await` goes from `position` to the end of that epoch, so a
 * loop that was left early, or a loaded checkpoint, goes on where it stopped.
 */
export class DataLoader<Sample = Readonly<Arrays>> implements AsyncIterable<Arrays> {
  readonly #source: DataSource | Dataset<unknown>;
  readonly #options: DataLoaderOptions<never>;
  /** All the samples, unless they come as a stream or a dataset. Files are read when they are first needed. */
  #rows: Arrays | undefined;
  /** What a sampler gave for the epoch that was last asked about. */
  #drawn: { readonly epoch: number; readonly items: readonly (number | Iterable<number>)[] } | undefined;
  #position: LoaderPosition = { epoch: 0, batch: 0 };

  static {
    everyBatch = (loader) => loader.#epoch({ epoch: loader.#position.epoch, batch: 0 }, false);
    countsMicroBatches = (loader) => loader.#joins;
  }

  constructor(source: DataSource | Dataset<Sample>, options: DataLoaderOptions<Sample>) {
    anObject(LOADER_FIELDS, ["batchSize"])(options, "");
    checkLoaderOptions(source, options);
    this.#source = source;
    this.#options = { ...options };
    if (isDataset(source)) lengthOf(source);
    else if (!isStream(source)) this.#rows = inMemory(source, this.#toRows);
  }

  get batchSize(): number {
    return this.#options.batchSize;
  }

  /** Batches in an epoch. Undefined for a stream, and for files until they have been read. */
  get length(): number | undefined {
    const items = this.#drawnFor(this.#position.epoch)?.length ?? this.#size;
    return items === undefined ? undefined : this.#batchesIn(items, this.#options.dropLast ?? true);
  }

  get position(): LoaderPosition {
    return this.#position;
  }

  set position(position: LoaderPosition) {
    this.#position = checkPosition(position);
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Arrays> {
    const { epoch } = this.#position;
    const next = { epoch: epoch + 1, batch: 0 };
    let { batch } = this.#position;
    for await (const rows of this.#epoch(this.#position, this.#options.dropLast ?? true)) {
      // Before the batch is used, so that a checkpoint made in the loop's body does not repeat it.
      batch++;
      this.#position = batch === this.length ? next : { epoch, batch };
      yield rows;
    }
    this.#position = next;
  }

  get #size(): number | undefined {
    return isDataset(this.#source) ? lengthOf(this.#source) : this.#rows && rowCount(this.#rows);
  }

  /** Whether each row is a micro batch, and they are joined along axis 0 at the end. */
  get #joins(): boolean {
    return Boolean(this.#options.packed || this.#options.batchSampler);
  }

  readonly #toRows: ToRows = (chunk, what) => {
    const { packed } = this.#options;
    if (!packed) return checkRows(chunk, what, '; for arrays that differ in length, see the option "packed"');
    const arrays = checkArrays(chunk, what);
    return packed === true ? asRow(arrays) : splitPacks(arrays, packed, what);
  };

  #drawnFor(epoch: number): readonly (number | Iterable<number>)[] | undefined {
    const sampler: Sampler<number | Iterable<number>> | undefined =
      this.#options.sampler ?? this.#options.batchSampler;
    if (sampler && this.#drawn?.epoch !== epoch) this.#drawn = { epoch, items: drawFrom(sampler, epoch) };
    return this.#drawn?.items;
  }

  #batchesIn(samples: number, dropLast: boolean): number {
    const { batchSize, instance } = this.#options;
    return (dropLast ? Math.floor : Math.ceil)(samples / (batchSize * (instance?.count ?? 1)));
  }

  #epoch(from: LoaderPosition, dropLast: boolean): AsyncIterable<Arrays> {
    return prefetched(this.#transformed(from, dropLast), this.#options.prefetch ?? 2);
  }

  async *#transformed(from: LoaderPosition, dropLast: boolean): AsyncGenerator<Arrays> {
    const { transform, collate } = this.#options;
    const check = this.#joins || collate ? checkArrays : checkRows;
    let { batch } = from;
    for await (const rows of this.#batches(from, dropLast)) {
      const position = { epoch: from.epoch, batch: batch++ };
      const whole = this.#joins ? joinPacks(rows) : rows;
      yield transform ? check(await transform(whole, position), "the result of `transform`") : whole;
    }
  }

  async *#batches(from: LoaderPosition, dropLast: boolean): AsyncGenerator<Arrays> {
    const { batchSize, shuffle, seed = 0, shuffleBuffer = 10_000 } = this.#options;
    const { index, count } = this.#options.instance ?? { index: 0, count: 1 };
    if (isStream(this.#source)) {
      // A stream's length is unknown, so the instances take its batches in turn, a whole round at a time.
      const chunks = chunksOf(this.#source, from.epoch, this.#toRows);
      const mixed = shuffle ? shuffledStream(chunks, shuffleBuffer, seed, from.epoch) : chunks;
      let batch = 0;
      for await (const round of rebatched(mixed, batchSize * count)) {
        const end = Math.min((index + 1) * batchSize, rowCount(round));
        const wanted = dropLast ? rowCount(round) === batchSize * count : end > index * batchSize;
        if (batch++ >= from.batch && wanted)
          yield count === 1 ? round : sliceRows(round, index * batchSize, end);
      }
      return;
    }
    if (!isDataset(this.#source)) this.#rows ??= await readChunk(this.#source as Chunk, this.#toRows);
    const size = this.#size as number;
    const drawn = this.#drawnFor(from.epoch);
    const items = drawn?.length ?? size;
    const order = shuffle ? shuffledOrder(items, seed, from.epoch) : counting(items);
    const batches = this.#batchesIn(items, dropLast);
    for (let batch = from.batch; batch < batches; batch++) {
      const start = (index * batches + batch) * batchSize;
      if (start >= items) continue;
      const picked = Array.from(order.subarray(start, start + batchSize), (at) => (drawn ? drawn[at] : at));
      if (!this.#options.batchSampler) yield await this.#take(checkSampled(picked as number[], size));
      else {
        const groups = picked.map((group) => this.#take(checkSampled(group as number[], size)));
        yield concatRows((await Promise.all(groups)).map(asRow));
      }
    }
  }

  /** The samples at some indices, as a batch. */
  async #take(indices: readonly number[]): Promise<Arrays> {
    const [source, { collate, packed }] = [this.#source, this.#options];
    if (!isDataset(source)) return takeRows(this.#rows as Arrays, indices);
    if (collate) {
      const samples = await Promise.all(indices.map((index) => source.get(index)));
      return checkArrays(await collate(samples as never[]), "the result of `collate`");
    }
    const rowAt = (sample: unknown, index: number): Arrays => {
      const what = `sample ${index} of the dataset`;
      // Copied at once, since a dataset may fill one buffer again and again.
      return concatRows([packed ? this.#toRows(sample, what) : asRow(checkArrays(sample, what))]);
    };
    const rows = indices.map(async (index) => {
      const sample = source.get(index);
      return rowAt(sample instanceof Promise ? await sample : sample, index);
    });
    return concatRows(await Promise.all(rows));
  }
}
