package storage.provision

defaults := {
	"provisioners": ["kubernetes.io/aws-ebs"],
	"defaultType": "gp2",
	"types": ["gp2", "gp3", "io1", "io2", "sc1", "st1", "standard"],
	"minIOPS": 100,
	"maxIOPS": 64000,
}

settings := object.union(defaults, data.settings)

answer := {"error": sprintf("settings.%s: no such setting", [key])} if {
	count(settings) > count(defaults)
	key := min(object.keys(settings) - object.keys(defaults))
} else := decision if {
	input.class.provisioner in settings.provisioners
}

decision := {"deny": problem} if {
	problem
} else := object.union_n([{"parameters": parameters}, removal, placement])

# The keys that this module consumes: as written, to lower case.
consumed[key] := name if {
	some key, _ in input.class.parameters
	name := lower(key)
	name in {"type", "zone", "zones", "iopspergb"}
}

# And back. With two spellings of one key, problem denies before this is read.
written := {name: key | some key, name in consumed}

value(name) := input.class.parameters[written[name]]

type := value("type") if {
	written.type
} else := settings.defaultType

problem := sprintf("parameters %s and %s are the same key; keep one", pair) if {
	pair := min({[a, b] | some a, name in consumed; consumed[b] == name; a < b})
} else := sprintf("parameter %s: %q is not one of %s", [object.get(written, "type", "type"), type, concat(", ", settings.types)]) if {
	not type in settings.types
} else := sprintf("parameters %s and %s exclude each other", [written.zone, written.zones]) if {
	written.zone
	written.zones
} else := sprintf("parameter %s needs type io1, not %s", [written.iopspergb, type]) if {
	written.iopspergb
	type != "io1"
} else := sprintf("parameter %s: %q is not a whole number from 1 to 999999", [written.iopspergb, ratio]) if {
	ratio := value("iopspergb")
	not regex.match(`^[1-9][0-9]{0,5}$`, ratio)
} else := sprintf("parameters %s and %s exclude each other", [written.iopspergb, key]) if {
	written.iopspergb
	key := min({k | some k, _ in input.class.parameters; lower(k) == "iops"})
} else := sprintf("parameter %s: %q names no zone that this claim may use", [zone_key, input.class.parameters[zone_key]]) if {
	zones == []
}

parameters := {"type": type, "iops": iops} if {
	gib := ceil(input.claim.requestBytes / 1073741824)
	iops := min([max([to_number(value("iopspergb")) * gib, settings.minIOPS]), settings.maxIOPS])
} else := {"type": type}

removal := {"removeParameters": object.keys(consumed)} if {
	count(consumed) > 0
} else := {}

placement := {"zones": zones} if {
	zones
} else := {}

zone_key := written.zone if {
	written.zone
} else := written.zones

wanted := [trim_space(part) | some part in parts] if {
	parts := split(input.class.parameters[zone_key], ",")
}

# Filtering input.zones keeps its order, which spreads a StatefulSet.
zones := [zone | some zone in input.zones; zone in wanted] if {
	wanted
	input.zones != []
} else := [zone | some i, zone in wanted; zone != ""; not zone in array.slice(wanted, 0, i)] if {
	wanted
}
