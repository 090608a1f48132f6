// Runs the JavaScript client for the tests, as driver.py describes.

import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { LocalCopy } from "../../../clients/javascript/local.js";
import { Client, Refused } from "../../../clients/javascript/qloop.js";

const [url, policy, ...settings] = process.argv.slice(2);
const options = Object.fromEntries(settings.map((setting) => setting.split(/=(.*)/)));
const size = Number(options.state_size ?? 0);
const client = new Client(policy, {
  url,
  key: options.tokens && (() => readFile(options.tokens, "utf8")),
  deadline: Number(options.deadline),
  queueSize: Number(options.queue_size) || undefined,
  local: "local" in options,
  cacheDir: options.cache_dir,
  shipped: options.shipped,
});
let reward = 0;

async function start() {
  await ("create" in options ? client.ready : client.create(["a", "b", "c"], size ? { state_size: size } : {}));
  return "ready";
}

async function frames(count, players, how) {
  const state = (frame) => (size ? Array(size).fill(frame % 10) : frame % 10);
  const crowd = Array.from({ length: players }, () => client.player({ report: how !== "quiet" }));
  let spent = 0;
  for (const player of crowd) player.beginNow(state(0));
  for (let frame = 1; frame <= count; frame++) {
    const began = performance.now();
    if (how === "together") await Promise.all(crowd.map((player) => player.step(++reward, state(frame))));
    else for (const player of crowd) player.stepNow(++reward, state(frame));
    const took = performance.now() - began;
    spent += took;
    await sleep(Math.max(0, 1000 / 60 - took));
  }
  return spent / count;
}

function answers({ downloads, cases }) {
  const copy = downloads.reduce((old, document) => new LocalCopy(document, old), undefined);
  return cases.map(({ state, mask, previous, version }) => {
    try {
      return [copy.qValues(state, version), copy.chances(state, mask, previous, version)];
    } catch (error) {
      if (error instanceof Refused) return null;
      throw error;
    }
  });
}

const flags = (word) => word && [...word].map((flag) => flag === "1");
const commands = {
  begin: (state, mask) => client.begin(state, { mask: flags(mask) }),
  step: (reward, state, mask, played) => client.step(Number(reward), state, { mask: flags(mask), played: played && Number(played) }),
  end: async (reward) => (await client.step(Number(reward), null, { terminated: true })) ?? "over",
  frames: (count, players, how) => frames(Number(count), Number(players), how),
  version: async () => client.version ?? "-",
  close: async () => `${await client.close(30_000)} ${client.fallbacks}`,
  leave: async () => `${await client.close()} ${client.fallbacks}`,
  cases: async (file) => JSON.stringify(JSON.parse(await readFile(file, "utf8")).flatMap(answers)),
};

async function say(result) {
  const refused = (error) => (error instanceof Refused ? `refused ${error.message}` : Promise.reject(error));
  console.log(String(await result.catch(refused)));
}

await say(start());
for await (const line of createInterface({ input: process.stdin })) {
  const [command, ...words] = line.split(" ").map((word) => (word === "-" ? undefined : word));
  if (command === "quit") break;
  await say(commands[command](...words));
}
process.stdin.destroy();
