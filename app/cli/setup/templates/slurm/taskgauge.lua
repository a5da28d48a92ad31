-- Sizes a job that was submitted with --comment=tg:RECIPE:BYTES[:ATTEMPT], and no other job.
-- It reads the table that taskgauge-refresh writes, and makes no network call. On any error the
-- job keeps its own request.
local TABLE = @TABLE@
local MAX_ATTEMPT = @ATTEMPTS@

local function encode(recipe)
    local plain = recipe:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end)
    return (plain:gsub("[^%w_.-]", function(byte) return ("%%%02X"):format(byte:byte()) end))
end

-- The request for this size, and the partitions that suit the recipe, smallest first.
local function look_up(recipe, bytes)
    local file = assert(io.open(TABLE))
    local text = file:read("*a")
    file:close()
    local request, partitions = nil, {}
    for line in text:gmatch("\n" .. encode(recipe):gsub("%p", "%%%0") .. " ([^\n]+)") do
        local kind, mib, minutes, partition, cpus = line:match("^(%S+) (%S+) (%S+) (%S+) ?(%S*)")
        local row = {
            mib = tonumber(mib),
            minutes = tonumber(minutes),
            partition = partition,
            cpus = tonumber(cpus),
        }
        local covers = kind == (bytes and "beyond" or "unknown")
            or (bytes and bytes <= (tonumber(kind) or -1))
        if kind == "partition" then
            table.insert(partitions, row)
        elseif covers and not request then
            request = row
        end
    end
    return request, partitions
end

local function is_set(value)
    return value ~= nil and value ~= slurm.NO_VAL
end

local function fits(job, mib, row)
    local function within(value, limit) return not (is_set(value) and limit and value > limit) end
    return within(mib, row.mib) and within(job.time_limit, row.minutes)
        and within(job.cpus_per_task ~= slurm.NO_VAL16 and job.cpus_per_task or nil, row.cpus)
end

-- The advised partition, or the next that also holds the job's own time limit, cores and retry.
local function route(job, mib, advised, partitions, part_list)
    if job.tres_per_job or job.tres_per_node or job.tres_per_task or job.reservation then
        return -- the table does not know which partitions have the job's GPUs or reservation
    end
    local may_move, reached, choice = job.partition == nil, false, nil
    for _, row in ipairs(partitions) do
        may_move = may_move or row.partition == job.partition
        reached = reached or row.partition == advised
        -- part_list holds the partitions that this user may use.
        if reached and not choice and part_list[row.partition] and fits(job, mib, row) then
            choice = row.partition
        end
    end
    if may_move and choice then job.partition = choice end
end

local function size(job, part_list)
    local recipe, bytes, attempt = (job.comment or ""):match("^tg:([^:]+):?(%d*):?(%d*)$")
    if not recipe or job.min_mem_per_cpu or job.mem_per_tres then return end
    local request, partitions = look_up(recipe, tonumber(bytes))
    if not request then return end
    local retries = math.max(math.min(tonumber(attempt) or 1, MAX_ATTEMPT), 1) - 1
    local mib = request.mib and math.floor(request.mib * 2 ^ retries)
    if mib then job.min_mem_per_node = mib end
    if request.minutes then job.time_limit = request.minutes end
    route(job, mib or job.min_mem_per_node, request.partition, partitions, part_list)
end

return {
    size = function(job, part_list)
        local ok, message = pcall(size, job, part_list)
        if not ok then slurm.log_info("taskgauge: %s", tostring(message)) end
    end,
}
