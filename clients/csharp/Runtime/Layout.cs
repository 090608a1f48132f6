using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;

namespace Qloop
{
    /// <summary>Reading a structured state as the service does: as a row of numbers.</summary>
    sealed class Layout
    {
        // It writes a value's numbers from `at` on, over zeros, and gives the place after them.
        delegate int Read(object value, float[] numbers, int at);

        // Its path grows on the way out, so that a state that fits pays nothing for one.
        sealed class Misfit : Exception
        {
            public readonly string Path;

            public Misfit(string cause, string path = "") : base(cause) { Path = path; }

            public Misfit Within(string place) => new Misfit(Message, place + Path);
        }

        const double ExactIntegers = 1 << 24;

        public readonly int Size;
        /// <summary>While this is set, what a later build may have added is passed over, and named to it.</summary>
        public volatile Action<string> OnUnknown;
        [ThreadStatic] static float[] reused;
        readonly bool takesFlat, isPlain;
        readonly ICollection<int> earlierSizes;
        readonly Read read;

        public Layout(JsonObject numbers, ICollection<int> earlierSizes)
        {
            Size = numbers.Integer("size");
            takesFlat = !numbers.Flag("by_fields");
            isPlain = numbers.Object("layout").ContainsKey("size");
            this.earlierSizes = earlierSizes;
            read = Reader(numbers.Object("layout"));
        }

        /// <summary>The result is good until this thread's next call. Do not change it.</summary>
        public float[] NumbersOf(object state)
        {
            if (takesFlat && state is float[] given && given.Length == Size && Array.TrueForAll(given, one => Json.IsFinite(one))) return given;
            var numbers = reused?.Length == Size ? reused : reused = new float[Size];
            Array.Clear(numbers, 0, Size);
            if (takesFlat && state is IList items && items.Cast<object>().All(item => IsNumber(item)) && TakesFlat(items.Count))
            {
                for (var at = 0; at < Math.Min(Size, items.Count); at++) numbers[at] = (float)Json.Number(items[at]);
                return numbers;
            }
            try
            {
                read(state, numbers, 0);
                return numbers;
            }
            catch (Misfit misfit)
            {
                throw new RefusedException($"state{misfit.Path}: {misfit.Message}");
            }
        }

        bool TakesFlat(int count)
        {
            if (count == Size || (isPlain && earlierSizes.Contains(count))) return true;
            var named = isPlain && count > Size ? OnUnknown : null;
            named?.Invoke($"a state's numbers after the first {Size}");
            return named != null;
        }

        public static int Product(IEnumerable<double> shape) => (int)shape.Aggregate(1.0, (count, side) => count * side);

        Read Reader(JsonObject node)
        {
            if (node.ContainsKey("scalar")) return Scalar((string)node["scalar"]);
            if (node.ContainsKey("choices")) return Choice(node.List("choices").Cast<string>().ToArray());
            if (node.ContainsKey("one_of")) return OneOf(node.Integer("start"), node.Integer("one_of"));
            if (node.ContainsKey("item")) return Grid(Json.Numbers(node["shape"]), Reader(node.Object("item")));
            if (!node.ContainsKey("parts")) return Box(node.Integer("size"));
            var pairs = node.List("parts").Cast<List<object>>().ToList();
            var parts = pairs.Select(pair => Reader((JsonObject)pair[1])).ToArray();
            var names = pairs.Select(pair => pair[0]).OfType<string>().ToArray();
            return names.Length == 0 ? Items(parts) : Fields(names, parts, node.Object("defaults"));
        }

        Read Choice(string[] names)
        {
            var places = Enumerable.Range(0, names.Length).ToDictionary(place => names[place]);
            return (value, numbers, at) =>
            {
                if (!(value is string name)) throw Expected($"one of {Listed(names)}", value);
                if (!places.TryGetValue(name, out var place)) PassOver("choice", name, names, "");
                numbers[at + place] = 1;
                return at + names.Length;
            };
        }

        Read Fields(string[] names, Read[] parts, JsonObject defaults)
        {
            var known = new HashSet<string>(names);
            return (value, numbers, at) =>
            {
                if (!(value is JsonObject given)) throw Expected($"an object with {Listed(names)}", value);
                foreach (var name in given.Keys)
                    if (!known.Contains(name)) PassOver("field", name, names, "." + name);
                var index = 0;
                try
                {
                    for (; index < names.Length; index++)
                    {
                        var part = given.Get(names[index]) ?? defaults?.Get(names[index]);
                        if (part == null) throw new Misfit("this field is required");
                        at = parts[index](part, numbers, at);
                    }
                    return at;
                }
                catch (Misfit misfit)
                {
                    throw misfit.Within("." + names[index]);
                }
            };
        }

