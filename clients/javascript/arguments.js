// Checking and copying what a game passes in.

export const isPlain = (value) => typeof value === "object" && value !== null && !(Symbol.iterator in value);

/** A misspelt `terminated` must not pass for false, nor a URL or a mask in the place of options. */
export function checked(options, known) {
  const plain = isPlain(options);
  const stray = plain ? Object.keys(options).find((name) => !known.includes(name)) : options;
  if (plain && stray === undefined) return options;
  throw new TypeError(`expected options among { ${known.join(", ")} }, got ${JSON.stringify(stray)}`);
}

// JSON would make every Set and Map `{}`, and so one state.
function writable(_name, value) {
  if (value instanceof Set || value instanceof Map) throw new TypeError("expected an array or an object, not a Set or a Map");
  return ArrayBuffer.isView(value) ? Array.from(value) : value;
}

/** As JSON, since the game may change the value before it is sent. It throws for what JSON cannot hold. */
export function frozen(state) {
  const isNumbers = Array.isArray(state) && state.every(Number.isFinite);
  return JSON.stringify(state, isNumbers ? undefined : writable) ?? "null";
}

export function checkedSkill(skill = null) {
  if (skill === null || (typeof skill === "number" && skill >= 0 && skill <= 1)) return skill;
  throw new TypeError(`expected a skill from 0 to 1, got ${typeof skill === "string" ? `"${skill}"` : skill}`);
}

export function flags(mask) {
  if (mask === undefined || mask === null) return null;
  if (typeof mask !== "object" || mask.length === undefined) {
    throw new TypeError(`expected a mask with one flag for each action, got ${frozen(mask)}`);
  }
  return mask.length ? Array.from(mask, Boolean) : null;
}
