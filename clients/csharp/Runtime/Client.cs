using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Qloop
{
    /// <summary>A game's connection to one policy. It is one player itself, and Player() gives more.</summary>
    public sealed class Client : QloopPlayer
    {
        const int Queue = 10000, LocalQueue = 1000000;
        static readonly TimeSpan CreateWait = TimeSpan.FromSeconds(3);

        /// <summary>Where every client's warnings go. It may be called on any thread.</summary>
        public static Action<string> Warn { get; set; } =
#if UNITY_5_3_OR_NEWER
            text => UnityEngine.Debug.LogWarning(text);
#else
            text => Console.Error.WriteLine(text);
#endif

        /// <summary>
        /// With `local`, players act from a downloaded copy: at first the one in `cacheDir`, or else the
        /// text of the one that was `shipped` with the game. Otherwise each action is a request.
        /// </summary>
        public Client(string policy, string url = "http://127.0.0.1:8000", bool local = false, string cacheDir = null, string shipped = null,
            double? skill = null)
            : base(Connect(policy, url, local, cacheDir, shipped, CheckedSkill(skill)), true) { }

        /// <summary>From 0 to 1, for itself and each player that has none of its own. Null explores.</summary>
        public override double? Skill { get => Shared.Skill; set => Shared.Skill = CheckedSkill(value); }

        /// <summary>An access key, or a player's token.</summary>
        public string Key { get => Shared.Link.Service.Key; set => Shared.Link.Service.Key = value; }
        /// <summary>Gives a token in place of Key, and is asked again once that expires. It runs in the background.</summary>
        public Func<string> KeyFunction { get => Shared.Link.Service.KeyFunction; set => Shared.Link.Service.KeyFunction = value; }
        /// <summary>How long a call waits for an action before it uses the fallback.</summary>
        public TimeSpan Deadline { get => Shared.Deadline; set => Shared.Deadline = value; }
        /// <summary>Given the mask, or null. By default a random legal action, or else 0.</summary>
        public Func<bool[], int> Fallback { get => Shared.Fallback; set => Shared.Fallback = value; }
        /// <summary>How many undelivered transitions are kept.</summary>
        public int QueueSize { get => Shared.Link.Outbox.Size; set => Shared.Link.Outbox.Size = value; }
        /// <summary>How many actions were fallbacks.</summary>
        public int Fallbacks => Shared.Fallbacks;
        /// <summary>How many transitions a full queue turned away, or the service refused.</summary>
        public int Dropped => Shared.Link.Outbox.Dropped;
        /// <summary>That of the local copy, once there is one.</summary>
        public int? Version => Shared.Link.Copy?.Version;

        /// <summary>Another character. Without `report` it never explores, and teaches nothing.</summary>
        public QloopPlayer Player(bool report = true, double? skill = null)
        {
            Shared.HasOnePlayer = false;
            return new QloopPlayer(Shared, report) { Skill = skill };
        }

        /// <summary>
        /// Makes the policy unless it exists. `fields` is a dictionary or an object, such as
        /// new { hp = "number", weapon = typeof(Weapon) }. Without a `kind`, it is a table unless it has a
        /// state size or a real number with no bins. Only an admin key makes one. With any other, this checks
        /// that it is there, as asked for. If the service is away, that is done once it is back. A local
        /// client also gets its copy.
        /// </summary>
        public Task Create(string[] actions, int? stateSize = null, object fields = null, string kind = null) =>
            Put(actions, stateSize, Snapshot.Of(fields), kind);

        /// <summary>For a network whose states are numbers in a shape, such as a board.</summary>
        public Task Create(string[] actions, int[] stateSize) => Put(actions, stateSize, null, null);

        async Task Put(string[] actions, object stateSize, object fields, string kind)
        {
            kind = kind ?? (stateSize != null || HasRealNumber(fields) ? "dqn" : "table");
            var blank = new JsonObject { ["kind"] = kind, ["actions"] = actions, ["state_size"] = stateSize, ["fields"] = fields };
            Shared.Link.KnownActions = actions.Length;
            var reply = Shared.Link.Create(Json.Write(blank));
            await Task.WhenAny(reply, Task.Delay(CreateWait)).ConfigureAwait(false);
            if (reply.IsCompleted && reply.Result.Status == 401) throw new RefusedException(reply.Result.Detail);
            var refusal = Shared.Link.TakeRefusal();
            if (refusal != null) throw refusal;
        }

        /// <summary>
        /// Delivers what is queued, and gives how many transitions were lost.
        /// It gives up as soon as the service is found to be away or, given `seconds`, after those.
        /// </summary>
        public Task<int> Close(double? seconds = null) => Task.Factory.StartNew(() =>
        {
            var lost = Shared.Link.Close(seconds);
            var refusal = Shared.Link.TakeRefusal();
            if (refusal != null && !Shared.Link.IsLocal) throw refusal;
            return lost;
        }, CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default);

        // One with no bins, which a table cannot take.
        static bool HasRealNumber(object fields) => fields is JsonObject named && named.Values.Any(one =>
        {
            if (!(one is JsonObject form) || form.ContainsKey("choices")) return "number".Equals(one);
            if (form.ContainsKey("fields")) return HasRealNumber(form["fields"]);
            return "number".Equals(form.Get("type") ?? "number") && form.Get("bins") == null;
        });

        static Shared Connect(string policy, string url, bool local, string cacheDir, string shipped, double? skill)
        {
            if (shipped != null && !local) throw new ArgumentException("a shipped copy is only used with local: true");
            var service = new Service(policy, url);
            var cache = cacheDir == null ? null : new Cache(cacheDir, policy);
            var outbox = new Outbox(local || cache != null ? LocalQueue : Queue, cache?.ReadBatches() ?? new List<Batch>());
            var cached = local ? cache?.ReadCopy() : null;
            var copy = Shipped(shipped)?.OrCached(cached) ?? cached;
            var link = new Link(service, outbox, cache, copy, local);
            return new Shared { Link = link, Skill = skill };
        }

        static LocalCopy Shipped(string text)
        {
            try
            {
                return text == null ? null : new LocalCopy((JsonObject)Json.Parse(text.TrimStart('\uFEFF')));
            }
            catch (Exception error)
            {
                throw new ArgumentException(
                    $"`shipped` is no local copy ({error.Message}): give the text of a file from `qloop export POLICY FILE.local`");
            }
        }
    }
}
