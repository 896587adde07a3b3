import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  Client,
  Direction,
  inDays,
  LossService,
  loadModel,
  saveModel,
  stateFromBytes,
  stateToBytes,
  toDate,
} from "lossd";
import { near, range, scratch } from "./helpers.js";
import { connect, serve } from "./server.js";

/** Several messages long, around 1 + 2x and 10 more at the site "a", which comes late. */
function large() {
  const site = range(200_000, (row) => (row < 150_000 ? "b" : "a"));
  const x = site.map((_, row) => row % 100);
  const y = Float64Array.from(x, (x, row) => 1 + 2 * x + Math.sin(row) + 10 * (site[row] === "a"));
  y[123_456] = 1e6;
  return { formula: "y ~ x + site", table: { x, y, site } };
}

test("spikes are found in five thousand series", async (t) => {
  const { client } = await serve(t);
  const second = (row) => new Date(1.7e12 + 1000 * row);
  const series = range(5000, (id) => ({
    table: { y: range(60, (row) => row + Math.sin(id + row) + 30 * (row === id % 60)) },
  }));
  const fits = await client.fitBatch({ formula: "y ~ t", table: { t: range(60, second) } }, series);
  assert.deepEqual(
    fits.map((fit) => fit.outliers),
    range(5000, (id) => [id % 60]),
  );
  const next = await client.predictBatch(
    { table: { t: [second(60)] } },
    fits.map(({ model }) => ({ model })),
  );
  near(
    next.map(({ response }) => response[0]),
    range(5000, () => 60),
    0.5,
  );
});

test("a fit larger than a message is saved, and predicts its own rows", async (t) => {
  const [{ client }, request, path] = [await serve(t), large(), `${scratch(t)}/model.json`];
  const fit = await client.fit({ ...request, diagnostics: true });
  near([fit.intercept, ...fit.coefficients, ...fit.outliers], [11, 2, -10, 123_456], 0.01);
  await saveModel(path, fit.model);
  const query = { model: await loadModel(path), table: request.table };
  near((await client.predict(query)).response, fit.fitted, 1e-9);

  request.table.x[190_000] = null;
  await assert.rejects(client.predict(query), {
    reason: "INVALID_VALUE",
    field: "table[190000].x",
  });
  await assert.rejects(client.fit({ ...request, weight: [1] }), {
    reason: "SHAPE_MISMATCH",
    field: "weight",
  });
});

test("an item of a batch fails or is streamed alone", async (t) => {
  const { client } = await serve(t);
  const common = { quantile: { tau: 0.3 }, skipMissing: true, diagnostics: true };
  const items = [
    { target: [5, null, 1, 2, 3, 4] },
    {},
    large(),
    { target: ["1"] },
    { weights: [1] },
  ];
  const fits = await client.fitBatch(common, items);
  near(fits[0].residuals, [3, Number.NaN, -1, 0, 1, 2], 1e-9);
  near([fits[2].intercept], [11 + Math.sin(-0.2 * Math.PI)], 0.01);
  assert.deepEqual(
    [1, 3, 4].map((place) => fits[place].reason),
    ["MISSING_FIELD", "INVALID_VALUE", "UNKNOWN_FIELD"],
  );
});

test("a loss keeps the caller's precision", async (t) => {
  const { client } = await serve(t);
  const huber = { loss: { huber: { delta: 1 } }, gradient: true };
  const [wide, narrow] = await client.evaluateBatch([
    { ...huber, prediction: [1e9 + 0.5, 3], target: [1e9, 0] },
    { ...huber, prediction: [Float32Array.of(0.5, 3)], target: [[0, 0]] },
  ]);
  assert.deepEqual([wide.loss, wide.gradient.data], [1.3125, Float64Array.of(0.25, 0.5)]);
  assert.deepEqual(narrow.gradient, { shape: [1, 2], data: Float32Array.of(0.25, 0.5) });
  const refused = client.evaluate({ loss: { hinge: {} }, prediction: [0, 0], target: [1, 2] });
  await assert.rejects(refused, {
    code: "INVALID_ARGUMENT",
    reason: "INVALID_VALUE",
    field: "target[1]",
  });
  assert(
    (await client.call(LossService.method.listLosses, {})).losses.some(
      ({ name }) => name === "huber",
    ),
  );
});

test("overloaded uploads all succeed", async (t) => {
  const [{ client, metrics }, request] = [await serve(t, ["--memory-budget-mib=100"]), large()];
  for (const fit of await Promise.all(range(6, () => client.fit(request))))
    near(fit.coefficients, [2, -10], 0.01);
  assert.match(
    await (await fetch(`http://${metrics}/metrics`)).text(),
    /^lossd_calls_shed_total [1-9]/m,
  );
});

test("a call outlasts a restart", async (t) => {
  const { client, child, address } = await serve(t);
  await client.fit({ target: [1, 2, 3] });
  child.kill("SIGKILL");
  await once(child, "exit");
  const [fit] = await Promise.all([
    client.fit(large()),
    sleep(1000).then(() => serve(t, [], address)),
  ]);
  near(fit.coefficients, [2, -10], 0.01);
});

