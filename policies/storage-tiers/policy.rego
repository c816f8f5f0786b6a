package storage.provision

label := object.get(data.settings, "label", "tier")

tiers := object.get(data.settings, "tiers", {"gold": {"retain": true, "minSize": "10Gi"}})

# The tier comes from the namespace, whose labels a tenant cannot edit.
tier := tiers[input.namespace.labels[label]]

wish := input.claim.annotations["trimtab.dev/reclaim-policy"]

answer["reclaimPolicy"] := "Retain" if tier.retain == true

# A claim may make its data safer than its class and tier do, never less safe.
answer["reclaimPolicy"] := "Retain" if wish == "Retain"

answer["capacityBytes"] := least if {
	least := bytes(tier.minSize)
	input.claim.requestBytes < least
}

answer["reason"] := concat(" ", [label, input.namespace.labels[label]]) if tier

# Ignoring a misspelt Retain would delete data that somebody meant to keep.
answer["deny"] := "annotation trimtab.dev/reclaim-policy must be Retain or Delete" if {
	wish
	not wish in {"Retain", "Delete"}
}

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"label", "tiers"}
}

faults contains sprintf("settings.tiers.%s.%s: no such setting", [name, key]) if {
	some name, rules in tiers
	some key, _ in rules
	not key in {"retain", "minSize"}
}

faults contains "settings.label must be a label's name" if not is_label_name(label)

is_label_name(text) if {
	is_string(text)
	regex.match(`^([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9_.-]*$`, text)
}

faults contains "settings.tiers must have rules for each tier's name" if not is_object(tiers)

faults contains sprintf("settings.tiers.%s must be like {retain: true, minSize: 10Gi}", [name]) if {
	some name, rules in tiers
	not is_object(rules)
}

faults contains sprintf("settings.tiers.%s.retain must be true or false", [name]) if {
	some name, rules in tiers
	type_name(rules.retain) != "boolean"
}

faults contains sprintf("settings.tiers.%s.minSize must be a Kubernetes quantity, such as 10Gi", [name]) if {
	some name, rules in tiers
	some key, size in rules
	key == "minSize"
	not bytes(size)
}

# bytes reads a quantity as Kubernetes does, and rounds it up. It is undefined for
# anything else. units.parse alone would take 10GB too, and is not exact for m.
bytes(quantity) := size if {
	text := sprintf("%v", [quantity])
	regex.match(`^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$`, text)
	amount := trim_right(text, "num")
	divisor := {"": 1, "m": 1000, "u": 1000000, "n": 1000000000}[trim_prefix(text, amount)]
	size := ceil(units.parse(amount) / divisor)
	size <= 9223372036854775807
}
