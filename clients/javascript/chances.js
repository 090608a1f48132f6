// How likely each action is, from its value. `legal` has at least one true flag.

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const topOf = (values, legal) => legal.reduce((top, can, action) => (can ? Math.max(top, values[action]) : top), -Infinity);

/** By a copy's `explore`. With an empty one, play is greedy. */
export function exploringChances(values, legal, previous, explore) {
  const { epsilon = 0, temperature, hold, random_ties: randomTies, new_from: newFrom, new_share: newShare } = explore;
  const top = topOf(values, legal);
  const best = legal.findIndex((can, action) => can && values[action] === top);
  const weights = legal.map((can, action) => {
    if (can && temperature) return Math.exp((values[action] - top) / temperature);
    return Number(randomTies ? can && values[action] === top : action === best);
  });
  const held = epsilon && legal[previous] ? hold : 0;
  const greedy = ((1 - held) * (1 - epsilon)) / sum(weights);
  const each = ((1 - held) * epsilon) / sum(legal);
  const chances = weights.map((weight, action) => greedy * weight + each * legal[action] + held * (action === previous));
  const fresh = newShare && sum(legal.slice(newFrom));
  if (!fresh) return chances;
  return chances.map((chance, action) => (1 - newShare) * chance + (newShare / fresh) * (action >= newFrom && legal[action]));
}

/** For a skill below 1. docs/client-protocol.md has the formula. */
export function skillChances(values, legal, skill) {
  const top = topOf(values, legal);
  const gaps = legal.flatMap((can, action) => (can ? [top - values[action]] : []));
  const unit = sum(gaps) / gaps.length || 1;
  const ranks = new Map([...new Set(gaps)].sort((one, other) => one - other).map((gap, rank) => [gap, rank]));
  const weigh = (gap) => (1 - skill) ** (ranks.get(gap) + gap / unit);
  const weights = legal.map((can, action) => (can ? weigh(top - values[action]) : 0));
  const total = sum(weights);
  return weights.map((weight) => weight / total);
}
