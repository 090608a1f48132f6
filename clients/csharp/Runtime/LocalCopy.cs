using System;
using System.Collections.Generic;
using System.Linq;
using Rows = System.Collections.Concurrent.ConcurrentDictionary<string, double[]>;

namespace Qloop
{
    /// <summary>Acting from a downloaded copy of a policy, as the service would.</summary>
    sealed class LocalCopy
    {
        // From a state, and whether it is for exploring, to a figure for each action.
        delegate double[] Values(object state, bool explores);

        [ThreadStatic] static double[] reused;
        public readonly JsonObject Document;
        /// <summary>The challenger is the version on trial, or 0. It plays that share of the episodes.</summary>
        public readonly int Version, Challenger;
        public readonly double Share;
        readonly bool[] everything;
        readonly double epsilon, temperature, hold;
        readonly bool randomTies;
        readonly Values served, onTrial;

        /// <summary>A partial document brings `old` up to date, and changes its rows in place.</summary>
        public LocalCopy(JsonObject document, LocalCopy old = null)
        {
            if (document.Integer("format") != 1) throw new FormatException($"this client cannot read format {document["format"]}");
            if (document.Flag("partial") && old != null) Merge(document, old.Document);
            Document = document;
            Version = document.Integer("version");
            everything = Enumerable.Repeat(true, document.Integer("actions")).ToArray();
            JsonObject explore = document.Object("explore"), values = document.Object("values"), trial = document.Object("trial");
            epsilon = explore.Number("epsilon");
            temperature = explore.Number("temperature");
            hold = explore.Number("hold");
            randomTies = explore.Flag("random_ties");
            served = Reader(values, null);
            if (trial == null) return;
            Challenger = trial.Integer("version");
            Share = trial.Number("share");
            onTrial = Reader(trial.Object("values"), values);
        }

        public double[] QValues(object state, int version) => (version == Version ? served : onTrial)(state, false);

        /// <summary>The probability of each action. The result is good until this thread's next call.</summary>
        public double[] Chances(object state, bool[] mask, int? previous, int version, bool explores)
        {
            var legal = mask ?? everything;
            var count = everything.Length;
            if (legal.Length != count) throw new RefusedException($"mask: expected {count} flags, one per action, got {legal.Length}");
            var values = (version == Version ? served : onTrial)(state, explores);
            int best = -1, choices = 0;
            for (var action = 0; action < count; action++)
            {
                if (!legal[action]) continue;
                if (choices++ == 0 || values[action] > values[best]) best = action;
            }
            if (best < 0) throw new RefusedException("mask: no action is legal");
            double top = values[best], total = 0;
            if (!Json.IsFinite(top)) throw new RefusedException("state: its numbers are too large for this network");

            var chances = reused?.Length == count ? reused : reused = new double[count];
            for (var action = 0; action < count; action++)
            {
                if (!legal[action]) chances[action] = 0;
                else if (explores && temperature > 0) chances[action] = Math.Exp((values[action] - top) / temperature);
                else chances[action] = (explores && randomTies ? values[action] == top : action == best) ? 1 : 0;
                total += chances[action];
            }
            var random = explores ? epsilon : 0;
            var again = random > 0 && previous >= 0 && previous < count && legal[previous.Value] ? hold : 0;
            for (var action = 0; action < count; action++)
            {
                var afresh = (1 - random) * chances[action] / total + (legal[action] ? random / choices : 0);
                chances[action] = (1 - again) * afresh + (action == previous ? again : 0);
            }
            return chances;
        }

        public Choice Choose(object state, bool[] mask, int? previous, int version, bool explores)
        {
            var chances = Chances(state, mask, previous, version, explores);
            var left = Draw.Fraction();
            var chosen = 0;
            for (var action = 0; action < chances.Length && left >= 0; left -= chances[action++])
                if (chances[action] > 0) chosen = action;
            return new Choice { Action = chosen, Probability = Math.Min(chances[chosen], 1), Version = version };
        }

        // A challenger's rows are only those that differ from the served ones `under` it.
        Values Reader(JsonObject values, JsonObject under)
        {
            var numbers = Document.Object("numbers") ?? new JsonObject();
            var size = numbers.Integer("size");
            var layout = numbers.Object("layout");
            if (values.ContainsKey("layers"))
            {
                var network = new Network(values.List("layers"), size);
                if (network.QValues(new float[size]).Length != everything.Length)
                    throw new FormatException("the network does not give a value for each action");
                return (state, explores) => network.QValues(States.NumbersOf(state, size, layout));
            }
            var bins = numbers.List("bins")?.Select(Json.Numbers).ToArray();
            var initial = Json.Numbers(values["initial"]);
            Rows rows = RowsOf(values, "rows"), ranks = RowsOf(values, "ranks"), others = under == null ? null : RowsOf(under, "rows");
            return (state, explores) =>
            {
                var key = States.KeyOf(bins == null ? state : Binned(States.NumbersOf(state, size, layout), bins));
                return (explores ? Find(ranks, key) : null) ?? Find(rows, key) ?? Find(others, key) ?? initial;
            };
        }

        static double[] Find(Rows rows, string key) => rows != null && rows.TryGetValue(key, out var row) ? row : null;

        static int[] Binned(float[] numbers, double[][] bins)
        {
            var places = new int[bins.Length];
            for (var at = 0; at < bins.Length; at++)
                while (places[at] < bins[at].Length && bins[at][places[at]] <= numbers[at]) places[at]++;
            return places;
        }

        // They replace the parsed ones, in a form that a download can change while a frame reads it.
        static Rows RowsOf(JsonObject values, string name)
        {
            if (values[name] is JsonObject parsed)
                values[name] = new Rows(parsed.Select(row => new KeyValuePair<string, double[]>(row.Key, Json.Numbers(row.Value))));
            return (Rows)values[name];
        }

        static void Merge(JsonObject document, JsonObject old)
        {
            JsonObject changes = document.Object("values"), values = old.Object("values"), trial = document.Object("trial");
            if (changes != null)
                foreach (var name in new[] { "rows", "ranks" })
                    foreach (var row in changes.Object(name)) RowsOf(values, name)[row.Key] = Json.Numbers(row.Value);
            if (trial != null && !trial.ContainsKey("values")) trial["values"] = old.Object("trial")["values"];
            document["values"] = values;
            document["partial"] = false;
        }
    }
}
