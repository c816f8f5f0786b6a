package storage.provision

import data.ebs

defaults := {
	"parameters": {"iops": 3000, "throughput": 125},
	"tags": ["app", "cost-center", "team"],
}

# A setting replaces its default whole: merging would put names back on an allow-list.
setting(name) := object.get(data.settings, name, defaults[name])

answer := {"error": min(faults)} if {
	count(faults) > 0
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

allowed[name] := min([to_number(text), limit]) if {
	some name, text in asked
	limit := to_number(object.get(limits, name, setting("parameters")[name]))
}

granted := ebs.fit(allowed)

tag_parameters := {concat("_", ["tagSpecification", key]): concat("=", [key, text]) | some key, text in tags}

parameters := object.union_n([granted, tag_parameters, pinned_type])

# aws-ebs would give such a class gp2, which takes neither IOPS nor throughput.
pinned_type := {"type": ebs.type} if {
	input.class.provisioner == "kubernetes.io/aws-ebs"
	not ebs.class.type
	some name in ["iops", "throughput"]
	granted[name]
} else := {}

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

notes contains sprintf("%s raised to %d, the least for type %s", [name, value, ebs.type]) if {
	some name, value in granted
	value > allowed[name]
}

notes contains sprintf("the class's %s lowered to %d, to suit the IOPS", [name, value]) if {
	some name, value in granted
	not asked[name]
}

notes contains sprintf("%s ignored, since type %s does not take it", [name, ebs.type]) if {
	some name, _ in allowed
	not granted[name]
}

notes contains "tags that are not allowed, or that the class sets, were ignored" if {
	some key, _ in input.claim.annotations
	startswith(key, "tags.trimtab.dev/")
	not trim_prefix(key, "tags.trimtab.dev/") in object.keys(tags)
}

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in object.keys(defaults)
}

faults contains "settings.parameters must have a limit for each parameter's name" if not is_object(setting("parameters"))

faults contains sprintf("settings.parameters.%v: want a whole number above 0", [name]) if {
	some name, limit in setting("parameters")
	not whole(json.marshal(limit))
}

faults contains sprintf("settings.parameters.%s: a claim may not set this", [name]) if {
	some name, _ in setting("parameters")
	regex.match(`^$|(?i:^csi\.storage\.k8s\.io/)|SecretName(space)?$`, sprintf("%v", [name]))
}

faults contains "settings.tags must be a list of keys" if not is_array(setting("tags"))

faults contains sprintf("settings.tags has %v, which is no key that the driver takes", [key]) if {
	some key in setting("tags")
	not is_tag_key(key)
}

is_tag_key(key) if {
	is_string(key)
	regex.match(`^[A-Za-z0-9_.-]{1,63}$`, key)
	not regex.match(`^(kubernetes\.io|CSIVolume(Snapshot)?Name$)`, key)
}
