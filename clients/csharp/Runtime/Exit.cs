using System;
using System.Collections.Generic;

namespace Qloop
{
    /// <summary>When the program ends, closes the clients that it left open.</summary>
    static class Exit
    {
        static readonly HashSet<Link> Open = new HashSet<Link>();

        static Exit()
        {
            AppDomain.CurrentDomain.ProcessExit += (sender, arguments) => FinishAll();
#if UNITY_5_3_OR_NEWER
            UnityEngine.Application.quitting += FinishAll;
            // The editor unloads scripts whenever it compiles them.
            AppDomain.CurrentDomain.DomainUnload += (sender, arguments) => FinishAll();
#endif
        }

        public static void Add(Link link) { lock (Open) Open.Add(link); }

        public static void Remove(Link link) { lock (Open) Open.Remove(link); }

        static void FinishAll()
        {
            List<Link> links;
            lock (Open) links = new List<Link>(Open);
            // All at once, so that a silent service is waited for only once.
            foreach (var link in links) link.BeginClosing();
            foreach (var link in links) link.Finish();
        }
    }
}
