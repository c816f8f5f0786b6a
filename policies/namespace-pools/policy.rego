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

# Everybody keeps out of the others' pools, also in a family that their own lacks.
answer["exclude"] := sort([r | some other, ranges in pools; other != name; some r in ranges]) if input.family != ""

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"label", "pools", "pick", "whenFull"}
}

faults contains sprintf("settings.pools.%s must be a list of ranges", [pool]) if {
	some pool, ranges in pools
	not is_list(ranges)
}

is_list(ranges) if {
	is_array(ranges)
	count(ranges) > 0
}

# The host would refuse it too, but only at the next Service of anybody's.
faults contains sprintf("settings.pools.%s has %v, which is not a CIDR that begins at its network's address", [pool, r]) if {
	some pool, ranges in pools
	some r in ranges
	contains(r, "/")
	not is_network(r)
}

is_network(r) if {
	net.cidr_is_valid(r)
	contains(r, ":")
}

is_network(r) if {
	net.cidr_is_valid(r)
	[a, b, c, d, size] := [to_number(part) | some part in split(replace(r, "/", "."), ".")]
	address := (((((a * 256) + b) * 256) + c) * 256) + d
	address % product([2 | some bit in numbers.range(1, 32); bit > size]) == 0
}
