// Traces ONNX graphs node by node: resolves names, expands functions, and applies each op's rule.

import { currentScope, refuse, scoped } from "../../dsl/scope.js";
import { Value } from "../../dsl/value.js";
import { type HostArray, zerosOf } from "../../ir/base/array.js";
import { unsupported } from "../../ir/base/errors.js";
import { product } from "../../ir/base/shape.js";
import type { Node } from "../../ir/graph/graph.js";
import { ConstantFolder, type Folded } from "./fold.js";
import { type Gaps, nodeName } from "./gaps.js";
import type { BoundInputs } from "./inputs.js";
import { int64Value, MOST_EXACT_ELEMENTS } from "./int64/exact.js";
import { applyWithInt64 } from "./int64/index.js";
import { declared } from "./int64/widths.js";
import { checkLimit, checkSize, LIMITS } from "./limits.js";
import { layerOf } from "./module-names.js";
import { type Item, OnnxNode, type Results, type Rule, type Surroundings } from "./node.js";
import { RULES } from "./ops/index.js";
import type { AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto } from "./proto.js";
import { SELECTING_OPS, type Selections } from "./selections/index.js";
import { opsetIn, qualified, type Survey } from "./survey.js";
import type { StoredTensor } from "./tensor.js";
import { fixedValue, initialisers, tensorBehind } from "./weights.js";

type Attributes = ReadonlyMap<string | undefined, AttributeProto>;

/** What the nodes of one graph or function body can see. */
interface Context {
  readonly names: Map<string, Item | undefined>;
  readonly outer?: Context;
  readonly opset: number;
  /** Those of the call, in a function. */
  readonly attributes: Attributes;
  /** Goes before the names of nodes. */
  readonly prefix: string;
  readonly depth: number;
}

/** Looking for a cheaper form of an op is not worth evaluating more than this. */
const MOST_PEEKED_ELEMENTS = 2 ** 16;

export class Converter {
  /** The inputs that have decided a shape. */
  readonly frozen = new Map<string, HostArray>();
  private readonly constants = new ConstantFolder(MOST_PEEKED_ELEMENTS, () => ({
    reason: "is not a constant",
  }));
  private readonly shapes = new ConstantFolder(LIMITS.folded, (node) => this.contentsOf(node));
  /** Takes zeros for the inputs that have no sample. */
  private readonly trial = new ConstantFolder(LIMITS.folded, (node, type) =>
    node.op.kind === "input" ? { array: zerosOf(type), inputs: [] } : this.contentsOf(node),
  );
  private readonly values = new Map<TensorProto, Value>();
  private readonly initialiser: ReturnType<typeof initialisers>;
  private converted = 0;

  constructor(
    private readonly model: Survey,
    private readonly tensors: ReadonlyMap<TensorProto, StoredTensor>,
    private readonly samples: BoundInputs["samples"],
    private readonly gaps: Gaps,
    private readonly selections?: Selections,
  ) {
    this.initialiser = initialisers(model);
  }

  /** Goes on past what is unsupported, to find all of it. There are no outputs then. */
  main(graph: GraphProto, opset: number, inputs: Record<string, Value>): Record<string, Value> {
    const context = { names: new Map<string, Item>(), opset, attributes: new Map(), prefix: "", depth: 0 };
    this.addInitialisers(graph, context);
    for (const [name, value] of Object.entries(inputs)) context.names.set(name, value);
    for (const { name = "", type } of graph.input)
      if (Object.hasOwn(inputs, name)) declared(inputs[name], type?.tensorType?.elemType);
    for (const node of graph.node) {
      if (this.gaps.any && !this.canTry(node, context)) continue;
      try {
        this.node(node, context);
      } catch (error) {
        this.gaps.addError(error);
      }
    }
    if (this.gaps.any) return {};
    return Object.fromEntries(
      graph.output.map(({ name = "" }) => {
        const item = this.find(name, context);
        if (item instanceof Value) return [name, item];
        throw unsupported(`output "${name}" is not a tensor`);
      }),
    );
  }

  private canTry({ opType, domain, input }: NodeProto, { names }: Context): boolean {
    return RULES.has(qualified(opType, domain)) && input.every((name) => !name || names.has(name));
  }

  private addInitialisers(graph: GraphProto, { names }: Context): void {
    for (const tensor of graph.initializer) {
      if (this.tensors.has(tensor))
        names.set(tensor.name ?? "", this.stored(tensor, tensor.name ?? "", this.initialiser));
    }
  }

  private stored(proto: TensorProto, name: string, make = fixedValue): Value {
    const tensor = this.tensors.get(proto);
    if (!tensor) throw unsupported(`"${name}" is of a type that tilewright does not have`);
    if (!this.values.has(proto)) {
      const large = product(tensor.shape) <= MOST_EXACT_ELEMENTS ? tensor.largeIntegers?.() : undefined;
      const value = large ? int64Value(large, tensor.shape, `tensor "${name}"`) : make(tensor, name);
      this.values.set(proto, declared(value, proto.dataType));
    }
    return this.values.get(proto) as Value;
  }

