// Writes the text of one Wasm function. Every value is computed once, in the outermost loop that it
// can be, so emitters need no thought for common or loop-invariant terms.

/** A value that has been computed. `depth` is the scope in which it is. */
export interface Ref {
  readonly text: string;
  readonly depth: number;
  /** Set for a constant: an i32, or the f32 in every lane. */
  readonly literal?: number;
  /** Set for floats none of which can be NaN. */
  readonly ordered?: boolean;
}

type WasmType = "i32" | "f32" | "v128";

interface Scope {
  readonly lines: string[];
  readonly known: Map<string, Ref>;
  /** The outermost scope that a load may move to without running when it otherwise would not. */
  readonly loadDepth: number;
}

function resultOf(instruction: string): WasmType {
  if (instruction === "call $readable") return "i32";
  if (/^(call|f32x4\.extract_lane)/.test(instruction)) return "f32";
  return /^(i32\.|select)|extract_lane|_true/.test(instruction) ? "i32" : "v128";
}

function textOf(instruction: string, args: readonly Ref[]): string {
  return `(${instruction} ${args.map((arg) => arg.text).join(" ")})`;
}

export function i32(value: number): Ref {
  return { text: `(i32.const ${value | 0})`, depth: 0, literal: value | 0 };
}

/** A local that changes. */
export interface Cell {
  readonly name: string;
  readonly type: WasmType;
}

export class Code {
  private readonly locals: string[] = [];
  private readonly scopes: Scope[] = [{ lines: [], known: new Map(), loadDepth: 0 }];

  /** An instruction that has no effect and cannot trap. */
  op(instruction: string, ...args: Ref[]): Ref {
    return this.shared(0, instruction, args);
  }

  /** A load from memory that the function does not write. */
  load(instruction: string, ...args: Ref[]): Ref {
    return this.shared(this.scopes[this.depth].loadDepth, instruction, args);
  }

  /** A value that must be computed here and now. */
  now(instruction: string, ...args: Ref[]): Ref {
    return this.define(this.depth, resultOf(instruction), textOf(instruction, args));
  }

  do(instruction: string, ...args: Ref[]): void {
    this.scopes[this.depth].lines.push(textOf(instruction, args));
  }

  ints(value: number): Ref {
    return this.op(`v128.const i32x4${` ${value | 0}`.repeat(4)}`);
  }

  floats(value: number): Ref {
    return {
      ...this.ints(new Int32Array(Float32Array.of(value).buffer)[0]),
      literal: value,
      ordered: !Number.isNaN(value),
    };
  }

  doubles(value: number): Ref {
    return this.op(`v128.const f64x2 ${value} ${value}`);
  }

  cell(type: WasmType, value: Ref): Cell {
    const cell = { name: this.declare(type), type };
    this.set(cell, value);
    return cell;
  }

  get(cell: Cell): Ref {
    return this.define(this.depth, cell.type, `(local.get ${cell.name})`);
  }

  set(cell: Cell, value: Ref): void {
    this.do(`local.set ${cell.name}`, value);
  }

  if(condition: Ref, write: () => void, writeOtherwise: () => void = () => {}): void {
    const branches = `(then ${this.scope(false, write)}) (else ${this.scope(false, writeOtherwise)})`;
    this.scopes[this.depth].lines.push(`(if ${condition.text} ${branches})`);
  }

  /**
   * Raises `counter` by `step` for as long as it is below `limit`. `certain` says that whatever the
   * body loads without the counter would be loaded even if this loop made no trip.
   */
  loop(counter: Cell, limit: Ref, step: number, certain: boolean, write: (counter: Ref) => void): void {
    const test = `(i32.lt_s (local.get ${counter.name}) ${limit.text})`;
    const body = this.scope(certain, () => {
      const now = this.get(counter);
      write(now);
      this.set(counter, this.op("i32.add", now, i32(step)));
    });
    this.scopes[this.depth].lines.push(`(if ${test} (then (loop ${body} (br_if 0 ${test}))))`);
  }

  /** The function's locals and body. */
  finish(): string {
    return [...this.locals, ...this.scopes[0].lines].join("\n");
  }

  private get depth(): number {
    return this.scopes.length - 1;
  }

  private scope(certain: boolean, write: () => void): string {
    const loadDepth = certain ? this.scopes[this.depth].loadDepth : this.depth + 1;
    const scope: Scope = { lines: [], known: new Map(), loadDepth };
    this.scopes.push(scope);
    write();
    this.scopes.pop();
    return scope.lines.join("\n");
  }

  private shared(leastDepth: number, instruction: string, args: readonly Ref[]): Ref {
    const depth = Math.max(leastDepth, ...args.map((arg) => arg.depth));
    const text = textOf(instruction, args);
    const { known } = this.scopes[depth];
    const ref = known.get(text) ?? this.define(depth, resultOf(instruction), text);
    known.set(text, ref);
    return ref;
  }

  private declare(type: WasmType): string {
    const name = `$${this.locals.length}`;
    this.locals.push(`(local ${name} ${type})`);
    return name;
  }

  private define(depth: number, type: WasmType, text: string): Ref {
    const name = this.declare(type);
    this.scopes[depth].lines.push(`(local.set ${name} ${text})`);
    return { text: `(local.get ${name})`, depth };
  }
}
