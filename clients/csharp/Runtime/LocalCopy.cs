using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using Rows = System.Collections.Concurrent.ConcurrentDictionary<string, double[]>;

namespace Qloop
{
    struct Query
    {
        public object State;
        public bool[] Mask;
        public int? Previous;
        // 0 if the game has not said.
        public int KnownActions;
        public double? Skill;
        public bool Explores;
    }

    /// <summary>Acting from a downloaded copy of a policy, as the service would.</summary>
    sealed class LocalCopy
    {
        // From a state, and whether it is for exploring, to a figure for each action.
        delegate double[] Values(object state, bool explores);

        [ThreadStatic] static double[] reusedChances;
        [ThreadStatic] static bool[] reusedLegal;
        public readonly JsonObject Document;
        /// <summary>The challenger is the version on trial, or 0. It plays that share of the episodes.</summary>
        public readonly int Version, Challenger;
        public readonly double Share;
        readonly int count;
        // How many actions each build has had, and how many a build must know that sends a field, or a list of a size.
        readonly int[] counts;
        readonly JsonObject byField;
        readonly Dictionary<int, int> bySize;
        readonly Layout layout;
        readonly Exploring exploring;
        volatile Action<string> onUnknown;
        readonly Values served, onTrial;

        /// <summary>A partial document brings `old` up to date, and changes its rows in place.</summary>
        public LocalCopy(JsonObject document, LocalCopy old = null)
        {
            if (document.Integer("format") != 1) throw new FormatException($"this client cannot read format {document["format"]}");
            if (document.Flag("partial") && old != null) Merge(document, old.Document);
            Document = document;
            Version = document.Integer("version");
            count = document.Integer("actions");
            JsonObject numbers = document.Object("numbers"), values = document.Object("values"), trial = document.Object("trial");
            // A copy that an earlier release saved has no builds.
            var builds = document.Object("builds");
            counts = builds?.List("actions").Select(one => (int)Json.Number(one)).ToArray() ?? new[] { count };
            byField = builds?.Object("by_field");
            bySize = (builds?.Object("by_size") ?? new JsonObject()).ToDictionary(one => int.Parse(one.Key), one => (int)Json.Number(one.Value));
            layout = numbers == null ? null : new Layout(numbers, bySize.Keys);
            exploring = new Exploring(document.Object("explore"));
            served = Reader(values, null);
            if (trial == null) return;
            Challenger = trial.Integer("version");
            Share = trial.Number("share");
            onTrial = Reader(trial.Object("values"), values);
        }

        /// <summary>For a copy that may be older than the game: what it lacks is named to this, and not refused.</summary>
        public void AllowUnknown(Action<string> named)
        {
            onUnknown = named;
            if (layout != null) layout.OnUnknown = named;
        }

        /// <summary>The cached copy has learned more, but may be from before a growth that this one has.</summary>
        public LocalCopy OrCached(LocalCopy cached) => cached?.Extent >= Extent ? cached : this;

        // Every growth adds to it.
        int Extent => count + (layout?.Size ?? 0);

        public double[] QValues(object state, int version) => (version == Version ? served : onTrial)(state, false);

        /// <summary>
        /// The probability of each action, or null if the copy knows none of the legal ones.
        /// The result is good until this thread's next call.
        /// </summary>
        public double[] Chances(Query query, int version)
        {
            var explores = query.Explores && query.Skill == null;
            var values = (version == Version ? served : onTrial)(query.State, explores);
            var legal = Legal(query);
            foreach (var value in values)
                if (!Json.IsFinite(value)) throw new RefusedException("state: its numbers are too large for this network");
            if (Array.IndexOf(legal, true) < 0) return null;
            var chances = reusedChances?.Length == count ? reusedChances : reusedChances = new double[count];
            if (query.Skill < 1) Exploring.AtSkill(values, legal, query.Skill.Value, chances);
            else (explores ? exploring : Exploring.Greedy).Fill(values, legal, query.Previous, chances);
            return chances;
        }

        public Choice? Choose(Query query, int version)
        {
            var chances = Chances(query, version);
            if (chances == null) return null;
            var left = Draw.Fraction();
            var chosen = 0;
            for (var action = 0; action < chances.Length && left >= 0; left -= chances[action++])
                if (chances[action] > 0) chosen = action;
            return new Choice { Action = chosen, Probability = Math.Min(chances[chosen], 1), Version = version };
        }

        bool[] Legal(Query query)
        {
            var mask = query.Mask;
            var known = query.KnownActions > 0 ? query.KnownActions : mask != null || counts.Length == 1 ? int.MaxValue : ShownBy(query);
            if (mask != null)
            {
                var first = Array.IndexOf(mask, true);
                var named = onUnknown;
                if (first < 0 || first >= known) throw new RefusedException("mask: no action is legal");
                if (mask.Length > count && named != null) named($"the actions after the first {count}");
                else if (Array.IndexOf(counts, mask.Length) < 0)
                    throw new RefusedException($"mask: expected {count} flags, one per action, got {mask.Length}");
            }
            var legal = reusedLegal?.Length == count ? reusedLegal : reusedLegal = new bool[count];
            for (var action = 0; action < count; action++)
                legal[action] = action < known && (mask == null || (action < mask.Length && mask[action]));
            return legal;
        }

        // How many actions a build that has not said must know.
        int ShownBy(Query query)
        {
            int least = (query.Previous ?? 0) + 1, known = count;
            if (query.State is IList items && bySize.TryGetValue(items.Count, out var shown)) least = Math.Max(least, shown);
            if (query.State is JsonObject fields)
                foreach (var name in byField.Keys)
                    if (fields.ContainsKey(name)) least = Math.Max(least, byField.Integer(name));
            foreach (var one in counts)
                if (one >= least) known = Math.Min(known, one);
            return known;
        }

        // A challenger's rows are only those that differ from the served ones `under` it.
        Values Reader(JsonObject values, JsonObject under)
        {
            if (values.ContainsKey("layers"))
            {
                var network = new Network(values.List("layers"), layout.Size);
                if (network.QValues(new float[layout.Size]).Length != count)
                    throw new FormatException("the network does not give a value for each action");
                return (state, explores) => network.QValues(layout.NumbersOf(state));
            }
            var keyOf = layout == null ? null : Cells.KeyFunction(Document.Object("numbers"));
            var initial = Json.Numbers(values["initial"]);
            Rows rows = RowsOf(values, "rows"), ranks = RowsOf(values, "ranks"), others = under == null ? null : RowsOf(under, "rows");
            return (state, explores) =>
            {
                var key = layout == null ? States.KeyOf(state) : keyOf(layout.NumbersOf(state));
                return (explores ? Find(ranks, key) : null) ?? Find(rows, key) ?? Find(others, key) ?? initial;
            };
        }

        static double[] Find(Rows rows, string key) => rows != null && rows.TryGetValue(key, out var row) ? row : null;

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