  private find(name: string, from: Context): Item | undefined {
    for (let context: Context | undefined = from; context; context = context.outer)
      if (context.names.has(name)) return context.names.get(name);
    throw refuse(`"${name}" is used, but no input, initialiser or earlier node defines it`);
  }

  private node(proto: NodeProto, context: Context): void {
    const op = qualified(proto.opType, proto.domain, proto.overload);
    const path = context.prefix + nodeName(proto);
    scoped({ op: proto.opType || "node", path, layer: layerOf(proto, path) }, () => {
      this.count();
      const items = proto.input.map((name) => (name ? this.find(name, context) : undefined));
      const attributes = new Map(
        proto.attribute.flatMap((own) => {
          const attribute = own.refAttrName ? context.attributes.get(own.refAttrName) : own;
          return attribute ? [[own.name, attribute]] : [];
        }),
      );
      const local = this.model.functions.get(op);
      const results = local
        ? this.call(local, items, attributes, context)
        : this.apply(op, new OnnxNode(proto, context.opset, items, attributes, this.surroundings(context)));
      if (!results) throw unsupported(`op ${op}`);
      for (const [i, name] of proto.output.entries()) {
        if (!name) continue;
        const item = results instanceof Value ? [results][i] : results[i];
        if (!item) throw refuse(`it has no output ${i}`);
        if (item instanceof Value) checkSize(`"${name}"`, item);
        else checkLimit(`the length of "${name}"`, item.length, LIMITS.pieces);
        context.names.set(name, item);
      }
    });
  }

  private apply(op: string, node: OnnxNode): Results | undefined {
    const rule = RULES.get(op);
    const exact: Rule | undefined = rule && ((each) => applyWithInt64(each, rule));
    return exact && (this.selections ? this.selections.apply(node, exact) : exact(node));
  }

  private count(): void {
    checkLimit(
      "the number of nodes, with functions expanded and loops unrolled,",
      ++this.converted,
      LIMITS.nodes,
    );
  }

  private inside(context: Context, change: Partial<Context>): Context {
    this.count();
    const depth = checkLimit(
      "the nesting of subgraphs and function calls",
      context.depth + 1,
      LIMITS.nesting,
    );
    return { ...context, names: new Map(), depth, ...change };
  }

  private call(
    local: FunctionProto,
    items: (Item | undefined)[],
    given: Attributes,
    outer: Context,
  ): (Item | undefined)[] {
    const context = this.inside(outer, {
      names: new Map(local.input.map((name, i) => [name, items[i]])),
      outer: undefined,
      opset: opsetIn(local.opsetImport) ?? outer.opset,
      attributes: new Map([...local.attributeProto.map((each) => [each.name, each] as const), ...given]),
      prefix: `${currentScope().origin.path}/`,
    });
    for (const node of local.node) this.node(node, context);
    return local.output.map((name) => this.find(name, context));
  }

  private subgraph(graph: GraphProto, args: readonly Item[], outer: Context): Item[] {
    if (graph.input.length !== args.length)
      throw refuse(`its subgraph takes ${graph.input.length} inputs, but is given ${args.length}`);
    const context = this.inside(outer, { outer });
    this.addInitialisers(graph, context);
    for (const [i, { name = "" }] of graph.input.entries()) context.names.set(name, args[i]);
    for (const node of graph.node) this.node(node, context);
    return graph.output.map(({ name = "" }) => {
      const item = this.find(name, context);
      if (item) return item;
      throw refuse(`its subgraph's output "${name}" is missing`);
    });
  }

  private surroundings(context: Context): Surroundings {
    return {
      producer: this.model.producer,
      peek: (value) => this.constants.fold(value).array,
      need: (value, what) => this.need(value, what),
      stored: (tensor, name) => this.stored(tensor, name),
      subgraph: (graph, args) => this.subgraph(graph, args, context),
    };
  }

  private contentsOf(node: Node): Folded {
    if (node.op.kind !== "input") {
      const array = tensorBehind(node)?.peek();
      return array
        ? { array, inputs: [] }
        : { reason: "is random, or comes from external data that is large or missing" };
    }
    const { name } = node.op;
    const array = this.samples.get(name)?.();
    return array ? { array, inputs: [name] } : { reason: `depends on input "${name}"`, missingInput: name };
  }

  private need(value: Value, what: string): HostArray {
    const folded = this.shapes.fold(value);
    if (folded.array) {
      for (const name of folded.inputs)
        if (!this.frozen.has(name)) this.frozen.set(name, this.samples.get(name)?.() as HostArray);
      return folded.array;
    }
    const { op } = currentScope().origin;
    // An input is worth asking for only if the shape could then be worked out.
    const withInputs = folded.missingInput === undefined ? folded : this.trial.fold(value);
    const [reason, advice] = !withInputs.array
      ? [withInputs.reason, "the IPU needs static shapes"]
      : this.model.nodes.some(({ opType }) => SELECTING_OPS.has(opType))
        ? [
            folded.reason,
            "keep the shape static, as torch.where does. Only if that input never changes, fix the program to its value with --input (the option `sample`)",
          ]
        : [
            folded.reason,
            "give that input with --input (the option `sample`), and the program is fixed to its value",
          ];
    throw unsupported(`${op}: ${what} decides a shape, but ${reason}; ${advice}`);
  }
}
