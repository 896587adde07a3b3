import { isIPv4 } from "node:net";
import { Readable, type Writable } from "node:stream";
import {
  create,
  type DescMessage,
  type DescMethod,
  type DescMethodBiDiStreaming,
  type DescMethodUnary,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { fromCall, invalid, refuseOthers } from "./error.js";
import { type Bounds, type CallOptions, Retrier, UNREACHABLE_DELAY_MS } from "./retry.js";

const DEFAULT_ADDRESS = "127.0.0.1:50051";
/** The server's own default limit on one request's work. */
const DEFAULT_TIMEOUT_MS = 600_000;
/** A century stands for any longer timeout. gRPC cannot write one of over 10^8 hours, and throws. */
const LONGEST_TIMEOUT_MS = 100 * 365 * 86_400_000;
/** It caps gRPC's wait between connection attempts, which otherwise grows to two minutes. */
const RECONNECT_DELAY_MS = 2_000;

/** The contents of PEM files. With no `authority`, the usual ones are trusted. */
export interface Tls {
  authority?: Uint8Array | string;
  certificate?: Uint8Array | string;
  key?: Uint8Array | string;
}

export interface ClientOptions {
  /** `HOST:PORT` or `unix:PATH`. The default is `LOSSD_SERVER`, or else a server on this machine. */
  address?: string;
  /** The bearer token. The default is `LOSSD_TOKEN`. */
  token?: string;
  tls?: boolean | Tls;
  /** Allows a token to go to another machine without TLS, which is otherwise refused. */
  plaintext?: boolean;
  /** For each call, retries included. The default is ten minutes. */
  timeoutMs?: number;
  /** If false, a call fails at once when the server is overloaded or away. */
  retry?: boolean;
}

function timeout(milliseconds: unknown): number {
  if (typeof milliseconds !== "number" || Number.isNaN(milliseconds)) {
    throw invalid(
      "timeoutMs",
      `is ${milliseconds}, of type ${typeof milliseconds}; it must be a number of milliseconds`,
    );
  }
  return Math.max(0, Math.min(milliseconds, LONGEST_TIMEOUT_MS));
}

function isLocal(address: string): boolean {
  const host = address.replace(/^dns:\/{3}|:\d+$/g, "");
  return (
    address.startsWith("unix:") ||
    ["localhost", "[::1]"].includes(host) ||
    (isIPv4(host) && host.startsWith("127."))
  );
}

function credentials(tls: ClientOptions["tls"]): grpc.ChannelCredentials {
  if (!tls) return grpc.credentials.createInsecure();
  const { authority: trusted, key: secret, certificate: own, ...others } = tls === true ? {} : tls;
  refuseOthers(others, "tls", "tls.");
  const [authority, key, certificate] = [trusted, secret, own].map((pem) =>
    pem === undefined ? null : Buffer.from(pem),
  );
  return grpc.credentials.createSsl(authority, key, certificate);
}

/** A method as grpc-js takes one: its path, its serializer and its deserializer. */
function route<In extends DescMessage, Out extends DescMessage>(
  method: Pick<DescMethod, "parent" | "name"> & { input: In; output: Out },
) {
  const serialize = (request: MessageInitShape<In>) => {
    const bytes = toBinary(method.input, create(method.input, request));
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  };
  return [
    `/${method.parent.typeName}/${method.name}`,
    serialize,
    (bytes: Buffer) => fromBinary(method.output, bytes),
  ] as const;
}

/** A channel to a server's replicas, whose calls are tried again while they are overloaded or away. */
export class Connection {
  readonly #channel: grpc.Client;
  readonly #metadata = new grpc.Metadata();
  readonly #retrier: Retrier;
  readonly #timeoutMs: number;

  constructor({ address, token, tls, plaintext, timeoutMs, retry, ...others }: ClientOptions) {
    refuseOthers(others, "a client's options");
    address ||= process.env.LOSSD_SERVER || DEFAULT_ADDRESS;
    token = (token ?? process.env.LOSSD_TOKEN)?.trim();
    if (token && !tls && !plaintext && !isLocal(address)) {
      throw invalid(
        "token",
        "would cross the network unencrypted; set tls, or plaintext on a trusted network",
      );
    }
    // gRPC's own refusal would quote it.
    if (token && !/^[!-~]+$/.test(token))
      throw invalid("token", "has a space or a character that is not ASCII");
    if (token) this.#metadata.set("authorization", `Bearer ${token}`);
    this.#retrier = new Retrier(retry ?? true);
    this.#timeoutMs = timeout(timeoutMs ?? DEFAULT_TIMEOUT_MS);
    this.#channel = new grpc.Client(address, credentials(tls), {
      "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
      "grpc.max_receive_message_length": -1,
      "grpc.initial_reconnect_backoff_ms": UNREACHABLE_DELAY_MS,
      "grpc.max_reconnect_backoff_ms": RECONNECT_DELAY_MS,
      "grpc.enable_http_proxy": isLocal(address) ? 0 : 1,
      // Its retries would keep a copy of every message.
      "grpc.enable_retries": 0,
    });
  }

  bounds({ signal, timeoutMs, ...others }: CallOptions = {}): Bounds {
    refuseOthers(others, "a call's options");
    return { signal, deadline: Date.now() + timeout(timeoutMs ?? this.#timeoutMs) };
  }

  unary<In extends DescMessage, Out extends DescMessage>(
    method: DescMethodUnary<In, Out>,
    request: MessageInitShape<In>,
    bounds: Bounds,
  ): Promise<MessageShape<Out>> {
    return this.#retrying(bounds, (resolve, reject) =>
      this.#channel.makeUnaryRequest(
        ...route(method),
        request,
        this.#metadata,
        { deadline: bounds.deadline },
        (error, reply) => (error || !reply ? reject(error) : resolve(reply)),
      ),
    );
  }

  /** Streams what `requests` yields, afresh for each attempt. Gives the last reply. */
  upload<In extends DescMessage, Out extends DescMessage>(
    method: DescMethodBiDiStreaming<In, Out>,
    requests: () => Iterable<MessageInitShape<In>>,
    bounds: Bounds,
  ): Promise<MessageShape<Out>> {
    return this.#retrying(bounds, (resolve, reject) => {
      const call = this.#channel.makeBidiStreamRequest(...route(method), this.#metadata, {
        deadline: bounds.deadline,
      });
      let last = create(method.output);
      call.on("data", (reply) => {
        last = reply;
      });
      // A failure comes as an error before the stream ends.
      call.on("error", reject).on("end", () => resolve(last));
      Readable.from(requests()).on("error", reject).pipe<Writable>(call);
      return call;
    });
  }

  close(): void {
    this.#channel.close();
  }

  #retrying<T>(
    bounds: Bounds,
    start: (resolve: (reply: T) => void, reject: (error: unknown) => void) => { cancel(): void },
  ): Promise<T> {
    return this.#retrier.run(bounds, async () => {
      let cancel = () => {};
      try {
        return await new Promise<T>((resolve, reject) => {
          const call = start(resolve, reject);
          cancel = () => call.cancel();
          bounds.signal?.addEventListener("abort", cancel);
        });
      } catch (error) {
        cancel();
        throw error instanceof Error && "metadata" in error
          ? fromCall(error as grpc.ServiceError)
          : error;
      } finally {
        bounds.signal?.removeEventListener("abort", cancel);
      }
    });
  }
}
