// The host's side of a program: the arrays that the runner keeps, and the ports that move them.

import { safeFileNames } from "../formats/file-names.js";
import type { HostArray } from "../ir/base/array.js";
import { invariant } from "../ir/base/errors.js";
import { plainType, product, range, showType, type TensorType } from "../ir/base/shape.js";
import type { State } from "../ir/graph/graph.js";
import type { Port, PortId, Program, Step, Stream, VariableId } from "../ir/program/program.js";
import { allSteps } from "../ir/program/walk.js";

/** In the order of `HostArray::Role` in the loader. */
export const ARRAY_ROLES = [
  "input",
  "output",
  "weight",
  "otherState",
  "setting",
  "constant",
  "callback",
  "traps",
] as const;

export interface RunnerArray extends TensorType {
  readonly role: (typeof ARRAY_ROLES)[number];
  readonly name: string;
  /** Of an output, without its extension. */
  readonly fileName?: string;
  readonly value?: HostArray;
}

export interface RunnerPort {
  readonly port: Port;
  readonly array: number;
  readonly variable: VariableId;
}

export type Callback = Extract<Step, { kind: "callback" }>;

export interface HostSide {
  readonly arrays: readonly RunnerArray[];
  /** Only the ports that some step uses. */
  readonly ports: ReadonlyMap<PortId, RunnerPort>;
  /** Each has a host function of its own in the table, with this index. */
  readonly callbacks: readonly Callback[];
}

/** What users' files are checked against. */
export interface Interface {
  readonly inputs: Readonly<Record<string, TensorType>>;
  readonly state: ReadonlyMap<string, TensorType>;
}

export function roleOfState({ role }: Pick<State, "role">): RunnerArray["role"] {
  if (role === "parameter" || role === "buffer") return "weight";
  return role === "setting" ? "setting" : "otherState";
}

export function streamsOf(step: Step): readonly Stream[] {
  return step.kind === "stream" ? [step] : step.kind === "callback" ? [...step.args, ...step.results] : [];
}

function declaredArrays(program: Program, { inputs, state }: Interface): RunnerArray[] {
  const frozen = new Map(Object.entries(program.graph.frozenInputs ?? {}));
  const outputs = Object.entries(program.outputs);
  const fileNames = safeFileNames(outputs.map(([name]) => name));
  return [
    ...[...new Map([...Object.entries(inputs), ...frozen])].map(
      ([name, type]): RunnerArray => ({ role: "input", name, ...plainType(type), value: frozen.get(name) }),
    ),
    ...outputs.map(
      ([name, type], i): RunnerArray => ({
        role: "output",
        name,
        ...plainType(type),
        fileName: fileNames[i],
      }),
    ),
    ...program.graph.states.flatMap((each) => {
      const type = state.get(each.key);
      return type ? [{ role: roleOfState(each), name: each.key, ...plainType(type) }] : [];
    }),
  ];
}

/**
 * With an interface, the runner checks the shapes of users' files. Without one it serves an engine, which checks
 * shapes and traps by itself: every array is then flat, and only those that ports move exist.
 */
export function hostSideOf(program: Program, declared?: Interface): HostSide {
  const arrays = declared ? declaredArrays(program, declared) : [];
  const states = new Map(program.graph.states.map((state) => [state.key, state]));
  const roleOf = ({ role, name }: Port): RunnerArray["role"] => {
    if (role === "state") return roleOfState(states.get(name) ?? { role: "parameter" });
    return declared && role === "output" && name === program.traps?.output ? "traps" : role;
  };
  const indices = new Map(arrays.map(({ role, name }, i) => [`${role} ${name}`, i]));
  const arrayOf = (port: Port): number => {
    const { name, type, value } = port;
    const role = roleOf(port);
    const size = port.transfers * port.slots * product(type.shape);
    const shape = role === "callback" ? [program.replicas, ...type.shape] : [size];
    const fresh: RunnerArray = { role, name, dtype: type.dtype, shape, value };
    if (role === "callback" || role === "constant") return arrays.push(fresh) - 1;
    const index = indices.get(`${role} ${name}`) ?? arrays.push(fresh) - 1;
    indices.set(`${role} ${name}`, index);
    const array = arrays[index];
    invariant(
      array.dtype === type.dtype && product(array.shape) === size,
      `a port moves ${size} of ${type.dtype}, but "${name}" is ${showType(array)}`,
    );
    return index;
  };

  const steps = new Set(allSteps(program));
  const ports = new Map<PortId, RunnerPort>();
  for (const { port: id, variable } of [...steps].flatMap(streamsOf)) {
    if (ports.has(id)) continue;
    const given = program.ports[id];
    const { replicas } = program;
    // Each call has its arguments and results to itself, one row for each replica.
    const port =
      given.role === "callback"
        ? { ...given, transfers: 1, slots: replicas, slotOf: range(replicas) }
        : given;
    ports.set(id, { port, array: arrayOf(port), variable });
  }
  return { arrays, ports, callbacks: [...steps].filter((step) => step.kind === "callback") };
}
