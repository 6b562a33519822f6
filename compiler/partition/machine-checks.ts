// What a machine, or a number of replicas, cannot do.

import { badInput, TilewrightError, unsupported } from "../../ir/base/errors.js";
import { range } from "../../ir/base/shape.js";
import { showCount } from "../../ir/base/table.js";
import type { Graph, ReplicaGroups } from "../../ir/graph/graph.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import type { Schedule } from "../../ir/program/program.js";
import { TARGETS, targetNamed } from "../../ir/program/target.js";
import { streamingBytesOf } from "../cost/memory.js";
import { nodesIn, placeOf } from "./placement.js";

function checkGroups({ size, stride }: ReplicaGroups, replicas: number, what: string): void {
  if (replicas % (size * stride) === 0) return;
  const apart = stride > 1 ? ` that are ${stride} apart` : "";
  throw badInput(
    `${what} is over groups of ${size} replicas${apart}, so option "replicationFactor" must be a multiple of ${size * stride}, but it is ${replicas}`,
  );
}

export function checkMachine({ body, states }: Graph, options: ResolvedOptions): void {
  const { ipus, replicationFactor: replicas, offChip, execution } = options;
  const target = targetNamed(options.target);
  const { tensorParallel } = options;
  if (ipus % tensorParallel !== 0)
    throw badInput(
      `option "ipus" is ${ipus}, but must be a multiple of "tensorParallel", which is ${tensorParallel}: it counts all the IPUs of a replica`,
    );
  const needed = ipus * replicas;
  if (needed > target.maxIpus) {
    const larger = TARGETS.filter(({ maxIpus }) => maxIpus >= needed).map(({ name }) => name);
    throw badInput(
      `"ipus" ${ipus} × "replicationFactor" ${replicas} is ${needed} IPUs, but target ${target.name} has at most ${target.maxIpus}; ` +
        `lower them${larger.length ? `, or choose one of the targets ${larger.join(", ")}` : ""}`,
    );
  }
  if (target.streamingBytes === 0 && Object.values(offChip).some(Boolean))
    throw unsupported(
      `${execution === "phased" ? "phased execution" : 'option "offChip"'} needs streaming memory, which target ${target.name} lacks; use more "ipus" instead, or target gc200`,
    );
  for (const { key, groups } of states)
    if (groups && groups.size * groups.count !== replicas)
      throw badInput(
        `"${key}" has a row for each of ${groups.count} groups of ${groups.size} replicas, so option "replicationFactor" must be ${groups.size * groups.count}, but it is ${replicas}`,
      );
  for (const node of nodesIn(body))
    if (node.op.kind === "collective") checkGroups(node.op.groups, replicas, placeOf(node));
}

export function checkStreamingMemory({ remoteBuffers, target, options }: Schedule): void {
  for (const ipu of range(options.ipus)) {
    const bytes = streamingBytesOf({ remoteBuffers }, ipu);
    if (bytes > target.streamingBytes)
      throw new TilewrightError(
        "out-of-memory",
        `IPU ${ipu} needs ${showCount(bytes)} bytes of streaming memory, but has ${showCount(target.streamingBytes)} on ${target.name}; ` +
          'use more "ipus", or "half"',
      );
  }
}
