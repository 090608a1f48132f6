using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Text;

namespace Qloop
{
    /// <summary>The row that a state's numbers have in a table, by its bins or by its fields.</summary>
    static class Cells
    {
        delegate void Cell(float[] numbers, StringBuilder key);

        public static Func<float[], string> KeyFunction(JsonObject described)
        {
            var at = 0;
            var bins = described.List("bins")?.Select((edges, place) => Bin(Json.Numbers(edges), place));
            var whole = bins == null ? Part(described.Object("layout"), ref at) : Joined('[', bins.ToArray(), ']');
            return numbers =>
            {
                var key = new StringBuilder(64);
                whole(numbers, key);
                return key.ToString();
            };
        }

        // For the numbers from `next` on, which it moves past them.
        static Cell Part(JsonObject node, ref int next)
        {
            var at = next;
            if (node.ContainsKey("scalar"))
            {
                next++;
                if (node["edges"] != null) return Bin(Json.Numbers(node["edges"]), at);
                return (numbers, key) => key.Append(((int)numbers[at]).ToString(CultureInfo.InvariantCulture));
            }
            if (node.ContainsKey("item"))
            {
                var items = new Cell[Layout.Product(Json.Numbers(node["shape"]))];
                for (var index = 0; index < items.Length; index++) items[index] = Part(node.Object("item"), ref next);
                return Joined('[', items, ']');
            }
            if (node.ContainsKey("parts"))
            {
                var named = new SortedList<string, Cell>(StringComparer.Ordinal);
                foreach (List<object> pair in node.List("parts"))
                {
                    var label = Json.Write(pair[0]) + ":";
                    var cell = Part((JsonObject)pair[1], ref next);
                    named[(string)pair[0]] = (numbers, key) => cell(numbers, key.Append(label));
                }
                return Joined('{', named.Values.ToArray(), '}');
            }
            var choices = node.List("choices") ?? Enumerable.Range(node.Integer("start"), node.Integer("one_of")).Cast<object>();
            var texts = choices.Select(choice => States.KeyOf(new[] { choice })).Select(list => list.Substring(1, list.Length - 2)).ToArray();
            next += texts.Length;
            return (numbers, key) => key.Append(texts[Array.IndexOf(numbers, 1f, at) - at]);
        }

        static Cell Bin(double[] edges, int at) => (numbers, key) =>
        {
            var bin = 0;
            while (bin < edges.Length && edges[bin] <= numbers[at]) bin++;
            key.Append(bin);
        };

        static Cell Joined(char opening, Cell[] cells, char closing) => (numbers, key) =>
        {
            for (var index = 0; index < cells.Length; index++) cells[index](numbers, key.Append(index == 0 ? opening : ','));
            key.Append(closing);
        };
    }
}
