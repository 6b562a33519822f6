// Merges the update's collectives into buckets, since each costs a link's latency for every replica.
//
// The gradients fill buckets in the order in which they are made. A later collective, such as that of a norm or of a
// new weight, joins only those that follow from the same bucket of gradients, so one is done with before the next.
import { sizeBytes } from "../../ir/base/shape.js";
import { type Body, isOp, type Node, type OpOf } from "../../ir/graph/graph.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { Roles } from "./roles.js";

/** A bucket is copied on its way, so each tile gives it this much at most. More would hardly save latency. */
const BUCKET_BYTES_PER_TILE = 12 * 1024;

interface Bucket {
  readonly nodes: Node[];
  bytes: number;
  /** The last bucket of gradients that it waits for. */
  readonly wave: number;
}

function merged({ nodes }: Bucket): Node {
  const { op, hints } = nodes[0] as Node<OpOf<"collective">>;
  return {
    op,
    hints,
    inputs: nodes.flatMap(({ inputs }) => inputs),
    outputs: nodes.flatMap(({ outputs }) => outputs),
    origin: { op: op.fn, path: "optimizer", source: "", pass: "update" },
  };
}

/** The update is left in rounds: all that can be done without another collective, and then all the collectives that are ready. */
export function bucketed(body: Body, { tiles }: ResolvedOptions): Body {
  const roles = new Roles(body);
  const merges = (node: Node): boolean => roles.late.has(node) && isOp(node, "collective");
  const [rounds, waves] = [new Map<Node, number>(), new Map<Node, number>()];
  const latest = (known: Map<Node, number>, node: Node): number =>
    Math.max(0, ...roles.operandsOf(node).map((each) => known.get(each) ?? 0));
  const turns: { collectives: Node[]; others: Node[] }[] = [];
  for (const node of body.nodes) {
    const round = Number(merges(node)) + latest(rounds, node);
    rounds.set(node, round);
    turns[round] ??= { collectives: [], others: [] };
    turns[round][merges(node) ? "collectives" : "others"].push(node);
  }
  if (turns.length < 2) return body;
  const nodes = turns.flatMap(({ collectives, others }, round) => {
    const buckets: Bucket[] = [];
    const open = new Map<string, Bucket>();
    for (const node of collectives) {
      const bytes = Math.max(...[node.inputs[0], node.outputs[0]].map((id) => sizeBytes(body.types[id])));
      const wave = latest(waves, node);
      const key = JSON.stringify([node.op, node.hints.ipu, wave]);
      let bucket = open.get(key);
      if (!bucket || bucket.bytes + bytes > BUCKET_BYTES_PER_TILE * tiles) {
        bucket = { nodes: [], bytes: 0, wave: round > 1 ? wave : buckets.length + 1 };
        buckets.push(bucket);
        open.set(key, bucket);
      }
      bucket.nodes.push(node);
      bucket.bytes += bytes;
      waves.set(node, bucket.wave);
    }
    for (const node of others) waves.set(node, latest(waves, node));
    return [...buckets.map(merged), ...others];
  });
  return { ...body, nodes };
}
