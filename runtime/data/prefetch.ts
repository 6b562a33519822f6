function nextTurn(): Promise<void> {
  return new Promise((resolve) => (globalThis.setImmediate ?? setTimeout)(resolve));
}

/** Keeps `depth` items on their way while the caller works on the last one. */
export async function* prefetched<T>(items: AsyncGenerator<T>, depth: number): AsyncGenerator<T> {
  const ahead: Promise<IteratorResult<T>>[] = [];
  try {
    for (;;) {
      const item = await (ahead.shift() ?? items.next());
      if (item.done) return;
      while (ahead.length < depth) {
        // On the event loop's next turn, by when the caller has set the device going.
        const next = nextTurn().then(() => items.next());
        // A failure is thrown when its item's turn comes.
        next.catch(() => {});
        ahead.push(next);
      }
      yield item.value;
    }
  } finally {
    // Not awaited: a source that waits for more data must not hold up a caller that has left.
    items.return(undefined).catch(() => {});
  }
}
