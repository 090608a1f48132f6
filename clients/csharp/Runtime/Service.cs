using System;
using System.Net.Http;
using System.Text;

namespace Qloop
{
    sealed class Reply
    {
        // 0 if there was no answer.
        public int Status;
        public JsonObject Body = new JsonObject();
        public double RetryAfter;

        public string Detail => Body.Get("detail") as string ?? $"status {Status}";

        // 401 too: the key may be an expired token, which the game can replace.
        public bool IsTemporary => Status == 0 || Status == 401 || Status == 408 || Status == 429 || Status >= 500;
    }

    /// <summary>Requests to one policy, one at a time, over one connection.</summary>
    sealed class Service
    {
        // Tests replace it with the handler that Unity has.
        internal static Func<HttpMessageHandler> NewHandler = () => new HttpClientHandler { AllowAutoRedirect = false };

        public readonly string Url;
        public volatile string Key;
        public volatile Func<string> KeyFunction;
        // Not shared between clients, since Unity allows each handler only two connections.
        readonly HttpClient http;
        string token;

        public Service(string policy, string url)
        {
            if (!Uri.TryCreate(url, UriKind.Absolute, out var parsed) || (parsed.Scheme != "http" && parsed.Scheme != "https"))
                throw new ArgumentException($"expected a name, and then a URL such as http://localhost:8000, got {url}");
            Url = $"{url.TrimEnd('/')}/v1/policies/{Uri.EscapeDataString(policy)}";
            http = new HttpClient(NewHandler()) { Timeout = TimeSpan.FromSeconds(10) };
        }

        public void Close() => http.Dispose();

        /// <summary>After a 401, the key's function is asked again.</summary>
        public Reply Request(HttpMethod method, string route, string body, string held = null)
        {
            var hadToken = token != null;
            var reply = Once(method, route, body, held);
            if (reply.Status != 401) return reply;
            token = null;
            return hadToken ? Request(method, route, body, held) : reply;
        }

        Reply Once(HttpMethod method, string route, string body, string held)
        {
            try
            {
                using (var request = new HttpRequestMessage(method, Url + route))
                {
                    var function = KeyFunction;
                    var key = function == null ? Key : token ?? (token = function());
                    if (!string.IsNullOrEmpty(key)) request.Headers.Add("Authorization", "Bearer " + key.Trim());
                    if (held != null) request.Headers.Add("If-None-Match", $"\"{held}\"");
                    if (body != null) request.Content = new StringContent(body, Encoding.UTF8, "application/json");
                    request.Headers.ExpectContinue = false;
                    using (var response = http.SendAsync(request).GetAwaiter().GetResult()) return Read(response);
                }
            }
            // Runtimes differ in what they throw for a broken connection.
            catch (Exception error)
            {
                return new Reply { Body = { ["detail"] = $"no answer from {Url}: {error.GetBaseException().Message}" } };
            }
        }

        static Reply Read(HttpResponseMessage response)
        {
            var reply = new Reply { Status = (int)response.StatusCode, RetryAfter = response.Headers.RetryAfter?.Delta?.TotalSeconds ?? 0 };
            if (reply.Status == 304) return reply;
            if (reply.Status / 100 == 3) throw new HttpRequestException($"it redirects to {response.Headers.Location}");
            reply.Body = (JsonObject)Json.Parse(Encoding.UTF8.GetString(response.Content.ReadAsByteArrayAsync().Result));
            return reply;
        }
    }
}
