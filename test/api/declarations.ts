// The declarations that a user can reach from the entry point, as text. TypeScript 7 has no API
// for this, but what tsc emits is regular: a statement starts at the start of a line.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { ROOT, TSC } from "../support/package.js";

/** Public types mention these, but their insides are ours to change. */
const OPAQUE = new Set(["Body", "Frame", "State", "StateCell", "ValueId"]);

const DECLARATION = /^(export )?(?:declare )?(?:abstract )?(?:function|const|class|interface|type) (\w+)/;

class Module {
  readonly own = new Map<string, string>();
  /** For each name from elsewhere, its file and its name there, which is "*" for a namespace. */
  readonly foreign = new Map<string, [string, string]>();
  readonly exported = new Set<string>();

  constructor(file: string) {
    const text = readFileSync(file, "utf8").replace(/^ +(private .*|#private;)\n/gm, "");
    for (const statement of text.split(/\n(?=[a-z])/)) {
      const [, verb, names, from] =
        /^(import|export) (?:type )?([{*].*) from "(.*)\.js";/.exec(statement) ?? [];
      if (from) this.link(verb === "export", names, join(dirname(file), `${from}.d.ts`));
      const [, exported, name] = DECLARATION.exec(statement) ?? [];
      if (!name) continue;
      const plain = statement
        .trim()
        .replace(/^(export )?(declare )?/, "")
        .replace(/import\("[^"]*"\)\./g, "");
      this.own.set(name, this.own.has(name) ? `${this.own.get(name)}\n${plain}` : plain);
      if (exported) this.exported.add(name);
      for (const [, path, used] of statement.matchAll(/import\("(.*?)\.js"\)\.(\w+)/g))
        this.foreign.set(used, [join(dirname(file), `${path}.d.ts`), used]);
    }
  }

  private link(exported: boolean, list: string, file: string): void {
    const items = list === "*" ? new Module(file).exported : list.replace(/[{}]|\btype /g, "").split(",");
    for (const item of items) {
      const [there, here = there] = item.trim().split(" as ");
      if (!there) continue;
      this.foreign.set(here, [file, there]);
      if (exported) this.exported.add(here);
    }
  }
}

function reachable(entry: string): { names: string[]; declarations: string[] } {
  const modules = new Map<string, Module>();
  const open = (file: string): Module =>
    modules.get(file) ?? (modules.set(file, new Module(file)).get(file) as Module);
  const seen = new Set<string>();
  const declarations: string[] = [];
  const visit = (file: string, path: string): void => {
    if (seen.has(`${file} ${path}`) || OPAQUE.has(path)) return;
    seen.add(`${file} ${path}`);
    const [name, member] = path.split(".");
    const [from, there] = open(file).foreign.get(name) ?? [];
    const text = member ? undefined : open(file).own.get(name);
    if (text) {
      declarations.push(text);
      // Types are capitalised; anything else is named after `typeof`.
      for (const [used] of text.matchAll(/(?<=typeof )[\w.]+|\b[a-z]+\.[A-Z]\w*|\b[A-Z]\w*/g))
        visit(file, used);
    } else if (from && there) visit(from, there === "*" ? (member ?? "") : there);
  };
  const namesOf = (file: string): string[] =>
    [...open(file).exported].flatMap((name) => {
      const [from, there] = open(file).foreign.get(name) ?? [];
      if (from && there === "*") return namesOf(from).map((inner) => `${name}.${inner}`);
      visit(file, name);
      return name;
    });
  return { names: namesOf(entry).sort(), declarations: declarations.sort() };
}

/** Sorted, and without the files that hold them, so that moving code changes nothing. */
export function publicDeclarations(): { names: string[]; declarations: string[] } {
  const folder = mkdtempSync(join(tmpdir(), "declarations-"));
  try {
    const flags = ["-p", "tsconfig.build.json", "--removeComments", "--outDir", folder];
    execFileSync(process.execPath, [TSC[0], ...flags], { cwd: ROOT });
    return reachable(join(folder, "index.d.ts"));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
