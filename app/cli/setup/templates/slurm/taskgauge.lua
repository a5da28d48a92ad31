-- Tells a user when a job asks for far more memory than their like jobs used, or lowers it.
-- It reads the table that taskgauge-refresh writes, and makes no network call. On any error or
-- doubt, the job keeps its own request.
local TABLE = @TABLE@
local MODE = @MODE@ -- "advise" or "apply"
local ROUTE = @ROUTE@ -- whether a job whose memory was lowered may move to a smaller queue

local FAR_ABOVE = 2 -- times the need
local LEAST_SAVING_MIB = 1024
local LEAST_SHARE = @LEAST_SHARE@ -- of the own request, since a job that is killed does not run again
local USABLE_SHARE = 0.9 -- of a node's memory, of which a site may keep some for the system
local PARTITION_UP = 3
local PLAIN_FLAGS = 7 -- a partition's first three: Default, Hidden and DisableRootJobs

local UUID = ("%x"):rep(8) .. ("%-" .. ("%x"):rep(4)):rep(3) .. "%-" .. ("%x"):rep(12)
-- Workflow runners size their own jobs. The last three names say nothing about the work.
local NAMES_LEFT_ALONE = {
    "^nf%-", UUID .. "$", "^snakejob%.", "^cromwell_", "^toil_job_", "^parsl%.", "^dask%-worker",
    "^sys/dashboard/", "^wrap$", "^sbatch$",
}
-- The table does not know which nodes can serve a job that has one of these.
local TIES_TO_NODES = {
    "tres_per_job", "tres_per_node", "tres_per_socket", "features", "prefer", "batch_features",
    "req_nodes", "exc_nodes", "reservation", "network",
}
local SHAPES_OF_NODES = {
    "sockets_per_node", "cores_per_socket", "threads_per_core", "ntasks_per_socket",
    "ntasks_per_core", "shared",
}

-- Slurm marks a number that is not set, or has no limit, by one of the highest values of its type.
local function given(value)
    local is_mark = value == slurm.NO_VAL16 or value == slurm.NO_VAL16 + 1
    return value and not is_mark and value < slurm.NO_VAL and value or nil
end

local function within(value, limit)
    return not limit or limit == 0 or value <= limit
end

