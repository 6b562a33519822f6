// Columns of integers, with one entry for each block, box or vertex. These are plain loops, since V8 does not
// inline the callback of a typed array's `map` or `every`, which makes those about ten times as slow.

/** 0, 1, 2, ... */
export function counting(count: number): Int32Array {
  const numbers = new Int32Array(count);
  for (let i = 0; i < count; i++) numbers[i] = i;
  return numbers;
}

export function isCounting(values: Int32Array): boolean {
  for (let i = 0; i < values.length; i++) if (values[i] !== i) return false;
  return true;
}

/** `values[indices[i]]` for each i. */
export function picked(values: Int32Array, indices: Int32Array): Int32Array {
  const result = new Int32Array(indices.length);
  for (let i = 0; i < indices.length; i++) result[i] = values[indices[i]];
  return result;
}

/** Whether `picked(values, indices)` would be `expected`. */
export function picksOut(values: Int32Array, indices: Int32Array, expected: Int32Array): boolean {
  for (let i = 0; i < indices.length; i++) if (values[indices[i]] !== expected[i]) return false;
  return true;
}

/** The least and greatest entry of a column, which must not be empty. */
export function boundsOf(values: Int32Array): { least: number; greatest: number } {
  let least = values[0];
  let greatest = least;
  for (let i = 1; i < values.length; i++) {
    if (values[i] < least) least = values[i];
    if (values[i] > greatest) greatest = values[i];
  }
  return { least, greatest };
}

/** The positions of `keys` in order of key: those of key k are `order[starts[k]]` up to `order[starts[k + 1]]`. */
export interface Groups {
  readonly order: Int32Array;
  readonly starts: Int32Array;
}

/** A stable counting sort. */
export function groupBy(keys: Int32Array, keyCount: number): Groups {
  const starts = startsOf(keys, keyCount);
  const next = starts.slice();
  const order = new Int32Array(keys.length);
  for (let i = 0; i < keys.length; i++) order[next[keys[i]]++] = i;
  return { order, starts };
}

/** For each key, and for `keyCount`, how many of `keys` are less. */
export function startsOf(keys: Int32Array, keyCount: number): Int32Array {
  const starts = new Int32Array(keyCount + 1);
  for (let i = 0; i < keys.length; i++) starts[keys[i] + 1]++;
  for (let key = 0; key < keyCount; key++) starts[key + 1] += starts[key];
  return starts;
}
