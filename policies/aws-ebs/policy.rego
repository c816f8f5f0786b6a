package storage.provision

defaults := {
	"provisioners": ["kubernetes.io/aws-ebs"],
	"defaultType": "gp2",
	"types": ["gp2", "gp3", "gp3a", "io1", "io2", "io2a", "sc1", "st1", "standard"],
	"minIOPS": 100,
	"maxIOPS": 64000,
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
} else := "settings.minIOPS and maxIOPS must be whole numbers above 0, in that order" if {
	not is_range(settings.minIOPS, settings.maxIOPS)
}

is_range(least, most) if {
	least == round(least)
	most == round(most)
	least > 0
	least <= most
}

# Text sorts after numbers, booleans and null, and before lists and objects.
is_names(list) if {
	is_array(list)
	is_string(min(list))
	is_string(max(list))
}

decision := {"deny": problem} if {
	problem
} else := object.union_n([{"parameters": parameters, "removeParameters": consumed}, placement])

# The types that take each of the parameters for performance.
takers := {
	"iops": ["gp3", "gp3a", "io1", "io2", "io2a"],
	"iopspergb": ["gp3", "gp3a", "io1", "io2", "io2a"],
	"throughput": ["gp3", "gp3a"],
}

# The keys that this module reads: as written, to lower case.
known[key] := name if {
	some key, _ in input.class.parameters
	name := lower(key)
	name in {"type", "zone", "zones", "iopspergb", "iops", "throughput"}
}

# And back. With two spellings of one key, problem denies before this is read.
written := {name: key | some key, name in known}

value(name) := input.class.parameters[written[name]]

# The in-tree provisioner had neither iops nor throughput. A class that has them
# was written for the CSI driver, whose default type is gp3.
type := value("type") if {
	written.type
} else := "gp3" if {
	some name in ["iops", "throughput"]
	written[name]
	not settings.defaultType in takers[name]
} else := settings.defaultType

problem := sprintf("parameters %s and %s are the same key; keep one", pair) if {
	pair := min({[a, b] | some a, name in known; known[b] == name; a < b})
} else := sprintf("parameter %s: %q is not one of %s", [object.get(written, "type", "type"), type, concat(", ", settings.types)]) if {
	not type in settings.types
} else := sprintf("parameters %s and %s exclude each other", [written.zone, written.zones]) if {
	written.zone
	written.zones
} else := sprintf("parameter %s needs one of the types %s, not %s", [written[name], concat(", ", takers[name]), type]) if {
	name := min({n | some n, types in takers; written[n]; not type in types})
} else := sprintf("parameter %s: %q is not a whole number from 1 to 999999", [written.iopspergb, ratio]) if {
	ratio := value("iopspergb")
	not regex.match(`^[1-9][0-9]{0,5}$`, ratio)
} else := sprintf("parameters %s and %s exclude each other", [written.iopspergb, written.iops]) if {
	written.iopspergb
	written.iops
} else := sprintf("parameter %s: %q names no zone that this claim may use", [zone_key, input.class.parameters[zone_key]]) if {
	zones == []
}

# The in-tree provisioner read iopsPerGB only for io1. For later types the driver reads it, and knows their limits.
parameters := {"type": type, "iops": iops} if {
	type == "io1"
	gib := ceil(input.claim.requestBytes / 1073741824)
	iops := min([max([to_number(value("iopspergb")) * gib, settings.minIOPS]), settings.maxIOPS])
} else := {"type": type}

consumed contains written[name] if some name in ["type", "zone", "zones"]

consumed contains written.iopspergb if type == "io1"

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
