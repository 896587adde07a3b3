import { fromBinary, toBinary, toJson } from "@bufbuild/protobuf";
import { type WatchStateJson, WatchStateSchema } from "../generated/lossd/v1/watch_pb.js";
import { invalid } from "./error.js";
import { checked } from "./requests.js";

/** What was learnt of a watched series. It is plain JSON, which lossd's other clients read too. */
export type WatchState = WatchStateJson;

/** A state as protobuf, which is a quarter smaller than its JSON. */
export function stateToBytes(state: WatchState): Uint8Array {
  return toBinary(WatchStateSchema, checked(WatchStateSchema, state));
}

export function stateFromBytes(bytes: Uint8Array): WatchState {
  try {
    return toJson(WatchStateSchema, fromBinary(WatchStateSchema, bytes));
  } catch (error) {
    throw invalid("bytes", `are not a state: ${(error as Error).message}`);
  }
}
