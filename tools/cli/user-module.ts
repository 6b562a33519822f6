// A model written as a .ts or .js module.
import { pathToFileURL } from "node:url";
import { wrongFormat } from "../../formats/recognise.js";
import type { ByteSource } from "../../formats/source.js";
import { badInput, TilewrightError } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import type { Graph } from "../../ir/graph/graph.js";
import { isGraph } from "../../ir/graph/graph.js";
import { printMessage } from "./terminal.js";

function usersFrames(error: unknown): string[] {
  const ours = new URL(".", import.meta.url).href;
  return String((error as Error)?.stack)
    .split("\n")
    .filter((line) => /^\s+at .*:\d+:\d+/.test(line) && !line.includes("node:") && !line.includes(ours));
}

/** What a user's code throws is not a bug of ours. Its frames show where it came from. */
function failure(name: string, cause: unknown): TilewrightError {
  if (cause instanceof TilewrightError) return cause;
  return new TilewrightError("bad-input", [`${name} failed: ${cause}`, ...usersFrames(cause)].join("\n"), {
    cause,
  });
}

/** For an error that nothing awaited, as from a model's timer. Only its frames tell whose it is. */
export function attributed(error: unknown): unknown {
  return usersFrames(error).some((frame) => !frame.includes("node_modules"))
    ? failure("the model", error)
    : error;
}

async function blamingModule<T>(source: ByteSource, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (cause instanceof SyntaxError && !usersFrames(cause).length)
      throw await wrongFormat(source, "a module", cause.message);
    throw failure(source.name, cause);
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
  const graph = await blamingModule(source, async () => {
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
