import { fromBinary } from "@bufbuild/protobuf";
import { anyUnpack, durationMs } from "@bufbuild/protobuf/wkt";
import { status as codes, type StatusObject } from "@grpc/grpc-js";
import {
  BadRequestSchema,
  ErrorInfoSchema,
  RetryInfoSchema,
} from "../generated/google/rpc/error_details_pb.js";
import { type Status, StatusSchema } from "../generated/google/rpc/status_pb.js";
import { FaultSchema } from "../generated/lossd/v1/error_pb.js";

/** A refusal, or a failure to reach the server. */
export class LossdError extends Error {
  override name = "LossdError";
  /** The gRPC code's name, such as `INVALID_ARGUMENT`. */
  code: string;
  /** A stable name for the cause, such as `SHAPE_MISMATCH`. Unset if the server was not reached. */
  reason?: string;
  /** The path of the field at fault, such as `target[17]`, if one is. */
  field?: string;
  /** The place of the element at fault along each axis. */
  index: number[] = [];
  /** How long an overloaded server asked to be left alone. */
  retryAfterMs?: number;

  constructor(message: string, code: string, reason?: string, field?: string) {
    super(message);
    this.code = code;
    this.reason = reason;
    this.field = field;
  }
}

/** A refusal that needed no server. */
export function invalid(field: string, problem: string, reason = "INVALID_VALUE"): LossdError {
  return new LossdError(`${field} ${problem}`, "INVALID_ARGUMENT", reason, field);
}

export function invalidAt(field: string, index: number[], problem: string): LossdError {
  return Object.assign(invalid(field + subscripts(index), problem), { index });
}

/** Refuses the keys that are left of an object once its known ones are taken. */
export function refuseOthers(others: object, owner: string, prefix = ""): void {
  for (const key of Object.keys(others))
    throw invalid(prefix + key, `is not a key of ${owner}`, "UNKNOWN_FIELD");
}

export function fromStatus(status: Status): LossdError {
  const error = new LossdError(status.message, codes[status.code]);
  for (const detail of status.details) {
    const delay = anyUnpack(detail, RetryInfoSchema)?.retryDelay;
    error.retryAfterMs ??= delay && durationMs(delay);
    error.reason ??= anyUnpack(detail, ErrorInfoSchema)?.reason;
    error.field ??= anyUnpack(detail, BadRequestSchema)?.fieldViolations[0]?.field;
    error.index = anyUnpack(detail, FaultSchema)?.index.map(Number) ?? error.index;
  }
  return error;
}

export function fromCall(failure: StatusObject): LossdError {
  const [details] = failure.metadata.get("grpc-status-details-bin");
  return details instanceof Uint8Array
    ? fromStatus(fromBinary(StatusSchema, details))
    : new LossdError(failure.details, codes[failure.code]);
}

/**
 * Names the element at fault by the caller's own index, after a request was split. `place` takes
 * the field, and the element's index along the first axis of the part.
 */
export function renumber(
  error: unknown,
  place: (field: string, index: number) => number[],
): unknown {
  if (
    error instanceof LossdError &&
    error.field &&
    error.index.length > 0 &&
    !error.field.startsWith("model")
  ) {
    const [[first, ...rest], [field]] = [error.index, error.field.split("[")];
    const own = place(field, first);
    const [local, whole] = [subscripts([first]), subscripts(own)];
    error.index = [...own, ...rest];
    error.field = error.field.replace(local, whole);
    error.message = error.message.replace(local, whole);
    error.stack = error.stack?.replace(local, whole);
  }
  return error;
}

function subscripts(index: number[]): string {
  return index.map((place) => `[${place}]`).join("");
}
