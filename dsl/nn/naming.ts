// Names a module's state and ops after its fields while a trace runs.
//
// A module does not know its parent. Instead, every instance is a proxy: the first one that a trace
// touches becomes a root and names all that hangs below it, and each method call then runs under its
// module's path. So `model.fc1.forward(x)` gives "fc1.weight" in any trace, with nothing to register.

import { showType } from "../../ir/base/shape.js";
import { currentScope, scoped } from "../scope.js";
import { isTracing, perTrace } from "../value.js";
import { usedVariables, Variable } from "../variable.js";
import { isModule, joinPath, membersOf, proxyTargets, variablesOf } from "./members.js";
import type { Module } from "./module.js";

const naming = perTrace(() => ({
  paths: new Map<Module | Variable, string>(),
  /** For each variable, the root that named it. */
  roots: new Map<Variable, Module>(),
  /** For each variable, the outermost module whose method or getter first reached it. */
  users: new Map<Variable, Module>(),
  callerPath: "",
  callDepth: 0,
}));

/** The variables that the current trace has reached through `model` or a module below it, named for a message. */
export function reachedThrough(model: Module): { readonly variable: Variable; readonly name: string }[] {
  const { paths, roots, users } = naming();
  const modules = new Set(model.namedModules().map(([, module]) => module));
  return [...users]
    .filter(([, user]) => modules.has(user))
    .map(([variable]) => {
      const root = roots.get(variable);
      const path = paths.get(variable) ?? `a ${variable.role} ${showType(variable)}`;
      return { variable, name: joinPath(root ? Object.getPrototypeOf(root).constructor.name : "", path) };
    });
}

function noteUser(module: Module, variables: readonly Variable[]): void {
  const { users } = naming();
  for (const variable of variables) if (!users.has(variable)) users.set(variable, module);
}

/** Makes a module a root of the current trace, unless it already hangs below one. */
export function claim(module: Module): void {
  const { paths, roots } = naming();
  if (paths.has(module)) return;
  for (const { path, item } of membersOf(module)) {
    if (paths.has(item)) continue;
    paths.set(item, path);
    if (isModule(item)) continue;
    item.key = () => naming().paths.get(item);
    roots.set(item, module);
  }
}

type Observer = (module: Module, result: unknown) => void;
let observer: Observer | undefined;

/** Reports each `forward` that returns while `fn` runs. */
export function observeForward<T>(report: Observer, fn: () => T): T {
  const outer = observer;
  observer = report;
  try {
    return fn();
  } finally {
    observer = outer;
  }
}

function unclaimedIn(field: unknown): Variable[] {
  if (!(field instanceof Variable || isModule(field)) || naming().paths.has(field)) return [];
  return field instanceof Variable ? [field] : variablesOf(field).map(([, variable]) => variable);
}

/** The proxy for a new module. Its methods run under its path, except those that it inherits from `base`. */
export function withNaming(target: Module, base: object): Module {
  const module: Module = new Proxy(target, {
    get: (_, name, receiver) => watchField(target, name, receiver, base),
  });
  proxyTargets.set(module, target);
  return module;
}

function watchField(target: Module, name: string | symbol, module: Module, base: object): unknown {
  if (!isTracing()) return Reflect.get(target, name, module);
  claim(module);
  const field: unknown = Reflect.get(target, name, module);
  // A getter can hand out what no field holds. Inside a method, `within` notes that.
  if (naming().callDepth === 0) noteUser(module, unclaimedIn(field));
  if (typeof field !== "function" || name in base || Object.isFrozen(target)) return field;
  return new Proxy(field, {
    apply(method, self, args): unknown {
      const result = within(module, () => Reflect.apply(method, self, args));
      if (name === "forward") observer?.(module, result);
      return result;
    },
  });
}

/** Runs `fn` under a module's path, keeping any `named` scopes that its caller has opened. */
function within<T>(module: Module, fn: () => T): T {
  if (!isTracing()) return fn();
  claim(module);
  const names = naming();
  const { callerPath } = names;
  const own = names.paths.get(module) ?? "";
  const isBelow = callerPath === "" || `${own}.`.startsWith(`${callerPath}.`);
  const rest = own.slice(callerPath === "" ? 0 : callerPath.length + 1);
  const outer = currentScope().origin.path;
  const usedBefore = names.callDepth++ === 0 ? usedVariables().length : undefined;
  names.callerPath = own;
  try {
    return scoped({ path: isBelow ? joinPath(outer, rest) : own || outer }, fn);
  } finally {
    names.callerPath = callerPath;
    names.callDepth--;
    if (usedBefore !== undefined) noteUser(module, usedVariables().slice(usedBefore));
  }
}
