using System;
using System.Linq;

namespace Qloop
{
    /// <summary>Random numbers and names, for any thread.</summary>
    static class Draw
    {
        [ThreadStatic] static Random random;

        // Mono seeds by the clock, so generators made together would agree.
        public static double Fraction() => (random ?? (random = new Random(Guid.NewGuid().GetHashCode()))).NextDouble();

        public static string Name() => Guid.NewGuid().ToString("N").Substring(12);

        public static int AnyLegal(bool[] mask)
        {
            if (mask == null) return 0;
            var legal = Enumerable.Range(0, mask.Length).Where(action => mask[action]).DefaultIfEmpty().ToArray();
            return legal[(int)(Fraction() * legal.Length)];
        }
    }
}
