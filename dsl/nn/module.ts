// Modules are plain classes whose fields name their state and their ops.
//
// A module does not know its parent. Instead, every instance is a proxy: the first one that a trace
// touches becomes a root and names all that hangs below it, and each method call then runs under its
// module's path. So `model.fc1.forward(x)` gives "fc1.weight" in any trace, with nothing to register.
import { convertArray, type HostArray } from "../../ir/base/array.js";
import { aBoolean, aWholeNumber } from "../../ir/base/checks.js";
import { type FloatType, isFloat } from "../../ir/base/dtype.js";
import { showType } from "../../ir/base/shape.js";
import { StateCell } from "../../ir/graph/state.js";
import { currentScope, scoped } from "../scope.js";
import { isTracing, perTrace, type Value } from "../value.js";
import { usedVariables, Variable } from "../variable.js";
import { parseOptions } from "./options.js";
import { type Parameter, transient } from "./parameter.js";
import { type KeyMismatch, type NamedVariables, readState, writeState } from "./state-dict.js";

/** A field whose entries hang directly on the module, as "0" and "1" do on a Sequential. */
export const INLINE = Symbol("inline members");

const inEvalMode = new WeakSet<Module>();
/** The object behind each proxy, which can be read without claiming it. */
const plain = new WeakMap<Module, object>();

export interface StateDictOptions {
  readonly seed?: number;
}

export interface LoadStateDictOptions {
  readonly strict?: boolean;
}

export abstract class Module {
  constructor() {
    const proxy = new Proxy<Module>(this, { get: watchField });
    plain.set(proxy, this);
    // biome-ignore lint/correctness/noConstructorReturn: subclasses must see the proxy as `this`
    return proxy;
  }

  /** True while a training step is traced, unless `eval()` has been called. */
  get training(): boolean {
    return currentScope().training && !inEvalMode.has(this);
  }

  /** Keeps this module and those below it in eval mode, even in a training step. */
  eval(): this {
    return this.train(false);
  }

  /** Undoes `eval()`. Inference is in eval mode regardless. */
  train(mode = true): this {
    for (const [, module] of this.namedModules()) inEvalMode[mode ? "delete" : "add"](module);
    return this;
  }

  /** With false, freezes the parameters of this module and those below it. */
  requiresGrad(trainable = true): this {
    for (const [, each] of this.namedParameters()) each.trainable = trainable;
    return this;
  }

  /** Stores floating-point state as f16. Engines made before keep the old state. */
  half(): this {
    return retype(this, "f16");
  }

  /** Stores floating-point state as f32. */
  float(): this {
    return retype(this, "f32");
  }

  /** This module, with the path "", and every one below it. */
  namedModules(): [string, Module][] {
    return distinct(
      membersOf(this).flatMap(({ path, item }) => (item instanceof Module ? [[path, item]] : [])),
    );
  }

  /** A tied parameter appears once, under its first key. */
  namedParameters(): [string, Parameter][] {
    return withRole(this, "parameter");
  }

  namedBuffers(): [string, Parameter][] {
    return withRole(this, "buffer");
  }

  /** A copy of the newest state, by PyTorch's keys. `seed` decides the values that do not exist yet. */
  async stateDict(options: StateDictOptions = {}): Promise<Record<string, HostArray>> {
    return readState(variablesOf(this), parseOptions("stateDict", options, { seed: aWholeNumber(0) }).seed);
  }

  /** Sets the state, for engines that exist too. Unless `strict` is false, the keys must be exactly the model's. */
  async loadStateDict(
    arrays: Readonly<Record<string, HostArray>>,
    options: LoadStateDictOptions = {},
  ): Promise<KeyMismatch> {
    const { strict = true } = parseOptions("loadStateDict", options, { strict: aBoolean });
    return writeState(variablesOf(this), arrays, strict);
  }
}

interface Member {
  readonly path: string;
  readonly item: Module | Variable;
  readonly replace: (item: Variable) => void;
}

export function joinPath(...parts: string[]): string {
  return parts.filter(Boolean).join(".");
}

/** Looks through fields, and through the arrays, plain objects and maps in them. */
function membersOf(root: Module): Member[] {
  const members: Member[] = [];
  // A field that points back up the tree is no child.
  const above = new Set<unknown>();
  const visit = (item: unknown, path: string, replace: Member["replace"]): void => {
    if (typeof item !== "object" || item === null || above.has(item)) return;
    if (item instanceof Module || item instanceof Variable) members.push({ path, item, replace });
    above.add(item);
    if (item instanceof Map) {
      for (const [name, child] of item) visit(child, joinPath(path, String(name)), (v) => item.set(name, v));
    } else if (item instanceof Module || Array.isArray(item) || isPlain(item)) {
      const fields = plain.get(item as Module) ?? item;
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

function distinct<T>(named: readonly (readonly [string, T])[]): [string, T][] {
  const firstNames = new Map<T, string>();
  for (const [name, item] of named) if (!firstNames.has(item)) firstNames.set(item, name);
  return [...firstNames].map(([item, name]) => [name, item]);
}

function variablesOf(module: Module): NamedVariables {
  return membersOf(module).flatMap(({ path, item }) =>
    item instanceof Variable ? [[path, item] as const] : [],
  );
}

/** Each variable once, under its first key. */
export function distinctVariables(module: Module): [string, Variable][] {
  return distinct(variablesOf(module));
}

function withRole(module: Module, role: Variable["role"]): [string, Parameter][] {
  return distinctVariables(module).flatMap(([key, each]) =>
    each.role === role ? [[key, each as Value as Parameter]] : [],
  );
}

function retype<M extends Module>(module: M, dtype: FloatType): M {
  const successors = new Map<Variable, Variable>();
  for (const { item: old, replace } of membersOf(module)) {
    if (old instanceof Module || !isFloat(old.dtype) || old.dtype === dtype) continue;
    const { role, groups, trainable, shape } = old;
    const cell = new StateCell(async (context) => convertArray(await old.cell.read(context), dtype));
    const next =
      successors.get(old) ?? new Variable({ type: { dtype, shape }, role, groups, trainable, cell });
    if (transient.has(old)) transient.add(next);
    successors.set(old, next);
    replace(next);
  }
  return module;
}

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
    if (item instanceof Module) continue;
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
  if (!(field instanceof Variable || field instanceof Module) || naming().paths.has(field)) return [];
  return field instanceof Variable ? [field] : variablesOf(field).map(([, variable]) => variable);
}

function watchField(target: Module, name: string | symbol, module: Module): unknown {
  if (!isTracing()) return Reflect.get(target, name, module);
  claim(module);
  const field: unknown = Reflect.get(target, name, module);
  // A getter can hand out what no field holds. Inside a method, `within` notes that.
  if (naming().callDepth === 0) noteUser(module, unclaimedIn(field));
  if (typeof field !== "function" || name in Module.prototype || Object.isFrozen(target)) return field;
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
