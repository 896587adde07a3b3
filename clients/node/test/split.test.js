import assert from "node:assert/strict";
import test from "node:test";
import { LossService } from "lossd";
import { fromMessage } from "../dist/src/replies.js";
import { range } from "./helpers.js";
import { serve } from "./server.js";

// A float64 array of this size is over a message, and its rows hold 12 elements.
const [SIZE, ROWS] = [144_000, 12_000];
const wave = (...shape) => ({
  shape,
  data: Float64Array.from(range(SIZE, (i) => 2 * Math.sin(i))),
});
const labels = (...shape) => ({ shape, data: range(SIZE, (i) => (i % 5) % 2) });

test("a split evaluation gives what one call does", async (t) => {
  const [{ client }, { client: roomy }] = [
    await serve(t),
    await serve(t, ["--max-message-mib=64"]),
  ];
  const gaps = wave(ROWS, 12);
  gaps.data[5] = gaps.data[SIZE - 1] = Number.NaN;
  const ids = (length) => range(length, (i) => 2n ** 60n + BigInt(length - i) / 9000n);
  // The first parts have no weight.
  const late = (length) => range(length, (i) => Math.floor((2 * i) / length) * (i % 3));
  const rows = { prediction: wave(ROWS, 12), target: labels(ROWS, 12) };
  const cases = {
    "one float32 row": {
      loss: { huber: {} },
      prediction: [Float32Array.from(wave().data)],
      target: labels(1, SIZE),
      hessian: "HESSIAN_DIAGONAL",
    },
    "weights by row, groups and gaps": {
      ...rows,
      loss: { huber: {} },
      prediction: gaps,
      weight: late(ROWS),
      group: ids(SIZE),
      skipMissing: true,
    },
    "a scaled gradient, and groups as tensors": {
      ...rows,
      loss: { huber: {} },
      group: ids(SIZE),
      groupTensors: true,
      gradientScale: 1e3,
    },
    "a written loss": {
      loss: { expression: { text: "softplus(k_1 * r)", parameters: { k_1: 2 } } },
      prediction: wave(1, SIZE),
      target: labels(1, SIZE),
      hessian: "HESSIAN_DIAGONAL",
    },
    "each loss and block": {
      ...rows,
      loss: { squaredHinge: {} },
      reduction: "REDUCTION_NONE",
      hessian: "HESSIAN_BLOCK",
    },
    "pixels with a loss and no class weight": {
      loss: { crossEntropy: { classWeight: [0, 1, 2], labelSmoothing: 0.1 } },
      prediction: wave(ROWS, 3, 4),
      target: { shape: [ROWS, 4], data: late(4 * ROWS) },
      group: ids(4 * ROWS),
      hessian: "HESSIAN_BLOCK",
    },
    "a weight for each column": {
      ...rows,
      loss: { binaryCrossEntropy: { classPositiveWeight: late(12) } },
      vector: wave(ROWS, 12),
      reduction: "REDUCTION_SUM",
      hessian: "HESSIAN_VECTOR_PRODUCT",
    },
  };
  for (const [name, fields] of Object.entries(cases)) {
    const request = { ...fields, gradient: true };
    const got = await client.evaluate(request);
    const want = fromMessage(await roomy.call(LossService.method.evaluate, request));
    // A sum of n terms can be off by n roundings, and float32 results by a few of their own.
    const tolerance = want.gradient.data instanceof Float32Array ? 4 * 2 ** -24 : SIZE * 2 ** -53;
    const same = (one, other) =>
      typeof other === "number"
        ? Math.abs(one - other) <= tolerance * Math.abs(other)
        : typeof other !== "object"
          ? one === other
          : one.constructor === other.constructor &&
            one.length === other.length &&
            (other.every?.((item, place) => same(one[place], item)) ??
              Object.keys(other).every((key) => same(one[key], other[key])));
    for (const key of Object.keys({ ...got, ...want }))
      assert(same(got[key], want[key]), `${name}: ${key}`);
  }
});

test("a split evaluation is refused in the caller's terms", async (t) => {
  const { client } = await serve(t);
  const [target, weight] = [labels(ROWS, 12), Array(ROWS).fill(1)];
  const evaluate = (fields) =>
    client.evaluate({ loss: { hinge: {} }, prediction: wave(ROWS, 12), target, weight, ...fields });
  const last = { reason: "INVALID_VALUE", field: "target[11999][10]", index: [11_999, 10] };
  await assert.rejects(evaluate({ weight: weight.with(11_000, -1) }), { field: "weight[11000]" });
  target.data[SIZE - 2] = 7;
  await assert.rejects(evaluate(), last);
  await assert.rejects(evaluate({ loss: { lovaszHinge: {} } }), last);

  // No part has both 0 and -1.
  target.data.fill(1).fill(0, 0, 12)[SIZE - 2] = -1;
  await assert.rejects(evaluate(), last);
  assert.equal((await evaluate({ weight: weight.with(0, 0) })).totalWeight, SIZE - 12);
  await assert.rejects(evaluate({ target: labels(12, ROWS) }), {
    reason: "SHAPE_MISMATCH",
    field: "target",
  });

  const list = {
    loss: { listwiseSoftmax: {} },
    prediction: wave(1, SIZE),
    target: labels(1, SIZE),
  };
  await assert.rejects(client.evaluate(list), {
    reason: "LIMIT_EXCEEDED",
    message: /cannot be split.*listwise_softmax needs/,
  });
});
