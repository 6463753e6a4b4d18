// Send points and read an interval, with a client built from the proto alone.
//
//   npm install && node client.js [HOST:PORT]

import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const proto = fileURLToPath(new URL("../../proto/livefit/v1/livefit.proto", import.meta.url));
const definition = loader.loadSync(proto, { longs: Number, enums: String });
const { RegressionService } = grpc.loadPackageDefinition(definition).livefit.v1;
const address = process.argv[2] ?? "127.0.0.1:7411";
const client = new RegressionService(address, grpc.credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
const call = (method, request) => promisify(client[method]).call(client, request, { deadline: Date.now() + 10_000 });

const stream = "cherry-trees";
await call("CreateStream", { stream, options: { xNames: ["girth"], yName: "volume" } });
await call("ResetStream", { stream }); // In case this has run before.

// With a key, a batch that is sent again after an error counts once.
const batch = {
  stream,
  rows: { x: [8.3, 10.5, 11.4, 13.3, 16.0, 17.9], y: [10.3, 16.4, 21.0, 27.4, 38.3, 58.3] },
  origin: { key: randomUUID() },
};
await call("AddRows", batch);
await call("AddRows", batch);

const { fit } = await call("GetFit", { stream });
const { predictions } = await call("Predict", { stream, x: [15], interval: "INTERVAL_PREDICTION" });
const { value, lower, upper } = predictions[0];
console.log(`${fit.n} trees, slope ${fit.slope.toFixed(2)}`);
console.log(`At a girth of 15: ${value.toFixed(1)}, from ${lower.toFixed(1)} to ${upper.toFixed(1)}`);
client.close();