test("a deadline or a signal ends a call", async (t) => {
  const [{ client }, long] = [await serve(t), [new Float32Array(100_000)]];
  const endless = { loss: { softDtw: {} }, prediction: long, target: long };
  await assert.rejects(client.evaluate(endless, { timeoutMs: 200 }), { code: "DEADLINE_EXCEEDED" });
  await assert.rejects(client.evaluate(endless, { signal: AbortSignal.timeout(200) }), {
    name: "TimeoutError",
  });
});

test("a token travels over TLS or within the machine", async (t) => {
  const folder = scratch(t);
  execFileSync("../certify.sh", [folder]);
  const flags = [
    `--tls-cert=${folder}/cert.pem`,
    `--tls-key=${folder}/key.pem`,
    `--token-file=${folder}/token`,
  ];
  const address = (await serve(t, flags)).address.replace("127.0.0.1", "localhost");
  const options = { address, tls: { authority: readFileSync(`${folder}/cert.pem`) } };
  near(
    (await connect(t, { ...options, token: "sesame" }).fit(large())).coefficients,
    [2, -10],
    0.01,
  );
  await assert.rejects(connect(t, { ...options, token: "wrong" }).fit(large()), {
    reason: "UNAUTHENTICATED",
  });
  // This is refused before anything is dialled.
  assert.throws(() => new Client({ address: "lossd.invalid:50051", token: "sesame" }), {
    field: "token",
  });
});

test("hourly series are smoothed and forecast", async (t) => {
  const { client } = await serve(t);
  const truth = (hour) => 50 + 10 * Math.sin((2 * Math.PI * hour) / 24);
  const time = range(240, (hour) => new Date(1.7e12 + 3_600_000 * hour));
  const series = range(240, (hour) => truth(hour) + 0.3 * Math.sin(hour * hour));
  [series[30], series[100]] = [null, 90];
  const common = { time, seasons: [{ period: 1 }], horizon: 2 };
  const [first, short] = await client.smoothBatch(common, [{ series }, { series: [1, 2] }]);
  assert.deepEqual(first.outliers, [100]);
  near([...first.forecast, first.fitted[30]], [240, 241, 30].map(truth), 0.3);
  assert.deepEqual([short.reason, short.field], ["SHAPE_MISMATCH", "time"]);
  near((await client.smooth({ series, seasons: [{ period: 24 }] })).fitted, first.fitted, 1e-6);
});

const hour = (hour) => new Date(1_700_000_000_123 + 3_600_000 * hour);
const load = (hour) => 50 + 10 * Math.sin((2 * Math.PI * hour) / 24) + 0.3 * Math.sin(hour * hour);

test("series are watched from stored states", async (t) => {
  const { client } = await serve(t);
  const seasons = [{ period: inDays({ hours: 24 }) }];
  const history = { series: range(503, load), time: range(503, hour), seasons, state: undefined };
  const { state } = await client.watch(history);
  const [calm, outage, ignored, damaged] = await client.watchBatch({ time: [hour(503)], seasons }, [
    { series: [load(503)], state: stateFromBytes(stateToBytes(state)) },
    { series: [0], state: JSON.parse(JSON.stringify(state)) },
    { series: [0], state, direction: "DIRECTION_UP" },
    { series: [0], state: { ...state, learnt: "" } },
  ]);
  assert.deepEqual([calm.alarms, outage.alarms, ignored.alarms], [[], [0], []]);
  near(calm.expected, [load(503)], 1.5);
  assert.deepEqual(calm.seasons, [{ period: 1 }]);
  const [{ start, direction, open }] = outage.events;
  assert.deepEqual([toDate(start), direction, open], [hour(503), Direction.DOWN, true]);
  assert.deepEqual([damaged.reason, damaged.field], ["INVALID_VALUE", "state"]);
  assert.throws(() => inDays({ hour: 24 }), { field: "duration.hour" });
  assert.throws(() => inDays("24h"));
});

test("a period is found unless none is wanted", async (t) => {
  const [{ client }, request] = [
    await serve(t),
    { series: range(504, load), time: range(504, hour) },
  ];
  const { seasons, transient, power } = await client.smooth(request);
  near(
    seasons.map(({ period }) => period),
    [1],
    1e-9,
  );
  assert.deepEqual([transient.length, typeof power], [504, "number"]);
  assert.deepEqual((await client.smooth({ ...request, noSeasons: true })).seasons, []);
});

test("a model file may have a byte order mark, but no bad bytes", async (t) => {
  const [path, text] = [`${scratch(t)}/model.json`, '{"featureNames": ["café"]}'];
  writeFileSync(path, `\ufeff${text}`);
  assert.deepEqual((await loadModel(path)).featureNames, ["café"]);
  writeFileSync(path, text, "latin1");
  await assert.rejects(loadModel(path), { field: "path" });
});
