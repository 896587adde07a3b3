import {
  type EvaluateRequest,
  type EvaluateResponse,
  type GroupLoss,
  Reduction,
} from "../generated/lossd/v1/loss_service_pb.js";
import type { Tensor } from "../generated/lossd/v1/tensor_pb.js";
import { floats, toTensor } from "./arrays.js";
import { LossdError } from "./error.js";
import { joined, mapTensors } from "./rows.js";

function times(tensor: Tensor, factor: number): Tensor {
  const data = floats(tensor);
  for (let place = 0; place < data.length; place++) data[place] *= factor;
  return toTensor("reply", { shape: tensor.shape, data });
}

/**
 * Makes one evaluation from those of its parts.
 *
 * For a mean, each part's mean is weighed by its fraction of the total weight, since that cannot
 * overflow where the whole does not. Only under class weights can a part have a loss and no weight,
 * so then the parts are sums.
 */
export class Reducer {
  readonly ofParts: Reduction;
  readonly #isMean: boolean;

  constructor({ reduction, loss }: EvaluateRequest) {
    this.#isMean = reduction === Reduction.UNSPECIFIED || reduction === Reduction.MEAN;
    const hasClassWeights =
      loss?.kind.case === "crossEntropy" && loss.kind.value.classWeight.length > 0;
    this.ofParts = this.#isMean && hasClassWeights ? Reduction.SUM : reduction;
  }

  /** What the results of a part with this weight are multiplied by. */
  #factor(weight: number, total: number): number {
    if (!this.#isMean) return 1;
    return total === 0 ? 0 : (this.ofParts === Reduction.SUM ? 1 : weight) / total;
  }

  combine(parts: EvaluateResponse[]): EvaluateResponse {
    const totalWeight = parts.reduce((sum, part) => sum + part.totalWeight, 0);
    const factors = parts.map((part) => this.#factor(part.totalWeight, totalWeight));
    const loss = parts.reduce((sum, part, place) => sum + factors[place] * part.loss, 0);
    if (!Number.isFinite(loss) || !Number.isFinite(totalWeight)) {
      const message = "prediction gives losses or weights whose sum overflows float64";
      throw new LossdError(message, "OUT_OF_RANGE", "OVERFLOW", "prediction");
    }
    const scaled = parts.map((part, place) =>
      factors[place] === 1 ? part : mapTensors(part, (own) => times(own, factors[place])),
    );
    return {
      ...joined(scaled),
      loss,
      totalWeight,
      skipped: parts.reduce((sum, part) => sum + part.skipped, 0n),
      groups: this.#groups(parts.flatMap((part) => part.groups)),
    };
  }

  #groups(parts: GroupLoss[]): GroupLoss[] {
    const totals = new Map<bigint, number>();
    for (const { id, totalWeight } of parts) totals.set(id, (totals.get(id) ?? 0) + totalWeight);
    const byId = new Map<bigint, GroupLoss>();
    for (const part of parts) {
      const totalWeight = totals.get(part.id) ?? 0;
      const loss =
        (byId.get(part.id)?.loss ?? 0) + part.loss * this.#factor(part.totalWeight, totalWeight);
      byId.set(part.id, { ...part, loss, totalWeight });
    }
    return [...byId.values()].sort((one, other) => (one.id < other.id ? -1 : 1));
  }
}

/** Gives the groups the form that `groupTensors` asks for. */
export function withGroupTensors(reply: EvaluateResponse): EvaluateResponse {
  const column = (key: "id" | "loss" | "totalWeight") =>
    toTensor(
      key,
      reply.groups.map((group) => group[key]),
    );
  return {
    ...reply,
    groups: [],
    groupIds: column("id"),
    groupLosses: column("loss"),
    groupWeights: column("totalWeight"),
  };
}
