import { toBinary } from "@bufbuild/protobuf";
import {
  FitService,
  type PredictRequest,
  type PredictResponse,
  type Warning,
} from "../generated/lossd/v1/fit_service_pb.js";
import { GroupEffectsSchema, type Model } from "../generated/lossd/v1/model_pb.js";
import type { Connection } from "./connection.js";
import { invalid, renumber } from "./error.js";
import type { Prediction } from "./replies.js";
import type { Bounds } from "./retry.js";
import { bytes, CHUNK_BYTES, chunks, count, joined, separate } from "./rows.js";
import { placeInWhole } from "./sparse.js";

/** It keeps a model and its run of rows under a server's usual limit of 64 MiB. */
const MOST_REQUEST_BYTES = 48 << 20;

/** Each run goes with the model, and with sparse features or groups that may be far larger than a usual run. */
function runBytes({ model, sparseFeatures }: PredictRequest): number {
  if (!model || (!sparseFeatures && model.groups.length === 0)) return CHUNK_BYTES;
  const planes = [model, ...model.quantiles, ...model.classes];
  const numbers = planes.reduce((sum, plane) => sum + plane.coefficients.length, 0);
  const groups = model.groups.reduce(
    (sum, own) => sum + toBinary(GroupEffectsSchema, own).length,
    0,
  );
  const size = numbers * Float64Array.BYTES_PER_ELEMENT + groups;
  return Math.max(CHUNK_BYTES, Math.min(size, MOST_REQUEST_BYTES - size));
}

/** Makes a call for each run of rows that fits a message. A comparison needs all rows at once. */
export async function predict(
  connection: Connection,
  request: PredictRequest,
  bounds: Bounds,
): Promise<PredictResponse> {
  const [settings, rows] = separate(request);
  const send = (part: PredictRequest) => connection.unary(FitService.method.predict, part, bounds);
  const size = bytes(rows);
  const limit = size > CHUNK_BYTES ? runBytes(request) : CHUNK_BYTES;
  if (size <= limit || request.compare) return send(request);
  // A baseline of one row goes with every run.
  const { baseline, table } = request;
  if (table && baseline?.columns.length && count({ baseline }) === 1) {
    settings.baseline = baseline;
    delete rows.baseline;
  }
  const [replies, warnings] = [[] as PredictResponse[], [] as Warning[]];
  for (const [first, run] of chunks(rows, limit)) {
    try {
      const reply = await send({ ...settings, ...run });
      replies.push(reply);
      addWarnings(warnings, reply.warnings, first);
    } catch (error) {
      throw renumber(error, (field, index) => [
        field === "baseline" && settings.baseline
          ? index
          : placeInWhole(request.sparseFeatures, first, field, index),
      ]);
    }
  }
  return { ...joined(replies), warnings };
}

/** Adds the warnings of the run that starts at the row `first`. One that is known only gains rows. */
function addWarnings(known: Warning[], added: Warning[], first: number): void {
  for (const warning of added) {
    const rows = warning.rows.map((row) => first + row);
    const same = known.find(
      (own) => own.reason === warning.reason && own.message === warning.message,
    );
    if (same) same.rows = same.rows.concat(rows);
    else known.push({ ...warning, rows });
  }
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
