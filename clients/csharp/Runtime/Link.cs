using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Net.Http;
using System.Threading;
using System.Threading.Tasks;

namespace Qloop
{
    /// <summary>With no query, it only has the steps so far sent. The answer is empty if there is none.</summary>
    sealed class Question
    {
        public JsonObject Query;
        public Action<JsonObject> Answered;
    }

    /// <summary>What all of a client's players share: a thread that talks to the service, and one that saves.</summary>
    sealed class Link
    {
        // All times are in seconds. How often steps are saved and sent, and how often the copy is saved.
        const double Tick = 0.25, SaveCopyEvery = 30;
        // One frame's questions are gathered until there is such a lull, but for no longer than that.
        const double Lull = 0.002, LongestGathering = 0.01;
        // The first download waits so long for the settings, and for a call of Create.
        const double FirstDownload = 0.05;
        // On closing, a service that is silent for so long is taken to be away.
        const double Silent = 1;
        const double LongestPause = 5, Never = double.PositiveInfinity;
        const int MostQueries = 1000, MostWarnings = 100;
        static readonly Stopwatch Clock = Stopwatch.StartNew();

        public readonly Service Service;
        public readonly Outbox Outbox;
        public readonly bool IsLocal;
        public volatile LocalCopy Copy;
        /// <summary>How many actions this build of the game has, or 0 until it has said.</summary>
        public volatile int KnownActions;
        /// <summary>Set once nobody can use it any more.</summary>
        public volatile bool IsAbandoned;

        readonly Cache cache;
        readonly Thread saver;
        readonly ManualResetEventSlim stopped = new ManualResetEventSlim();
        // It guards all that follows, and is pulsed when something falls due sooner.
        readonly object gate = new object();
        // For each player, its latest.
        readonly Dictionary<object, Question> questions = new Dictionary<object, Question>();
        readonly HashSet<string> said = new HashSet<string>();
        string blank;
        TaskCompletionSource<Reply> creation;
        RefusedException refusal;
        // When each kind of request is next due, and when the one under way began.
        double askAt = Never, gatherUntil, sendAt, retryAt, downloadAt = Never, askedAt = Never, pause;
        int failures, failuresBeforeClosing = -1;

        public Link(Service service, Outbox outbox, Cache cache, LocalCopy copy, bool local)
        {
            Service = service;
            Outbox = outbox;
            Copy = copy;
            copy?.AllowUnknown(what => WarnOnce($"the local copy does not know {what}, and plays on until it has a newer one"));
            IsLocal = local;
            this.cache = cache;
            if (local) downloadAt = Now + FirstDownload;
            if (cache != null) saver = Start(() => Save(copy));
            Start(Talk);
            Exit.Add(this);
        }

        static double Now => Clock.Elapsed.TotalSeconds;

        public static Thread Start(ThreadStart work)
        {
            var thread = new Thread(work) { Name = "qloop", IsBackground = true };
            thread.Start();
            return thread;
        }

        public static void Warn(string text)
        {
            try
            {
                Client.Warn?.Invoke("qloop: " + text);
            }
            catch (Exception)
            {
                // Thrown on a thread of ours, it would end the game.
            }
        }

        public void WarnOnce(string text)
        {
            if (IsNews(text)) Warn(text);
        }

        public bool IsStalled(double seconds) { lock (gate) return stopped.IsSet || Now - askedAt > seconds; }

        public RefusedException TakeRefusal() => Interlocked.Exchange(ref refusal, null);

        public void Report(Transition step)
        {
            if (!stopped.IsSet && Outbox.Add(step)) return;
            Outbox.Drop(1);
            WarnOnce(stopped.IsSet ? "the client is closed, so new steps are dropped" : "the queue is full, so new steps are dropped: see QueueSize");
        }

        public void Ask(object player, Question question, bool hurry)
        {
            lock (gate)
            {
                if (stopped.IsSet) return;
                if (questions.Count == 0) gatherUntil = Now + LongestGathering;
                if (questions.Count == 0 || hurry) Monitor.PulseAll(gate);
                questions[player] = question;
                askAt = hurry ? 0 : Math.Min(Now + Lull, gatherUntil);
            }
        }

