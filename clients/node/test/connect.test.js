// The server's plain HTTP, as the Connect project's own client sees it.

import assert from "node:assert/strict";
import test from "node:test";
import { Code, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { LossService } from "lossd";
import { FaultSchema } from "lossd/v1/error_pb";
import { serve } from "./server.js";

for (const httpVersion of ["1.1", "2"]) {
  test(`a Connect client gets replies, refusals and deadlines over HTTP/${httpVersion}`, async (t) => {
    const baseUrl = `http://${(await serve(t)).address}`;
    const client = createClient(
      LossService,
      createConnectTransport({ baseUrl, httpVersion, useBinaryFormat: false }),
    );
    const evaluate = (loss, prediction, target, options) =>
      client.evaluate({ loss: { kind: { case: loss, value: {} } }, prediction, target }, options);

    assert.equal((await evaluate("huber", { values: [0.5, 3] }, { values: [0, 0] })).loss, 1.3125);
    const error = await evaluate("hinge", { values: [0, 0] }, { values: [1, 2] }).catch(
      (error) => error,
    );
    assert.deepEqual(
      [error.code, error.findDetails(FaultSchema)[0].index],
      [Code.InvalidArgument, [1n]],
    );
    const long = { shape: [1, 60_000], values: Array(60_000).fill(0) };
    await assert.rejects(evaluate("softDtw", long, long, { timeoutMs: 300 }), {
      code: Code.DeadlineExceeded,
    });
  });
}
