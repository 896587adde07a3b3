// Flags the anomalies in many series that follow a daily cycle.

import { Client, LossdError } from "./src/index.js";

// A week of 100 hourly series, made up. The eighth has a spike.
const t = Array.from({ length: 168 }, (_, hour) => new Date(Date.UTC(2024, 0, 1, hour)));
const series = Array.from({ length: 100 }, (_, id) =>
  t.map((_, hour) => 5 * Math.sin((hour * Math.PI) / 12) + Math.sin(hour * hour + id)),
);
series[7][60] += 20;

const client = new Client({ address: process.argv[2] });
const common = { formula: "y ~ t + fourier(t, 1, 2)", table: { t } };
const fits = await client.fitBatch(
  common,
  series.map((y) => ({ table: { y } })),
);
for (const [id, fit] of fits.entries()) {
  if (fit instanceof LossdError) throw fit;
  for (const row of fit.outliers) {
    console.log(`series ${id}: anomaly at ${t[row].toISOString().slice(0, 16)}`);
  }
}
client.close();
