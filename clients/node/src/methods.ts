import type {
  DescMessage,
  DescMethod,
  DescMethodUnary,
  Message,
  MessageJsonType,
  MessageShape,
} from "@bufbuild/protobuf";
import {
  type FitRequest,
  FitService,
  type PredictRequest,
} from "../generated/lossd/v1/fit_service_pb.js";
import { type EvaluateRequest, LossService } from "../generated/lossd/v1/loss_service_pb.js";
import { StructureService } from "../generated/lossd/v1/structure_service_pb.js";
import { batch } from "./batch.js";
import type { Connection } from "./connection.js";
import type { LossdError } from "./error.js";
import { evaluate } from "./evaluate.js";
import { fit } from "./fit.js";
import { predict } from "./predict.js";
import { fromMessage, type Reply } from "./replies.js";
import { type Fields, toMessage } from "./requests.js";
import type { Bounds, CallOptions } from "./retry.js";

const ALL = { ...LossService.method, ...FitService.method, ...StructureService.method };
type All = typeof ALL;
type Name = { [Key in keyof All]: All[Key]["methodKind"] extends "unary" ? Key : never }[keyof All];
type Input<N extends Name> = MessageShape<All[N]["input"]>;

/** What a method takes, as in `RequestOf<"center">`. */
export type RequestOf<N extends Name> = Fields<Input<N>, MessageJsonType<All[N]["input"]>>;
/** What a method gives. */
export type ReplyOf<N extends Name> = Reply<MessageShape<All[N]["output"]>>;

type One<N extends Name> = (request?: RequestOf<N>, options?: CallOptions) => Promise<ReplyOf<N>>;
type Many<Item extends Name, Common extends unknown[]> = (
  ...parameters: [...Common, items: Iterable<RequestOf<Item>>, options?: CallOptions]
) => Promise<(ReplyOf<Item> | LossdError)[]>;

/** A method for each unary method of the service. */
export type Methods = {
  [N in Name]: N extends `${infer Item extends Name}Batch`
    ? Exclude<keyof Input<N>, keyof Message | "common"> extends "requests"
      ? Many<Item, "common" extends keyof Input<N> ? [common: RequestOf<Item>] : []>
      : One<N>
    : One<N>;
};

/** Answers one request, in several messages if it is large and its method allows that. */
function send(
  connection: Connection,
  method: DescMethod,
  request: Message,
  bounds: Bounds,
): Promise<Message> {
  if (method === ALL.evaluate) return evaluate(connection, request as EvaluateRequest, bounds);
  if (method === ALL.fit) return fit(connection, request as FitRequest, bounds);
  if (method === ALL.predict) return predict(connection, request as PredictRequest, bounds);
  return connection.unary(method as DescMethodUnary<DescMessage, DescMessage>, request, bounds);
}

/** The method X, if this is XBatch and takes only `requests` and perhaps `common`. */
function batched({ name, input, parent }: DescMethod): DescMethod | undefined {
  const isPlain = input.fields.every((field) => ["requests", "common"].includes(field.name));
  return parent.methods.find((item) => isPlain && `${item.name}Batch` === name);
}

/** What each of `Methods` does, by its name. */
export function* implementations(): Generator<
  [string, (connection: Connection, parameters: unknown[]) => Promise<unknown>]
> {
  for (const method of Object.values<DescMethod>(ALL)) {
    const item = batched(method);
    if (method.methodKind !== "unary") continue;
    yield [
      method.localName,
      async (connection, parameters) => {
        if (!item) {
          const [request = {}, options] = parameters;
          const bounds = connection.bounds(options as CallOptions);
          return fromMessage(
            await send(connection, method, toMessage(method.input, request), bounds),
          );
        }
        const [common, items, options] = method.input.field.common
          ? parameters
          : [{}, ...parameters];
        const bounds = connection.bounds(options as CallOptions);
        return batch(
          method,
          item,
          (own, request) => send(connection, own, request, bounds),
          common,
          items as Iterable<unknown>,
        );
      },
    ];
  }
}
