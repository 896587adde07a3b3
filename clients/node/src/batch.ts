import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  isFieldSet,
  type Message,
  toBinary,
} from "@bufbuild/protobuf";
import type { Status } from "../generated/google/rpc/status_pb.js";
import type { Table } from "../generated/lossd/v1/table_pb.js";
import { fromStatus, LossdError } from "./error.js";
import { fromMessage } from "./replies.js";
import { toMessage } from "./requests.js";
import { CHUNK_BYTES } from "./rows.js";

/** It keeps a call short, so that little is lost when it must be sent again. */
const MOST_ITEMS = 500;
/** The common rows count for each item in the server's work and in its reply, if only by this fraction. */
const COMMON_SHARE = 1 / 16;
const OWN_FAULTS = ["INVALID_ARGUMENT", "OUT_OF_RANGE", "FAILED_PRECONDITION"];

type Outcomes = Message & {
  results: { outcome: { case: "response"; value: Message } | { case: "error"; value: Status } }[];
};
type Request = Message & Record<string, unknown> & { table?: Table; baseline?: Table };

/** `item` with the fields and columns of `common` wherever it lacks them, as the server does for a batch. */
function withCommon(schema: DescMessage, item: Request, common: Request): Message {
  const keys = schema.fields
    .filter((field) => isFieldSet(item, field))
    .map((field) => (field.oneof ?? field).localName);
  const merged: Request = { ...common, ...Object.fromEntries(keys.map((key) => [key, item[key]])) };
  for (const key of ["table", "baseline"] as const) {
    const [own, theirs] = [item[key], common[key]];
    if (!own || !theirs) continue;
    const names = new Set(own.columns.map((column) => column.name));
    const shared = theirs.columns.filter((column) => !names.has(column.name));
    merged[key] = { ...own, columns: [...own.columns, ...shared] };
  }
  return merged;
}

/**
 * Answers the items in order: by the method `many`, or by `one` for an item that does not fit a
 * message. A refusal of one is its result, and any other failure ends the batch.
 */
export async function batch(
  many: DescMethod,
  one: DescMethod,
  send: (method: DescMethod, request: Message) => Promise<Message>,
  common: unknown,
  items: Iterable<unknown>,
): Promise<object[]> {
  const shared = toMessage(one.input, common);
  const sharedBytes = toBinary(one.input, shared).length;
  const results: object[] = [];
  const pending = new Map<number, Message>();
  let [count, bytes] = [0, sharedBytes];
  const flush = async () => {
    if (pending.size === 0) return;
    const reply = await send(
      many,
      create(many.input, { requests: [...pending.values()], common: shared }),
    );
    [...pending.keys()].forEach((place, index) => {
      const { outcome } = (reply as Outcomes).results[index];
      results[place] =
        outcome.case === "error" ? fromStatus(outcome.value) : fromMessage(outcome.value);
    });
    pending.clear();
    bytes = sharedBytes;
  };
  for (const item of items) {
    const place = count++;
    let encoded: Uint8Array;
    try {
      const request = toMessage(one.input, item);
      encoded = toBinary(one.input, request);
      if (sharedBytes + encoded.length > CHUNK_BYTES) {
        results[place] = fromMessage(await send(one, withCommon(one.input, request, shared)));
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
    pending.set(place, fromBinary(one.input, encoded));
    bytes += encoded.length + COMMON_SHARE * sharedBytes;
  }
  await flush();
  return results;
}
