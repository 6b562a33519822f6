// An ONNX file, parsed once, which can then be traced for inputs of any sizes.
import { type InputTypes, traceGraph } from "../../dsl/trace.js";
import { bytesIn } from "../../ir/base/array.js";
import { badInput, TilewrightError, unsupported } from "../../ir/base/errors.js";
import type { Graph } from "../../ir/graph/graph.js";
import { openBeside, openFile, type Path, pathText } from "../files.js";
import { isFailedDownload, wrongFormat } from "../recognise.js";
import { type ByteSource, badFile, memorySource } from "../source.js";
import { Converter } from "./convert.js";
import { cutGraph } from "./cut.js";
import { Gaps } from "./gaps.js";
import type { BoundInputs } from "./inputs.js";
import { LIMITS, OPSETS } from "./limits.js";
import { decodeModel, type GraphProto, type ModelProto, type TensorProto } from "./proto.js";
import { SELECTING_OPS, Selections } from "./selections/index.js";
import { opsetIn, type Survey, survey } from "./survey.js";
import { type OpenExternal, openTensor, type StoredTensor, saturated } from "./tensor.js";

const AN_ONNX_MODEL = "an ONNX model";

/** A model starts with one of its own fields. Checking that first spares reading a large file of another kind. */
const FIRST_BYTES = [0x08, 0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42, 0x72, 0xca];

async function readModel(source: ByteSource): Promise<ModelProto & { readonly graph: GraphProto }> {
  if (source.sizeBytes === 0 || !FIRST_BYTES.includes((await source.read(0, 1))[0]))
    throw await wrongFormat(source, AN_ONNX_MODEL, "it does not start like one");
  if (source.sizeBytes > LIMITS.fileBytes)
    throw await wrongFormat(
      source,
      AN_ONNX_MODEL,
      "it is over protobuf's limit of 2 GiB; save its weights as external data",
    );
  const bytes = await source.read(0, source.sizeBytes);
  let reason = "it has no graph, or no opset; it may be truncated";
  try {
    const { graph, ...model } = decodeModel(bytes);
    if (graph?.output.length && model.opsetImport.length > 0) return { ...model, graph };
  } catch (error) {
    if (error instanceof TilewrightError) throw badFile(source, `is too large: ${error.message}`);
    reason = "it is truncated or damaged; fetch or export it again";
  }
  throw await wrongFormat(source, AN_ONNX_MODEL, reason);
}

/** Raw data has no header to check, but a download that failed is plain to see. */
async function openData(model: string, location: string): Promise<ByteSource> {
  const file = await openBeside(model, location);
  if (await isFailedDownload(file)) throw await wrongFormat(file, "a model's weights", "it is text");
  return file;
}

function externalDataOf(path: string | undefined): OpenExternal {
  const files = new Map<string, Promise<ByteSource>>();
  return (location) => {
    if (path === undefined)
      throw badInput(
        `the model keeps weights in ${JSON.stringify(location)}; import it by its path, not as bytes`,
      );
    if (!files.has(location)) files.set(location, openData(path, location));
    return files.get(location) as Promise<ByteSource>;
  };
}

/** Reports all that is unsupported, if anything is. */
function checkGaps(source: ByteSource, gaps: Gaps): void {
  if (!gaps.any) return;
  throw unsupported([`${source.name} uses what tilewright does not support:`, ...gaps.lines()].join("\n  "));
}

/** An input that decides a shape is frozen to its sample. */
export type Tracer = (inputs: InputTypes, samples: BoundInputs["samples"]) => Graph;

export interface OnnxFile {
  readonly name: string;
  readonly graph: GraphProto;
  /** If the graph was cut, the names that its outputs need. */
  readonly used?: ReadonlySet<string>;
  readonly parts: Survey;
  /** Opens the stored tensors. */
  tracer(): Promise<Tracer>;
  /** Throws if the model has anything unsupported. That comes first: mending another error would not make it run. */
  checkSupported(): void;
}

/** With `outputs`, only what the values that it names need is kept, so the rest need not be supported. */
export async function openOnnx(
  model: Path | Uint8Array | ArrayBuffer,
  outputs?: (whole: GraphProto) => string[],
): Promise<OnnxFile> {
  const given = model instanceof ArrayBuffer ? new Uint8Array(model) : model;
  const inMemory = ArrayBuffer.isView(given);
  const source = inMemory ? memorySource("the model", bytesIn(given)) : await openFile(given);
  const openExternal = externalDataOf(inMemory ? undefined : pathText(given));
  const proto = await readModel(source);
  const { graph, used } = outputs
    ? cutGraph(proto.graph, outputs(proto.graph))
    : { graph: proto.graph, used: undefined };
  const gaps = new Gaps();
  const parts = survey(proto, graph, gaps);
  const opset = opsetIn(proto.opsetImport) ?? OPSETS.newest;
  const tracer = async (): Promise<Tracer> => {
    const tensors = new Map<TensorProto, StoredTensor>();
    for (const tensor of parts.tensors)
      tensors.set(tensor, saturated(await openTensor(tensor, openExternal)));
    const attempt = (
      found: Gaps,
      selections: Selections | undefined,
      ...[inputs, samples]: Parameters<Tracer>
    ): Graph => {
      const converter = new Converter(parts, tensors, samples, found, selections);
      const traced = traceGraph(inputs, (values) => converter.main(graph, opset, values));
      checkGaps(source, found);
      return converter.frozen.size > 0
        ? { ...traced, frozenInputs: Object.fromEntries(converter.frozen) }
        : traced;
    };
    let traces = 0;
    return (inputs, samples) => {
      // A failure to trace at other sizes is not recorded against the file.
      const found = traces++ ? new Gaps() : gaps;
      try {
        if (!found.any && parts.nodes.some(({ opType }) => SELECTING_OPS.has(opType)))
          return attempt(new Gaps(), new Selections(), inputs, samples);
      } catch (error) {
        // If masks cannot stand in for the size, a sample can still decide it.
        if (!(error instanceof TilewrightError)) throw error;
      }
      return attempt(found, undefined, inputs, samples);
    };
  };
  return { name: source.name, graph, used, parts, tracer, checkSupported: () => checkGaps(source, gaps) };
}
