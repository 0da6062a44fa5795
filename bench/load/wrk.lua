-- Makes wrk send what client.cpp sends. Arguments are a seed and the bodies' files. The last line printed is JSON.

local marker = string.rep("@", 20)
local requests, seed, sent = {}, 0, 0
local threads = {}
warm, failed = 0, 0 -- global, so that done() can ask each thread for them

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  seed = tonumber(arguments[1])
  math.randomseed(seed)
  for number = 2, #arguments do
    local file = assert(io.open(arguments[number], "rb"))
    local body = file:read("*a")
    file:close()
    local whole = wrk.format("POST", "/v1/chat/completions", {
      ["Accept"] = "application/json",
      ["Accept-Encoding"] = "gzip, deflate",
      ["User-Agent"] = "wrk",
      ["Authorization"] = "Bearer unused",
      ["Content-Type"] = "application/json",
      ["x-bench-prefix"] = number,
      ["x-bench-shared-bytes"] = body:find(marker, 1, true) - 1,
    }, body)
    local first, last = whole:find(marker, 1, true)
    table.insert(requests, { shared = whole:sub(1, first - 1), tail = whole:sub(last + 1) })
  end
end

function request()
  local drawn = requests[math.random(#requests)]
  sent = sent + 1
  return drawn.shared .. string.format("%08d%012d", seed, sent) .. drawn.tail
end

function response(status, headers)
  if status ~= 200 then failed = failed + 1 end
  if headers["x-warmroute-reason"] == "warm" then warm = warm + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    warm, failed = warm + thread:get("warm"), failed + thread:get("failed")
  end
  print(string.format('{"requests":%d,"warm":%d,"failed":%d,"median_us":%d}',
    summary.requests, warm, failed, latency:percentile(50)))
end
