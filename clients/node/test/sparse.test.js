import assert from "node:assert/strict";
import test from "node:test";
import { predictedClasses } from "lossd";
import { near, range } from "./helpers.js";
import { serve } from "./server.js";

const [ROWS, FILLED, WIDTH] = [200_000, 100_000, 10_000];

/**
 * It is several messages long. Row i has a 1 in column i % WIDTH, as two halves, and the rows after
 * FILLED are empty.
 */
const indicators = () => ({
  shape: [ROWS, WIDTH],
  rowStarts: Uint32Array.from(range(ROWS + 1, (row) => 2 * Math.min(row, FILLED))),
  columns: Int32Array.from(range(2 * FILLED, (entry) => (entry >> 1) % WIDTH)),
  values: new Float32Array(2 * FILLED).fill(0.5),
});

test("a sparse ridge larger than a message halves its targets", async (t) => {
  const { client } = await serve(t);
  const sparseFeatures = indicators();
  const target = range(ROWS, (row) => (row < FILLED ? (row % WIDTH) % 7 : 0));
  // The penalty equals each column's curvature, 2 * 10 / ROWS.
  const penalized = { loss: { squaredError: {} }, l2: 1e-4, tolerance: 1e-12 };
  const fit = await client.fit({ sparseFeatures, target, noIntercept: true, penalized });
  const { score } = await client.predict({ model: fit.model, sparseFeatures });
  // The objective is 3.25, so the gap leaves an error of sqrt(3.25e-12 / 1e-4).
  near(
    score,
    range(ROWS, (row) => target[row] / 2),
    2e-4,
  );
  assert(fit.dualityGap <= 1e-12);
});

test("a split sparse matrix is refused in the caller's terms", async (t) => {
  const { client } = await serve(t);
  const sparseFeatures = indicators();
  const predict = () =>
    client.predict({ model: { coefficients: new Float64Array(WIDTH) }, sparseFeatures });
  sparseFeatures.columns[190_000] = WIDTH;
  await assert.rejects(predict(), { field: "sparse_features.columns[190000]", index: [190_000] });
  sparseFeatures.rowStarts[90_000] = 5;
  await assert.rejects(predict(), { field: "sparse_features.row_starts[90000]" });
  sparseFeatures.values = undefined;
  await assert.rejects(predict(), { reason: "SHAPE_MISMATCH", field: "sparse_features.values" });
});

test("each row's own feature gives its class", async (t) => {
  const { client } = await serve(t);
  const sparseFeatures = {
    shape: [4, 3],
    rowStarts: [0, 1, 2, 3, 4],
    columns: [0, 0, 1, 2],
    values: [1, 1, 1, 1],
  };
  const fit = await client.fit({
    sparseFeatures,
    target: [2, null, 0, 1],
    skipMissing: true,
    diagnostics: true,
    penalized: { loss: { crossEntropy: {} }, l2: 0.1 },
  });
  const prediction = await client.predict({ model: fit.model, sparseFeatures });
  assert.equal(fit.classes.length, 3);
  assert.deepEqual(predictedClasses(prediction, fit.model), [2, 2, 0, 1]);
  near(fit.fitted, prediction.response.slice().fill(Number.NaN, 3, 6), 1e-12);
  assert.throws(() => predictedClasses(prediction, { ...fit.model, classes: [] }), {
    field: "model",
  });
});
