using System;

namespace Qloop
{
    /// <summary>How likely each action is, from its value. `legal` has at least one true flag.</summary>
    sealed class Exploring
    {
        public static readonly Exploring Greedy = new Exploring(new JsonObject());

        [ThreadStatic] static double[] reusedLevels;
        readonly double epsilon, temperature, hold, newShare;
        readonly int newFrom;
        readonly bool randomTies;

        public Exploring(JsonObject explore)
        {
            epsilon = explore.Number("epsilon");
            temperature = explore.Number("temperature");
            hold = explore.Number("hold");
            randomTies = explore.Flag("random_ties");
            newFrom = explore.Integer("new_from");
            newShare = explore.Number("new_share");
        }

        public void Fill(double[] values, bool[] legal, int? previous, double[] chances)
        {
            int best = Best(values, legal), choices = 0, fresh = 0;
            double top = values[best], total = 0;
            for (var action = 0; action < legal.Length; action++)
            {
                chances[action] = 0;
                if (!legal[action]) continue;
                if (temperature > 0) chances[action] = Math.Exp((values[action] - top) / temperature);
                else if (randomTies ? values[action] == top : action == best) chances[action] = 1;
                total += chances[action];
                choices++;
                if (action >= newFrom) fresh++;
            }
            var again = epsilon > 0 && previous >= 0 && previous < legal.Length && legal[previous.Value] ? hold : 0;
            var share = fresh > 0 ? newShare : 0;
            for (var action = 0; action < legal.Length; action++)
            {
                if (!legal[action]) continue;
                var afresh = (1 - epsilon) * chances[action] / total + epsilon / choices;
                var usual = (1 - again) * afresh + (action == previous ? again : 0);
                chances[action] = (1 - share) * usual + (action >= newFrom ? share / fresh : 0);
            }
        }

        /// <summary>For a skill below 1. docs/client-protocol.md has the formula.</summary>
        public static void AtSkill(double[] values, bool[] legal, double skill, double[] chances)
        {
            var levels = reusedLevels?.Length == legal.Length ? reusedLevels : reusedLevels = new double[legal.Length];
            double top = values[Best(values, legal)], gaps = 0, total = 0;
            int choices = 0, distinct = 1;
            for (var action = 0; action < legal.Length; action++)
                if (legal[action]) gaps += levels[choices++] = top - values[action];
            Array.Sort(levels, 0, choices);
            for (var at = 1; at < choices; at++)
                if (levels[at] != levels[distinct - 1]) levels[distinct++] = levels[at];
            var unit = gaps > 0 ? gaps / choices : 1;
            for (var action = 0; action < legal.Length; action++)
            {
                var gap = top - values[action];
                total += chances[action] = legal[action] ? Math.Pow(1 - skill, Array.BinarySearch(levels, 0, distinct, gap) + gap / unit) : 0;
            }
            for (var action = 0; action < legal.Length; action++) chances[action] /= total;
        }

        static int Best(double[] values, bool[] legal)
        {
            var best = -1;
            for (var action = 0; action < legal.Length; action++)
                if (legal[action] && (best < 0 || values[action] > values[best])) best = action;
            return best;
        }
    }
}
