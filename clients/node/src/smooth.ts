import {
  type SmoothRequest as Request,
  type SmoothRequestJson,
  SmoothRequestSchema,
  type SmoothResponse,
  StructureService,
} from "../generated/lossd/v1/structure_service_pb.js";
import { doubles } from "./arrays.js";
import type { Batchable } from "./batch.js";
import type { Connection } from "./connection.js";
import type { WithArrays } from "./messages.js";
import type { Interval } from "./predict.js";
import type { Bounds } from "./retry.js";

/** A `series`, with null or NaN in a gap. If `time` holds dates, each season's period is in days. */
export type SmoothRequest = WithArrays<SmoothRequestJson, "series" | "time">;

/** A series split into its parts. `outliers` and `shifts` are places in it. */
export interface Smoothed {
  fitted: Float64Array;
  trend?: Float64Array;
  seasonal?: Float64Array;
  outliers: number[];
  outlierScores: Float64Array;
  shifts: number[];
  forecast?: Float64Array;
  /** Where new observations will lie. */
  forecastInterval?: Interval;
  /** It has the rest, such as the noises and the states. */
  reply: SmoothResponse;
}

function convert(reply: SmoothResponse): Smoothed {
  const [lower, upper] = [reply.forecastInterval?.lower, reply.forecastInterval?.upper].map(
    doubles,
  );
  return {
    fitted: doubles(reply.fitted) ?? new Float64Array(),
    trend: doubles(reply.trend),
    seasonal: doubles(reply.seasonal),
    outliers: reply.outliers,
    outlierScores: doubles(reply.outlierScores) ?? new Float64Array(),
    shifts: reply.shifts,
    forecast: doubles(reply.forecast),
    forecastInterval: lower && upper && { lower, upper },
    reply,
  };
}

export function smoothing(
  connection: Connection,
  bounds: Bounds,
): Batchable<Request, SmoothResponse, Smoothed> {
  return {
    schema: SmoothRequestSchema,
    convert,
    together: (requests, common) =>
      connection.unary(StructureService.method.smoothBatch, { requests, common }, bounds),
    alone: (request) =>
      connection.unary(StructureService.method.smooth, request, bounds).then(convert),
  };
}
