// Finds the modules and variables in the fields of a module, with their paths.
import { Variable } from "../variable.js";
import type { Module } from "./module.js";
import type { NamedVariables } from "./state-dict.js";

/** A field whose entries hang directly on the module, as "0" and "1" do on a Sequential. */
export const INLINE = Symbol("inline members");

/** A key of every module, by which one is known here without importing the class. */
export const IS_MODULE = Symbol("module");

export function isModule(item: unknown): item is Module {
  return typeof item === "object" && item !== null && IS_MODULE in item;
}

/** The object behind each proxy, which can be read without claiming it. */
export const proxyTargets = new WeakMap<Module, object>();

interface Member {
  readonly path: string;
  readonly item: Module | Variable;
  readonly replace: (item: Variable) => void;
}

export function joinPath(...parts: string[]): string {
  return parts.filter(Boolean).join(".");
}

/** Looks through fields, and through the arrays, plain objects and maps in them. */
export function membersOf(root: Module): Member[] {
  const members: Member[] = [];
  // A field that points back up the tree is no child.
  const above = new Set<unknown>();
  const visit = (item: unknown, path: string, replace: Member["replace"]): void => {
    if (typeof item !== "object" || item === null || above.has(item)) return;
    if (isModule(item) || item instanceof Variable) members.push({ path, item, replace });
    above.add(item);
    if (item instanceof Map) {
      for (const [name, child] of item) visit(child, joinPath(path, String(name)), (v) => item.set(name, v));
    } else if (isModule(item) || Array.isArray(item) || isPlain(item)) {
      const fields = proxyTargets.get(item as Module) ?? item;
      for (const name of [INLINE, ...Object.keys(fields)]) {
        const inner = typeof name === "string" ? joinPath(path, name) : path;
        visit(Reflect.get(fields, name), inner, (v) => Reflect.set(fields, name, v));
      }
    }
    above.delete(item);
  };
  visit(root, "", () => {});
  return members;
}

function isPlain(item: object): boolean {
  return [Object.prototype, null].includes(Object.getPrototypeOf(item));
}

export function distinct<T>(named: readonly (readonly [string, T])[]): [string, T][] {
  const firstNames = new Map<T, string>();
  for (const [name, item] of named) if (!firstNames.has(item)) firstNames.set(item, name);
  return [...firstNames].map(([item, name]) => [name, item]);
}

export function variablesOf(module: Module): NamedVariables {
  return membersOf(module).flatMap(({ path, item }) =>
    item instanceof Variable ? [[path, item] as const] : [],
  );
}

/** Each variable once, under its first key. */
export function distinctVariables(module: Module): [string, Variable][] {
  return distinct(variablesOf(module));
}
