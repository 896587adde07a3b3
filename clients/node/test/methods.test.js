import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import test from "node:test";
import { create } from "@bufbuild/protobuf";
import { Client, FitService, LossdError, LossService } from "lossd";
import { EvaluateResponseSchema } from "lossd/v1/loss_service_pb";
import { fromMessage } from "../dist/src/replies.js";
import { near, range, scratch } from "./helpers.js";
import { connect, serve } from "./server.js";

// Within delta the loss is r^2 / 2.
const loss = { huber: { delta: 100 } };
const pair = { loss, prediction: [3, 5], target: [1, 1] };

test("every unary method takes arrays and reaches the server", async (t) => {
  const { client } = await serve(t);
  const files = readdirSync("dist/generated/lossd/v1").filter((name) => name.endsWith(".js"));
  const modules = await Promise.all(files.map((name) => import(`lossd/v1/${name.slice(0, -3)}`)));
  const services = modules.flatMap(Object.values).filter(({ kind }) => kind === "service");
  const methods = services
    .flatMap((own) => own.methods)
    .filter((own) => own.methodKind === "unary");
  assert(methods.some(({ name }) => name === "Center"));
  for (const { localName, input } of methods) {
    const { requests, common } = input.field;
    const tensors = (requests?.message ?? input).fields.filter(
      (field) => field.message?.name === "Tensor",
    );
    // The server takes no such request, so it must name a field.
    const request = Object.fromEntries(
      tensors.map((field) => [
        field.localName,
        field.fieldKind === "list" ? [[Infinity]] : [Infinity],
      ]),
    );
    const parameters = requests ? [...(common ? [{}] : []), [request]] : [request];
    const [outcome] = [await client[localName](...parameters).catch((error) => error)].flat();
    if (localName === "listLosses") assert(outcome.losses.some(({ name }) => name === "huber"));
    else
      assert(
        outcome instanceof LossdError && outcome.field && !/key|not a field/.test(outcome.message),
        `${localName}: ${outcome}`,
      );
  }
});

test("methods give what can be worked out by hand", async (t) => {
  const { client } = await serve(t);
  near((await client.boost(pair)).gradient.data, [2, 4], 1e-12);
  near((await client.proximal({ loss, point: [4], target: [2], step: 1 })).point.data, [3], 1e-9);
  const { hessian } = await client.linearObjective({
    loss,
    features: [[1], [2]],
    target: [1, 1],
    model: { coefficients: [1] },
  });
  assert.deepEqual(hessian, { shape: [2, 2], data: Float64Array.of(2, 3, 3, 5) });
  near(
    (await client.barycenter({ series: [[1], Float32Array.of(3)], gamma: 1 })).barycenter.data,
    [2],
    1e-6,
  );
  // A prior and a sensor of equal variance meet half way, and the input then pushes the state on.
  const track = await client.filter({
    series: [4, Number.NaN],
    inputs: { push: [0, 3] },
    states: ["x"],
    transition: ["x + push"],
    observation: ["x"],
    processCovariance: ["1"],
    observationCovariance: ["v"],
    initialMean: [0],
    initialCovariance: [1],
    parameters: [{ name: "v", value: 1 }],
    method: "FILTER_METHOD_EXTENDED",
  });
  near(track.states.data, [2, 5], 1e-12);
  const cloud = await client.center({
    data: [
      [1, 3],
      [3, 3],
      [2, 2],
      [2, 400],
    ],
    geometricMedian: true,
  });
  near(cloud.distances.data, [1, 1, 1, 397], 1e-6);
  assert.deepEqual([cloud.covariance, cloud.outlierThreshold], [undefined, undefined]);
  // Under so large a penalty, only the median is left.
  const cells = {
    shape: [2, 2],
    rows: Int32Array.of(0, 0, 1),
    columns: Uint16Array.of(0, 1, 0),
    values: [1, 2, 7],
  };
  const matrix = await client.complete({
    ...cells,
    queryRows: [1],
    queryColumns: [1],
    penalty: 1e6,
    delta: 1,
  });
  near(matrix.predictions.data, [2], 1e-9);

  const target = range(40, (row) => row);
  const fit = (fold) =>
    client.fit({
      features: { shape: [40, 1], data: target },
      target,
      penalized: { loss, crossValidation: { penalties: [1, 1e-9], fold } },
    });
  const fold = target.map((row) => row % 4);
  for (const form of [fold, { values: fold }])
    near((await fit(form)).path.coefficients.data.slice(1), [1], 1e-6);
  await assert.rejects(fit(["words"]), { field: "penalized.cross_validation.fold[0]" });
});

