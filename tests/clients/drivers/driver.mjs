// Runs the JavaScript client for the tests, as driver.py describes.

import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { LocalCopy } from "../../../clients/javascript/local.js";
import { Client, Refused } from "../../../clients/javascript/qloop.js";

const [url, policy, ...settings] = process.argv.slice(2);
const options = Object.fromEntries(settings.map((setting) => setting.split(/=(.*)/)));
const size = JSON.parse(options.state_size ?? null);
const client = new Client(policy, {
  url,
  key: options.tokens && (() => readFile(options.tokens, "utf8")),
  deadline: Number(options.deadline),
  queueSize: Number(options.queue_size) || undefined,
  local: "local" in options,
  cacheDir: options.cache_dir,
  shipped: options.shipped,
  skill: JSON.parse(options.skill ?? null),
});
let reward = 0;

async function start() {
  const blank = { state_size: size, fields: JSON.parse(options.fields ?? null), kind: options.kind };
  await ("create" in options ? client.ready : client.create((options.actions ?? "a,b,c").split(","), blank));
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

async function calls(count, state) {
  await client.begin(state);
  const took = [];
  while (took.length < count) {
    const began = performance.now();
    await client.step(0, state);
    took.push(performance.now() - began);
  }
  return 1000 * took.sort((one, other) => one - other)[count >> 1];
}

function answers({ downloads, cases }) {
  const copy = downloads.reduce((old, document) => new LocalCopy(document, old), undefined);
  return cases.map(({ version, known_actions: knownActions, ...query }) => {
    try {
      return [copy.qValues(query.state, version), copy.chances({ ...query, knownActions }, version)];
    } catch (error) {
      if (error instanceof Refused) return error.message;
      throw error;
    }
  });
}

const flags = (word) => word && [...word].map((flag) => flag === "1");
const parsed = (word) => (/^[{[]/.test(word) ? JSON.parse(word) : word);
const commands = {
  begin: (state, mask) => client.begin(parsed(state), { mask: flags(mask) }),
  step: (reward, state, mask, played) => client.step(Number(reward), parsed(state), { mask: flags(mask), played: played && Number(played) }),
  end: async (reward) => (await client.step(Number(reward), null, { terminated: true })) ?? "over",
  frames: (count, players, how) => frames(Number(count), Number(players), how),
  calls: (count, state) => calls(Number(count), parsed(state)),
  skill: async (skill) => ((client.skill = skill && Number(skill)), "set"),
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
