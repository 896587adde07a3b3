import type { Bounds } from "./retry.js";

/** So many calls keep the network and several of the server's threads or replicas busy. */
const IN_FLIGHT = 4;

/** Does `count` pieces of work, a few at a time. It stops at the first, in order, that fails. */
export async function inOrder<T>(
  count: number,
  { signal, deadline }: Bounds,
  work: (place: number, bounds: Bounds) => Promise<T>,
): Promise<T[]> {
  signal?.throwIfAborted();
  const [started, own]: [Promise<T>[], AbortController] = [[], new AbortController()];
  const abort = () => own.abort(signal?.reason);
  signal?.addEventListener("abort", abort);
  try {
    for (let next = 0; next < count; next++) {
      while (started.length < Math.min(count, next + IN_FLIGHT)) {
        const promise = work(started.length, { signal: own.signal, deadline });
        // It may fail before its turn, which Node would take for an unhandled rejection.
        promise.catch(() => {});
        started.push(promise);
      }
      await started[next];
    }
    return await Promise.all(started);
  } finally {
    signal?.removeEventListener("abort", abort);
    abort();
  }
}