test("an unknown key is refused wherever it is", async (t) => {
  const { client } = await serve(t);
  const huber = (value) => ({ kind: { case: "huber", value } });
  const message = {
    loss: huber({ delta: 100 }),
    prediction: { values: Float64Array.of(3) },
    target: { values: [1] },
    gradient: true,
  };
  const call = (fields, options) =>
    client.call(LossService.method.evaluate, { ...message, ...fields }, options);
  assert.deepEqual((await call({ weight: undefined })).gradient.values, [2]);
  for (const [field, attempt] of Object.entries({
    weights: () => call({ weights: { values: [1] } }),
    "loss.huber.detla": () => call({ loss: huber({ detla: 1 }) }),
    "loss.kind": () => call({ loss: { kind: { case: "hubber", value: {} } } }),
    "target.value": () => call({ target: { value: [1] } }),
    timeout: () => call({}, { timeout: 1 }),
    "requests[0].formulae": () =>
      client.call(FitService.method.fitBatch, { requests: [{ formulae: "" }] }),
    "seasons[0].periods": () => client.smooth({ seasons: [{ periods: 1 }] }),
    "data.order": () => client.center({ data: { shape: [1], data: [1], order: "F" } }),
    "tls.ca": async () => new Client({ tls: { ca: "" } }),
  })) {
    await assert.rejects(attempt, { reason: "UNKNOWN_FIELD", field });
  }
  await assert.rejects(client.fit({ mm: {}, quantile: {} }), { field: "quantile" });
});

test("undefined fields are unset, and typed lists are lists", async (t) => {
  const { client } = await serve(t);
  assert.equal(
    (await client.evaluate({ ...pair, loss: { huber: { delta: undefined }, hinge: undefined } }))
      .loss,
    2.5,
  );
  const fit = await client.fit({
    formula: "y ~ 1",
    table: { y: [1, 2, 3, 4, 5], absent: undefined },
    quantile: { taus: Float64Array.of(0.3, 0.7), tau: undefined },
    seed: 2n ** 64n - 1n,
  });
  near(
    fit.quantiles.map(({ intercept }) => intercept),
    [2, 4],
    1e-9,
  );
});

test("bigints keep all their bits", async (t) => {
  const { client } = await serve(t);
  const ids = [2n ** 53n, 2n ** 53n + 1n];
  for (const group of [
    ids,
    BigInt64Array.from(ids),
    BigUint64Array.from(ids),
    ids.map((id) => [id]),
    [7, ids[1]],
  ]) {
    assert.equal((await client.evaluate({ ...pair, group })).groups[1].id, ids[1]);
  }
  const { groupIds } = await client.evaluate({ ...pair, group: ids, groupTensors: true });
  assert.deepEqual(groupIds.data, BigInt64Array.from(ids));
  const table = { y: [1, 1.5, 2, 5, 5.5, 6], id: range(6, (row) => ids[Math.floor(row / 3)]) };
  near((await client.fit({ formula: "y ~ C(id)", table })).coefficients, [4], 1e-6);
  for (const group of [
    [0n, 2n ** 63n],
    [null, ids[1]],
  ]) {
    await assert.rejects(client.evaluate({ ...pair, group }), {
      field: "group[1]",
      message: /int64/,
    });
  }
});

test("a tensor that cannot be read is refused", async (t) => {
  const reply = create(EvaluateResponseSchema, {
    gradient: { dtype: 99, data: new Uint8Array(8) },
  });
  assert.throws(() => fromMessage(reply), { code: "UNIMPLEMENTED", message: /dtype 99/ });
  const { client } = await serve(t);
  const half = { dtype: "DTYPE_BFLOAT16", data: new Uint8Array(4) };
  await assert.rejects(client.evaluate({ ...pair, prediction: half }), /dtype BFLOAT16/);
  await assert.rejects(
    client.center({ data: { shape: [2, 1], values: [1, 2], columnMajor: true } }),
    /column-major/,
  );
});

test("a Unix socket is reached under any timeout", async (t) => {
  const address = `unix:${scratch(t)}/socket`;
  await serve(t, [], address);
  for (const timeoutMs of [2 ** 31, Number.MAX_SAFE_INTEGER, Infinity]) {
    const client = connect(t, { address, timeoutMs });
    assert.equal((await client.evaluate(pair)).loss, 5);
    assert.equal((await client.evaluate(pair, { timeoutMs })).loss, 5);
  }
  assert.throws(() => new Client({ address, timeoutMs: Number.NaN }), { field: "timeoutMs" });
});

test("the manual's program prints what it says", async (t) => {
  const env = { ...process.env, LOSSD_SERVER: (await serve(t)).address };
  const manual = readFileSync("../../docs/clients.md", "utf8");
  const block = (language) => manual.split(`\`\`\`${language}\n`)[1].split("```")[0];
  const output = execFileSync(process.execPath, ["--input-type=module"], {
    input: block("js"),
    env,
  });
  assert.equal(String(output), block("text"));
});
