/** Adds an item to the list of a key. */
export function addToGroup<K, T>(groups: Map<K, T[]>, key: K, item: T): void {
  if (!groups.get(key)?.push(item)) groups.set(key, [item]);
}

/** The items with each key, in order of first appearance. Node 20 has no `Map.groupBy`. */
export function grouped<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) addToGroup(groups, keyOf(item), item);
  return groups;
}
