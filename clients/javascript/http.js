// As much of `fetch` as the client uses, for Node: its own keeps a program running until it is answered.

import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { later } from "./runtime.js";

// An attempt to connect holds the program, whatever is done to its socket.
const CONNECT_MS = 2000;

export function fetch(url, options) {
  return new Promise((resolve, reject) => {
    const request = (/^https:/i.test(url) ? https : http).request(url, options, (reply) => {
      const headers = { get: (name) => reply.headers[name] };
      resolve({ status: reply.statusCode, headers, text: () => text(reply) });
    });
    request.on("socket", (socket) => {
      socket.unref();
      if (socket.connecting) later(CONNECT_MS, () => socket.connecting && request.destroy(new Error("timed out")));
    });
    request.on("error", (error) => {
      const wasIdleTooLong = request.reusedSocket && error.code === "ECONNRESET" && !request.res;
      return wasIdleTooLong ? resolve(fetch(url, options)) : reject(error);
    });
    request.end(options.body);
  });
}
