// Bundles the page and serves it on this machine: `npm run example -- examples/browser/serve.ts`.
// `--port N` chooses the port. `--no-isolation` leaves out the two headers, to show what the page then says.
import { readdir, readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { build } from "esbuild";

/** Browsers give shared memory only to a page that is served with these. */
const ISOLATION = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".wasm": "application/wasm",
};

const { values } = parseArgs({
  options: { port: { type: "string", default: "8000" }, "no-isolation": { type: "boolean" } },
});
const here = fileURLToPath(new URL(".", import.meta.url));
const library = fileURLToPath(new URL("browser/", import.meta.resolve("tilewright")));

const { outputFiles } = await build({
  entryPoints: [join(here, "main.ts")],
  bundle: true,
  splitting: true,
  format: "esm",
  outdir: "out",
  write: false,
  alias: { tilewright: join(library, "index.js") },
  // binaryen names Node's modules in code that a browser never reaches.
  external: ["node:*"],
});
const files = new Map<string, Uint8Array>(
  outputFiles.map(({ path, contents }) => [`/${basename(path)}`, contents]),
);
files.set("/index.html", await readFile(join(here, "index.html")));
// The simulator looks for its workers and its WebAssembly in "generated", beside the scripts.
const folders = { generated: join(library, "generated"), data: join(here, "../fashion-mnist") };
for (const [route, folder] of Object.entries(folders))
  for (const name of await readdir(folder))
    files.set(`/${route}/${name}`, await readFile(join(folder, name)));

const server = createServer(({ url = "/" }, response) => {
  const path = url === "/" ? "/index.html" : url;
  const type = TYPES[extname(path)] ?? "application/octet-stream";
  response.writeHead(files.has(path) ? 200 : 404, {
    "Content-Type": type,
    ...(!values["no-isolation"] && ISOLATION),
  });
  response.end(files.get(path));
});
server.listen(Number(values.port), "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`),
);
