// A model's parameters. They are declared from config.json alone, and read from the checkpoint on demand.
import { Variable } from "../../dsl/variable.js";
import { HostArray } from "../../ir/base/array.js";
import { isFloat } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import { product, type Shape, sameShape, showShape, showType } from "../../ir/base/shape.js";
import { FileCell } from "../../ir/graph/state.js";
import type { LazyTensor } from "../safetensors.js";

/** The tensors of a checkpoint, by name, and what to call it in messages. */
export interface TensorFiles {
  readonly name: string;
  readonly tensors: ReadonlyMap<string, LazyTensor>;
}

interface Part {
  readonly name: string;
  readonly shape: Shape;
}

/** A checkpoint that was saved from the model without its head lacks this start of each name. */
const BASE_MODEL = /^(model|transformer)\./;

export class Checkpoint {
  private readonly declared: { readonly whole: Part; readonly parts: readonly Part[] }[] = [];
  private readonly allowed: RegExp[] = [];
  private matched: Promise<Map<string, LazyTensor[]>> | undefined;

  constructor(private readonly open: () => Promise<TensorFiles>) {}

  /** An f32 parameter: the tensor `key` or, if there is none, `parts` one after another along axis 0. */
  parameter(key: string, shape: Shape, parts: readonly Part[] = [{ name: key, shape }]): Variable {
    this.declared.push({ whole: { name: key, shape }, parts });
    const cell = new FileCell(() => this.read(key, shape));
    return new Variable({ type: { dtype: "f32", shape }, role: "parameter", key, cell });
  }

  /** For tensors that a checkpoint may hold, though the model does not need them. */
  allow(names: RegExp): void {
    this.allowed.push(names);
  }

  /** Fetches the files if need be, and checks that they hold the declared tensors and no others. */
  async check(): Promise<void> {
    await this.tensorsByKey();
  }

  private tensorsByKey(): Promise<Map<string, LazyTensor[]>> {
    this.matched ??= this.open()
      .then((files) => this.match(files))
      .catch((error) => {
        this.matched = undefined;
        throw error;
      });
    return this.matched;
  }

  private match({ name: file, tensors }: TensorFiles): Map<string, LazyTensor[]> {
    const unused = new Set(tensors.keys());
    const storedName = (name: string): string => (tensors.has(name) ? name : name.replace(BASE_MODEL, ""));
    const take = ({ name, shape }: Part): LazyTensor => {
      const tensor = tensors.get(storedName(name));
      if (!tensor) throw badInput(`${file} lacks "${name}", so it does not go with config.json`);
      if (!isFloat(tensor.dtype) || !sameShape(tensor.shape, shape))
        throw badInput(
          `"${name}" is ${showType(tensor)} in ${file}, but config.json asks for floats of shape ${showShape(shape)}`,
        );
      unused.delete(storedName(name));
      return tensor;
    };
    const found = this.declared.map(
      ({ whole, parts }) => [whole.name, (tensors.has(whole.name) ? [whole] : parts).map(take)] as const,
    );
    const extra = [...unused].filter((name) => !this.allowed.some((names) => names.test(name)));
    if (extra.length > 0)
      throw badInput(
        `${file} holds "${extra[0]}"${extra.length > 1 ? ` and ${extra.length - 1} more tensors` : ""}, which the model in config.json does not have`,
      );
    return new Map(found);
  }

  private async read(key: string, shape: Shape): Promise<HostArray> {
    const tensors = (await this.tensorsByKey()).get(key) ?? [];
    if (tensors.length === 1) return new HostArray("f32", shape, (await tensors[0].read()).toFloat32());
    const data = new Float32Array(product(shape));
    let next = 0;
    for (const tensor of tensors) {
      data.set((await tensor.read()).toFloat32(), next);
      next += product(tensor.shape);
    }
    return new HostArray("f32", shape, data);
  }
}
