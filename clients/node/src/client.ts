import type {
  DescMessage,
  DescMethodUnary,
  Message,
  MessageInitShape,
  MessageShape,
} from "@bufbuild/protobuf";
import { type Batchable, batch } from "./batch.js";
import { type ClientOptions, Connection } from "./connection.js";
import type { LossdError } from "./error.js";
import { type EvaluateRequest, type Evaluation, evaluating } from "./evaluate.js";
import { type Fit, type FitRequest, fitting } from "./fit.js";
import { toMessage } from "./messages.js";
import { type Prediction, type PredictRequest, predicting } from "./predict.js";
import type { Bounds, CallOptions } from "./retry.js";
import { type Smoothed, type SmoothRequest, smoothing } from "./smooth.js";

type Kind<Request extends Message, Reply, Result> = (
  connection: Connection,
  bounds: Bounds,
) => Batchable<Request, Reply, Result>;

/**
 * Calls a lossd server with JavaScript's own arrays. Calls are tried again while the server is
 * overloaded or away, and large ones are cut to fit its limit on messages. A failure is a `LossdError`.
 *
 * In a batch, the fields and columns of `common` stand wherever an item lacks them, and an item
 * that is refused has its error for a result.
 */
export class Client {
  readonly #connection: Connection;

  /** It connects at its first call. */
  constructor(options: ClientOptions = {}) {
    this.#connection = new Connection(options);
  }

  evaluate(request: EvaluateRequest, options?: CallOptions): Promise<Evaluation> {
    return this.#one(evaluating, request, options);
  }

  evaluateBatch(
    items: Iterable<EvaluateRequest>,
    options?: CallOptions,
  ): Promise<(Evaluation | LossdError)[]> {
    return this.#many(evaluating, {}, items, options);
  }

  /** Fits one model, to any number of rows that the server's memory holds. */
  fit(request: FitRequest, options?: CallOptions): Promise<Fit> {
    return this.#one(fitting, request, options);
  }

  fitBatch(
    common: FitRequest,
    items: Iterable<FitRequest>,
    options?: CallOptions,
  ): Promise<(Fit | LossdError)[]> {
    return this.#many(fitting, common, items, options);
  }

  predict(request: PredictRequest, options?: CallOptions): Promise<Prediction> {
    return this.#one(predicting, request, options);
  }

  predictBatch(
    common: PredictRequest,
    items: Iterable<PredictRequest>,
    options?: CallOptions,
  ): Promise<(Prediction | LossdError)[]> {
    return this.#many(predicting, common, items, options);
  }

  /** Finds the trend, the seasons, the outliers and the level shifts of a series, and forecasts it. */
  smooth(request: SmoothRequest, options?: CallOptions): Promise<Smoothed> {
    return this.#one(smoothing, request, options);
  }

  smoothBatch(
    common: SmoothRequest,
    items: Iterable<SmoothRequest>,
    options?: CallOptions,
  ): Promise<(Smoothed | LossdError)[]> {
    return this.#many(smoothing, common, items, options);
  }

  /** Calls any unary method with its generated messages, as in `call(LossService.method.listLosses, {})`. */
  call<In extends DescMessage, Out extends DescMessage>(
    method: DescMethodUnary<In, Out>,
    request: MessageInitShape<In>,
    options?: CallOptions,
  ): Promise<MessageShape<Out>> {
    return this.#connection.unary(method, request, this.#connection.bounds(options));
  }

  close(): void {
    this.#connection.close();
  }

  async #one<Request extends Message, Reply, Result>(
    kind: Kind<Request, Reply, Result>,
    request: object,
    options?: CallOptions,
  ) {
    const own = kind(this.#connection, this.#connection.bounds(options));
    return own.alone(toMessage(own.schema, request));
  }

  #many<Request extends Message, Reply, Result>(
    kind: Kind<Request, Reply, Result>,
    common: object,
    items: Iterable<object>,
    options?: CallOptions,
  ) {
    return batch(kind(this.#connection, this.#connection.bounds(options)), common, items);
  }
}
