// Collectives with the gradients that tensor parallelism needs, and the matmuls built from them.
// `replicas` is the size of a group of consecutive replicas: usually the replication factor.
import type { DType } from "../../ir/base/dtype.js";
import { range, type Shape, showType } from "../../ir/base/shape.js";
import { customGradient } from "../autodiff/custom.js";
import { add, allGather, allReduce, allToAll, fmod, matmul } from "../ops/index.js";
import { gatherRows, replicaIndex, sliceAxis, withOrder, withShape } from "../primitives.js";
import { checkCount, checkOptionNames, op, refuse } from "../scope.js";
import { type Tensor, typed } from "../tensor.js";
import { checkValue, type Value } from "../value.js";

const checkReplicas = (replicas: number): number => checkCount("the number of replicas", replicas, 1);

/** Stacks the replicas' tensors. Each replica's gradient is its own slice of the sum of theirs. */
export function allGatherCrossReplica<D extends DType, S extends Shape, R extends number>(
  x: Tensor<D, S>,
  replicas: R,
): Tensor<D, [R, ...S]> {
  return op("allGatherCrossReplica", () => typed(allGather(x, checkReplicas(replicas))));
}

/** The same, for where every replica goes on to compute the same: the gradient is the own slice, with no sum. */
export function allGatherCrossReplicaIdenticalGradsIn<D extends DType, S extends Shape, R extends number>(
  x: Tensor<D, S>,
  replicas: R,
): Tensor<D, [R, ...S]> {
  return op("allGatherCrossReplicaIdenticalGradsIn", () =>
    typed(
      customGradient(
        [x],
        (own) => allGather(own, checkReplicas(replicas)),
        (g) => [gatherRows(g, fmod(replicaIndex(), replicas))],
      ),
    ),
  );
}

export interface AllReduceOptions {
  readonly insertInGradGraph?: boolean;
}

/** The sum over replicas, whose gradient passes unchanged. With `insertInGradGraph`, the other way round. */
export function allReduceCrossReplicaSum<D extends DType, S extends Shape>(
  x: Tensor<D, S>,
  replicas: number,
  options: AllReduceOptions = {},
): Tensor<D, S> {
  return op("allReduceCrossReplicaSum", () => {
    checkOptionNames(options, ["insertInGradGraph"]);
    checkReplicas(replicas);
    const both = [(y: Value): Value => allReduce(y, replicas), (y: Value): Value => y];
    const [forward, backward] = options.insertInGradGraph ? both.reverse() : both;
    return typed(customGradient([x], forward, (g) => [backward(g)]));
  });
}

/** Chunk j of replica i's axis 0 becomes chunk i of replica j's. */
export function allToAllSingleCrossReplica<D extends DType, S extends Shape>(
  x: Tensor<D, S>,
  replicas: number,
): Tensor<D, S> {
  return op("allToAllSingleCrossReplica", () => {
    const [length, ...rest] = (checkValue(x) as Value).shape;
    if (length % checkReplicas(replicas) !== 0)
      throw refuse(`${replicas} replicas must divide axis 0 of ${showType(x)}`);
    return typed(
      withShape(allToAll(withShape(x, [replicas, length / replicas, ...rest]), replicas), x.shape),
    );
  });
}

type Matrix<D extends DType, Rows extends number = number, Columns extends number = number> = Tensor<
  D,
  [Rows, Columns]
>;

function checkMatrices(x: Value, y: Value): void {
  if ([x, y].some((each) => checkValue(each).shape.length !== 2) || x.shape[1] !== y.shape[0])
    throw refuse(
      `expected matrices [m, k] and [k, n] on each replica, but got ${showType(x)} and ${showType(y)}`,
    );
}

export interface ShardedMatmulOptions {
  readonly numChunks?: number;
}

/** [m/R, k] by [k, n/R] gives [m/R, n]. `y` is gathered in `numChunks` pieces of k, to need less memory. */
export function rowcolrowShardedMatmul<D extends DType, M extends number>(
  x: Matrix<D, M>,
  y: Matrix<D>,
  replicas: number,
  options: ShardedMatmulOptions = {},
): Matrix<D, M> {
  return op("rowcolrowShardedMatmul", () => {
    checkMatrices(x, y);
    checkOptionNames(options, ["numChunks"]);
    const chunks = checkCount("numChunks", options.numChunks ?? 1, 1);
    const [depth, columns] = y.shape;
    if (depth % chunks !== 0) throw refuse(`numChunks must divide the inner size ${depth}, but is ${chunks}`);
    const length = depth / chunks;
    const product = (chunk: number): Value => {
      const gathered = allGather(sliceAxis(y, 0, chunk * length, length), checkReplicas(replicas));
      return matmul(
        sliceAxis(x, 1, chunk * length, length),
        withShape(withOrder(gathered, [1, 0, 2]), [length, replicas * columns]),
      );
    };
    return typed(range(chunks - 1, 1).reduce((total, chunk) => add(total, product(chunk)), product(0)));
  });
}

/** [m, k] by [k, n/R] gives [m, n/R]. The gradient of `x` is summed over the replicas. */
export function repcolcolShardedMatmul<D extends DType, M extends number, N extends number>(
  x: Matrix<D, M>,
  y: Matrix<D, number, N>,
  replicas: number,
): Matrix<D, M, N> {
  return op("repcolcolShardedMatmul", () => {
    checkMatrices(x, y);
    return typed(matmul(allReduceCrossReplicaSum(x, replicas, { insertInGradGraph: true }), y));
  });
}

/** [m, k/R] by [k/R, n] gives [m, n], summed over the replicas. */
export function colrowrepShardedMatmul<D extends DType, M extends number, N extends number>(
  x: Matrix<D, M>,
  y: Matrix<D, number, N>,
  replicas: number,
): Matrix<D, M, N> {
  return op("colrowrepShardedMatmul", () => {
    checkMatrices(x, y);
    return allReduceCrossReplicaSum(typed<D, [M, N]>(matmul(x, y)), replicas);
  });
}
