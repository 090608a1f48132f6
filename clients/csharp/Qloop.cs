// The qloop client for Unity and .NET Standard 2.1: one player's loop of two calls, which never
// waits past its deadline. Copy this one file into your project.

using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Net.Http;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;

namespace Qloop
{
    /// <summary>The service found fault with a message. Sending it again would not help.</summary>
    public sealed class RefusedException : Exception
    {
        public RefusedException(string detail) : base(detail) { }
    }

    /// <summary>Pass a float[] to a network, and an int, a string or an int[] to a table.</summary>
    public struct State
    {
        internal string Text;

        public static implicit operator State(int state) => Of(Json.Number(state));
        public static implicit operator State(string state) => Of(Json.Quoted(state));
        public static implicit operator State(int[] state) => Of(Json.List(state, x => Json.Number(x)));
        public static implicit operator State(float[] state) => Of(Json.List(state, x => Json.Number(x)));

        static State Of(string json) => new State { Text = json };
    }

    // Each message has a class of its own, with no field that it does not mean. None has an
    // epsilon, so nothing left unset can switch the policy's exploration off.

    sealed class QueryMessage
    {
        public State State;
        public bool[] Mask;
        public string Episode;

        public string ToJson() =>
            $"{{\"state\":{State.Text ?? "null"},\"mask\":{Json.Flags(Mask)},\"episode\":\"{Episode}\"}}";
    }

    sealed class TransitionMessage
    {
        public QueryMessage From, To;
        public int Action;
        public double Reward;
        public bool Terminated, Truncated;
        // Null unless the policy chose the action.
        public Reply ChosenBy;
        public string Id;

        public string ToJson() =>
            $"{{\"state\":{From.State.Text},\"action\":{Json.Number(Action)},\"reward\":{Json.Number(Reward)},"
            + $"\"next_state\":{To.State.Text ?? "null"},\"next_mask\":{Json.Flags(To.Mask)},"
            + $"\"terminated\":{Json.Flag(Terminated)},\"truncated\":{Json.Flag(Truncated)},"
            + $"\"probability\":{ChosenBy?.Field("probability") ?? "null"},"
            + $"\"version\":{ChosenBy?.Field("version") ?? "null"},"
            + $"\"episode\":\"{From.Episode}\",\"id\":\"{Id}\"}}";
    }

    sealed class BlankMessage
    {
        public string[] Actions;
        public int? StateSize;

        public string ToJson() =>
            $"{{\"actions\":{Json.List(Actions, Json.Quoted)},"
            + (StateSize == null ? "\"kind\":\"table\"}" : $"\"kind\":\"dqn\",\"state_size\":{StateSize}}}");
    }

    sealed class Reply
    {
        // 0 if there was no answer.
        public int Status;
        public string Body = "";
        public TimeSpan RetryAfter;

        // 401 too: the key may be an expired token, which the game can replace.
        public bool WorthRetrying => Status == 0 || Status == 401 || Status == 408 || Status == 429 || Status >= 500;

        public string Detail =>
            Field("detail") is string text ? Regex.Unescape(text.Substring(1, text.Length - 2)) : Body;

        /// <summary>A member's JSON. The service's replies to a step are flat.</summary>
        public string Field(string name)
        {
            var found = Regex.Match(Body, $"[{{,]\"{name}\":(\"(?:[^\"\\\\]|\\\\.)*\"|[^,}}]+)");
            return found.Success ? found.Groups[1].Value : null;
        }
    }

    static class Json
    {
        // Never the player's own culture, which may write 0,5.
        public static string Number(double value) => value.ToString("R", CultureInfo.InvariantCulture);
        public static string Flag(bool value) => value ? "true" : "false";
        public static string Flags(bool[] values) => List(values, Flag);

        public static string List<T>(T[] values, Func<T, string> write) =>
            values == null ? "null" : "[" + string.Join(",", values.Select(write)) + "]";

        public static string Quoted(string text) =>
            text == null ? "null" : "\"" + Regex.Replace(text, "[\"\\\\\\x00-\\x1f]", m => $"\\u{(int)m.Value[0]:x4}") + "\"";
    }

