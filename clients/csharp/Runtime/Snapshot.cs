using System;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Reflection;

namespace Qloop
{
    /// <summary>A game's own value as JSON would have it. It is a copy, since the game may change the value.</summary>
    static class Snapshot
    {
        const int Deepest = 32;
        static readonly ConcurrentDictionary<Type, MemberInfo[]> Members = new ConcurrentDictionary<Type, MemberInfo[]>();

        public static object Of(object value, int depth = 0)
        {
            if (value == null || value is string) return value;
            if (value is Enum || value is char) return value.ToString();
            var type = value.GetType();
            if (type.IsPrimitive || value is decimal) return value;
            // By exact type, since an array of enums also passes for an int[].
            if (type == typeof(float[]) || type == typeof(int[])) return ((Array)value).Clone();
            if (value is State state) return state.Value;
            if (value is Type choices && choices.IsEnum) return Enum.GetNames(choices);
            if (depth++ == Deepest) throw new ArgumentException($"a {type.Name} leads back to itself, or is nested too deep for a state");
            if (value is IEnumerable items && !(value is IDictionary))
            {
                var list = new List<object>();
                foreach (var item in items) list.Add(Of(item, depth));
                return list;
            }
            var named = new JsonObject();
            if (value is IDictionary entries)
                foreach (DictionaryEntry entry in entries) named[Convert.ToString(entry.Key, CultureInfo.InvariantCulture)] = Of(entry.Value, depth);
            else
                foreach (var member in Members.GetOrAdd(type, one => MembersOf(one)))
                    named[member.Name] = Of(member is FieldInfo field ? field.GetValue(value) : ((PropertyInfo)member).GetValue(value), depth);
            return named;
        }

        static MemberInfo[] MembersOf(Type type)
        {
            const BindingFlags Public = BindingFlags.Public | BindingFlags.Instance;
            // A Vector3 is its x, y and z, and not also its magnitude and its normalized self.
            var isEngines = type.Namespace == "UnityEngine";
            var properties = type.GetProperties(Public)
                .Where(one => one.GetGetMethod()?.GetParameters().Length == 0 && (one.CanWrite || !isEngines));
            var members = type.GetFields(Public).Concat<MemberInfo>(properties).ToArray();
            // Otherwise every such value would be one state.
            return members.Length > 0 ? members : throw new ArgumentException($"a {type.Name} has no public fields or properties");
        }
    }
}
