using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Text.RegularExpressions;

namespace Qloop
{
    /// <summary>A state that has been copied already. The calls also take the game's own values as they are.</summary>
    public struct State
    {
        internal object Value;

        public static implicit operator State(int state) => new State { Value = state };
        public static implicit operator State(string state) => new State { Value = state };
        public static implicit operator State(int[] state) => new State { Value = state?.Clone() };
        public static implicit operator State(float[] state) => new State { Value = state?.Clone() };

        public static State FromJson(string json) => new State { Value = Json.Parse(json) };
    }

    /// <summary>Reading a state as the service does: as a table's key.</summary>
    static class States
    {
        const double LargestExact = 1L << 53;
        static readonly Regex Whole = new Regex(@"^(0|-?[1-9][0-9]*)(?:\.0)?\z");
        // A part of JSON, or of what Python prints for a tuple or a dictionary.
        static readonly Regex Token = new Regex(
            @"\s*(?:(?<json>""(?>(?:[^""\\]|\\.)*)""|true|false|null|[\[\]{}:]|,(?!\s*\)))|'(?<text>[^'\\]*)'"
            + @"|(?<text>-?[0-9][0-9.]*)|np\.[a-z]+[0-9]*\((?<text>-?[0-9][0-9.]*)\)"
            + @"|(?:np\.)?(?<python>True|False|None|\(|\))_?|(?<python>,))|.",
            RegexOptions.Singleline);
        static readonly Dictionary<string, string> AsJson = new Dictionary<string, string>
        {
            ["True"] = "1", ["False"] = "0", ["None"] = "null", ["("] = "[", [")"] = "]", [","] = "",
        };

        public static string KeyOf(object state)
        {
            if (state == null) throw new RefusedException("state: a state cannot be null");
            if (state is int whole) return whole.ToString(CultureInfo.InvariantCulture);
            var plain = state is int[] ? state : Plain(state);
            return plain as string ?? Json.Write(plain);
        }

        static object Plain(object value)
        {
            if (value == null || value is decimal) return value;
            if (value is string text) return FromText(text);
            if (value is IList items) return items.Cast<object>().Select(Plain).ToList();
            if (value is JsonObject members)
                return new SortedList(members.ToDictionary(one => one.Key, one => Plain(one.Value)), StringComparer.Ordinal);
            var number = Json.Number(value);
            if (number % 1 == 0 && Math.Abs(number) <= LargestExact) return (long)number;
            throw new RefusedException($"state: {Json.Write(value)} is not a whole number: round it, or use a network");
        }

        // Text that spells a whole number, a list or an object is that value.
        static object FromText(string text)
        {
            if (text == "" || "-0123456789([{".IndexOf(text[0]) < 0) return text;
            var digits = Whole.Match(text).Groups[1].Value;
            if (digits != "")
            {
                var number = text.Length < 24 ? decimal.Parse(digits, CultureInfo.InvariantCulture) : decimal.MaxValue;
                return long.MinValue <= number && number <= ulong.MaxValue ? (object)number : digits;
            }
            if ("([{".IndexOf(text[0]) < 0) return text;
            try
            {
                return Json.Parse(Token.Replace(text, Respelt)) is ICollection parts && parts.Count > 0 ? Plain(parts) : text;
            }
            catch (Exception error) when (error is FormatException || error is RefusedException)
            {
                return text;
            }
        }

        static string Respelt(Match token)
        {
            if (token.Groups["json"].Success) return token.Groups["json"].Value + " ";
            if (token.Groups["text"].Success) return Json.Write(token.Groups["text"].Value) + " ";
            if (token.Groups["python"].Success) return AsJson[token.Groups["python"].Value] + " ";
            throw new FormatException();
        }
    }
}
