/** The service found fault with a message. Sending it again would not help. */
export class Refused extends Error {}

export const warn = (text) => console.warn(`qloop: ${text}`);
