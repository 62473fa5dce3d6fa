export function setTimeout<T>(
  delay?: number,
  value?: T,
  { signal }: { signal?: AbortSignal } = {},
): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = globalThis.setTimeout(resolve, delay, value);
    signal?.addEventListener("abort", () => {
      clearTimeout(timer);
      reject(signal.reason);
    });
  });
}

export const setImmediate = <T>(value?: T): Promise<T | undefined> => setTimeout(0, value);
export default { setTimeout, setImmediate };
