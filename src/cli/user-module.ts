// A model written as a .ts or .js module.
import { pathToFileURL } from "node:url";
import { showValue } from "../base/checks.js";
import { badInput, TilewrightError } from "../base/errors.js";
import { wrongFormat } from "../formats/recognise.js";
import type { ByteSource } from "../formats/source.js";
import type { Graph } from "../graph/graph.js";
import { isGraph } from "../runtime/compile.js";
import { printMessage } from "./terminal.js";

/** What a user's code throws is not a bug of ours. Its frames show where it came from. */
async function explained<T>(source: ByteSource, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (cause instanceof TilewrightError) throw cause;
    const ours = new URL(".", import.meta.url).href;
    const frames = String((cause as Error)?.stack)
      .split("\n")
      .filter((line) => /^\s+at .*:\d+:\d+/.test(line) && !line.includes("node:") && !line.includes(ours));
    if (cause instanceof SyntaxError && !frames.length)
      throw await wrongFormat(source, "a module", cause.message);
    throw new TilewrightError("bad-input", [`${source.name} failed: ${cause}`, ...frames].join("\n"), {
      cause,
    });
  }
}

/** The module's default export is a graph, or a function, maybe async, from `{ dims }` to one. */
export async function graphOfModule(
  source: ByteSource,
  dims: Readonly<Record<string, number>>,
): Promise<Graph> {
  await import("./register.js");
  const unused = new Set(Object.keys(dims));
  const watched = new Proxy(dims, {
    get(target, name) {
      unused.delete(String(name));
      return Reflect.get(target, name);
    },
  });
  const graph = await explained(source, async () => {
    const { default: model } = await import(pathToFileURL(source.name).href);
    if (typeof model === "function") return model({ dims: watched });
    if (unused.size && isGraph(model))
      throw badInput(
        `${source.name} exports a graph, whose sizes are fixed; for --dim, export ({ dims }) => trace(…)`,
      );
    return model;
  });
  if (!isGraph(graph)) {
    throw badInput(
      `the default export of ${source.name} must be a graph, or a function that returns one, but gave ${showValue(graph)}; write: export default trace(…)`,
    );
  }
  for (const name of unused) printMessage(`warning: ${source.name} does not use --dim ${name}`);
  return graph;
}