    /// <summary>One player. Give each its own, and await each call before the next.</summary>
    public sealed class Client
    {
        const int Batch = 200;
        static readonly HttpClient Http = new HttpClient { Timeout = TimeSpan.FromSeconds(10) };

        /// <summary>An access key, or a player's token.</summary>
        public string Key;
        /// <summary>How long a call waits for an action before it uses the fallback.</summary>
        public TimeSpan Deadline = TimeSpan.FromSeconds(1);
        /// <summary>Given the mask, or null. By default a random legal action, or else 0.</summary>
        public Func<bool[], int> Fallback;
        /// <summary>How many undelivered transitions are kept.</summary>
        public int QueueSize = 10000;
        /// <summary>How many actions were fallbacks.</summary>
        public int Fallbacks { get; private set; }
        /// <summary>How many transitions a full queue turned away.</summary>
        public int Dropped { get; private set; }

        readonly string url, prefix = Guid.NewGuid().ToString("N").Substring(0, 16);
        readonly List<string> queue = new List<string>();
        readonly SemaphoreSlim asking = new SemaphoreSlim(4);
        int count;
        // The state that the player is in, and the action chosen for it.
        TransitionMessage last;
        Task delivering = Task.CompletedTask;
        RefusedException refusal;
        volatile bool closed;

        public Client(string policy, string url = "http://127.0.0.1:8000")
        {
            this.url = $"{url.TrimEnd('/')}/v1/policies/{Uri.EscapeDataString(policy)}";
            var random = new Random();
            Fallback = mask => mask == null
                ? 0
                : Enumerable.Range(0, mask.Length).Where(a => mask[a]).OrderBy(_ => random.Next()).First();
        }

        /// <summary>Makes the policy unless it exists: a table or, given a state size, a network.</summary>
        public async Task Create(string[] actions, int? stateSize = null)
        {
            var blank = new BlankMessage { Actions = actions, StateSize = stateSize };
            var reply = await Request(HttpMethod.Put, "", blank.ToJson(), false);
            // Only an admin key makes one. For any other, it is enough that it is there.
            if (reply.Status == 403 && (await Request(HttpMethod.Post, "/q", "{\"states\":[]}", false)).Status == 200) return;
            if (reply.Status != 200 && reply.Status != 201) throw new RefusedException(reply.Detail);
        }

        /// <summary>Starts an episode, and gives its first action.</summary>
        public Task<int> Begin(State state, bool[] mask = null)
        {
            var query = new QueryMessage { State = state, Mask = mask, Episode = Name() };
            return Choose(query, Ask(query));
        }

        /// <summary>
        /// Reports what the last action led to, and gives the next: -1 if the episode is over.
        /// `played` is the action that was really played, if that was not the one given.
        /// </summary>
        public async Task<int> Step(double reward, State state = default(State), bool[] mask = null,
            bool terminated = false, bool truncated = false, int? played = null)
        {
            var step = last ?? throw new InvalidOperationException("no episode is under way: await Begin first");
            last = null;
            if (played != null && played != step.Action)
            {
                step.Action = played.Value;
                step.ChosenBy = null;
            }
            step.To = new QueryMessage { State = state, Mask = mask, Episode = step.From.Episode };
            step.Reward = reward;
            step.Terminated = terminated;
            step.Truncated = truncated;
            step.Id = Name();
            var reply = Report(step.ToJson());
            if (!terminated && !truncated) return await Choose(step.To, reply ?? Ask(step.To));
            await Await(reply);
            return -1;
        }

        /// <summary>Waits for the queue to empty. Gives how many transitions were never delivered.</summary>
        public async Task<int> Close(double seconds = 10)
        {
            await Task.WhenAny(delivering, Task.Delay(TimeSpan.FromSeconds(seconds)));
            closed = true;
            await Await(null);
            lock (queue) return queue.Count + Dropped;
        }

        string Name() => $"{prefix}-{++count:D9}";

