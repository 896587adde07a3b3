import {
  type FitRequest,
  type FitResponse,
  FitService,
} from "../generated/lossd/v1/fit_service_pb.js";
import type { Connection } from "./connection.js";
import { LossdError } from "./error.js";
import type { Bounds } from "./retry.js";
import { bytes, CHUNK_BYTES, chunks, count, separate } from "./rows.js";

/** Streams the rows if they do not fit a message. */
export async function fit(
  connection: Connection,
  request: FitRequest,
  bounds: Bounds,
): Promise<FitResponse> {
  const [settings, rows] = separate(request);
  if (bytes(rows) <= CHUNK_BYTES) return connection.unary(FitService.method.fit, request, bounds);
  const header = { rows: count(rows), request: settings };
  function* parts() {
    yield { part: { case: "header" as const, value: header } };
    for (const [, value] of chunks(rows)) yield { part: { case: "chunk" as const, value } };
  }
  const { event } = await connection.upload(FitService.method.fitStream, parts, bounds);
  if (event.case !== "result") throw new LossdError("the upload ended with no result", "INTERNAL");
  return event.value;
}
