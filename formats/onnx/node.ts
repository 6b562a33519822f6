// One ONNX node as an op's rule sees it: checked access to its operands and attributes.

import { axisOf } from "../../dsl/ops/index.js";
import { refuse } from "../../dsl/scope.js";
import { Value } from "../../dsl/value.js";
import type { HostArray } from "../../ir/base/array.js";
import type { DType } from "../../ir/base/dtype.js";
import { type TilewrightError, unsupported } from "../../ir/base/errors.js";
import { showType } from "../../ir/base/shape.js";
import { dtypeOf } from "./data-types.js";
import type { AttributeProto, GraphProto, NodeProto, TensorProto } from "./proto.js";

/** A tensor, or a sequence of them whose length is known. */
export type Item = Value | readonly Value[];

/** One tensor, or an item for each output. */
export type Results = Value | readonly (Item | undefined)[];

/** Traces one node. `gap` says how it falls short of ONNX's definition; docs/ops.md is made from these. */
export type Rule = ((node: OnnxNode) => Results) & { readonly gap?: string };
export type Rules = Readonly<Record<string, Rule>>;

export function withGap(gap: string, rule: Rule): Rule {
  return Object.assign((node: OnnxNode) => rule(node), { gap });
}

/** What a rule may ask of the import that it is a part of. */
export interface Surroundings {
  /** The tool that wrote the model, such as "pytorch". */
  readonly producer: string;
  /** The contents of a value that the model's constants alone decide. */
  peek(value: Value): HostArray | undefined;
  /** The contents of a value that decides a shape. Any input that it comes from is frozen to its sample. */
  need(value: Value, what: string): HostArray;
  stored(tensor: TensorProto, name: string): Value;
  /** Traces a subgraph, which sees the names around the node. */
  subgraph(graph: GraphProto, args: readonly Item[]): Item[];
}

export function numbersIn(array: HostArray): number[] {
  return Array.from(array.dtype === "f16" ? array.toFloat32() : array.data);
}

export class OnnxNode {
  constructor(
    readonly proto: NodeProto,
    readonly opset: number,
    readonly items: readonly (Item | undefined)[],
    private readonly attributes: ReadonlyMap<string | undefined, AttributeProto>,
    readonly around: Surroundings,
  ) {}

  /** The same node over other operands. */
  withItems(items: readonly (Item | undefined)[]): OnnxNode {
    return new OnnxNode(this.proto, this.opset, items, this.attributes, this.around);
  }

  /** Whether the model names that output. */
  wants(output: number): boolean {
    return Boolean(this.proto.output[output]);
  }

  unsupported(what: string): TilewrightError {
    return unsupported(`${this.proto.opType}: ${what}`);
  }

  /** `rank` is exact, or with `orMore` the least. */
  optional(index: number, rank?: number, orMore = false): Value | undefined {
    const item = this.items[index];
    if (item === undefined) return undefined;
    if (!(item instanceof Value)) throw refuse(`input ${index} must be a tensor, but is a sequence`);
    if (rank === undefined || (orMore ? item.shape.length >= rank : item.shape.length === rank)) return item;
    throw refuse(
      `input ${index} must have ${orMore ? "at least " : ""}${rank} axes, but is ${showType(item)}`,
    );
  }

  input(index = 0, rank?: number, orMore = false): Value {
    const value = this.optional(index, rank, orMore);
    if (value) return value;
    throw refuse(`input ${index} is missing`);
  }

  /** All of them, of which there must be at least one. */
  inputs(): Value[] {
    return [this.input(0), ...this.items.slice(1).map((_, i) => this.input(i + 1))];
  }

  sequence(index = 0): readonly Value[] {
    const item = this.items[index];
    if (Array.isArray(item)) return item;
    throw refuse(`input ${index} must be a sequence`);
  }

  /** The contents of an input that decides a shape. */
  known(index: number): HostArray {
    return this.around.need(this.input(index), `"${this.proto.input[index]}"`);
  }

  /** The same as a list, or undefined without that input. */
  list(index: number): number[] | undefined {
    return this.optional(index) && numbersIn(this.known(index));
  }

  number(index: number, fallback?: number): number {
    if (fallback !== undefined && !this.optional(index)) return fallback;
    const array = this.known(index);
    if (array.data.length === 1) return array.item();
    throw refuse(`input ${index} must have one element, but is ${showType(array)}`);
  }

  /** An input as a number if it is one constant, which lets an op take a cheaper form. */
  operand(index: number): Value | number | undefined {
    const value = this.optional(index);
    return value?.shape.every((size) => size === 1) ? (this.around.peek(value)?.item() ?? value) : value;
  }

  /** A list that older opsets give as an attribute, and newer ones as an input. */
  listFrom(name: string, index: number): readonly number[] | undefined {
    return this.ints(name) ?? this.list(index);
  }

  has(name: string): boolean {
    return this.attributes.has(name);
  }

  required<T>(name: string, value: T | undefined): T {
    if (value !== undefined) return value;
    throw refuse(`"${name}" is missing`);
  }

  int(name: string, fallback?: number): number {
    return this.required(name, this.has(name) ? (this.attributes.get(name)?.i ?? 0) : fallback);
  }

  float(name: string, fallback?: number): number {
    const attribute = this.attributes.get(name);
    return this.required(name, attribute ? (attribute.f ?? attribute.i ?? 0) : fallback);
  }

  flag(name: string, fallback = false): boolean {
    return this.int(name, Number(fallback)) !== 0;
  }

  string(name: string, fallback?: string): string {
    return this.required(name, this.attributes.get(name)?.s || fallback);
  }

  /** The first option is the default. */
  choice<const T extends string>(name: string, options: readonly T[]): T {
    const given = this.string(name, options[0]) as T;
    if (options.includes(given)) return given;
    throw this.unsupported(`${name} is "${given}", but must be one of ${options.join(", ")}`);
  }

  ints(name: string): readonly number[] | undefined {
    return this.attributes.get(name)?.ints;
  }

  floats(name: string): readonly number[] | undefined {
    return this.attributes.get(name)?.floats;
  }

  strings(name: string): readonly string[] | undefined {
    return this.attributes.get(name)?.strings;
  }

  /** The attribute "axis" of the first input, counted from the front. */
  axis(fallback?: number): number {
    return axisOf(this.int("axis", fallback), this.input().shape.length);
  }

  dtype(name: string, fallback?: DType): DType {
    return fallback && !this.int(name, 0)
      ? fallback
      : dtypeOf(`${this.proto.opType}: "${name}"`, this.int(name));
  }

  tensor(name: string): Value | undefined {
    const tensor = this.attributes.get(name)?.t;
    return tensor && this.around.stored(tensor, this.proto.output[0]);
  }

  graph(name: string): GraphProto {
    return this.required(name, this.attributes.get(name)?.g);
  }
}
