import { fromBinary, type Message, toBinary } from "@bufbuild/protobuf";
import type { GenMessage } from "@bufbuild/protobuf/codegenv2";
import type { Status } from "../generated/google/rpc/status_pb.js";
import { fromStatus, LossdError } from "./error.js";
import { toMessage, withCommon } from "./messages.js";
import { CHUNK_BYTES } from "./rows.js";

/** It keeps a call short, so that little is lost when it must be sent again. */
const MOST_ITEMS = 500;
/** The common rows count for each item in the server's work and in its reply, if only by this fraction. */
const COMMON_SHARE = 1 / 16;
const OWN_FAULTS = ["INVALID_ARGUMENT", "OUT_OF_RANGE", "FAILED_PRECONDITION"];

type Outcome<Reply> =
  { case: "response"; value: Reply } | { case: "error"; value: Status } | { case: undefined };

/** A kind of request that can be sent many at a time, for one call. */
export interface Batchable<Request extends Message, Reply, Result> {
  schema: GenMessage<Request>;
  /** Answers items that fit one message. */
  together(
    requests: Request[],
    common: Request,
  ): Promise<{ results: { outcome: Outcome<Reply> }[] }>;
  convert(reply: Reply): Result;
  /** Answers one item of any size. */
  alone(request: Request): Promise<Result>;
}

/** Answers the items in order. A refusal of one is its result, and any other failure ends the batch. */
export async function batch<Request extends Message, Reply, Result>(
  kind: Batchable<Request, Reply, Result>,
  common: object,
  items: Iterable<object>,
): Promise<(Result | LossdError)[]> {
  const shared = toMessage(kind.schema, common);
  const sharedBytes = toBinary(kind.schema, shared).length;
  const results: (Result | LossdError)[] = [];
  const pending = new Map<number, Request>();
  let [count, bytes] = [0, sharedBytes];
  const flush = async () => {
    const reply =
      pending.size > 0 ? await kind.together([...pending.values()], shared) : { results: [] };
    [...pending.keys()].forEach((place, index) => {
      const { outcome } = reply.results[index];
      if (outcome.case)
        results[place] =
          outcome.case === "error" ? fromStatus(outcome.value) : kind.convert(outcome.value);
    });
    pending.clear();
    bytes = sharedBytes;
  };
  for (const item of items) {
    const place = count++;
    let encoded: Uint8Array;
    try {
      const request = toMessage(kind.schema, item);
      encoded = toBinary(kind.schema, request);
      if (sharedBytes + encoded.length > CHUNK_BYTES) {
        results[place] = await kind.alone(withCommon(kind.schema, request, shared));
        continue;
      }
    } catch (error) {
      if (
        !(
          error instanceof LossdError &&
          (OWN_FAULTS.includes(error.code) || error.reason === "LIMIT_EXCEEDED")
        )
      )
        throw error;
      results[place] = error;
      continue;
    }
    if (pending.size === MOST_ITEMS || bytes + encoded.length > CHUNK_BYTES) await flush();
    // From the copy, so that a generator may reuse its arrays for the next item.
    pending.set(place, fromBinary(kind.schema, encoded));
    bytes += encoded.length + COMMON_SHARE * sharedBytes;
  }
  await flush();
  return results;
}
