// The build fails unless these calls have the right types. Nothing runs them.

import { type Client, LossdError, type ReplyOf, type Tensor } from "../src/index.js";

export async function calls(
  client: Client,
): Promise<(Tensor | Float64Array | number | undefined)[]> {
  const cloud: ReplyOf<"center"> = await client.center({
    data: [[1n, 2n]],
    seed: 1n,
    l1: undefined,
  });
  const fit = await client.fit({
    table: { y: [1], site: ["a"] },
    penalized: {
      loss: { crossEntropy: { ignoreIndex: -100 } },
      crossValidation: { fold: [0], penalties: Float64Array.of(1) },
    },
  });
  const [first] = await client.predictBatch({ model: fit.model }, [{ features: [[1]] }], {
    timeoutMs: 1,
  });
  const [{ barycenter }] = await Promise.all([
    client.barycenter({ series: [[1], [2, 3]] }),
    client.listLosses(),
  ]);
  await client.evaluateBatch([{ loss: fit.loss, reduction: "REDUCTION_SUM" }]);
  const { state, expected, interval } = await client.watch({ series: [1], time: [new Date()] });
  await client.watchBatch({ direction: "DIRECTION_UP" }, [{ series: [2], state }]);
  const sparseFeatures = {
    shape: [1, 2],
    rowStarts: [0, 1],
    columns: Int32Array.of(1),
    values: [3],
  };
  await client.predict({ model: fit.model, sparseFeatures });
  // @ts-expect-error
  await client.center({ date: [1] });
  // @ts-expect-error
  await client.evaluate({ loss: { huber: { delta: true } } });
  // @ts-expect-error
  await client.fitStream({});
  return [
    cloud.center,
    barycenter,
    expected,
    interval.lower,
    fit.path?.coefficients,
    fit.quantiles[0].fitted,
    fit.intercept,
    fit.classes[0].intercept,
    first instanceof LossdError ? 0 : first.confidence?.lower,
  ];
}
