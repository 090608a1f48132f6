"""What only the C# client has: Unity's package, its HTTP handler, its main thread and its quit."""

import json
import re
import socket
import subprocess
import time
import tomllib

import pytest

from ..conftest import compile_csharp, needs
from ..services import ROOT, free_port
from .driving import logged

PACKAGE = ROOT / "clients/csharp"
USINGS = """
using System; using System.Collections.Concurrent; using System.IO; using System.Linq;
using System.Net; using System.Net.Http; using System.Reflection;
using System.Threading; using System.Threading.Tasks; using Qloop;
"""
UNITYS_HANDLER = """
ServicePointManager.DefaultConnectionLimit = 2;
var hidden = BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.Instance;
var kind = typeof(HttpClient).Assembly.GetType("System.Net.Http.MonoWebRequestHandler", true);
Func<HttpMessageHandler> handler = () => (HttpMessageHandler)Activator.CreateInstance(
    typeof(HttpClientHandler), hidden, null, new[] { Activator.CreateInstance(kind, true) }, null);
var service = typeof(Client).Assembly.GetType("Qloop.Service");
service.GetField("NewHandler", hidden).SetValue(null, handler);
"""
ENGINE = """
namespace UnityEngine {
    static class Debug { public static void LogWarning(object text) => Console.WriteLine(text); }
    static class Application {
        public static event Action quitting;
        public static void Quit() => quitting();
    }
}
class MainThread : SynchronizationContext {
    readonly ConcurrentQueue<Action> posted = new ConcurrentQueue<Action>();
    public override void Post(SendOrPostCallback work, object with) =>
        posted.Enqueue(() => work(with));
    public void Frame() {
        for (var left = posted.Count; left > 0 && posted.TryDequeue(out var work); left--) work();
        Thread.Sleep(5);
    }
}
"""


def program(folder, body, more=""):
    """The body is an async method's, which is given `policy` and `url`."""
    (file := folder / "Game.cs").write_text(f"""{USINGS}{more}
static class Game {{
    static async Task Play(string policy, string url) {{ await Task.CompletedTask; {body} }}
    static void Main(string[] words) => Play(words[0], words[1]).Wait();
}}""")
    return file


