package storage.provision

defaults := {
	"parameters": {"iops": 3000, "throughput": 125},
	"tags": ["app", "cost-center", "team"],
}

# A setting replaces its default whole: merging would put names back on an allow-list.
setting(name) := object.get(data.settings, name, defaults[name])

answer := {"error": sprintf("settings.%s: no such setting", [key])} if {
	key := min(object.keys(data.settings) - object.keys(defaults))
} else := {"error": sprintf("settings.parameters.%s: want a number", [key])} if {
	key := min({name | some name, limit in setting("parameters"); not is_number(limit)})
} else := {"deny": min(problems)} if {
	count(problems) > 0
} else := object.union_n([changes, removal, remarks])

changes := {"parameters": parameters} if {
	count(parameters) > 0
} else := {}

removal := {"removeParameters": displaced} if {
	count(displaced) > 0
} else := {}

remarks := {"reason": concat("; ", notes)} if {
	count(notes) > 0
} else := {}

# Every key comes from the settings. A claim supplies only values, and those are checked.
asked[name] := input.claim.annotations[concat("", ["trimtab.dev/", name])] if {
	some name, _ in setting("parameters")
}

limits[name] := input.namespace.annotations[concat("", ["trimtab.dev/max-", name])] if {
	some name, _ in asked
}

tags[key] := input.claim.annotations[concat("", ["tags.trimtab.dev/", key])] if {
	some key in setting("tags")
	not lower(key) in class_tags
}

class_tags contains lower(trim_space(split(tag, "=")[0])) if {
	some key, tag in input.class.parameters
	startswith(lower(key), "tagspecification")
}

whole(text) if regex.match(`^[1-9][0-9]{0,8}$`, text)

problems contains sprintf("annotation trimtab.dev/%s is not a whole number above 0", [name]) if {
	some name, text in asked
	not whole(text)
}

problems contains sprintf("the namespace's annotation trimtab.dev/max-%s is not a whole number above 0", [name]) if {
	some name, text in limits
	not whole(text)
}

# No = or comma, which drivers split on, and no braces, which the EBS driver expands.
problems contains sprintf("annotation tags.trimtab.dev/%s may hold at most 128 letters, digits, spaces and _.:/@+-", [key]) if {
	some key, text in tags
	not regex.match(`^[A-Za-z0-9 _.:/@+-]{0,128}$`, text)
}

granted[name] := min([to_number(text), limit]) if {
	some name, text in asked
	limit := to_number(object.get(limits, name, setting("parameters")[name]))
}

parameters := object.union(granted, {concat("_", ["tagSpecification", key]): concat("=", [key, text]) | some key, text in tags})

# Drivers read keys in any letter case, and refuse iops together with iopsPerGB.
displaced contains key if {
	some key, _ in input.class.parameters
	some name, _ in granted
	key != name
	lower(key) in {lower(name), concat("", [lower(name), "pergb"])}
}

notes contains sprintf("%s lowered to %d", [name, value]) if {
	some name, value in granted
	value < to_number(asked[name])
}

notes contains "tags that are not allowed, or that the class sets, were ignored" if {
	some key, _ in input.claim.annotations
	startswith(key, "tags.trimtab.dev/")
	not trim_prefix(key, "tags.trimtab.dev/") in object.keys(tags)
}
