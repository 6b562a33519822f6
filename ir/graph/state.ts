import type { HostArray } from "../base/array.js";

/** What a value that was never loaded is made from. */
export interface InitContext {
  readonly seed: number;
  readonly key: string;
}

export type Initializer = (context: InitContext) => HostArray | Promise<HostArray>;

/**
 * The host's handle on a state variable. The value is made or fetched only when someone reads it,
 * so compiling touches no weights, and a reader never sees a value older than a device's.
 */
export class StateCell {
  private changes = 0;
  private value: Promise<HostArray> | undefined;

  constructor(private produce: Initializer) {}

  /** Goes up with every change, so an engine can tell that its copy is stale. */
  get version(): number {
    return this.changes;
  }

  /** Whether its value stays in memory only while someone holds it. A reader should then ask for it late. */
  get transient(): boolean {
    return false;
  }

  read(context: InitContext): Promise<HostArray> {
    if (!this.value) {
      const value = (async () => this.produce(context))();
      // A failed read, say of a missing file, can be tried again.
      value.catch(() => {
        if (this.value === value) this.value = undefined;
      });
      this.value = value;
    }
    return this.value;
  }

  /** A cell that starts from the same source, and then goes its own way. */
  fork(): StateCell {
    return new StateCell(this.produce);
  }

  set(value: HostArray): void {
    this.defer(() => value);
  }

  /** Says that the newest value is elsewhere, such as on a device, and how to get it. */
  defer(produce: Initializer): void {
    this.produce = produce;
    this.value = undefined;
    this.changes++;
  }
}

/** A cell whose first value is in a file, from which it is read again rather than kept. */
export class FileCell extends StateCell {
  private last: WeakRef<HostArray> | undefined;

  constructor(private readonly readFile: () => Promise<HostArray>) {
    super(readFile);
  }

  override get transient(): boolean {
    return this.version === 0;
  }

  override async read(context: InitContext): Promise<HostArray> {
    if (!this.transient) return super.read(context);
    const value = this.last?.deref() ?? (await this.readFile());
    this.last = new WeakRef(value);
    return value;
  }
}

/** A cell whose value is worked out from another's, and again whenever that changes. */
export class DerivedCell extends StateCell {
  private readonly derive: Initializer;
  private sourceVersion: number;

  /** `key` is that of the source's state. */
  constructor(
    private readonly source: StateCell,
    key: string,
    change: (value: HostArray) => HostArray,
  ) {
    const derive: Initializer = async ({ seed }) => change(await source.read({ seed, key }));
    super(derive);
    this.derive = derive;
    this.sourceVersion = source.version;
  }

  override get version(): number {
    this.follow();
    return super.version;
  }

  override read(context: InitContext): Promise<HostArray> {
    this.follow();
    return super.read(context);
  }

  private follow(): void {
    if (this.sourceVersion === this.source.version) return;
    this.sourceVersion = this.source.version;
    this.defer(this.derive);
  }
}
