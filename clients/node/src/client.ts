import type {
  DescMessage,
  DescMethodUnary,
  MessageInitShape,
  MessageShape,
} from "@bufbuild/protobuf";
import { type ClientOptions, Connection } from "./connection.js";
import { invalid } from "./error.js";
import { implementations, type Methods } from "./methods.js";
import { checked } from "./requests.js";
import type { CallOptions } from "./retry.js";

/** It tells TypeScript of the methods that `Client` takes from the descriptors. */
const WithMethods = class {} as new () => Methods;

/**
 * Calls a lossd server with JavaScript's own arrays. It has a method for each of the service's unary
 * methods. Calls are tried again while the server is overloaded or away. Large evaluations, fits,
 * predictions and batches are cut to fit its limit on messages. A failure is a `LossdError`.
 *
 * In a batch, the fields and columns of `common` stand wherever an item lacks them, and an item
 * that is refused has its error for a result.
 */
export class Client extends WithMethods {
  readonly #connection: Connection;

  static {
    for (const [name, run] of implementations()) {
      function value(this: Client, ...parameters: unknown[]) {
        return run(this.#connection, parameters);
      }
      Object.defineProperty(Client.prototype, name, { value, writable: true, configurable: true });
    }
  }

  /** It connects at its first call. */
  constructor(options: ClientOptions = {}) {
    super();
    this.#connection = new Connection(options);
  }

  /** Sends one generated message and gives one back, as in `call(LossService.method.listLosses, {})`. */
  async call<In extends DescMessage, Out extends DescMessage>(
    method: DescMethodUnary<In, Out>,
    request: MessageInitShape<In>,
    options?: CallOptions,
  ): Promise<MessageShape<Out>> {
    if (method?.methodKind !== "unary")
      throw invalid("method", "must be a unary method, such as LossService.method.listLosses");
    const message = checked(method.input, request) as MessageInitShape<In>;
    return this.#connection.unary(method, message, this.#connection.bounds(options));
  }

  close(): void {
    this.#connection.close();
  }
}
