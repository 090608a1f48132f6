// The copy that a game ships with.

import { LocalCopy } from "./local.js";
import { inNode } from "./runtime.js";

const unusable = (name, error) =>
  new TypeError(`${name} is no local copy (${error}): write one with \`qloop export POLICY FILE.local\``);

export const isPlace = (shipped) => typeof shipped === "string" || shipped instanceof URL;

export function parsedCopy(document) {
  try {
    // Downloads change a copy's rows, and the game may give the same document to another client.
    return new LocalCopy(structuredClone(document));
  } catch (error) {
    throw unusable("`shipped`", error);
  }
}

export async function readCopy(place) {
  try {
    const isFile = inNode && !/^https?:/i.test(place);
    const text = isFile
      ? await (await import("./folder.js")).readText(/^file:/.test(place) ? new URL(place) : place)
      : await (await fetch(place)).text();
    return new LocalCopy(JSON.parse(text.trimStart()));
  } catch (error) {
    throw unusable(place, error);
  }
}
