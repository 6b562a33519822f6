// Programs that tsc must reject. The comment above each is the text that its message must contain.
import { cat, type DType, stack, type Tensor } from "tilewright";

declare function f<const S extends number[]>(...shape: S): Tensor<"f32", S>;
declare function of<D extends DType, const S extends number[]>(dtype: D, ...shape: S): Tensor<D, S>;

// ! matmul: inner sizes differ: 3 and 4, in [2, 3] and [4, 5]
f(2, 3).matmul(f(4, 5));
// ! matmul: shapes [2] and [3] do not broadcast
f(2, 4, 4).matmul(f(3, 4, 4));
// ! add: shapes [2, 3] and [2] do not broadcast: sizes 3 and 2 differ
f(2, 3).add(f(2));
// ! reshape: [2, 3] has 6 elements, which do not make [4, 2]
f(2, 3).reshape([4, 2]);
// ! reshape: [2, 3] has 6 elements, which do not make [4, -1]
f(2, 3).reshape([4, -1]);
// ! sum: there is no axis 2 in [2, 3]
f(2, 3).sum(2);
// ! softmax: there is no axis -3 in [2, 3]
f(2, 3).softmax(-3);
// ! permute: [1, 0] must name each axis of [2, 3, 4] once
f(2, 3, 4).permute([1, 0]);
// ! expand: shapes [2, 3] and [4, 3] do not broadcast
f(2, 3).expand([4, 3]);
// ! linear: the weight [7, 4] takes 4 features, but the input is [2, 3]
f(2, 3).linear(f(7, 4));
// ! conv2d: the weight takes 4 channels, but the input has 3
f(1, 3, 8, 8).conv2d(f(8, 4, 3, 3));
// ! conv2d: the kernel covers 5, but the padded input is only 4
f(1, 3, 2, 2).conv2d(f(8, 3, 5, 5), { padding: 1 });
// ! cat: shapes may differ only along axis 0, but got [2, 3] and [2, 4]
cat([f(2, 3), f(2, 4)]);
// ! stack: shapes must be equal, but got [2, 3] and [2, 4]
stack([f(2, 3), f(2, 4)]);
// ! Type 'Tensor<"f32", [2, 5]>' is not assignable to type 'Tensor<"f32", [2, 4]>'
export const shape: Tensor<"f32", [2, 4]> = f(2, 3).matmul(f(3, 5));
// ! Type 'Tensor<"f16", [2]>' is not assignable to type 'Tensor<"f32", [2]>'
export const dtype: Tensor<"f32", [2]> = of("f16", 2).relu();
// ! Argument of type 'Tensor<"f32", [2]>' is not assignable
f(5).gather(0, f(2));
// ! Argument of type 'Tensor<"f32", [2]>' is not assignable
f(2).maskedFill(f(2), 0);

export function generic<B extends number>(x: Tensor<"f32", [B, 784]>): void {
  // ! matmul: inner sizes differ: 784 and 128, in [?, 784] and [128, 10]
  x.matmul(f(128, 10));
  // ! mul: shapes [?, 784] and [10] do not broadcast: sizes 784 and 10 differ
  x.relu().mul(f(10));
}
