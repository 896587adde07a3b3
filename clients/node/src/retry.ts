import { setTimeout as sleep } from "node:timers/promises";
import { LossdError } from "./error.js";

// A server that has never answered is probably not there. One that has is probably being replaced,
// and its attempts outlast a cluster's DNS cache. An overloaded one is tried until the deadline.
const CONNECTION_ATTEMPTS = 5;
const RECONNECTION_ATTEMPTS = 30;
export const UNREACHABLE_DELAY_MS = 100;
// Each wait is this much longer than the last, up to so many times the first.
const GROWTH = 1.5;
const MOST_GROWTH = 20;

export interface CallOptions {
  /** Aborting stops the server's work, and the call rejects with the signal's reason. */
  signal?: AbortSignal;
  /** For the whole call, retries included. The default is the client's. */
  timeoutMs?: number;
}

/** What every message of one call shares. */
export interface Bounds {
  signal?: AbortSignal;
  /** In milliseconds since 1970. */
  deadline: number;
}

export class Retrier {
  #hasAnswered = false;

  constructor(readonly enabled: boolean) {}

  /** Calls `attempt` until it works or may not be tried again. No call has side effects. */
  async run<T>({ signal, deadline }: Bounds, attempt: () => Promise<T>): Promise<T> {
    for (let unreachable = 0, stretch = 1; ; stretch = Math.min(stretch * GROWTH, MOST_GROWTH)) {
      signal?.throwIfAborted();
      try {
        const reply = await attempt();
        this.#hasAnswered = true;
        return reply;
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof LossdError) || !this.enabled) throw error;
        const attempts = this.#hasAnswered ? RECONNECTION_ATTEMPTS : CONNECTION_ATTEMPTS;
        const isAway = error.code === "UNAVAILABLE" && ++unreachable < attempts;
        const least = isAway
          ? UNREACHABLE_DELAY_MS
          : (error.retryAfterMs ?? Number.POSITIVE_INFINITY);
        // Never sooner than asked, and spread out so that refused callers do not return together.
        const delay = least * stretch * (1 + Math.random() / 2);
        if (Date.now() + delay >= deadline) throw error;
        await sleep(delay, undefined, { signal }).catch(() => signal?.throwIfAborted());
      }
    }
  }
}
