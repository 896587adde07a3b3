import assert from "node:assert/strict";
import test from "node:test";
import { near, range } from "./helpers.js";
import { serve } from "./server.js";

const SIZE = 144_000;

test("a grouped fit gives differences over many rows", async (t) => {
  const { client } = await serve(t);
  const { model, coefficients, components } = await client.fit({
    formula: "y ~ x * arm + (1 | site)",
    table: {
      y: range(60, (i) => 2 * (i % 10) + 3 * Math.floor(i / 10) + Math.sin(i)),
      x: range(60, (i) => i % 10),
      arm: range(60, (i) => "ab"[i % 2]),
      site: range(60, (i) => "pqrstu"[Math.floor(i / 10)]),
    },
  });
  assert.deepEqual([components[0].term, components[0].levels], ["(1 | site)", 6]);

  const [x, unseen] = [range(SIZE, (i) => i / SIZE), [5, 6, SIZE - 1]];
  const site = range(SIZE, (i) => (unseen.includes(i) ? "new" : "p"));
  const table = { x, arm: range(SIZE, () => "a"), site };
  const got = await client.predict({ model, table, baseline: { x: [0], arm: ["a"], site: ["p"] } });
  const [effect] = model.groups[0].effects;
  near(
    got.score,
    range(SIZE, (i) => coefficients[0] * x[i] - (site[i] === "new" ? effect : 0)),
    1e-12,
  );
  assert.equal(got.scoreConfidence.lower.length, SIZE);
  assert.deepEqual(
    got.warnings.map(({ reason, rows }) => [reason, rows]),
    [["UNSEEN_LEVELS", unseen]],
  );
  near((await client.predict({ model, table, baseline: table })).score, new Float64Array(SIZE), 0);

  // These are more than a run of rows, and less than a message.
  const some = x.slice(0, 110_000);
  const { comparisons } = await client.predict({ model, compare: "arm", table: { x: some } });
  near([comparisons[0].estimate], [coefficients[1] + (coefficients[2] * some.at(-1)) / 2], 1e-9);
});
