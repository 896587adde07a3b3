import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { Client } from "lossd";

/** The real program on loopback, and a client of it, until the test `t` ends. LOSSD_BINARY names it. */
export async function serve(t, flags = [], listen = "127.0.0.1:0") {
  const fixed = ["serve", `--listen=${listen}`, "--metrics-listen=127.0.0.1:0"];
  const child = spawn(
    process.env.LOSSD_BINARY ?? "../../target/debug/lossd",
    [...fixed, ...flags],
    { env: { ...process.env, LOSSD_MAX_MESSAGE_MIB: "1" } },
  );
  t.after(() => child.kill("SIGKILL"));
  const [line] = await once(createInterface(child.stderr), "line");
  const [, address, metrics] = line.match(/grpc=(\S+) metrics=(\S+)/);
  return { child, address, metrics, client: connect(t, { address }) };
}

export function connect(t, options) {
  const client = new Client(options);
  t.after(() => client.close());
  return client;
}
