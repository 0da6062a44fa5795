// Makes SDK calls for test_node_sdks.py. Each line of input names one. It is answered by an `event` line for each event
// of a stream, and then by a `result` or an `error` line.

import { createInterface } from "node:readline";

import * as openai from "./openai.js";
import * as sagemaker from "./sagemaker.js";

const sdks = { openai, sagemaker };

const write = (line) => console.log(JSON.stringify(line));

for await (const line of createInterface({ input: process.stdin })) {
  const { sdk, call, client, request } = JSON.parse(line);
  try {
    write({ result: (await sdks[sdk][call](client, request, (event) => write({ event }))) ?? null });
  } catch (error) {
    write({ error: { class: error.constructor.name, message: error.message, ...sdks[sdk].describe(error) } });
  }
}
