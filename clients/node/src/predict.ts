import {
  FitService,
  type PredictRequest,
  type PredictResponse,
} from "../generated/lossd/v1/fit_service_pb.js";
import type { Connection } from "./connection.js";
import { renumber } from "./error.js";
import type { Bounds } from "./retry.js";
import { bytes, CHUNK_BYTES, chunks, joined, separate } from "./rows.js";

/** Makes a call for each run of rows that fits a message. */
export async function predict(
  connection: Connection,
  request: PredictRequest,
  bounds: Bounds,
): Promise<PredictResponse> {
  const [settings, rows] = separate(request);
  const replies = [];
  for (const [first, run] of bytes(rows) > CHUNK_BYTES ? chunks(rows) : [[0, rows] as const]) {
    try {
      replies.push(
        await connection.unary(FitService.method.predict, { ...settings, ...run }, bounds),
      );
    } catch (error) {
      throw renumber(error, (_, index) => [first + index]);
    }
  }
  return joined(replies);
}
