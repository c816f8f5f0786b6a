package eviction.pod

label := object.get(data.settings, "label", "pool")

pools := object.get(data.settings, "pools", {"edge": 3600, "spot": 30})

# Any other taint is an administrator's order, and keeps its meaning.
pool := input.node.labels[label] if input.taint.key in {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}

timeout := pools[pool]

answer["afterSeconds"] := timeout if is_number(timeout)

answer["never"] := true if timeout == "never"

answer["reason"] := concat(" ", [label, pool]) if timeout

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"label", "pools"}
}

faults contains sprintf("settings.pools.%s must be whole seconds, or never", [name]) if {
	some name, value in pools
	not is_timeout(value)
}

faults contains "settings.label must be a label's name" if not is_label_name(label)

is_label_name(text) if {
	is_string(text)
	regex.match(`^([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9_.-]*$`, text)
}

faults contains "settings.pools must have a timeout for each pool's name" if not is_object(pools)

is_timeout("never")

is_timeout(value) if {
	is_number(value)
	value >= 0
	value < 1e15
	value == round(value)
}
