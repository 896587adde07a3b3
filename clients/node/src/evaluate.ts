import { toBinary } from "@bufbuild/protobuf";
import type { Loss } from "../generated/lossd/v1/loss_pb.js";
import { LossSchema } from "../generated/lossd/v1/loss_pb.js";
import {
  Argument,
  type EvaluateRequest,
  EvaluateRequestSchema,
  type EvaluateResponse,
  Hessian,
  type LossDescription,
  LossService,
} from "../generated/lossd/v1/loss_service_pb.js";
import { size } from "./arrays.js";
import type { Connection } from "./connection.js";
import { LossdError, renumber } from "./error.js";
import { inOrder } from "./parallel.js";
import { Reducer, withGroupTensors } from "./reduce.js";
import type { Bounds } from "./retry.js";
import { bytes, CHUNK_BYTES, separate } from "./rows.js";
import { refuseMixedLabels, Samples, type Traits } from "./samples.js";

function traitsOf(loss: Loss | undefined, catalogue: LossDescription[]): Traits {
  const terms =
    loss?.kind.case === "weightedSum" ? loss.kind.value.terms.map((term) => term.loss) : [loss];
  const descriptions = terms.map((term) =>
    catalogue.find(({ name }) => name === LossSchema.field[term?.kind.case ?? "weightedSum"].name),
  );
  const lists = terms.map((term) =>
    term?.kind.case === "binaryCrossEntropy" ? term.kind.value.classPositiveWeight.length : 0,
  );
  return {
    name: descriptions.map((own) => own?.name).join(" + "),
    isPointwise: terms.every((term, place) =>
      term?.kind.case === "expression"
        ? term.kind.value.predictions.length + term.kind.value.targets.length === 0
        : descriptions[place]?.argument && descriptions[place].argument !== Argument.ROWS,
    ),
    takesLabels: descriptions.some((own) => own?.binaryLabels),
    classWeights: Math.max(0, ...lists),
  };
}

/** Makes a call for each run of samples that fits a message, and gives what one call would. */
export async function evaluate(
  connection: Connection,
  request: EvaluateRequest,
  bounds: Bounds,
): Promise<EvaluateResponse> {
  const send = (own: EvaluateRequest, within = bounds) =>
    connection.unary(LossService.method.evaluate, own, within);
  const [{ prediction }, [settings, rows]] = [request, separate(request)];
  if (!prediction?.data.length) return send(request);
  const width = size(prediction.shape.slice(1));
  const blockBytes = request.hessian === Hessian.BLOCK ? prediction.data.length * width : 0;
  if (Math.max(bytes(rows), blockBytes) <= CHUNK_BYTES) return send(request);

  const { losses } = await connection.unary(LossService.method.listLosses, {}, bounds);
  const loss = traitsOf(request.loss, losses);
  const [whole, reducer] = [new Samples(request, loss), new Reducer(request)];
  // A loss's own lists go in every message. Where they fill one, the runs stay in proportion.
  const fixed = toBinary(EvaluateRequestSchema, settings).length;
  const share =
    Math.max(CHUNK_BYTES - fixed, fixed / 4) /
    Math.max(bytes(whole.run(0, whole.count)), loss.isPointwise ? 0 : blockBytes);
  const isIndivisible = loss.classWeights > width;
  const most = isIndivisible ? whole.count : Math.max(1, Math.floor(whole.count * share));

  const replies = await inOrder(Math.ceil(whole.count / most), bounds, async (part, within) => {
    const first = part * most;
    const length = Math.min(most, whole.count - first);
    const run = whole.run(first, length);
    try {
      return await send(
        { ...settings, ...run, reduction: reducer.ofParts, groupTensors: false },
        within,
      );
    } catch (error) {
      if (!(error instanceof LossdError)) throw error;
      if (error.reason === "LIMIT_EXCEEDED" && !error.field && (length === 1 || isIndivisible)) {
        const problem = `cannot be split into parts of less than ${bytes(run)} bytes, as ${loss.name} needs that much at once`;
        throw new LossdError(
          `prediction ${problem}. The server says: ${error.message}`,
          error.code,
          error.reason,
          "prediction",
        );
      }
      if (error.reason === "SHAPE_MISMATCH" && length < whole.count) {
        const note = `(the request was split, and this part has ${length} of its ${whole.count} rows)`;
        throw new LossdError(`${error.message} ${note}`, error.code, error.reason, error.field);
      }
      throw renumber(error, (field, index) => whole.place(field, first, index));
    }
  });
  if (loss.takesLabels && replies.length > 1) refuseMixedLabels(request, loss);
  const reply = whole.reshaped(reducer.combine(replies));
  return request.groupTensors && request.group ? withGroupTensors(reply) : reply;
}
