using System;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

namespace Qloop
{
    /// <summary>A client's link and settings. The link ends once no player has this.</summary>
    sealed class Shared
    {
        public Link Link;
        public TimeSpan Deadline = TimeSpan.FromSeconds(1);
        public Func<bool[], int> Fallback = Draw.AnyLegal;
        public int Fallbacks;
        public double? Skill;
        // A lone player has nobody to share a request with, and need not wait for them.
        public bool HasOnePlayer = true;

        ~Shared() { Link.IsAbandoned = true; }
    }

    /// <summary>
    /// One character's loop of two calls. Let each call finish before its next.
    /// A state is a number, text, an array, a dictionary, or an object with public fields and properties.
    /// It is not named Player, because most games have a class of that name.
    /// </summary>
    public class QloopPlayer
    {
        const int Over = -1;

        internal readonly Shared Shared;
        readonly bool reports;
        // Remote: the action in the newest answer. It stands for this player in the link.
        readonly StrongBox<int> newest = new StrongBox<int>(Over);
        string episode;
        // The challenger is the version on trial, if this episode is one of its own.
        int steps, challenger;
        object state;
        bool[] mask;
        Choice choice;
        // Its own, and that which the last action was asked for at.
        double? skill, askedSkill;

        internal QloopPlayer(Shared shared, bool report)
        {
            Shared = shared;
            reports = report;
        }

        /// <summary>From 0, random play, to 1, its best. Unless it has its own, a player has its client's. Null explores.</summary>
        public virtual double? Skill { get => skill ?? Shared.Skill; set => skill = CheckedSkill(value); }

        internal static double? CheckedSkill(double? value) =>
            value == null || (value >= 0 && value <= 1) ? value : throw new ArgumentException($"expected a skill from 0 to 1, got {value}");

        /// <summary>Starts an episode, and gives its first action.</summary>
        public async Task<int> Begin(object state, bool[] mask = null) => Result(await InTime(Start(state, mask, true)), false);

        /// <summary>
        /// Reports what the last action led to, and gives the next: -1 if the episode is over.
        /// `played` is the action really played, if that was not the one given.
        /// </summary>
        public async Task<int> Step(double reward, object state = null, bool[] mask = null,
            bool terminated = false, bool truncated = false, int? played = null) =>
            Result(await InTime(Advance(reward, state, mask, terminated, truncated, played, true)), false);

        /// <summary>As Begin, but never waits. Remotely, that gives the answer to an earlier state.</summary>
        public int BeginNow(object state, bool[] mask = null)
        {
            Start(state, mask, false);
            return Result(null, true);
        }

        /// <summary>As Step, but never waits. Remotely, that gives the answer to an earlier state.</summary>
        public int StepNow(double reward, object state = null, bool[] mask = null,
            bool terminated = false, bool truncated = false, int? played = null)
        {
            Advance(reward, state, mask, terminated, truncated, played, false);
            return Result(null, true);
        }

        Task<JsonObject> Start(object first, bool[] legal, bool waits)
        {
            var copy = Shared.Link.Copy;
            Enter(first, legal);
            episode = Draw.Name();
            steps = 0;
            challenger = reports && Draw.Fraction() < copy?.Share ? copy.Challenger : 0;
            if (!Shared.Link.IsLocal) return Ask(null, waits);
            ChooseLocally(null);
            return null;
        }

        Task<JsonObject> Advance(double reward, object next, bool[] legal, bool terminated, bool truncated, int? played, bool waits)
        {
            if (episode == null) throw new InvalidOperationException("no episode is under way: call Begin first");
            var link = Shared.Link;
            var step = new Transition
            {
                Episode = episode, Index = steps, State = state, Reward = reward, Skill = askedSkill, Terminated = terminated, Truncated = truncated,
                Played = played == null || played == choice.Action ? choice : new Choice { Action = played.Value },
            };
            Enter(next, legal);
            steps++;
            step.NextState = state;
            step.Mask = mask;
            if (terminated || truncated) episode = null;
            else if (link.IsLocal) step.NextAction = ChooseLocally(step.Played.Action);
            if (reports) link.Report(step);
            return link.IsLocal || (episode == null && !reports) ? null : Ask(step.Played.Action, waits);
        }