def run(command, *words):
    done = subprocess.run([*command, *words], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done


def test_the_package_is_laid_out_as_unity_needs():
    manifest = json.loads((PACKAGE / "package.json").read_text())
    assert re.fullmatch(r"[a-z]+(\.[a-z0-9_-]+){2,}", manifest["name"])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert manifest["version"] == project["version"]
    (assembly,) = PACKAGE.rglob("*.asmdef")
    assert json.loads(assembly.read_text())["name"] == "Qloop"
    assert all(assembly.parent in file.parents for file in PACKAGE.rglob("*.cs"))


def test_every_file_and_folder_has_a_guid_of_its_own():
    """Unity ignores one with no .meta. To add it, copy another's and give it a new GUID."""
    metas = set(PACKAGE.rglob("*.meta"))
    assert {meta.with_suffix("") for meta in metas} == set(PACKAGE.rglob("*")) - metas
    guids = {re.search(r"^guid: ([0-9a-f]{32})$", meta.read_text(), re.M)[1] for meta in metas}
    assert len(guids) == len(metas)


@pytest.mark.parametrize(
    ("each", "connections"),
    [("Connect()", 30), ("(clients.FirstOrDefault() ?? Connect()).Player()", 1)],
    ids=["clients", "players"],
)
def test_thirty_play_under_a_limit_of_two_connections(front, relay, tmp_path, each, connections):
    body = f"""{UNITYS_HANDLER}
var clients = new System.Collections.Generic.List<Client>();
Func<Client> Connect = () => {{ clients.Add(new Client(policy, url)); return clients.Last(); }};
var crowd = Enumerable.Range(0, 30).Select(_ => {each}).ToArray();
foreach (var client in clients) client.Deadline = TimeSpan.FromSeconds(10);
await Task.WhenAll(crowd.Select(player => player.Begin(0)));
// Two at a time, a frame would take 1.2 s.
foreach (var client in clients) client.Deadline = TimeSpan.FromSeconds(1);
for (var frame = 1; frame <= 5; frame++)
    await Task.WhenAll(crowd.Select(player => player.Step(1, frame)));
Console.WriteLine(clients.Sum(client => client.Fallbacks + client.Close().Result));
"""
    policy, relay.delay = front.create(), 0.08
    done = run(compile_csharp(program(tmp_path, body), tmp_path), policy.name, relay.url)
    assert (done.stdout, len(relay.connections)) == ("0\n", connections), done.stderr
    assert len(logged(front, policy.name)) == 150


def test_a_game_with_its_own_player_class_and_one_array_uses_every_setting(front, tmp_path):
    body = """
var client = new Client(policy, url) {
    Key = null, Deadline = TimeSpan.FromSeconds(5), Fallback = mask => 1, QueueSize = 5 };
await client.Create(new[] { "a", "b" }, stateSize: 2);
var state = new Player().Place;
await client.Begin(state, mask: new[] { true, false });
state[0] = 0.25f;
int over = await client.Step(1.5, state, truncated: true, played: 1);
int lost = await client.Close(seconds: 5);
Console.WriteLine($"{over} {lost} {client.Fallbacks} {client.Dropped}");
"""
    more = "using Things; namespace Things { class Player { public float[] Place = { 1, 2 }; } }"
    done = run(compile_csharp(program(tmp_path, body, more), tmp_path), "own", front.url)
    (step,) = logged(front, "own")
    assert done.stdout == "-1 0 0 0\n"
    assert [step[name] for name in ("state", "action", "next_state", "truncated")] == [
        [1, 2],
        1,
        [0.25, 2],
        True,
    ]


def test_a_state_is_what_the_game_has(front, tmp_path):
    body = """
var client = new Client(policy, url, local: true, skill: 0);
var place = new { fields = new { x = "number", y = "number" } };
var near = new { choices = typeof(Weapon), shape = new[] { 1, 2 } };
await client.Create(new[] { "a", "b" },
    fields: new { Hp = "number", Weapon = typeof(Weapon), Place = place, Near = near });
var hero = new Hero();
await client.Begin(hero);
hero.Hp = 0.25f;
await client.Step(1, new { hero.Hp, Weapon = Weapon.Sword, hero.Place, Near = new Weapon[2] });
var state = new System.Collections.Generic.Dictionary<string, object> {
    ["Hp"] = 2, ["Weapon"] = "Bow", ["Place"] = new { x = 0, y = 1m }, ["Near"] = hero.Near };
await client.Step(1, state, truncated: true);
foreach (var bad in new[] { new object(), new Ring() })
    try { client.BeginNow(bad); }
    catch (ArgumentException error) { Console.WriteLine(error.Message); }
QloopPlayer own = client.Player(skill: 1), other = client.Player();
Console.WriteLine($"{own.Skill} {other.Skill} {await client.Close()} {client.Fallbacks}");
"""
    more = """
enum Weapon { Sword, Bow }
class Ring { public Ring Next => this; }
class Hero {
    public float Hp = 0.5f;
    public Weapon[,] Near = { { Weapon.Bow, Weapon.Sword } };
    public Weapon Weapon => Weapon.Bow;
    public UnityEngine.Vector2 Place { get; } = new UnityEngine.Vector2 { x = 3, y = 4 };
    internal int Hidden => 1;
}
namespace UnityEngine { struct Vector2 { public float x, y; public Vector2 normalized => this; } }
"""
    done = run(compile_csharp(program(tmp_path, body, more), tmp_path), "hero", front.url)
    empty, ring, counts = done.stdout.splitlines()
    assert ("no public" in empty, "back to itself" in ring, counts) == (True, True, "1 0 0 0")
    first, second = logged(front, "hero")
    hero = {"Hp": 0.5, "Weapon": "Bow", "Place": {"x": 3, "y": 4}, "Near": [["Bow", "Sword"]]}
    assert [first["state"], second["state"], second["next_state"]] == [
        hero,
        hero | {"Hp": 0.25, "Weapon": "Sword", "Near": [["Sword", "Sword"]]},
        hero | {"Hp": 2, "Place": {"x": 0, "y": 1}},
    ]


def test_in_unity_an_endless_loop_leaves_frames_running_and_a_quit_says_its_loss(tmp_path):
    body = """
var main = new MainThread();
SynchronizationContext.SetSynchronizationContext(main);
var thread = Thread.CurrentThread;
foreach (var local in new[] { false, true }) {
    var client = new Client(policy, url, local);
    client.Fallback = mask => Thread.CurrentThread == thread ? 0 : throw new Exception("thread");
    Action loop = async () => {
        await client.Begin(0);
        while (true) await client.Step(1, 0);
    };
    loop();
    while (client.Fallbacks < 10) main.Frame();
}
UnityEngine.Application.Quit();
Console.WriteLine("quit");
"""
    sources = [program(tmp_path, body, ENGINE), *PACKAGE.rglob("*.cs")]
    options = ["-warnaserror", "-define:UNITY_5_3_OR_NEWER", "-r:System.Net.Http.dll"]
    subprocess.run([needs("mcs"), *options, f"-out:{tmp_path}/Game.exe", *sources], check=True)
    done = run([needs("mono"), tmp_path / "Game.exe"], "a", f"http://127.0.0.1:{free_port()}")
    assert (done.stdout.count("transitions never reached"), done.stderr) == (2, "")
    assert done.stdout.endswith("quit\n")


def test_many_clients_of_a_silent_service_end_together(tmp_path):
    body = """
Client.Warn = Console.WriteLine;
foreach (var client in Enumerable.Range(0, 30).Select(_ => new Client(policy, url))) {
    client.BeginNow(0);
    client.StepNow(1, 1);
}
"""
    command = compile_csharp(program(tmp_path, body), tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        began = time.monotonic()
        done = run(command, "a", f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert time.monotonic() - began < 8
    assert done.stdout.count("1 transitions never reached") == 30


def test_clients_that_are_dropped_deliver_their_steps_and_are_freed(front, tmp_path):
    body = """
Func<int> threads = () => Directory.GetDirectories("/proc/self/task").Count(task => {
    try { return File.ReadAllText(task + "/comm") == "qloop\\n"; }
    catch (IOException) { return false; }
});
// On a thread that ends, since Mono takes whatever is left on a stack for a reference.
var game = new Thread(() => {
    var clients = Enumerable.Range(0, 10).Select(_ => new Client(policy, url)).ToList();
    foreach (var client in clients) client.Begin(0).Wait();
    Console.WriteLine(threads() >= 10);
    foreach (var client in clients) client.StepNow(1, 1);
});
game.Start();
game.Join();
// A thread of the runtime's own may have inherited the name.
for (; threads() > 2; Thread.Sleep(20)) GC.Collect();
"""
    policy = front.create()
    done = run(compile_csharp(program(tmp_path, body), tmp_path), policy.name, front.url)
    assert (done.stdout, len(logged(front, policy.name))) == ("True\n", 10)


def test_a_local_step_allocates_only_a_copy_of_its_state(front, tmp_path):
    body = """
var client = new Client(policy, url, local: true);
await client.Create(new[] { "a", "b" }, 4);
while (client.Version == null) Thread.Sleep(20);
var player = client.Player(report: false);
var state = new float[4];
player.BeginNow(state);
var before = GC.GetAllocatedBytesForCurrentThread();
for (var step = 0; step < 1000; step++) player.StepNow(1, state);
Console.WriteLine((GC.GetAllocatedBytesForCurrentThread() - before) / 1000);
"""
    done = run(compile_csharp(program(tmp_path, body), tmp_path), "thrifty", front.url)
    assert int(done.stdout) <= 64
