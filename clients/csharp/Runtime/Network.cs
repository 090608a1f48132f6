using System;
using System.Collections.Generic;
using System.Linq;

namespace Qloop
{
    /// <summary>A downloaded network's forward pass, for one state. It allocates nothing.</summary>
    sealed class Network
    {
        delegate void Layer(float[] x, float[] y);

        [ThreadStatic] static float[] front, back;
        [ThreadStatic] static double[] values;
        readonly List<Layer> layers = new List<Layer>();
        readonly int widest, outputs;

        public Network(List<object> described, int size)
        {
            outputs = size;
            foreach (JsonObject layer in described)
            {
                layers.Add(Read(layer, outputs, out outputs));
                widest = Math.Max(widest, outputs);
            }
        }

        /// <summary>The result is good until this thread's next call.</summary>
        public double[] QValues(float[] x)
        {
            if (front == null || front.Length < widest)
            {
                front = new float[widest];
                back = new float[widest];
            }
            if (values?.Length != outputs) values = new double[outputs];
            foreach (var layer in layers)
            {
                var y = x == front ? back : front;
                layer(x, y);
                x = y;
            }
            for (var i = 0; i < outputs; i++) values[i] = x[i];
            return values;
        }

        static Layer Read(JsonObject layer, int size, out int outputs)
        {
            outputs = size;
            switch ((string)layer["op"])
            {
                case "scale":
                    float[] mean = Floats(layer["mean"]), deviation = Floats(layer["deviation"]);
                    var bound = (float)layer.Number("bound");
                    return (x, y) =>
                    {
                        for (var i = 0; i < size; i++) y[i] = Math.Max(-bound, Math.Min((x[i] - mean[i]) / deviation[i], bound));
                    };
                case "linear":
                    float[] weight = Floats(layer["weight"]), bias = Floats(layer["bias"]);
                    outputs = bias.Length;
                    return (x, y) => Linear(weight, bias, size, x, y);
                case "rms_norm":
                    var epsilon = layer.Number("epsilon");
                    return (x, y) =>
                    {
                        var scale = (float)(1 / Math.Sqrt(Dot(x, 0, x, 0, size) / size + epsilon));
                        for (var i = 0; i < size; i++) y[i] = x[i] * scale;
                    };
                case "relu":
                    return (x, y) => { for (var i = 0; i < size; i++) y[i] = x[i] < 0 ? 0 : x[i]; };
                case "tanh":
                    return (x, y) => { for (var i = 0; i < size; i++) y[i] = (float)Math.Tanh(x[i]); };
                case "gather":
                    var indices = Integers(layer["indices"]);
                    outputs = indices.Length;
                    return (x, y) => { for (var i = 0; i < indices.Length; i++) y[i] = x[indices[i]]; };
                case "convolution":
                    return Convolution(layer, out outputs);
            }
            throw new FormatException($"this client does not know the layer {layer["op"]}");
        }

        static void Linear(float[] weight, float[] bias, int size, float[] x, float[] y)
        {
            for (var i = 0; i < bias.Length; i++) y[i] = Dot(weight, i * size, x, 0, size) + bias[i];
        }

        static Layer Convolution(JsonObject layer, out int outputs)
        {
            float[] weight = Floats(layer["weight"]), bias = Floats(layer["bias"]);
            var image = Integers(layer["image"]);
            int kernel = layer.Integer("kernel"), stride = layer.Integer("stride");
            int rows = (image[1] - kernel) / stride + 1, columns = (image[2] - kernel) / stride + 1;
            var count = outputs = bias.Length * rows * columns;
            return (x, y) =>
            {
                for (var i = 0; i < count; i++)
                {
                    int filter = i / (rows * columns), top = i / columns % rows * stride, left = i % columns * stride;
                    y[i] = bias[filter];
                    for (var channel = 0; channel < image[0]; channel++)
                        for (var row = 0; row < kernel; row++)
                            y[i] += Dot(
                                weight, ((filter * image[0] + channel) * kernel + row) * kernel,
                                x, (channel * image[1] + top + row) * image[2] + left, kernel);
                }
            };
        }

        // Four at a time, since Mono neither unrolls nor vectorises a loop.
        static float Dot(float[] a, int i, float[] b, int j, int count)
        {
            var sum = 0f;
            for (; count >= 4; count -= 4, i += 4, j += 4)
                sum += a[i] * b[j] + a[i + 1] * b[j + 1] + (a[i + 2] * b[j + 2] + a[i + 3] * b[j + 3]);
            for (; count > 0; count--) sum += a[i++] * b[j++];
            return sum;
        }

        static int[] Integers(object list) => Json.Numbers(list).Select(number => (int)number).ToArray();

        // Every platform of Unity's is little-endian, as the download is.
        static float[] Floats(object base64)
        {
            var bytes = Convert.FromBase64String((string)base64);
            var floats = new float[bytes.Length / sizeof(float)];
            Buffer.BlockCopy(bytes, 0, floats, 0, bytes.Length);
            return floats;
        }
    }
}