        async Task<int> Choose(QueryMessage query, Task<Reply> pending)
        {
            var reply = await Await(pending);
            last = new TransitionMessage { From = query };
            if (reply?.Field("action") is string action)
            {
                last.ChosenBy = reply;
                return last.Action = int.Parse(action, CultureInfo.InvariantCulture);
            }
            Fallbacks++;
            return last.Action = Fallback(query.Mask);
        }

        // A late reply is never looked at. A refusal is thrown by the first call to find it.
        async Task<Reply> Await(Task<Reply> pending)
        {
            var inTime = pending != null && await Task.WhenAny(pending, Task.Delay(Deadline)) == pending;
            var found = Interlocked.Exchange(ref refusal, null);
            if (found != null) throw found;
            return inTime ? pending.Result : null;
        }

        // An action with no transition: to begin with, or while transitions are queued.
        Task<Reply> Ask(QueryMessage query)
        {
            var body = query.ToJson();
            return !asking.Wait(0) ? null : Task.Run(async () =>
            {
                var reply = await Request(HttpMethod.Post, "/step", body, true);
                asking.Release();
                return reply;
            });
        }

        // Queues it. If nothing is before it, its own reply will bring the next action.
        Task<Reply> Report(string transition)
        {
            lock (queue)
            {
                if (queue.Count >= QueueSize)
                {
                    Dropped++;
                    return null;
                }
                queue.Add(transition);
                if (queue.Count > 1) return null;
                var first = new TaskCompletionSource<Reply>(TaskCreationOptions.RunContinuationsAsynchronously);
                delivering = Task.Run(() => Deliver(first));
                return first.Task;
            }
        }

        async Task Deliver(TaskCompletionSource<Reply> first)
        {
            var jitter = new Random();
            double pause = 0;
            int singly = 0, left = 1;
            while (left > 0 && !closed)
            {
                string[] some;
                lock (queue) some = queue.Take(singly > 0 ? 1 : Batch).ToArray();
                var single = some.Length == 1;
                var route = single ? "/step" : "/transitions?wait=stored";
                var reply = await Request(HttpMethod.Post, route, single ? some[0] : Json.List(some, x => x), single);
                if (reply.WorthRetrying)
                {
                    first.TrySetResult(reply);
                    var backOff = Math.Min(2 * pause + 0.05, 5) * (0.8 + jitter.NextDouble() / 5);
                    pause = Math.Max(reply.RetryAfter.TotalSeconds, backOff);
                    await Task.Delay(TimeSpan.FromSeconds(pause));
                }
                else if (reply.Status >= 400 && !single)
                {
                    singly = some.Length; // one of them is at fault, and the rest must get through
                }
                else
                {
                    lock (queue)
                    {
                        queue.RemoveRange(0, some.Length);
                        left = queue.Count;
                    }
                    pause = 0;
                    singly = Math.Max(0, singly - 1);
                    first.TrySetResult(reply);
                }
            }
        }

        async Task<Reply> Request(HttpMethod method, string route, string body, bool refuses)
        {
            using (var request = new HttpRequestMessage(method, url + route))
            {
                request.Content = new StringContent(body, Encoding.UTF8, "application/json");
                request.Headers.ExpectContinue = false;
                if (!string.IsNullOrEmpty(Key)) request.Headers.Add("Authorization", "Bearer " + Key);
                try
                {
                    using (var response = await Http.SendAsync(request).ConfigureAwait(false))
                    {
                        var reply = new Reply
                        {
                            Status = (int)response.StatusCode,
                            Body = await response.Content.ReadAsStringAsync().ConfigureAwait(false),
                            RetryAfter = response.Headers.RetryAfter?.Delta ?? TimeSpan.Zero,
                        };
                        var atFault = reply.Status == 401 || (reply.Status >= 400 && !reply.WorthRetrying);
                        if (refuses && atFault) refusal = new RefusedException(reply.Detail);
                        return reply;
                    }
                }
                // Runtimes differ in what they throw for a broken connection.
                catch (Exception error)
                {
                    return new Reply { Body = $"no answer from {url}: {error.Message}" };
                }
            }
        }
    }
}
