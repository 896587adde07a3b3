import {
  FitService,
  type PredictRequestJson,
  PredictRequestSchema,
  type PredictResponse,
  type PredictRequest as Request,
} from "../generated/lossd/v1/fit_service_pb.js";
import type { Model, ModelJson } from "../generated/lossd/v1/model_pb.js";
import type { Tensor } from "../generated/lossd/v1/tensor_pb.js";
import { doubles, type Table } from "./arrays.js";
import type { Batchable } from "./batch.js";
import type { Connection } from "./connection.js";
import { countFrom } from "./error.js";
import type { WithArrays } from "./messages.js";
import type { Bounds } from "./retry.js";
import { bytes, CHUNK_BYTES, chunks, separate } from "./rows.js";

type PerRow = "features" | "offset" | "precision" | "inverse";

/** A model, and a `table` or `features` to apply it to. */
export type PredictRequest = Omit<WithArrays<PredictRequestJson, PerRow>, "table" | "model"> & {
  table?: Table;
  model?: Model | ModelJson;
};

export interface Interval {
  lower: Float64Array;
  upper: Float64Array;
}

/** Each array has an entry a row. For a model of k quantiles, each row has k in turn. */
export interface Prediction {
  score: Float64Array;
  /** The mean or the probability where the model has a link, and otherwise the score. */
  response: Float64Array;
  /** Where the model's own value lies, if it has a covariance. */
  confidence?: Interval;
  /** Where a new observation lies. */
  prediction?: Interval;
}

function convert(...replies: PredictResponse[]): Prediction {
  const joined = (pick: (reply: PredictResponse) => Tensor | undefined) => {
    const runs = replies.map((reply) => doubles(pick(reply)) ?? []);
    const whole = new Float64Array(runs.reduce((sum, run) => sum + run.length, 0));
    let first = 0;
    for (const run of runs) {
      whole.set(run, first);
      first += run.length;
    }
    return whole;
  };
  const [confidence, prediction] = (["confidence", "prediction"] as const).map(
    (key) =>
      replies[0][key] && {
        lower: joined((reply) => reply[key]?.lower),
        upper: joined((reply) => reply[key]?.upper),
      },
  );
  return {
    score: joined((reply) => reply.score),
    response: joined((reply) => reply.response),
    confidence,
    prediction,
  };
}

export function predicting(
  connection: Connection,
  bounds: Bounds,
): Batchable<Request, PredictResponse, Prediction> {
  return {
    schema: PredictRequestSchema,
    convert,
    together: (requests, common) =>
      connection.unary(FitService.method.predictBatch, { requests, common }, bounds),
    async alone(request) {
      const [settings, rows] = separate(request);
      const replies = [];
      for (const [first, run] of bytes(rows) > CHUNK_BYTES ? chunks(rows) : [[0, rows] as const]) {
        const reply = connection.unary(FitService.method.predict, { ...settings, ...run }, bounds);
        replies.push(await reply.catch((error) => Promise.reject(countFrom(error, first))));
      }
      return convert(...replies);
    },
  };
}
