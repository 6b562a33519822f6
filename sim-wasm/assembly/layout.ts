// What the planner and the Wasm runtime agree on. Both TypeScript and AssemblyScript read this file.
//
// Work is a list of records of 32-bit words. Word 0 is a record's kind and word 1 its length in bytes.
// The lists below give the words that follow. Addresses are in bytes.

/** conversion, site, fromTag, toTag, bytes in a source run, loops, (count, from, to) for each loop, (from, to) for each box. */
export const COPY = 0;
/** address, bytes, tag. */
export const ZERO = 1;
/** panels, inGrain, outGrain, (from, to) for each block. Widens [p][g] panels of weights to f32 and turns them to [g][p]. */
export const PACK = 2;
/** elements, (from, to) for each block. */
export const WIDEN = 3;
/**
 * batch, rows, inBatchStride, inGrain, outGroups, outGrain, 1 for f16 partials, K groups, rows to compute,
 * inOffsets, (offset in the input, offset in the f32 totals) for each of those rows,
 * (in, packed weights, out) for each vertex.
 */
export const MATMUL = 4;
/** Checked mode: a MATMUL's words without vertices. Checks and marks what the entered vertex touches. */
export const AUDIT_MATMUL = 5;
/** site, tile, (address, elements, log2 of their size, tag, 1 if "out") for each edge. */
export const ENTER = 6;
/** Checked mode: the entered vertex has ended. */
export const LEAVE = 7;
/** Checked mode: bytes, the address of each block. They no longer count as written. */
export const FORGET = 8;
/**
 * batch, results, 1 for f16 operands, 1 for f16 partials, K groups, the batch's strides in the matrix and the vector,
 * the step between results, the batch's stride in them, (matrix, vector) offsets for each K group,
 * (matrix, vector, out) for each vertex.
 */
export const MATVEC = 9;
/** From here on, a kind is a generated kernel's place in the table: vertices, (address, step) for each edge, fields. */
export const FIRST_KERNEL = 10;

// The conversions of a copy.
export const NARROWS = 1;
export const WIDENS = 2;

// The causes of a fault.
export const OUT_OF_BOUNDS = 1;
export const UNWRITTEN = 2;
export const INCOMPLETE = 3;
export const WORKER_RACE = 4;
export const UNEXPECTED = 5;

/** An address below this names a place in the running thread's own scratch area. */
export const SCRATCH_BYTES = 0x400000;
/** cause, site, tile, edge, detail, tag wanted, tag found. */
export const FAULT_SCRATCH = 0x40;
export const FAULT_WORDS = 7;
/** The planner may use the scratch area from FREE_SCRATCH up to WRITERS_SCRATCH. */
export const TOTALS_SCRATCH = 0x400;
export const FREE_SCRATCH = 0x140400;
export const WRITERS_SCRATCH = 0x340000;
