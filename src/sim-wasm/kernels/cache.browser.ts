// A browser keeps kernels in memory only.
export function remembered<T>(text: string, assemble: (text: string) => Promise<T>): Promise<T> {
  return assemble(text);
}
