// Runs the C# client for test_clients.py, as driver.py describes, in a culture that writes 0,5.

using System;
using System.Globalization;
using System.Linq;
using System.Threading.Tasks;

static class Driver
{
    static bool[] Flags(string word) => word?.Select(flag => flag == '1').ToArray();

    static double Number(string word) => double.Parse(word, CultureInfo.InvariantCulture);

    static async Task<string> Obey(Qloop.Client client, string[] words)
    {
        if (words[0] == "begin") return $"{await client.Begin(words[1], Flags(words[2]))}";
        if (words[0] == "close") return $"{await client.Close(30)} {client.Fallbacks}";
        if (words[0] == "end") return await client.Step(Number(words[1]), terminated: true) < 0 ? "over" : "?";
        var played = words[4] == null ? (int?)null : int.Parse(words[4]);
        return $"{await client.Step(Number(words[1]), words[2], Flags(words[3]), played: played)}";
    }

    static void Main(string[] arguments)
    {
        CultureInfo.DefaultThreadCurrentCulture = CultureInfo.CurrentCulture = new CultureInfo("de-DE");
        var client = new Qloop.Client(arguments[1], arguments[0])
        {
            Deadline = TimeSpan.FromMilliseconds(int.Parse(arguments[2])),
            QueueSize = int.Parse(arguments[3]),
        };
        client.Create(new[] { "a", "b", "c" }).Wait();
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;)
        {
            try
            {
                var words = line.Split(' ').Select(word => word == "-" ? null : word).ToArray();
                Console.WriteLine(Obey(client, words).GetAwaiter().GetResult());
            }
            catch (Qloop.RefusedException refusal)
            {
                Console.WriteLine($"refused {refusal.Message}");
            }
        }
    }
}
