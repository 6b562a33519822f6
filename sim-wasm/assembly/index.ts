// The simulator's runtime: runs a list of records, as layout.ts describes them.
import { enter, forget, leave, markWritten } from "./checks";
import { copy } from "./copy";
import { widenRun } from "./floats";
import { AUDIT_MATMUL, COPY, ENTER, FORGET, LEAVE, MATMUL, MATVEC, PACK, WIDEN, ZERO } from "./layout";
import { auditMatmul, matmul, pack } from "./matmul";
import { matvec } from "./matvec";
import { resolve, scratch, word } from "./thread";

export {
  checkBounds,
  checkRead,
  checkWrite,
  failExpectation,
  markWritten,
  readable,
  requireWritten,
  setTiles,
  shareOut,
  wroteInOrder,
} from "./checks";
export { firstGroup, firstHalfGroup, lastGroup, laterHalfGroup, middleGroup, multiplyAdd, onlyGroup } from "./matmul";
export { floatMatvec, halfMatvec } from "./matvec";
export { setThread } from "./thread";

export function run(record: usize, end: usize): void {
  while (record < end) {
    const kind = word(record, 0);
    const next = record + word(record, 1);
    switch (kind) {
      case COPY:
        copy(record);
        break;
      case ZERO:
        memory.fill(resolve(word(record, 2)), 0, word(record, 3));
        if (word(record, 4)) markWritten(word(record, 2), word(record, 3), word(record, 4));
        break;
      case PACK:
        pack(record);
        break;
      case WIDEN:
        for (let at = record + 12; at < next; at += 8) {
          widenRun(resolve(word(at, 0)), resolve(word(at, 1)), word(record, 2));
        }
        break;
      case MATMUL:
        matmul(record);
        break;
      case MATVEC:
        matvec(record);
        break;
      case AUDIT_MATMUL:
        auditMatmul(record);
        break;
      case ENTER:
        enter(record);
        break;
      case LEAVE:
        leave();
        break;
      case FORGET:
        for (let at = record + 12; at < next; at += 4) forget(word(at, 0), word(record, 2));
        break;
      default:
        call_indirect<void>(kind, record, scratch);
    }
    record = next;
  }
}
