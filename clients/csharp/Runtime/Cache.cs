using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Text;

namespace Qloop
{
    /// <summary>
    /// What a game keeps between runs: its copy of the policy, and batches not yet delivered.
    /// A cache that fails is warned of, and the game goes on without it.
    /// </summary>
    sealed class Cache
    {
        // Small batches share a file, or an hour offline would leave thousands of them.
        const int FileBytes = 1 << 16;

        readonly string folder, copyFile;
        // A file of batches never changes, so clients that share a folder cannot undo each other's work.
        readonly Dictionary<string, List<Batch>> files = new Dictionary<string, List<Batch>>();
        readonly HashSet<Batch> saved = new HashSet<Batch>();
        string newest;
        long stamp;

        public bool Works { get; private set; } = true;

        public Cache(string directory, string policy)
        {
            folder = Path.Combine(directory, Uri.EscapeDataString(policy) + ".qloop");
            copyFile = Path.Combine(folder, "copy");
        }

        public List<Batch> ReadBatches()
        {
            var kept = new List<Batch>();
            // A crash can leave a batch both in a file and in the one that replaces it.
            var seen = new HashSet<string>();
            Try(() =>
            {
                Directory.CreateDirectory(folder);
                foreach (var file in Directory.GetFiles(folder, "*.batches").OrderBy(name => name, StringComparer.Ordinal))
                {
                    var lines = Read(file)?.Split('\n');
                    if (lines == null) continue;
                    files[file] = lines.Where(seen.Add).Select(line => line.Split(new[] { ' ' }, 2))
                        .Select(parts => new Batch(int.Parse(parts[0], CultureInfo.InvariantCulture), parts[1])).ToList();
                    kept.AddRange(files[file]);
                }
            });
            saved.UnionWith(kept);
            return kept;
        }

        public LocalCopy ReadCopy()
        {
            string text = null;
            Try(() => text = Read(copyFile));
            try
            {
                return text == null ? null : new LocalCopy((JsonObject)Json.Parse(text));
            }
            catch (FormatException)
            {
                return null; // a newer client's format
            }
        }

        public void WriteCopy(LocalCopy copy) => Try(() => Write(copyFile, Json.Write(copy.Document)));

        /// <summary>Saves those that are new, and forgets all others.</summary>
        public void Keep(Batch[] waiting) => Try(() =>
        {
            var fresh = waiting.Where(saved.Add).ToList();
            if (saved.Count > waiting.Length) saved.IntersectWith(waiting);
            foreach (var file in files.ToList())
            {
                var left = file.Value.FindAll(saved.Contains);
                var grows = file.Key == newest && fresh.Count > 0 && left.Sum(batch => batch.Bytes) < FileBytes;
                if (!grows && left.Count == file.Value.Count && left.Count > 0) continue;
                Add(grows ? left.Concat(fresh).ToList() : left, Path.GetFileName(file.Key).Split('-')[0], grows);
                if (grows) fresh.Clear();
                File.Delete(file.Key);
                files.Remove(file.Key);
            }
            stamp = Math.Max(stamp + 1, DateTime.UtcNow.Ticks);
            Add(fresh, stamp.ToString("x16"), true);
        });

        void Add(List<Batch> batches, string order, bool isNewest)
        {
            if (batches.Count == 0) return;
            var file = Path.Combine(folder, $"{order}-{Draw.Name()}.batches");
            Write(file, string.Join("\n", batches.Select(batch => Json.Write(batch.Steps) + " " + batch.Json)));
            files[file] = batches;
            if (isNewest) newest = file;
        }

        static string Read(string file)
        {
            if (!File.Exists(file)) return null;
            var parts = File.ReadAllText(file).Split(new[] { '\n' }, 2);
            if (parts.Length == 2 && parts[0] == Checksum(Encoding.UTF8.GetBytes(parts[1]))) return parts[1];
            var aside = $"{file}.damaged-{Draw.Name()}";
            File.Move(file, aside);
            Link.Warn($"a damaged part of the cache was set aside as {aside}");
            return null;
        }

        // It takes its name only once it is whole.
        static void Write(string file, string text)
        {
            byte[] bytes = Encoding.UTF8.GetBytes(text), head = Encoding.UTF8.GetBytes(Checksum(bytes) + "\n");
            var unfinished = $"{file}.{Draw.Name()}.tmp";
            using (var stream = File.Create(unfinished))
            {
                stream.Write(head, 0, head.Length);
                stream.Write(bytes, 0, bytes.Length);
                stream.Flush(true);
            }
            if (File.Exists(file)) File.Replace(unfinished, file, null);
            else File.Move(unfinished, file);
        }

        // FNV-1a.
        static string Checksum(byte[] bytes)
        {
            var hash = 2166136261;
            foreach (var one in bytes) hash = unchecked((hash ^ one) * 16777619);
            return hash.ToString("x8");
        }

        void Try(Action action)
        {
            try
            {
                if (Works) action();
            }
            catch (Exception error)
            {
                Works = false;
                Link.Warn($"nothing more is kept in {folder}: {error.Message}");
            }
        }
    }
}
