-- Work for the Lua interpreter that makes no sensitive call: loops, strings and a sort.

-- A generator of our own, so that every run does the same work.
local state = 1
local function random(limit)
  state = (state * 1103515245 + 12345) % 2147483648
  return state // 65536 % limit + 1
end

local function count_primes(limit)
  local composite, count = {}, 0
  for number = 1, limit do composite[number] = false end
  for number = 2, limit do
    if not composite[number] then
      count = count + 1
      for multiple = number * number, limit, number do composite[multiple] = true end
    end
  end
  return count
end

local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function make_log(count)
  local methods, lines = { "get", "put", "post" }, {}
  for number = 1, count do
    local path = "/files/" .. random(50) .. "/page-" .. random(1000) .. ".html"
    lines[number] = string.format("%s %s %d", methods[random(3)]:upper(), path, random(30000))
  end
  return table.concat(lines, "\n")
end

local function read_log(log)
  local requests = {}
  for line in log:gmatch("[^\n]+") do
    local method, path, size = line:match("^(%u+) (%S+) (%d+)$")
    assert(path:find("/page-", 1, true))
    local name = path:gsub("%.html$", ""):sub(2)
    requests[#requests + 1] = { method = method:lower(), name = name, size = tonumber(size) }
  end
  return requests
end

local function by_size_then_name(a, b)
  if a.size ~= b.size then return a.size < b.size end
  return a.name < b.name
end

assert(count_primes(100000) == 9592)
assert(fibonacci(24) == 46368)

local requests = read_log(make_log(3500))
assert(#requests == 3500)
table.sort(requests, by_size_then_name)
for index = 2, #requests do assert(requests[index - 1].size <= requests[index].size) end
print("ok")
