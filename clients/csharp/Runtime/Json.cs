using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Text;

namespace Qloop
{
    /// <summary>A member that is missing reads as null, or as 0.</summary>
    sealed class JsonObject : Dictionary<string, object>
    {
        public object Get(string name) => TryGetValue(name, out var value) ? value : null;
        public JsonObject Object(string name) => Get(name) as JsonObject;
        public List<object> List(string name) => Get(name) as List<object>;
        public bool Flag(string name) => Get(name) as bool? ?? false;
        public double Number(string name) => Json.Number(Get(name));
        public int Integer(string name) => (int)Number(name);
    }

    /// <summary>JSON without reflection, which IL2CPP strips, and without the player's culture.</summary>
    static class Json
    {
        const string Escaped = "\"\\\b\f\n\r\t/", Escapes = "\"\\bfnrt/";
        const int Deepest = 128;
        static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;

        public static double Number(object value) => Convert.ToDouble(value, Invariant);
        public static double[] Numbers(object list) => ((List<object>)list).Select(Number).ToArray();
        public static bool IsFinite(double number) => Math.Abs(number) <= double.MaxValue;

        public static string Write(object value) => Write(new StringBuilder(), value).ToString();

        static StringBuilder Write(StringBuilder json, object value)
        {
            if (value == null) return json.Append("null");
            if (value is string text) return Quote(json, text);
            if (value is bool flag) return json.Append(flag ? "true" : "false");
            if (value is float || value is double)
                return json.Append(IsFinite(Number(value)) ? ((IFormattable)value).ToString("R", Invariant) : "null");
            if (value is IFormattable whole) return json.Append(whole.ToString(null, Invariant));
            var count = 0;
            if (value is IDictionary members)
            {
                json.Append('{');
                foreach (DictionaryEntry member in members)
                    Write(Quote(json.Append(count++ > 0 ? "," : ""), (string)member.Key).Append(':'), member.Value);
                return json.Append('}');
            }
            json.Append('[');
            foreach (var item in (IEnumerable)value) Write(json.Append(count++ > 0 ? "," : ""), item);
            return json.Append(']');
        }

        // Escapes are spelt as the service spells them, since they are part of a table's keys.
        static StringBuilder Quote(StringBuilder json, string text)
        {
            json.Append('"');
            foreach (var letter in text)
            {
                if (letter >= ' ' && letter != '"' && letter != '\\') json.Append(letter);
                else if (Escaped.IndexOf(letter) < 0) json.Append("\\u").Append(((int)letter).ToString("x4"));
                else json.Append('\\').Append(Escapes[Escaped.IndexOf(letter)]);
            }
            return json.Append('"');
        }

        /// <summary>Numbers become doubles, except that long integers become exact decimals.</summary>
        public static object Parse(string json)
        {
            var reader = new Reader { Source = json };
            var value = reader.Value(0);
            if (json.Substring(reader.At).Trim() != "") throw reader.Fault();
            return value;
        }

        sealed class Reader
        {
            public string Source;
            public int At;

            public FormatException Fault() => new FormatException($"not JSON at character {At}");

            public object Value(int depth)
            {
                if (depth > Deepest) throw Fault();
                if (Take("\"")) return RestOfText();
                if (Take("["))
                {
                    var items = new List<object>();
                    while (!Take("]"))
                    {
                        if (items.Count > 0 && !Take(",")) throw Fault();
                        items.Add(Value(depth + 1));
                    }
                    return items;
                }
                if (Take("{"))
                {
                    var members = new JsonObject();
                    while (!Take("}"))
                    {
                        if ((members.Count > 0 && !Take(",")) || !Take("\"")) throw Fault();
                        var name = RestOfText();
                        if (!Take(":")) throw Fault();
                        members[name] = Value(depth + 1);
                    }
                    return members;
                }
                return Take("null") ? null : Take("true") ? true : Take("false") ? false : Numeral();
            }

            bool Take(string token)
            {
                while (At < Source.Length && char.IsWhiteSpace(Source[At])) At++;
                if (string.CompareOrdinal(Source, At, token, 0, token.Length) != 0) return false;
                At += token.Length;
                return true;
            }

            char Next() => At < Source.Length ? Source[At++] : throw Fault();

            string RestOfText()
            {
                var text = new StringBuilder();
                for (char letter; (letter = Next()) != '"'; text.Append(letter))
                {
                    if (letter != '\\') continue;
                    var escape = Escapes.IndexOf(letter = Next());
                    if (escape < 0 && letter != 'u') throw Fault();
                    letter = escape >= 0
                        ? Escaped[escape]
                        : (char)int.Parse($"{Next()}{Next()}{Next()}{Next()}", NumberStyles.HexNumber);
                }
                return text.ToString();
            }

            object Numeral()
            {
                var start = At;
                while (At < Source.Length && "0123456789.-+eE".IndexOf(Source[At]) >= 0) At++;
                string text = Source.Substring(start, At - start), digits = text.TrimStart('-');
                if (digits.Length > 1 && digits[0] == '0' && char.IsDigit(digits[1])) throw Fault();
                if (digits.Length > 15 && digits.Length <= 20 && digits.All(char.IsDigit)) return decimal.Parse(text, Invariant);
                if (!double.TryParse(text, NumberStyles.Float, Invariant, out var number)) throw Fault();
                return number;
            }
        }
    }
}
