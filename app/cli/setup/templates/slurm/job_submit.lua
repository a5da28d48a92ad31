-- For a cluster that has no job_submit.lua yet. Otherwise copy the two marked lines into yours.
local found, taskgauge = pcall(dofile, @MODULE@) -- this one

function slurm_job_submit(job_desc, part_list, submit_uid)
    if found then taskgauge.size(job_desc, part_list) end -- and this one
    return slurm.SUCCESS
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
    return slurm.SUCCESS
end
