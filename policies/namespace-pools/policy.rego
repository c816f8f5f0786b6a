package service.ip

label := object.get(data.settings, "label", "pool")

pools := object.get(data.settings, "pools", {"blue": ["10.96.8.0/24"], "green": ["10.96.9.0/24"]})

# The pool comes from the namespace, whose labels a tenant cannot edit.
name := object.get(input.namespace.labels, label, "")

answer["ranges"] := [{"range": r, "pick": object.get(data.settings, "pick", "lowest")} | some r in ours] if {
	ours := pools[name]
}

answer["whenFull"] := object.get(data.settings, "whenFull", "deny") if pools[name]

answer["reason"] := concat(" ", [label, name]) if pools[name]

# Everybody else keeps out, or a pool would fill with strangers.
answer["exclude"] := sort([r | some ranges in pools; some r in ranges]) if not pools[name]

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"label", "pools", "pick", "whenFull"}
}

faults contains sprintf("settings.pools.%s must be a list of ranges", [pool]) if {
	some pool, ranges in pools
	not is_array(ranges)
}
