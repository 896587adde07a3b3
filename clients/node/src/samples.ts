import {
  type EvaluateRequest,
  EvaluateRequestSchema,
  type EvaluateResponse,
} from "../generated/lossd/v1/loss_service_pb.js";
import type { Tensor } from "../generated/lossd/v1/tensor_pb.js";
import { floats, size, slice, unravel } from "./arrays.js";
import { invalid, invalidAt } from "./error.js";
import { mapTensors, separate } from "./rows.js";

/** What splitting needs to know of a loss, or of all the terms of a sum. */
export interface Traits {
  name: string;
  isPointwise: boolean;
  takesLabels: boolean;
  /** The length of any `classPositiveWeight`, which follows the prediction's last axes. */
  classWeights: number;
}

/** It lets [n] match [n, 1], as the server does. */
function sameShape(one: number[], other: number[]): boolean {
  return (
    `${one}` === `${other}` ||
    (one.length + other.length === 3 && one[0] === other[0] && size(one) === size(other))
  );
}

function repeated(data: Uint8Array, length: number, times: number): Uint8Array {
  const [each, copies] = [data.length / length, Buffer.alloc(data.length * times)];
  for (let start = 0; start < data.length; start += each) {
    copies.fill(data.subarray(start, start + each), start * times, (start + each) * times);
  }
  return copies;
}

/**
 * An evaluation's tensors, to be cut along their first axes: between the prediction's rows or, if
 * they are flat, between any two of its elements.
 */
export class Samples {
  readonly count: number;
  readonly #isFlat: boolean;
  readonly #shape: number[];
  readonly #given: Record<string, Tensor>;
  readonly #arranged: Record<string, Tensor>;

  /** It checks the shapes of the wholes, which the server will not see. */
  constructor(request: EvaluateRequest, loss: Traits) {
    this.#isFlat = loss.isPointwise && loss.classWeights === 0;
    this.#given = separate(request)[1] as Record<string, Tensor>;
    this.#shape = this.#given.prediction.shape;
    this.count = this.#isFlat ? size(this.#shape) : this.#shape[0];
    this.#arranged = mapTensors(this.#given, (tensor, name) => this.#arrange(tensor, name));
  }

  #arrange(tensor: Tensor, name: string): Tensor {
    const [{ count }, [length], shape] = [this, tensor.shape, this.#shape];
    // These two may list the samples along one axis, even where a row holds several.
    const isList = name === "weight" || name === "group";
    if (!this.#isFlat) {
      if (length === count || (isList && length > 0 && length % count === 0)) return tensor;
      throw invalid(name, `has ${length} rows, but prediction has ${count}`, "SHAPE_MISMATCH");
    }
    if (sameShape(tensor.shape, shape) || (isList && sameShape(tensor.shape, [count])))
      return { ...tensor, shape: [count] };
    if (name === "weight" && sameShape(tensor.shape, [shape[0]])) {
      return { ...tensor, shape: [count], data: repeated(tensor.data, length, count / length) };
    }
    throw invalid(
      name,
      `has shape [${tensor.shape}], but prediction has [${shape}]`,
      "SHAPE_MISMATCH",
    );
  }

  run(first: number, length: number): Record<string, Tensor> {
    return mapTensors(this.#arranged, (tensor) => {
      const each = tensor.shape[0] / this.count;
      return slice(tensor, first * each, length * each);
    });
  }

  /** Where the caller has the entry at `index` of the run that began at `first`. */
  place(field: string, first: number, index: number): number[] {
    const key = EvaluateRequestSchema.fields.find(({ name }) => name === field)?.localName;
    const shape = this.#given[key ?? field]?.shape;
    if (!shape) return [index];
    return this.#isFlat
      ? unravel(Math.floor((first + index) / (this.count / size(shape))), shape)
      : [first * (shape[0] / this.count) + index];
  }

  /** Gives the prediction's shape to the results that came back flat. */
  reshaped(reply: EvaluateResponse): EvaluateResponse {
    return mapTensors(reply, (own) =>
      this.#isFlat && own.shape.length === 1 ? { ...own, shape: [...this.#shape] } : own,
    );
  }
}

/** Refuses -1 beside 0 among the kept samples. The server cannot see that across runs. */
export function refuseMixedLabels(request: EvaluateRequest, loss: Traits): void {
  const target = request.target && floats(request.target);
  if (!request.prediction || !request.target || !target?.includes(-1)) return;
  const [prediction, weight] = [
    floats(request.prediction),
    request.weight && floats(request.weight),
  ];
  const count = loss.isPointwise ? prediction.length : request.prediction.shape[0];
  const hasNaN = (values: typeof target, sample: number) => {
    const each = values.length / count;
    return values.subarray(sample * each, (sample + 1) * each).includes(Number.NaN);
  };
  const width = target.length / count;
  for (let sample = 0, earlier = 1; sample < count; sample++) {
    if (weight?.[Math.floor(sample / (count / weight.length))] === 0) continue;
    if (request.skipMissing && (hasNaN(prediction, sample) || hasNaN(target, sample))) continue;
    for (let place = sample * width; place < (sample + 1) * width; place++) {
      const label = target[place];
      if (label < 1 && earlier < 1 && (label === -1) !== (earlier === -1)) {
        const problem = `an earlier one is ${earlier}, and ${loss.name} takes labels 0/1 or -1/+1, not a mix`;
        throw invalidAt("target", unravel(place, request.target.shape), `is ${label}; ${problem}`);
      }
      if (label < 1) earlier = label;
    }
  }
}
