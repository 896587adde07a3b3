import {
  FitService,
  type PredictRequest,
  type PredictResponse,
} from "../generated/lossd/v1/fit_service_pb.js";
import type { Model } from "../generated/lossd/v1/model_pb.js";
import type { Connection } from "./connection.js";
import { invalid, renumber } from "./error.js";
import type { Prediction } from "./replies.js";
import type { Bounds } from "./retry.js";
import { bytes, CHUNK_BYTES, chunks, joined, separate } from "./rows.js";
import { placeInWhole } from "./sparse.js";

/** It keeps a model and its run of rows under a server's usual limit of 64 MiB. */
const MOST_REQUEST_BYTES = 48 << 20;

/** Each run goes with the model, and for sparse features that may be far larger than a usual run. */
function runBytes({ model, sparseFeatures }: PredictRequest): number {
  if (!model || !sparseFeatures) return CHUNK_BYTES;
  const planes = [model, ...model.quantiles, ...model.classes];
  const count = planes.reduce((sum, plane) => sum + plane.coefficients.length, 0);
  const size = count * Float64Array.BYTES_PER_ELEMENT;
  return Math.max(CHUNK_BYTES, Math.min(size, MOST_REQUEST_BYTES - size));
}

/** Makes a call for each run of rows that fits a message. */
export async function predict(
  connection: Connection,
  request: PredictRequest,
  bounds: Bounds,
): Promise<PredictResponse> {
  const [settings, rows] = separate(request);
  const [limit, replies] = [runBytes(request), [] as PredictResponse[]];
  for (const [first, run] of bytes(rows) > limit ? chunks(rows, limit) : [[0, rows] as const]) {
    try {
      replies.push(
        await connection.unary(FitService.method.predict, { ...settings, ...run }, bounds),
      );
    } catch (error) {
      throw renumber(error, (field, index) => [
        placeInWhole(request.sparseFeatures, first, field, index),
      ]);
    }
  }
  return joined(replies);
}

/** Each row's class, as a place in the `classes` of the model that gave the prediction. */
export function predictedClasses({ score }: Prediction, model: Model): number[] {
  const count = model.classes.length;
  if (count === 0 || score.length % count !== 0)
    throw invalid(
      "model",
      `has ${count} classes, but there are ${score.length} scores`,
      "SHAPE_MISMATCH",
    );
  return Array.from({ length: score.length / count }, (_, row) => {
    const scores = score.subarray(row * count, (row + 1) * count);
    return scores.indexOf(Math.max(...scores));
  });
}
