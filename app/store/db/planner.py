"""A condition for statements that look rows up one by one."""

# The planner takes a workspace that its statistics have not seen to hold one row, and then thinks
# any index that starts with the workspace as good as the right one. That makes a new workspace's
# first import quadratic. Behind a subquery, the workspace counts as an average one.
# Citus needs a plain equality to find the shard. In another collation, no index can use that one.
IN_WORKSPACE = 'workspace = (SELECT $1::text) AND workspace = $1::text COLLATE "POSIX"'
