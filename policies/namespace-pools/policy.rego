package service.ip

import data.addresses

label := object.get(data.settings, "label", "pool")

pools := object.get(data.settings, "pools", {"blue": ["10.96.8.0/24"], "green": ["10.96.9.0/24"]})

pick := object.get(data.settings, "pick", "lowest")

when_full := object.get(data.settings, "whenFull", "deny")

# The pool comes from the namespace, whose labels a tenant cannot edit.
name := object.get(input.namespace.labels, label, "")

answer["ranges"] := [{"range": usable(r), "pick": pick} | some r in ours] if {
	ours := pools[name]
}

# A CIDR yields neither its first address nor, in IPv4, its last. That would leave
# nothing of the smallest ones, so they are given as their addresses.
usable(r) := regex.replace(r, `/.*`, "") if {
	regex.match(`\.\d+/32\b|/128\b`, r)
} else := sprintf("%s%s-%s%d", [network, last_octet, network, to_number(last_octet) + 1]) if {
	[[_, network, last_octet]] := regex.find_all_string_submatch_n(`([\d.]+\.)(\d+)/31\b`, r, 1)
} else := r

answer["whenFull"] := when_full if pools[name]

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
faults contains sprintf("settings.pools.%s has %v; want a CIDR that begins at its network's address, a-b or one address", [pool, r]) if {
	some pool, ranges in pools
	some r in ranges
	not addresses.span(r)
}

spans := sort([[first, last, pool] |
	some pool, ranges in pools
	some r in ranges
	[first, last] := addresses.span(r)
])

# Each pool keeps out of the others, so nobody could have the addresses that two share.
faults contains sprintf("settings.pools.%s and %s overlap", [pool, other]) if {
	some i, [_, last, pool] in spans

	# A range that does not reach the next one reaches no later one.
	spans[i + 1][0] <= last
	some [first, _, other] in array.slice(spans, i + 1, count(spans))
	first <= last
	other != pool
}

faults contains "settings.pools must have a list of ranges for each pool's name" if not is_object(pools)

faults contains "settings.label must be a label's name" if not is_label_name(label)

is_label_name(text) if {
	is_string(text)
	regex.match(`^([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9_.-]*$`, text)
}

faults contains "settings.pick must be lowest, highest, random or sticky" if not pick in {"lowest", "highest", "random", "sticky"}

faults contains "settings.whenFull must be deny or default" if not when_full in {"deny", "default"}
