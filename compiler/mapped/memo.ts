// Remembers results by the structure of their arguments. Repeated layers ask the same questions, so
// this is what lets the twentieth layer be mapped by looking up the answers for the first.

/** The hash of anything with at least this many numbers in it is kept, by identity. So it must never change. */
const LEAST_KEPT = 24;

const kept = new WeakMap<object, number>();
const asFloat = new Float64Array(1);
const asWords = new Int32Array(asFloat.buffer);
let numbersSeen = 0;

// A hash is two independent 32-bit multiplicative hashes, which end as one of 53 bits.
const [LOW_SEED, HIGH_SEED] = [0x2545f491, 0x6c8e9cf5];
/** The two halves of the hash that is being made. */
const state = new Int32Array(2);

function addWord(word: number): void {
  const low = Math.imul(state[0] ^ word, 0x9e3779b1);
  const high = Math.imul(state[1] + word, 0x85ebca6b);
  state[0] = low ^ (low >>> 15);
  state[1] = high ^ (high >>> 13);
}

function addNumber(value: number): void {
  asFloat[0] = value;
  addWord(asWords[0]);
  addWord(asWords[1]);
  numbersSeen++;
}

function addFields(value: object | string): void {
  if (typeof value === "string") {
    for (let i = 0; i < value.length; i++) addWord(value.charCodeAt(i));
  } else if (value instanceof Int32Array) {
    for (let i = 0; i < value.length; i++) addWord(value[i]);
    numbersSeen += value.length;
  } else if (Array.isArray(value) || ArrayBuffer.isView(value)) {
    const list = value as ArrayLike<unknown>;
    for (let i = 0; i < list.length; i++) addNumber(hashOf(list[i]));
  } else {
    for (const name in value) {
      const field = value[name as keyof object];
      if (field === undefined) continue;
      addNumber(hashOf(name));
      addNumber(hashOf(field));
    }
  }
}

/** It may be called while an outer hash is being made. */
function freshHash(value: object | string): number {
  const outerLow = state[0];
  const outerHigh = state[1];
  state[0] = LOW_SEED;
  state[1] = HIGH_SEED;
  addFields(value);
  addWord(state[0] >>> 7);
  const hash = (state[1] >>> 11) * 2 ** 32 + (state[0] >>> 0);
  state[0] = outerLow;
  state[1] = outerHigh;
  return hash;
}

/** Only short texts are kept: they are names of fields, types and ops, of which there are few. */
const SHORT_TEXT = 16;
const textHashes = new Map<string, number>();

function hashOfText(text: string): number {
  const known = textHashes.get(text);
  if (known !== undefined) return known;
  const hash = freshHash(text);
  if (text.length <= SHORT_TEXT) textHashes.set(text, hash);
  return hash;
}

/** A structural hash of plain data. Among 10,000 things, two share one about once in 200 million compiles. */
export function hashOf(value: unknown): number {
  if (typeof value === "number") return value;
  if (typeof value !== "object" || value === null) return hashOfText(String(value));
  const known = kept.get(value);
  if (known !== undefined) return known;
  const before = numbersSeen;
  const hash = freshHash(value);
  if (numbersSeen - before >= LEAST_KEPT) kept.set(value, hash);
  return hash;
}

export class Memo {
  private readonly tables = new Map<string, Map<number, unknown>>();

  /** `question` must hold, as plain data, all that the answer depends on. Equal questions get the very same answer. */
  get<T>(topic: string, question: readonly unknown[], answer: () => T): T {
    let table = this.tables.get(topic);
    if (!table) {
      table = new Map();
      this.tables.set(topic, table);
    }
    const key = freshHash(question);
    if (!table.has(key)) table.set(key, answer());
    return table.get(key) as T;
  }
}
