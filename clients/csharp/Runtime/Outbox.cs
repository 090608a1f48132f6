using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;

namespace Qloop
{
    /// <summary>The version is 0 unless the policy chose the action for this very state.</summary>
    struct Choice
    {
        public int Action, Version;
        public double Probability;
    }

    struct Transition
    {
        public string Episode;
        // Its place in the episode, which shows a gap where a full queue dropped some.
        public int Index;
        public object State, NextState;
        public Choice Played;
        public double Reward;
        public double? Skill;
        public bool[] Mask;
        public bool Terminated, Truncated;
        public int? NextAction;
    }

    sealed class Batch
    {
        public readonly string Json;
        public readonly int Steps, Bytes;

        public Batch(int steps, string json)
        {
            Steps = steps;
            Json = json;
            Bytes = Encoding.UTF8.GetByteCount(json);
        }
    }

    /// <summary>Steps that have yet to reach the service, packed into batches that keep their ids.</summary>
    sealed class Outbox
    {
        // In one batch, and in one request; and of all that waits.
        const int MostSteps = 1000, MostBytes = 1 << 20, QueueBytes = 1 << 26;

        public volatile int Size;
        // A frame takes only the gate, which is never held while JSON is written.
        readonly object gate = new object(), sealing = new object();
        readonly Queue<Batch> batches;
        List<Transition> open = new List<Transition>(), spare = new List<Transition>();
        int count, bytes, dropped;

        public Outbox(int size, List<Batch> kept)
        {
            Size = size;
            batches = new Queue<Batch>(kept);
            count = kept.Sum(batch => batch.Steps);
            bytes = kept.Sum(batch => batch.Bytes);
        }

        public int Count { get { lock (gate) return count; } }
        public int Dropped { get { lock (gate) return dropped; } }

        public void Drop(int steps) { lock (gate) dropped += steps; }

        public bool Add(Transition step)
        {
            lock (gate)
            {
                if (count >= Size || bytes >= QueueBytes) return false;
                open.Add(step);
                count++;
                return true;
            }
        }

        public Batch[] Sealed() { lock (gate) return batches.ToArray(); }

        /// <summary>As many as fit in one request.</summary>
        public List<Batch> Oldest()
        {
            int steps = 0, size = 0;
            lock (gate)
                return batches.TakeWhile((batch, at) => ((steps += batch.Steps) <= MostSteps && (size += batch.Bytes) <= MostBytes) || at == 0).ToList();
        }

        public void Remove(List<Batch> oldest)
        {
            lock (gate)
                foreach (var batch in oldest)
                {
                    batches.Dequeue();
                    count -= batch.Steps;
                    bytes -= batch.Bytes;
                }
        }

        public void Seal()
        {
            lock (sealing)
            {
                var steps = open;
                lock (gate) open = spare;
                Pack(steps);
                steps.Clear();
                spare = steps;
            }
        }

        // A batch of large states is split until it fits.
        void Pack(List<Transition> steps, int most = MostSteps)
        {
            for (var at = 0; at < steps.Count; at += most)
            {
                var some = steps.GetRange(at, Math.Min(most, steps.Count - at));
                var batch = new Batch(some.Count, Json.Write(new JsonObject { ["id"] = Draw.Name(), ["episodes"] = Stretches(some) }));
                if (batch.Bytes > MostBytes && some.Count > 1) Pack(some, Math.Max(1, some.Count / (batch.Bytes / MostBytes + 1)));
                else
                    lock (gate)
                    {
                        batches.Enqueue(batch);
                        bytes += batch.Bytes;
                    }
            }
        }

        // A stretch is steps of one episode that follow each other, chosen by one version and skill.
        static IEnumerable<JsonObject> Stretches(List<Transition> steps)
        {
            var runs = new List<List<Transition>>();
            var latest = new Dictionary<string, List<Transition>>();
            foreach (var step in steps)
            {
                var follows = latest.TryGetValue(step.Episode, out var run)
                    && run[0].Index + run.Count == step.Index && run[0].Played.Version == step.Played.Version && run[0].Skill == step.Skill;
                if (!follows) runs.Add(latest[step.Episode] = run = new List<Transition>());
                run.Add(step);
            }
            return runs.Select(Stretch);
        }

        static JsonObject Stretch(List<Transition> run)
        {
            var last = run[run.Count - 1];
            var stretch = new JsonObject
            {
                ["episode"] = last.Episode,
                ["states"] = new[] { run[0].State }.Concat(run.Select(step => step.NextState)),
                ["actions"] = run.Select(step => step.Played.Action),
                ["rewards"] = run.Select(step => step.Reward),
            };
            if (last.Played.Version > 0)
            {
                stretch["version"] = last.Played.Version;
                stretch["probabilities"] = run.Select(step => step.Played.Probability);
            }
            if (run.Exists(step => step.Mask != null)) stretch["masks"] = run.Select(step => step.Mask);
            if (last.Skill != null) stretch["skill"] = last.Skill;
            if (last.NextAction != null) stretch["next_action"] = last.NextAction;
            if (last.Terminated) stretch["terminated"] = true;
            if (last.Truncated) stretch["truncated"] = true;
            return stretch;
        }
    }
}
