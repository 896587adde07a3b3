import { invalid, refuseOthers } from "./error.js";

export const MILLISECONDS_A_DAY = 86_400_000;

export interface Duration {
  weeks?: number;
  days?: number;
  hours?: number;
  minutes?: number;
  seconds?: number;
}

/** A season's period for times that are dates, as in `inDays({ hours: 24 })`. */
export function inDays(duration: Duration): number {
  const { weeks = 0, days = 0, hours = 0, minutes = 0, seconds = 0, ...others } = duration ?? {};
  refuseOthers(others, "a duration", "duration.");
  const total = (((7 * weeks + days) * 24 + hours) * 60 + minutes) * 60 + seconds;
  if (!(total > 0 && [weeks, days, hours, minutes, seconds].every(Number.isFinite)))
    throw invalid("duration", "must be a length of time, such as { hours: 24 }");
  return (1000 * total) / MILLISECONDS_A_DAY;
}

/** Reads a time of a reply, such as an event's `start`, if the request's times were dates. */
export function toDate(days: number): Date {
  return new Date(Math.round(days * MILLISECONDS_A_DAY));
}