        void Enter(object next, bool[] legal)
        {
            state = Snapshot.Of(next);
            askedSkill = Skill;
            mask = legal?.Length > 0 ? (bool[])legal.Clone() : null;
        }

        int ChooseLocally(int? previous)
        {
            var copy = Shared.Link.Copy;
            if (copy == null) return FallBack();
            if (askedSkill < 1) challenger = 0;
            var version = challenger > 0 && challenger == copy.Challenger ? challenger : copy.Version;
            var query = new Query
            {
                State = state, Mask = mask, Previous = previous, KnownActions = Shared.Link.KnownActions, Skill = askedSkill, Explores = reports,
            };
            try
            {
                var chosen = copy.Choose(query, version);
                return chosen == null ? FallBack() : (choice = chosen.Value).Action;
            }
            catch (RefusedException)
            {
                episode = null;
                throw;
            }
        }

        Task<JsonObject> Ask(int? previous, bool waits)
        {
            var query = episode == null ? null : new JsonObject { ["state"] = state, ["mask"] = mask, ["skill"] = askedSkill };
            if (query != null && !reports) query["epsilon"] = 0;
            else if (query != null)
            {
                query["episode"] = episode;
                query["previous"] = previous;
            }
            var answer = waits ? new TaskCompletionSource<JsonObject>(TaskCreationOptions.RunContinuationsAsynchronously) : null;
            var box = newest;
            Action<JsonObject> answered = found =>
            {
                if (query != null) box.Value = found.ContainsKey("action") ? found.Integer("action") : Over;
                answer?.TrySetResult(found);
            };
            Shared.Link.Ask(box, new Question { Query = query, Answered = answered }, waits && Shared.HasOnePlayer);
            return answer?.Task;
        }

        // It goes on in the caller's context, so that a fallback may use the engine.
        async Task<JsonObject> InTime(Task<JsonObject> answer)
        {
            var deadline = Shared.Deadline;
            var seconds = deadline == Timeout.InfiniteTimeSpan ? double.MaxValue : deadline.TotalSeconds;
            if (answer != null && !answer.IsCompleted && seconds > 0 && !Shared.Link.IsStalled(seconds))
                using (var timer = new CancellationTokenSource())
                {
                    await Task.WhenAny(answer, Task.Delay(deadline, timer.Token));
                    timer.Cancel();
                }
            // A loop of calls that never gave way would freeze the engine's main thread.
            else if (SynchronizationContext.Current != null) await Task.Yield();
            return answer?.IsCompleted == true ? answer.Result : null;
        }

        // A refusal is thrown by the first call to find it.
        int Result(JsonObject answer, bool takesEarlier)
        {
            if (Shared.Link.IsLocal) return episode == null ? Over : choice.Action;
            var refusal = Shared.Link.TakeRefusal();
            if (refusal != null || answer?.Get("detail") != null)
            {
                episode = null;
                throw refusal ?? new RefusedException(answer["detail"].ToString());
            }
            if (episode == null) return Over;
            var earlier = takesEarlier ? newest.Value : Over;
            if (answer?.Get("action") != null)
                choice = new Choice { Action = answer.Integer("action"), Probability = answer.Number("probability"), Version = answer.Integer("version") };
            else if (earlier != Over && (mask == null || (earlier < mask.Length && mask[earlier])))
                choice = new Choice { Action = earlier };
            else FallBack();
            return choice.Action;
        }

        int FallBack()
        {
            if (Interlocked.Increment(ref Shared.Fallbacks) == 1) Link.Warn($"playing a fallback, with no answer from {Shared.Link.Service.Url}");
            return (choice = new Choice { Action = Shared.Fallback((bool[])mask?.Clone()) }).Action;
        }
    }
}
