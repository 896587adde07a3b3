import { create, isMessage, type Message, toJson } from "@bufbuild/protobuf";
import type {
  FitResponse,
  Interval as IntervalMessage,
  PredictResponse,
} from "../generated/lossd/v1/fit_service_pb.js";
import type { EvaluateResponse } from "../generated/lossd/v1/loss_service_pb.js";
import { type Model, ModelSchema } from "../generated/lossd/v1/model_pb.js";
import type { SmoothResponse, WatchResponse } from "../generated/lossd/v1/structure_service_pb.js";
import { type Tensor as TensorMessage, TensorSchema } from "../generated/lossd/v1/tensor_pb.js";
import { type WatchStateJson, WatchStateSchema } from "../generated/lossd/v1/watch_pb.js";
import { fromTensor, size, type Tensor } from "./arrays.js";

/** Callers save these and pass them on, so they stay messages whatever they hold. */
const OPAQUE = ["lossd.v1.Model", "lossd.v1.Loss"] as const;
/** The tensors that come as a `Float64Array`, without a shape. A new method needs no entry. */
const VECTORS = {
  "lossd.v1.FitResponse": ["fitted", "residuals", "robustWeights", "outlierScores"],
  "lossd.v1.PredictResponse": ["score", "response"],
  "lossd.v1.Interval": ["lower", "upper"],
  "lossd.v1.SmoothResponse": [
    "fitted",
    "trend",
    "seasonal",
    "transient",
    "outlierScores",
    "forecast",
  ],
  "lossd.v1.WatchResponse": ["expected"],
} as const;

type Native<Value> = Value extends TensorMessage
  ? Tensor
  : Value extends Message<(typeof OPAQUE)[number]>
    ? Value
    : Value extends Message
      ? Reply<Value>
      : Value extends Uint8Array
        ? Value
        : Value extends object
          ? { [Key in keyof Value]: Native<Value[Key]> }
          : Value;

type Plain<M> = { [Key in keyof M as Exclude<Key, `$${string}`>]: Native<M[Key]> };
type With<M, Own> = Omit<Plain<M>, keyof Own> & Own;
type Vectors<Name extends keyof typeof VECTORS> = Record<
  (typeof VECTORS)[Name][number],
  Float64Array
>;

/** Its tensors are float32 if the prediction was, and otherwise float64. */
export interface Evaluation
  extends With<EvaluateResponse, { skipped: number; groupIds?: Tensor<BigInt64Array> }> {}

/**
 * Its `warnings` say what to know before acting on it. Under `diagnostics` its arrays have an entry
 * for each row of the request, NaN where that was skipped.
 */
export interface Fit
  extends With<FitResponse, Partial<Vectors<"lossd.v1.FitResponse">> & { model: Model }>,
    Pick<Model, "intercept" | "coefficients" | "classes"> {}

/** Each array has an entry a row. For a model of k quantiles or classes, each row has k in turn. */
export interface Prediction extends With<PredictResponse, Vectors<"lossd.v1.PredictResponse">> {}

export interface Interval extends With<IntervalMessage, Vectors<"lossd.v1.Interval">> {}

/** A series split into its parts. `outliers` and `shifts` are places in it. */
export interface Smoothed
  extends With<SmoothResponse, Partial<Vectors<"lossd.v1.SmoothResponse">>> {
  fitted: Float64Array;
  outlierScores: Float64Array;
  /** The server's message. */
  reply: SmoothResponse;
}

/** The verdict on each point of one call. Pass its `state` to the next; `JSON.stringify` can store it. */
export interface Watched
  extends With<
    WatchResponse,
    Vectors<"lossd.v1.WatchResponse"> & { interval: Interval; state: WatchStateJson }
  > {}

interface Named {
  "lossd.v1.EvaluateResponse": Evaluation;
  "lossd.v1.FitResponse": Fit;
  "lossd.v1.PredictResponse": Prediction;
  "lossd.v1.Interval": Interval;
  "lossd.v1.SmoothResponse": Smoothed;
  "lossd.v1.WatchResponse": Watched;
}

/** A message's fields, with `{ shape, data }` in place of each tensor. */
export type Reply<M extends Message> = M["$typeName"] extends keyof Named
  ? Named[M["$typeName"]]
  : Plain<M>;

/** Puts rows of NaN at the skipped places, among the rows that were kept. */
function byRow({ shape, data: kept }: Tensor<Float64Array>, skipped: number[]): Float64Array {
  if (skipped.length === 0) return kept;
  const width = size(shape.slice(1));
  const all = new Float64Array(kept.length + skipped.length * width).fill(Number.NaN);
  for (let passed = 0, from = 0; passed <= skipped.length; passed++) {
    const to = passed < skipped.length ? (skipped[passed] - passed) * width : kept.length;
    all.set(kept.subarray(from, to), from + passed * width);
    from = to;
  }
  return all;
}

/** What the types above have that no descriptor gives. */
function extras(message: Message): object {
  switch (message.$typeName) {
    case "lossd.v1.EvaluateResponse":
      return { skipped: Number((message as EvaluateResponse).skipped) };
    case "lossd.v1.FitResponse": {
      const { model = create(ModelSchema) } = message as FitResponse;
      const { intercept, coefficients, classes } = model;
      return { model, intercept, coefficients: [...coefficients], classes };
    }
    case "lossd.v1.SmoothResponse":
      return { reply: message };
    default:
      return {};
  }
}

function native(value: unknown): unknown {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return value;
  if (Array.isArray(value)) return value.map(native);
  if (isMessage(value, TensorSchema)) return fromTensor(value);
  if (isMessage(value, WatchStateSchema)) return toJson(WatchStateSchema, value);
  if (isMessage(value))
    return OPAQUE.some((name) => name === value.$typeName) ? value : fromMessage(value);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, native(item)]));
}

export function fromMessage(message: Message): object {
  const { $typeName, $unknown: _, ...fields } = message;
  const own = native(fields) as Record<string, unknown>;
  for (const key of VECTORS[$typeName as keyof typeof VECTORS] ?? []) {
    if (own[key])
      own[key] = byRow(
        own[key] as Tensor<Float64Array>,
        (message as FitResponse).skippedRows ?? [],
      );
  }
  return Object.assign(own, extras(message));
}
