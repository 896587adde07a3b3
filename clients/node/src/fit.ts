import { create } from "@bufbuild/protobuf";
import {
  type FitRequestJson,
  FitRequestSchema,
  type FitResponse,
  FitService,
  type FitRequest as Request,
} from "../generated/lossd/v1/fit_service_pb.js";
import { type Model, ModelSchema } from "../generated/lossd/v1/model_pb.js";
import { doubles, type Table } from "./arrays.js";
import type { Batchable } from "./batch.js";
import type { Connection } from "./connection.js";
import { LossdError } from "./error.js";
import type { WithArrays } from "./messages.js";
import type { Bounds } from "./retry.js";
import { bytes, CHUNK_BYTES, chunks, count, separate } from "./rows.js";

type PerRow = "features" | "target" | "weight" | "precision" | "offset" | "trials" | "cluster";
const DIAGNOSTICS = ["fitted", "residuals", "robustWeights", "outlierScores"] as const;

/** A `formula` and a `table`, or `features` and a `target`; then an estimator, as in `quantile: { tau: 0.9 }`. */
export type FitRequest = Omit<WithArrays<FitRequestJson, PerRow>, "table"> & { table?: Table };

/**
 * The server's reply, whose `warnings` say what to know before acting on it. Under `diagnostics`
 * its arrays have an entry for each row of the request, NaN where that was skipped.
 */
export type Fit = Omit<FitResponse, (typeof DIAGNOSTICS)[number] | "model" | "$typeName"> & {
  [Key in (typeof DIAGNOSTICS)[number]]?: Float64Array;
} & Pick<Model, "intercept" | "coefficients"> & { model: Model };

function byRow(kept: Float64Array | undefined, skipped: number[]): Float64Array | undefined {
  if (!kept || skipped.length === 0) return kept;
  let passed = 0;
  return new Float64Array(kept.length + skipped.length).map((_, row) => {
    if (skipped[passed] !== row) return kept[row - passed];
    passed++;
    return Number.NaN;
  });
}

function convert({
  $typeName: _,
  model = create(ModelSchema),
  fitted,
  residuals,
  robustWeights,
  outlierScores,
  ...reply
}: FitResponse): Fit {
  const tensors = { fitted, residuals, robustWeights, outlierScores };
  const arrays = DIAGNOSTICS.map((key) => [key, byRow(doubles(tensors[key]), reply.skippedRows)]);
  return {
    ...reply,
    ...Object.fromEntries(arrays),
    model,
    intercept: model.intercept,
    coefficients: [...model.coefficients],
  };
}

export function fitting(
  connection: Connection,
  bounds: Bounds,
): Batchable<Request, FitResponse, Fit> {
  return {
    schema: FitRequestSchema,
    convert,
    together: (requests, common) =>
      connection.unary(FitService.method.fitBatch, { requests, common }, bounds),
    async alone(request) {
      const [settings, rows] = separate(request);
      if (bytes(rows) <= CHUNK_BYTES)
        return convert(await connection.unary(FitService.method.fit, request, bounds));
      const header = { rows: count(rows), request: settings };
      function* parts() {
        yield { part: { case: "header" as const, value: header } };
        for (const [, value] of chunks(rows)) yield { part: { case: "chunk" as const, value } };
      }
      const { event } = await connection.upload(FitService.method.fitStream, parts, bounds);
      if (event.case !== "result")
        throw new LossdError("the upload ended with no result", "INTERNAL");
      return convert(event.value);
    },
  };
}
