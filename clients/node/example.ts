// Evaluates a loss, fits a line and shows a refusal. The argument is the server's address.

import { fileURLToPath } from "node:url";
import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import type { ProtoGrpcType as Details } from "./generated/error_details.js";
import type { ProtoGrpcType as Fits } from "./generated/fit_service.js";
import type { ProtoGrpcType as Losses } from "./generated/loss_service.js";
import type { EvaluateResponse__Output as Evaluation } from "./generated/lossd/v1/EvaluateResponse.js";
import type { FitResponse__Output as Fit } from "./generated/lossd/v1/FitResponse.js";
import type { Tensor, Tensor__Output } from "./generated/lossd/v1/Tensor.js";

const definition = loadSync(
  ["lossd/v1/loss_service.proto", "lossd/v1/fit_service.proto", "google/rpc/error_details.proto"],
  {
    includeDirs: [fileURLToPath(new URL("../../../proto", import.meta.url))],
    longs: Number,
    enums: String,
    defaults: true,
  },
);
const { lossd, google } = grpc.loadPackageDefinition(definition) as unknown as Losses &
  Fits &
  Details;

/** Typed arrays have the machine's byte order, which is little-endian on x86 and ARM. */
function tensor(values: Float32Array): Tensor {
  return {
    dtype: "DTYPE_FLOAT32",
    data: Buffer.from(values.buffer, values.byteOffset, values.byteLength),
  };
}

/** Copies, as a reply's bytes need not start at a multiple of four. */
function floats(tensor: Tensor__Output | null): Float32Array {
  return new Float32Array(new Uint8Array(tensor?.data ?? []).buffer);
}

function call<Reply>(
  start: (options: grpc.CallOptions, done: grpc.requestCallback<Reply>) => void,
): Promise<Reply> {
  return new Promise((resolve, reject) =>
    start({ deadline: Date.now() + 60_000 }, (error, reply) =>
      reply ? resolve(reply) : reject(error),
    ),
  );
}

function printFieldError(error: grpc.ServiceError): void {
  const [trailer] = error.metadata.get("grpc-status-details-bin");
  const details = trailer ? google.rpc.Status.deserialize(trailer as Buffer).details : [];
  const detail = details.find((any) => any.type_url.endsWith("/google.rpc.BadRequest"));
  if (!detail) throw error;
  const [violation] = google.rpc.BadRequest.deserialize(detail.value).fieldViolations;
  console.log(`refused ${violation.field}: ${violation.description}`);
}

const address = process.argv[2] ?? "127.0.0.1:50051";
const credentials = grpc.credentials.createInsecure();
// Replies are limited to 4 MiB by default, and the gradient below is 8 MB.
const limits = { "grpc.max_receive_message_length": -1 };
const losses = new lossd.v1.LossService(address, credentials, limits);
const fits = new lossd.v1.FitService(address, credentials, limits);

const loss = { huber: { delta: 1 } };
const large = {
  loss,
  prediction: tensor(Float32Array.from({ length: 2_000_000 }, (_, i) => (i % 2 ? 3 : 0.5))),
  target: tensor(new Float32Array(2_000_000)),
  reduction: "REDUCTION_SUM",
  gradient: true,
} as const;
const reply = await call<Evaluation>((...rest) => losses.evaluate(large, ...rest));
const gradient = floats(reply.gradient);
const [sum, first, second] = [reply.loss, gradient[0], gradient[1]].map((x) => x.toFixed(1));
console.log(`loss ${sum}, gradient ${first} ${second} ... (${gradient.length})`);

const rows = {
  features: tensor(Float32Array.of(0, 1, 2, 3, 4, 5, 6)),
  target: tensor(Float32Array.of(1, 3, 5, 70, 9, 11, 13)),
};
const { model, outliers } = await call<Fit>((...rest) => fits.fit(rows, ...rest));
const [intercept, slope] = [model?.intercept, model?.coefficients[0]].map((x) => x?.toFixed(3));
console.log(`intercept ${intercept}, slope ${slope}, outliers [${outliers}]`);

const bad = {
  loss,
  prediction: tensor(Float32Array.of(1, 2)),
  target: tensor(Float32Array.of(1, NaN)),
};
await call<Evaluation>((...rest) => losses.evaluate(bad, ...rest)).catch(printFieldError);

losses.close();
fits.close();
