using System;

namespace Qloop
{
    /// <summary>Something was wrong with a message. Sending it again would not help.</summary>
    public sealed class RefusedException : Exception
    {
        public RefusedException(string detail) : base(detail) { }
    }
}
