// Runs the C# client for the tests, as driver.py describes, in a culture that writes 0,5.

using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Qloop;

static class Driver
{
    static Client client;
    static int size, reward;

    static bool[] Mask(string word) => word?.Select(flag => flag == '1').ToArray();

    static double Number(string word) => double.Parse(word, CultureInfo.InvariantCulture);

    static async Task<string> Start(bool creates)
    {
        if (creates) await client.Create(new[] { "a", "b", "c" }, size > 0 ? size : (int?)null);
        return "ready";
    }

    static async Task<string> Frames(int count, int players, string how)
    {
        var numbers = new float[size];
        Func<int, State> state = frame =>
        {
            for (var at = 0; at < size; at++) numbers[at] = frame % 10;
            return size > 0 ? (State)numbers : frame % 10;
        };
        var crowd = Enumerable.Range(0, players).Select(_ => client.Player(report: how != "quiet")).ToArray();
        foreach (var player in crowd) player.BeginNow(state(0));
        var spent = 0.0;
        for (var frame = 1; frame <= count; frame++)
        {
            var watch = Stopwatch.StartNew();
            if (how == "together") await Task.WhenAll(crowd.Select(player => player.Step(++reward, state(frame))));
            else foreach (var player in crowd) player.StepNow(++reward, state(frame));
            var took = watch.Elapsed.TotalMilliseconds;
            spent += took;
            Thread.Sleep((int)Math.Max(0, Math.Round(1000 / 60.0 - took)));
        }
        return Json.Write(spent / count);
    }

    static IEnumerable<object> Cases(string file)
    {
        foreach (JsonObject policy in (List<object>)Json.Parse(File.ReadAllText(file)))
        {
            LocalCopy copy = null;
            foreach (JsonObject document in policy.List("downloads")) copy = new LocalCopy(document, copy);
            foreach (JsonObject one in policy.List("cases")) yield return Answer(copy, one);
        }
    }

    static object Answer(LocalCopy copy, JsonObject one)
    {
        var mask = one.List("mask")?.Cast<bool>().ToArray();
        var previous = one["previous"] == null ? (int?)null : one.Integer("previous");
        try
        {
            var chances = copy.Chances(one["state"], mask, previous, one.Integer("version"), true);
            return new[] { copy.QValues(one["state"], one.Integer("version")), chances };
        }
        catch (RefusedException)
        {
            return null;
        }
    }

    static async Task<string> Obey(string[] words)
    {
        switch (words[0])
        {
            case "begin":
                return $"{await client.Begin(words[1], Mask(words[2]))}";
            case "step":
                var played = words[4] == null ? (int?)null : int.Parse(words[4]);
                return $"{await client.Step(Number(words[1]), words[2], Mask(words[3]), played: played)}";
            case "end":
                return await client.Step(Number(words[1]), terminated: true) < 0 ? "over" : "?";
            case "frames":
                return await Frames(int.Parse(words[1]), int.Parse(words[2]), words[3]);
            case "version":
                return client.Version?.ToString() ?? "-";
            case "cases":
                return Json.Write(Cases(words[1]));
        }
        var lost = await (words[0] == "close" ? client.Close(30) : client.Close());
        return $"{lost} {client.Fallbacks}";
    }

    static void Say(Task<string> result)
    {
        try
        {
            Console.WriteLine(result.GetAwaiter().GetResult());
        }
        catch (RefusedException refusal)
        {
            Console.WriteLine($"refused {refusal.Message}");
        }
    }

    static void Main(string[] arguments)
    {
        CultureInfo.DefaultThreadCurrentCulture = CultureInfo.CurrentCulture = new CultureInfo("de-DE");
        var options = arguments.Skip(2).Select(one => one.Split(new[] { '=' }, 2)).ToLookup(one => one[0], one => one[1]);
        var shipped = options["shipped"].Select(File.ReadAllText).SingleOrDefault();
        client = new Client(arguments[1], arguments[0], options.Contains("local"), options["cache_dir"].SingleOrDefault(), shipped);
        foreach (var file in options["tokens"]) client.KeyFunction = () => File.ReadAllText(file);
        foreach (var value in options["deadline"]) client.Deadline = TimeSpan.FromMilliseconds(int.Parse(value));
        foreach (var value in options["queue_size"]) client.QueueSize = int.Parse(value);
        size = options["state_size"].Select(int.Parse).SingleOrDefault();
        Say(Start(!options.Contains("create")));
        for (string line; (line = Console.ReadLine()) != null && line != "quit";)
            Say(Obey(line.Split(' ').Select(word => word == "-" ? null : word).ToArray()));
    }
}
