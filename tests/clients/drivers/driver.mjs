// Runs the JavaScript client for test_clients.py, as driver.py describes.

import { createInterface } from "node:readline";
import { Client, Refused } from "../../../clients/javascript/qloop.js";

const [url, policy, deadline, queueSize] = process.argv.slice(2);
const client = new Client(policy, { url, deadline: Number(deadline), queueSize: Number(queueSize) });
const flags = (word) => word && [...word].map((flag) => flag === "1");
const commands = {
  begin: (state, mask) => client.begin(state, { mask: flags(mask) }),
  step: (reward, state, mask, played) => client.step(Number(reward), state, { mask: flags(mask), played: played && Number(played) }),
  end: async (reward) => (await client.step(Number(reward), null, { terminated: true })) ?? "over",
  close: async () => `${await client.close(30_000)} ${client.fallbacks}`,
};
await client.create(["a", "b", "c"]);
console.log("ready");
for await (const line of createInterface({ input: process.stdin })) {
  const [command, ...words] = line.split(" ").map((word) => (word === "-" ? undefined : word));
  const refused = (error) => (error instanceof Refused ? `refused ${error.message}` : Promise.reject(error));
  console.log(String(await commands[command](...words).catch(refused)));
}