        /// <summary>It is tried until the service answers. The task has the first reply.</summary>
        public Task<Reply> Create(string body)
        {
            lock (gate)
            {
                blank = body;
                retryAt = 0;
                Monitor.PulseAll(gate);
                return (creation = new TaskCompletionSource<Reply>(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
            }
        }

        public void BeginClosing()
        {
            lock (gate)
            {
                if (failuresBeforeClosing >= 0) return;
                failuresBeforeClosing = failures;
                retryAt = sendAt = 0;
                Monitor.PulseAll(gate);
            }
        }

        /// <summary>Gives how many steps are neither delivered nor kept.</summary>
        public int Close(double? seconds)
        {
            BeginClosing();
            var until = Now + seconds;
            while (Outbox.Count > 0 && !(seconds == null ? IsHeldUp() : Now > until) && !stopped.Wait(5)) { }
            stopped.Set();
            lock (gate) Monitor.PulseAll(gate);
            Service.Close();
            saver?.Join();
            Exit.Remove(this);
            return Outbox.Dropped + (cache?.Works == true ? 0 : Outbox.Count);
        }

        /// <summary>Closes it for a game that has not, and so would not hear of a loss.</summary>
        public void Finish()
        {
            var lost = Close(null);
            if (lost > 0) Warn($"{lost} transitions never reached {Service.Url}");
        }

        bool IsHeldUp() { lock (gate) return failures > failuresBeforeClosing || retryAt > Now + Silent || IsStalled(Silent); }

        bool IsNews(string text) { lock (gate) return said.Count < MostWarnings && said.Add(text); }

        void Save(LocalCopy saved)
        {
            var copyAt = 0.0;
            for (var isLast = false; !isLast;)
            {
                isLast = stopped.Wait(TimeSpan.FromSeconds(Tick));
                Outbox.Seal();
                cache.Keep(Outbox.Sealed());
                var copy = Copy;
                if (copy == saved || (!isLast && Now < copyAt)) continue;
                cache.WriteCopy(saved = copy);
                copyAt = Now + SaveCopyEvery;
            }
        }

        void Talk()
        {
            while (!stopped.IsSet)
            {
                if (IsAbandoned)
                {
                    IsAbandoned = false;
                    Start(Finish);
                }
                try
                {
                    DoWhatIsDue();
                }
                catch (Exception error) when (!(error is ThreadAbortException))
                {
                    MustRetry(new Reply { Body = { ["detail"] = $"a reply from {Service.Url} cannot be used: {error.Message}" } });
                }
                lock (gate) askedAt = Never;
            }
        }

        void DoWhatIsDue()
        {
            var asked = new List<Question>();
            bool creates, sends, downloads;
            lock (gate)
            {
                double now = Now, createsAt = blank == null ? Never : retryAt;
                var isClosing = failuresBeforeClosing >= 0;
                var sendsAt = Outbox.Count == 0 ? Never : Math.Max(retryAt, isClosing ? 0 : sendAt);
                var downloadsAt = isClosing ? Never : Math.Max(retryAt, downloadAt);
                var due = Math.Min(Math.Min(askAt, createsAt), Math.Min(sendsAt, downloadsAt));
                if (due > now)
                {
                    Monitor.Wait(gate, (int)Math.Ceiling(1000 * Math.Min(due - now, Tick)));
                    return;
                }
                foreach (var one in questions.Take(MostQueries).ToList())
                {
                    asked.Add(one.Value);
                    questions.Remove(one.Key);
                }
                askAt = questions.Count > 0 ? now : Never;
                askedAt = now;
                creates = createsAt <= now;
                sends = sendsAt <= now;
                downloads = downloadsAt <= now && blank == null;
            }
            if (creates) Put();
            if (sends || asked.Count > 0) Play(asked);
            if (downloads) Download();
        }

        void Put()
        {
            var first = creation;
            var reply = Service.Request(HttpMethod.Put, "", blank);
            if (reply.Body.Flag("exists")) reply = new Reply { Status = 200 };
            if (!MustRetry(reply))
            {
                lock (gate) if (creation == first) blank = null;
                if (reply.Status >= 400) Refuse(reply.Detail);
                else if (IsLocal) Download();
            }
            first.TrySetResult(reply);
        }

        void Play(List<Question> asked)
        {
            bool maySend;
            lock (gate) maySend = Now >= retryAt && blank == null;
            if (maySend) Outbox.Seal();
            var batches = maySend ? Outbox.Oldest() : new List<Batch>();
            var queries = asked.Select(one => one.Query).Where(query => query != null).ToList();
            List<object> choices = null;
            if (batches.Count + queries.Count > 0)
            {
                var body = "{\"batches\":[" + string.Join(",", batches.Select(batch => batch.Json)) + "],\"queries\":" + Json.Write(queries)
                    + ",\"known_actions\":" + (KnownActions > 0 ? Json.Write(KnownActions) : "null") + "}";
                var reply = Service.Request(HttpMethod.Post, "/play", body);
                Settle(reply, batches);
                choices = reply.Body.List("choices");
            }
            var at = 0;
            foreach (var one in asked)
                one.Answered((one.Query == null ? null : choices?.ElementAtOrDefault(at++) as JsonObject) ?? new JsonObject());
        }

        void Settle(Reply reply, List<Batch> batches)
        {
            // The policy, or the right to teach it, may yet come back.
            if (reply.Status == 403 || reply.Status == 404)
            {
                RefuseOnce(reply.Detail);
                reply.Status = 503;
            }
            if (batches.Count == 0 || MustRetry(reply)) return;
            var lost = reply.Status >= 400 ? batches.Sum(batch => batch.Steps) : reply.Body.Integer("rejected");
            if (lost > 0)
            {
                Outbox.Drop(lost);
                Refuse(reply.Body.List("errors")?.FirstOrDefault() as string ?? reply.Detail);
            }
            Outbox.Remove(batches);
            lock (gate) sendAt = Outbox.Oldest().Count > 0 ? 0 : Now + Tick;
        }

        void Download()
        {
            lock (gate) askedAt = Now;
            var reply = Service.Request(HttpMethod.Get, "/local", null, Copy?.Document.Get("tag") as string);
            var wait = LongestPause;
            try
            {
                if (reply.Status == 200) Copy = new LocalCopy(reply.Body, Copy);
                if (reply.Status == 200 || reply.Status == 304)
                {
                    Copy.AllowUnknown(null);
                    wait = Math.Max(Tick, Copy.Document.Number("refresh_seconds"));
                }
                else if (!reply.IsTemporary && reply.Status != 404) RefuseOnce(reply.Detail);
                else
                {
                    // After a 404, it may be about to be created.
                    if (!stopped.IsSet) WarnOnce(reply.Detail);
                    wait = 2;
                }
            }
            catch (Exception error) when (!(error is ThreadAbortException))
            {
                RefuseOnce($"the download cannot be used: {error.Message}");
            }
            lock (gate) downloadAt = Now + Math.Max(wait, reply.RetryAfter);
        }

        bool MustRetry(Reply reply)
        {
            var hasFailed = reply.IsTemporary && reply.Status != 429;
            if (hasFailed && !stopped.IsSet) WarnOnce(reply.Detail);
            lock (gate)
            {
                if (hasFailed) failures++;
                pause = reply.IsTemporary ? Math.Min(2 * pause + 0.05, LongestPause) * (1 - Draw.Fraction() / 5) : 0;
                if (reply.IsTemporary) retryAt = Now + Math.Max(pause, reply.RetryAfter);
            }
            return reply.IsTemporary;
        }

        void RefuseOnce(string detail)
        {
            if (!IsNews(detail)) return;
            Refuse(detail);
            if (IsLocal) Warn(detail);
        }

        // A local player's frame goes on, whatever becomes of its steps.
        void Refuse(string detail)
        {
            Volatile.Write(ref refusal, new RefusedException(detail));
            if (IsLocal) WarnOnce(detail);
        }
    }
}