local function split(text, pattern)
    local words = {}
    for word in text:gmatch(pattern or "%S+") do words[#words + 1] = word end
    return words
end

local function encode(text)
    return (text:gsub("[^%w_.-]", function(byte) return ("%%%02X"):format(byte:byte()) end))
end

-- Reading the table

-- The lines at the top: `#site NAME VALUE`, `#nodes PARTITION MOST_MIB LEAST_MIB LEAST_CORES`
-- and, smallest first, `#queue PARTITION MIB MINUTES CORES`.
local function read_cluster(file)
    local cluster = { site = {}, nodes = {}, queues = {} }
    file:seek("set")
    for line in file:lines() do
        if line:sub(1, 1) ~= "#" then break end
        local cells = split(line)
        local kind, name = cells[1], cells[2]
        local a, b, c = tonumber(cells[3] or ""), tonumber(cells[4] or ""), tonumber(cells[5] or "")
        if kind == "#site" then
            cluster.site[name] = a or 0
        elseif kind == "#nodes" then
            cluster.nodes[name] = { most_mib = a, least_mib = b, least_cores = c }
        elseif kind == "#queue" then
            table.insert(cluster.queues, { name = name, mib = a, minutes = b, cores = c })
        end
    end
    return cluster
end

-- A binary search, since the rows are sorted and the controller waits for the answer.
local function find_line(file, start)
    local function line_after(offset)
        file:seek("set", offset)
        file:read("*l")
        return file:read("*l")
    end
    local low, high = 0, file:seek("end")
    while low < high do
        local middle = math.floor((low + high) / 2)
        local line = line_after(middle)
        if line and line < start then low = middle + 1 else high = middle end
    end
    local line = line_after(low)
    return line and line:sub(1, #start) == start and line:sub(#start + 1) or nil
end

-- What the user's like jobs were, and in `mib` what one needs on each node for this input.
local function read_history(file, user, pattern, bytes)
    local line = find_line(file, encode(user) .. " " .. encode(pattern) .. " ")
    if not line then return end
    local jobs, peak, own, cores, nodes, mib, steps =
        line:match("^(%d+) (%d+) (%d+) (%d+) (%d+) (%d+)(.*)$")
    if bytes and steps ~= "" then
        mib = nil
        for most, amount in steps:gmatch("(%d+):(%d+)") do
            mib = mib or (bytes <= tonumber(most) and amount)
        end
    end
    return mib and {
        jobs = tonumber(jobs), peak_mib = tonumber(peak), own_mib = tonumber(own),
        cores = tonumber(cores), nodes = tonumber(nodes), mib = tonumber(mib),
    }
end

-- Reading the job

-- Its recipe and input size, from a comment such as tg:RECIPE:BYTES, or else its name.
local function work_of(job)
    local comment = job.comment or ""
    if comment:find("^rule_") or comment:find("^group_") then return end -- Snakemake's
    local recipe, bytes, rest = comment:match("^tg:([^:]+):?(%d*)(.*)$")
    if recipe then
        if rest ~= "" and rest ~= ":1" then return end -- `:keep`, or a further attempt
        local function decode(hex) return string.char(tonumber(hex, 16)) end
        return (recipe:gsub("%%(%x%x)", decode)), tonumber(bytes)
    end
    for _, pattern in ipairs(NAMES_LEFT_ALONE) do
        if not job.name or job.name:find(pattern) then return end
    end
    return job.name
end

-- The own request: `mib` for each of `count` nodes or cores. Nothing if the total is uncertain.
local function request_of(job)
    local nodes = given(job.min_nodes) or 1
    if (given(job.max_nodes) or nodes) ~= nodes or job.mem_per_tres then return end
    local tasks = given(job.num_tasks) or nodes * (given(job.ntasks_per_node) or 1)
    local cores = math.max(
        tasks * (given(job.cpus_per_task) or 1), nodes * (given(job.pn_min_cpus) or 1)
    )
    local own = { nodes = nodes, cores = cores }
    if job.min_mem_per_node then
        own.field, own.option, own.count = "min_mem_per_node", "mem", nodes
    elseif job.min_mem_per_cpu and not job.cpus_per_tres and job.shared ~= 0 then
        own.field, own.option, own.count = "min_mem_per_cpu", "mem-per-cpu", cores
    end
    own.mib = own.field and job[own.field]
    return own.mib and own or nil
end

local function partitions_of(job, part_list)
    if job.partition then return split(job.partition, "[^,]+") end
    for name, partition in pairs(part_list) do
        if partition.flag_default == 1 then return { name } end
    end
    return {}
end

-- Above these limits Slurm refuses a job or gives it more cores, and neither must change.
local function allows_memory(cluster, partition, own, mib)
    local per_node, per_core = partition.max_mem_per_node or 0, partition.max_mem_per_cpu or 0
    if per_node == 0 and per_core == 0 then
        per_node, per_core = cluster.site.MaxMemPerNode, cluster.site.MaxMemPerCPU
    end
    local total, nodes = mib * own.count, cluster.nodes[partition.name]
    return nodes and total / own.nodes <= nodes.most_mib
        and within(total / own.nodes, per_node) and within(total / own.cores, per_core)
end

-- Routing

local function is_listed(name, list)
    return not list or list == "ALL" or ("," .. list .. ","):find("," .. (name or "") .. ",", 1, true)
end

local function minutes_in(job, partition)
    local own = job.time_limit < slurm.NO_VAL and job.time_limit
    return own or given(partition.default_time) or given(partition.max_time) or math.huge
end

local function is_movable(job, own, cluster)
    for _, field in ipairs(TIES_TO_NODES) do
        if job[field] then return false end
    end
    for _, field in ipairs(SHAPES_OF_NODES) do
        if given(job[field]) then return false end
    end
    return own.nodes == 1 and (given(job.pn_min_tmp_disk) or 0) == 0
        and not (job.tres_per_task or ""):find("gres") and not cluster.site.associations
end

-- Lua cannot see the parents of an account or the limits of a QOS, so these count as doubts.
local function admits(job, partition)
    return partition.state_up == PARTITION_UP and partition.flags <= PLAIN_FLAGS
        and partition.max_share ~= 0 and partition.min_nodes <= 1
        and not (partition.qos or partition.deny_accounts or partition.deny_qos)
        and is_listed(nil, partition.allow_alloc_nodes)
        and is_listed(job.account or job.default_account, partition.allow_accounts)
        and is_listed(job.qos or job.default_qos, partition.allow_qos)
end

-- The first queue before the job's own in which it can surely run, for as long.
local function smaller_partition(job, own, mib, cluster, from, part_list)
    local minutes, total, choice = minutes_in(job, from), mib * own.count, nil
    for _, queue in ipairs(cluster.queues) do
        if queue.name == from.name then return choice end
        local partition, nodes = part_list[queue.name], cluster.nodes[queue.name]
        if not choice and partition and nodes and admits(job, partition)
            and allows_memory(cluster, partition, own, mib)
            and within(total, queue.mib) and total <= USABLE_SHARE * nodes.least_mib
            and within(own.cores, queue.cores) and own.cores <= nodes.least_cores
            and within(own.cores, given(partition.max_cpus_per_node))
            and within(minutes, queue.minutes) and within(minutes, given(partition.max_time))
            and minutes_in(job, partition) >= minutes
        then
            choice = queue.name
        end
    end
end

-- Deciding

local function size(file, job, part_list)
    local recipe, bytes = work_of(job)
    local own = recipe and request_of(job)
    if not own then return end
    local pattern = recipe:gsub(UUID, "#"):gsub("%d+", "#")
    local past = read_history(file, job.user_name or "", pattern, bytes)
    -- A job that asks for more than any before it is not like them.
    if not past or own.mib * own.count > past.own_mib or own.cores > past.cores
        or own.nodes ~= past.nodes then
        return
    end
    local mib = math.ceil(math.max(past.mib * own.nodes / own.count, LEAST_SHARE * own.mib))
    if own.mib < FAR_ABOVE * mib or (own.mib - mib) * own.count < LEAST_SAVING_MIB then return end

    local grounds = ("taskgauge: your last %d jobs like this used at most %d MiB in all"):format(
        past.jobs, past.peak_mib
    )
    if MODE ~= "apply" then
        slurm.log_user("%s", ("%s, so --%s=%dM should do in place of %dM."):format(
            grounds, own.option, mib, own.mib
        ))
        return
    end

    local cluster, names = read_cluster(file), partitions_of(job, part_list)
    for _, name in ipairs(names) do
        local partition = part_list[name]
        if not (partition and allows_memory(cluster, partition, own, own.mib)) then return end
    end
    local moved = ROUTE and #names == 1 and is_movable(job, own, cluster)
        and smaller_partition(job, own, mib, cluster, part_list[names[1]], part_list)
    local record = ("tg-own:%.0f"):format(own.mib * own.count * 2 ^ 20)
    job.admin_comment = job.admin_comment and job.admin_comment .. " " .. record or record
    job[own.field] = mib
    if moved then job.partition = moved end
    slurm.log_user("%s", (
        "%s, so it gets --%s=%dM in place of %dM%s. To keep your own, set SLURM_TASKGAUGE=off."
    ):format(grounds, own.option, mib, own.mib, moved and ", in the partition " .. moved or ""))
end

local function consider(job, part_list)
    local is_batch = job.script and not given(job.het_job_offset)
    if not is_batch or job.environment.SLURM_TASKGAUGE == "off" then return end
    local file = io.open(TABLE)
    if not file then return end
    local ok, message = pcall(size, file, job, part_list)
    file:close()
    assert(ok, message)
end

return {
    size = function(job, part_list)
        local ok, message = pcall(consider, job, part_list)
        if not ok then slurm.log_info("taskgauge: %s", tostring(message)) end
    end,
}
