/** The first index below `count` that passes `test`, or else `count`. Every index after one that passes must pass. */
export function firstIndexWhere(count: number, test: (index: number) => boolean): number {
  let low = 0;
  let high = count;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
