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

    static object Parsed(string word) => "{[".Contains(word[0]) ? Json.Parse(word) : word;

    static async Task<string> Start(Func<string, string> option)
    {
        if (option("create") != null) return "ready";
        var actions = (option("actions") ?? "a,b,c").Split(',');
        var shape = Json.Parse(option("state_size") ?? "0");
        if (shape is List<object>) await client.Create(actions, Json.Numbers(shape).Select(side => (int)side).ToArray());
        else
        {
            size = (int)Json.Number(shape);
            await client.Create(actions, size > 0 ? size : (int?)null, Json.Parse(option("fields") ?? "null"), option("kind"));
        }
        return "ready";
    }

    static async Task<string> Calls(int count, object state)
    {
        if (state is List<object>) state = Json.Numbers(state).Select(number => (float)number).ToArray();
        await client.Begin(state);
        var took = new List<double>();
        while (took.Count < count)
        {
            var began = Stopwatch.GetTimestamp();
            await client.Step(0, state);
            took.Add(1e6 * (Stopwatch.GetTimestamp() - began) / Stopwatch.Frequency);
        }
        took.Sort();
        return Json.Write(took[count / 2]);
    }

    static async Task<string> Frames(int count, int players, string how)
    {
        var numbers = new float[size];
        Func<int, object> state = frame =>
        {
            for (var at = 0; at < size; at++) numbers[at] = frame % 10;
            return size > 0 ? (object)numbers : frame % 10;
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
        var query = new Query
        {
            State = one["state"], Mask = one.List("mask")?.Cast<bool>().ToArray(), Previous = (int?)(double?)one["previous"],
            KnownActions = one.Integer("known_actions"), Skill = (double?)one["skill"], Explores = one.Flag("explores"),
        };
        try
        {
            var chances = copy.Chances(query, one.Integer("version"));
            return new[] { copy.QValues(one["state"], one.Integer("version")), chances };
        }
        catch (RefusedException refusal)
        {
            return refusal.Message;
        }
    }

    static async Task<string> Obey(string[] words)
    {
        switch (words[0])
        {
            case "begin":
                return $"{await client.Begin(Parsed(words[1]), Mask(words[2]))}";
            case "step":
                var played = words[4] == null ? (int?)null : int.Parse(words[4]);
                return $"{await client.Step(Number(words[1]), Parsed(words[2]), Mask(words[3]), played: played)}";
            case "end":
                return await client.Step(Number(words[1]), terminated: true) < 0 ? "over" : "?";
            case "frames":
                return await Frames(int.Parse(words[1]), int.Parse(words[2]), words[3]);
            case "calls":
                return await Calls(int.Parse(words[1]), Parsed(words[2]));
            case "skill":
                client.Skill = words[1] == null ? (double?)null : Number(words[1]);
                return "set";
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
        var skill = options["skill"].Select(word => (double?)Number(word)).SingleOrDefault();
        client = new Client(arguments[1], arguments[0], options.Contains("local"), options["cache_dir"].SingleOrDefault(), shipped, skill);
        foreach (var file in options["tokens"]) client.KeyFunction = () => File.ReadAllText(file);
        foreach (var value in options["deadline"]) client.Deadline = TimeSpan.FromMilliseconds(int.Parse(value));
        foreach (var value in options["queue_size"]) client.QueueSize = int.Parse(value);
        Say(Start(name => options[name].SingleOrDefault()));
        for (string line; (line = Console.ReadLine()) != null && line != "quit";)
            Say(Obey(line.Split(' ').Select(word => word == "-" ? null : word).ToArray()));
    }
}
