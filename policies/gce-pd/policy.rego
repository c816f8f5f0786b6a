package storage.provision

defaults := {
	"provisioners": ["kubernetes.io/gce-pd"],
	"defaultType": "pd-standard",
	"types": [
		"pd-balanced", "pd-extreme", "pd-ssd", "pd-standard", "dynamic",
		"hyperdisk-balanced", "hyperdisk-balanced-high-availability",
		"hyperdisk-extreme", "hyperdisk-ml", "hyperdisk-throughput",
	],
}

settings := object.union(defaults, data.settings)

answer := {"error": fault} if {
	fault
} else := decision if {
	input.class.provisioner in settings.provisioners
}

fault := sprintf("settings.%s: no such setting", [key]) if {
	count(settings) > count(defaults)
	key := min(object.keys(settings) - object.keys(defaults))
} else := "settings.provisioners must be a list of names" if {
	not is_names(settings.provisioners)
} else := "settings.types must be a list of names" if {
	not is_names(settings.types)
} else := "settings.defaultType must be one of settings.types" if {
	not settings.defaultType in settings.types
}

# Text sorts after numbers, booleans and null, and before lists and objects.
is_names(list) if {
	is_array(list)
	is_string(min(list))
	is_string(max(list))
}

decision := {"deny": problem} if {
	problem
} else := object.union_n([{"parameters": {"type": type}}, removal, placement])

# The keys that this module consumes: as written, to lower case.
consumed[key] := name if {
	some key, _ in input.class.parameters
	name := lower(key)
	name in {"type", "zone", "zones"}
}

# And back. With two spellings of one key, problem denies before this is read.
written := {name: key | some key, name in consumed}

# The driver reads a type in any letter case, and an empty one as none.
type := lower(input.class.parameters[written.type]) if {
	input.class.parameters[written.type] != ""
} else := settings.defaultType

problem := sprintf("parameters %s and %s are the same key; keep one", pair) if {
	pair := min({[a, b] | some a, name in consumed; consumed[b] == name; a < b})
} else := sprintf("parameter %s: %q is not one of %s", [object.get(written, "type", "type"), type, concat(", ", settings.types)]) if {
	not type in settings.types
} else := sprintf("parameters %s and %s exclude each other", [written.zone, written.zones]) if {
	written.zone
	written.zones
} else := sprintf("parameter %s: %q names no zone that this claim may use", [zone_key, input.class.parameters[zone_key]]) if {
	zones == []
}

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