        void PassOver(string what, string name, string[] known, string path)
        {
            var named = OnUnknown;
            named?.Invoke($"the {what} '{name}'");
            if (named != null) return;
            var nearest = known.OrderByDescending(other => Likeness(Cut(name), other)).First();
            var advice = Likeness(Cut(name), nearest) < 0.6 ? $"expected one of {Listed(known)}" : $"did you mean '{nearest}'?";
            throw new Misfit($"unknown {what} '{Cut(name)}'; {advice}", path);
        }

        // The share of their letters that are in their longest common subsequence.
        static double Likeness(string one, string other)
        {
            var common = new int[one.Length + 1, other.Length + 1];
            for (var i = 0; i < one.Length; i++)
                for (var j = 0; j < other.Length; j++)
                    common[i + 1, j + 1] = char.ToLowerInvariant(one[i]) == char.ToLowerInvariant(other[j])
                        ? common[i, j] + 1
                        : Math.Max(common[i, j + 1], common[i + 1, j]);
            return 2.0 * common[one.Length, other.Length] / (one.Length + other.Length);
        }

        static Read Scalar(string kind)
        {
            bool isFlag = kind == "flag", isReal = kind == "number";
            var what = isFlag ? "true or false" : isReal ? "a finite 32-bit number" : "a whole number within \u00B116,777,216";
            return (value, numbers, at) =>
            {
                if (!IsNumber(value) || (value is bool && !isFlag)) throw Expected(what, value);
                var number = Json.Number(value);
                var fits = isFlag ? number == 0 || number == 1 : isReal || (number % 1 == 0 && Math.Abs(number) <= ExactIntegers);
                numbers[at] = fits ? (float)number : throw Expected(what, value);
                return at + 1;
            };
        }

        static Read OneOf(int start, int count) => (value, numbers, at) =>
        {
            var place = IsNumber(value) ? Json.Number(value) - start : -1;
            if (place % 1 != 0 || place < 0 || place >= count) throw Expected($"a whole number from {start} to {start + count - 1}", value);
            numbers[at + (int)place] = 1;
            return at + count;
        };

        static Read Box(int size) => (value, numbers, at) =>
        {
            var end = at + size;
            return Flatten(value, numbers, ref at, end) && at == end ? end : throw Expected($"{size} numbers", value);
        };

        static bool Flatten(object value, float[] numbers, ref int at, int end)
        {
            if (value is IList items)
            {
                foreach (var item in items)
                    if (!Flatten(item, numbers, ref at, end)) return false;
                return true;
            }
            if (at == end || !IsNumber(value)) return false;
            numbers[at++] = (float)Json.Number(value);
            return true;
        }

        static Read Items(Read[] parts) => (value, numbers, at) =>
        {
            if (!(value is IList items) || items.Count != parts.Length) throw Expected($"a list of {parts.Length}", value);
            var index = 0;
            try
            {
                for (; index < parts.Length; index++) at = parts[index](items[index], numbers, at);
                return at;
            }
            catch (Misfit misfit)
            {
                throw misfit.Within($"[{index}]");
            }
        };

        static Read Grid(double[] shape, Read item)
        {
            var count = Product(shape);
            var flat = Items(Enumerable.Repeat(item, count).ToArray());
            if (shape.Length == 1) return flat;
            var nested = Items(Enumerable.Repeat(Grid(shape.Skip(1).ToArray(), item), (int)shape[0]).ToArray());
            return (value, numbers, at) => (value is IList items && items.Count == count && !(items[0] is IList) ? flat : nested)(value, numbers, at);
        }

        static bool IsNumber(object value) => value is ValueType && Math.Abs(Json.Number(value)) <= float.MaxValue;

        static Misfit Expected(string what, object value) => new Misfit($"expected {what}, got {Cut(Json.Write(value))}");

        static string Listed(string[] names) => string.Join(", ", names.Take(30));

        static string Cut(string text) => text.Substring(0, Math.Min(text.Length, 200));
    }
}
