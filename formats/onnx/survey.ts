// Walks a model before it is traced, to find its tensors and all that is unsupported in it.

import { dtypeOf, holderOfFourBits } from "./data-types.js";
import type { Gaps } from "./gaps.js";
import { checkLimit, LIMITS, OPSETS } from "./limits.js";
import { RULES } from "./ops/index.js";
import type { FunctionProto, GraphProto, ModelProto, NodeProto, OpsetProto, TensorProto } from "./proto.js";

const isStandard = (domain = ""): boolean => domain === "" || domain === "ai.onnx";

export function opsetIn(imports: readonly OpsetProto[]): number | undefined {
  return imports.find(({ domain }) => isStandard(domain))?.version;
}

/** The op's name with its domain, unless that is ONNX's own. */
export function qualified(name = "", domain = "", overload = ""): string {
  return `${isStandard(domain) ? "" : `${domain}.`}${name}${overload && `:${overload}`}`;
}

export interface Survey {
  readonly producer: string;
  readonly functions: ReadonlyMap<string, FunctionProto>;
  /** Each once, with those of subgraphs and of the functions that are called. */
  readonly nodes: readonly NodeProto[];
  readonly tensors: readonly TensorProto[];
}

export function survey(model: ModelProto, main: GraphProto, gaps: Gaps): Survey {
  const functions = new Map(
    model.functions.map((each) => [qualified(each.name, each.domain, each.overload), each]),
  );
  const graphs = [main];
  const called = new Set<FunctionProto>();
  const nodes: NodeProto[] = [];
  const tensors: TensorProto[] = [];
  const checkType = (what: string, dataType?: number): boolean => {
    try {
      return Boolean(dtypeOf(what, dataType));
    } catch (error) {
      gaps.addError(error);
      return false;
    }
  };
  const addTensor = (tensor?: TensorProto): void => {
    if (tensor && (holderOfFourBits(tensor.dataType) || checkType("a stored tensor", tensor.dataType)))
      tensors.push(tensor);
  };
  const checkOpset = (imports: readonly OpsetProto[]): void => {
    const opset = opsetIn(imports) ?? OPSETS.newest;
    if (opset < OPSETS.oldest || opset > OPSETS.newest)
      gaps.add(
        `opset ${opset}; convert the model to one from ${OPSETS.oldest} to ${OPSETS.newest} with onnx.version_converter`,
      );
  };
  const addAttributes = (attributes: NodeProto["attribute"]): void => {
    for (const { t, g } of attributes) {
      addTensor(t);
      if (g) graphs.push(g);
    }
  };

  checkOpset(model.opsetImport);
  for (const { name, type } of main.input) {
    if (type && !type.tensorType) gaps.add(`input "${name}" is not a tensor`);
    else checkType(`input "${name}"`, type?.tensorType?.elemType);
  }
  for (const graph of graphs) {
    if (graph.sparseInitializer.length > 0) gaps.add("sparse initialisers");
    for (const tensor of graph.initializer) addTensor(tensor);
    for (const node of graph.node) {
      checkLimit("the number of nodes", nodes.push(node), LIMITS.nodes);
      addAttributes(node.attribute);
      const op = qualified(node.opType, node.domain, node.overload);
      const local = functions.get(op);
      if (!local && !RULES.has(op)) gaps.add(`op ${op}`, node);
      if (!local || called.has(local)) continue;
      called.add(local);
      checkOpset(local.opsetImport);
      addAttributes(local.attributeProto);
      graphs.push({ node: local.node, initializer: [], sparseInitializer: [], input: [], output: [] });
    }
  }
  return { producer: model.producerName ?? "", functions, nodes, tensors };
}
