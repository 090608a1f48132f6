// A downloaded network's forward pass, for one state. Each layer reuses its own array, or its input's.

export function forwardPass(layers, size) {
  const input = new Float32Array(size);
  const steps = layers.map((layer) => {
    if (!Object.hasOwn(LAYERS, layer.op)) throw new TypeError(`this client does not know the layer ${layer.op}`);
    return LAYERS[layer.op](layer);
  });
  return (numbers) => {
    input.set(numbers);
    return steps.reduce((x, step) => step(x), input);
  };
}

function floats(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Float32Array(bytes.buffer);
}

// These stand apart from the layers so that they stay compiled from one download to the next.

function scale(x, mean, deviation, bound) {
  for (let at = 0; at < x.length; at++) x[at] = Math.min(bound, Math.max(-bound, (x[at] - mean[at]) / deviation[at]));
  return x;
}

/** Four rows at a time, which is twice as fast, since no sum waits for another. */
function linear(x, weight, bias, y) {
  const inputs = x.length;
  let row = 0;
  for (; row + 4 <= y.length; row += 4) {
    let a = 0, b = 0, c = 0, d = 0;
    for (let column = 0, at = row * inputs; column < inputs; column++, at++) {
      const value = x[column];
      a += value * weight[at];
      b += value * weight[at + inputs];
      c += value * weight[at + 2 * inputs];
      d += value * weight[at + 3 * inputs];
    }
    y[row] = a + bias[row];
    y[row + 1] = b + bias[row + 1];
    y[row + 2] = c + bias[row + 2];
    y[row + 3] = d + bias[row + 3];
  }
  for (; row < y.length; row++) y[row] = bias[row] + dot(x, 0, weight, row * inputs, inputs);
  return y;
}

function dot(one, from, other, otherFrom, count) {
  let sum = 0;
  for (let at = 0; at < count; at++) sum += one[from + at] * other[otherFrom + at];
  return sum;
}

function rmsNorm(x, epsilon) {
  const factor = 1 / Math.sqrt(dot(x, 0, x, 0, x.length) / x.length + epsilon);
  for (let at = 0; at < x.length; at++) x[at] *= factor;
  return x;
}

function relu(x) {
  for (let at = 0; at < x.length; at++) x[at] = Math.max(x[at], 0);
  return x;
}

function convolution({ image: [channels, rows, columns], kernel, stride, ...layer }) {
  const [weight, bias] = [floats(layer.weight), floats(layer.bias)];
  const [high, wide] = [rows, columns].map((side) => Math.floor((side - kernel) / stride) + 1);
  const sizes = [channels * kernel * kernel, bias.length, bias.length * high * wide];
  const [patch, filtered, y] = sizes.map((size) => new Float32Array(size));
  // Where each number of a patch is, counted from its corner.
  const offsets = Int32Array.from(patch, (_, at) => {
    const [channel, row] = [Math.floor(at / kernel ** 2), Math.floor(at / kernel) % kernel];
    return (channel * rows + row) * columns + (at % kernel);
  });
  return (x) => {
    for (let place = 0; place < high * wide; place++) {
      const corner = stride * (Math.floor(place / wide) * columns + (place % wide));
      for (let at = 0; at < patch.length; at++) patch[at] = x[corner + offsets[at]];
      linear(patch, weight, bias, filtered).forEach((value, filter) => (y[filter * high * wide + place] = value));
    }
    return y;
  };
}

const LAYERS = {
  scale(layer) {
    const [mean, deviation] = [floats(layer.mean), floats(layer.deviation)];
    return (x) => scale(x, mean, deviation, layer.bound);
  },
  linear(layer) {
    const [weight, bias] = [floats(layer.weight), floats(layer.bias)];
    const y = new Float32Array(bias.length);
    return (x) => linear(x, weight, bias, y);
  },
  rms_norm: ({ epsilon }) => (x) => rmsNorm(x, epsilon),
  relu: () => relu,
  tanh: () => (x) => x.map(Math.tanh),
  gather: ({ indices }) => (x) => Float32Array.from(indices, (at) => x[at]),
  convolution,
};
