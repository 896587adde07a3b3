import assert from "node:assert/strict";
import test from "node:test";
import { Family } from "lossd";
import { near } from "./helpers.js";
import { serve } from "./server.js";

test("a posterior has its draws, and its model gives credible intervals", async (t) => {
  const { client } = await serve(t);
  const { model, intercept, summary, draws } = await client.fit({
    target: [1, 0, 0, 1, 0, 0, 0, 0],
    bayes: { family: Family.PROBIT, draws: 250 },
    diagnostics: true,
  });
  assert.deepEqual(draws.shape, [4, 250, 1]);
  near([draws.data.reduce((sum, draw) => sum + draw) / 1000], [intercept], 1e-12);
  assert.ok(summary[0].rHat < 1.1);
  const { confidence } = await client.predict({ model });
  assert.ok(confidence.lower[0] < 0.25 && 0.25 < confidence.upper[0]);
});
