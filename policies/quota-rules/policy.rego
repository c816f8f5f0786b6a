package quota.usage

default_rules := [{
	"name": "migration",
	"namespaceLabels": {"trimtab.dev/free-migrations": "true"},
	"objectLabels": {"trimtab.dev/migration": "true"},
	"exempt": true,
}]

rules := object.get(data.settings, "rules", default_rules)

matching := [r |
	some r in rules
	object.subset(input.namespace.labels, r.namespaceLabels)
	object.subset(input.object.labels, object.get(r, "objectLabels", {}))
	input.object.resource in object.get(r, "resources", ["pods"])
]

rule := matching[0]

answer["exempt"] := true if rule.exempt == true

# Half a pod still takes a pod's place, so counts are left alone.
answer["usage"] := {key: scaled(key, amount, factor) |
	some key, amount in input.usage
	not is_count(key)
} if {
	factor := rule.factor
}

# A fraction of a byte would make every figure in the quota unreadable.
scaled(key, amount, share) := min([amount * max([share, 1]), ceil((amount * share) / 1048576) * 1048576]) if {
	regex.match(`memory|storage|hugepages`, key)
} else := amount * share

is_count(key) if startswith(key, "count/")

is_count(key) if startswith(key, "services.")

is_count(key) if endswith(key, input.object.resource)

answer["reason"] := object.get(rule, "name", "a namespace rule")

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	key != "rules"
}

faults contains sprintf("settings.rules[%d].%s: no such setting", [i, key]) if {
	some i, r in rules
	some key, _ in r
	not key in {"name", "namespaceLabels", "objectLabels", "resources", "exempt", "factor"}
}

# A tenant can put any label on an object, so only the namespace can grant a discount.
faults contains sprintf("settings.rules[%d] needs namespaceLabels", [i]) if {
	some i, r in rules
	count(object.get(r, "namespaceLabels", {})) == 0
}

faults contains sprintf("settings.rules[%d].%s.%s must be text; put it in quotes", [i, field, key]) if {
	some i, r in rules
	some field in ["namespaceLabels", "objectLabels"]
	some key, value in r[field]
	not is_string(value)
}

faults contains sprintf("settings.rules[%d] needs either exempt: true or a factor of 0 or more", [i]) if {
	some i, r in rules
	not has_one_effect(r)
}

faults contains "settings.rules must be a list" if not is_array(rules)

faults contains sprintf("settings.rules[%d].%s must be of type %s", [i, field, type]) if {
	some i, r in rules
	some field, type in {"name": "string", "namespaceLabels": "object", "objectLabels": "object", "resources": "array", "exempt": "boolean"}
	type_name(r[field]) != type
}

faults contains sprintf("settings.rules[%d].resources must be names, such as pods", [i]) if {
	some i, r in rules
	some resource in r.resources
	not is_string(resource)
}

has_one_effect(r) if {
	r.exempt == true
	not "factor" in object.keys(r)
}

has_one_effect(r) if {
	not r.exempt
	is_number(r.factor)
	r.factor >= 0
}
