/**
 * The IO tiles that it takes to hold one micro batch of inputs and outputs, twice over while it is passed on.
 * Undefined if that is more than half of all.
 */
export function ioTilesFor(bytes: number, tiles: number, tileBytes: number): number | undefined {
  const needed = 2 * Math.ceil(Math.max(tiles / 92, (2 * bytes) / tileBytes));
  return needed > tiles / 2 ? undefined : needed;
}
