import {
  type EvaluateRequestJson,
  EvaluateRequestSchema,
  type EvaluateResponse,
  LossService,
  type EvaluateRequest as Request,
} from "../generated/lossd/v1/loss_service_pb.js";
import { fromTensor, type Tensor } from "./arrays.js";
import type { Batchable } from "./batch.js";
import type { Connection } from "./connection.js";
import type { WithArrays } from "./messages.js";
import type { Bounds } from "./retry.js";

/** A loss, as in `loss: { huber: { delta: 1 } }`, and samples. It must fit the server's limit on messages. */
export type EvaluateRequest = WithArrays<
  EvaluateRequestJson,
  "prediction" | "target" | "weight" | "vector" | "group"
>;

/** Its tensors are float32 if the prediction was, and otherwise float64. */
export interface Evaluation extends Pick<EvaluateResponse, "loss" | "totalWeight" | "groups"> {
  skipped: number;
  losses?: Tensor;
  gradient?: Tensor;
  hessian?: Tensor;
}

function convert({ loss, totalWeight, groups, skipped, ...reply }: EvaluateResponse): Evaluation {
  const [losses, gradient, hessian] = [reply.losses, reply.gradient, reply.hessian].map(
    (own) => own && fromTensor(own),
  );
  return { loss, totalWeight, groups, skipped: Number(skipped), losses, gradient, hessian };
}

export function evaluating(
  connection: Connection,
  bounds: Bounds,
): Batchable<Request, EvaluateResponse, Evaluation> {
  return {
    schema: EvaluateRequestSchema,
    convert,
    together: (requests) =>
      connection.unary(LossService.method.evaluateBatch, { requests }, bounds),
    alone: async (request) =>
      convert(await connection.unary(LossService.method.evaluate, request, bounds)),
  };
}
