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
	least := units.parse_bytes(tier.minSize)
	input.claim.requestBytes < least
}

answer["reason"] := concat(" ", [label, input.namespace.labels[label]]) if tier

# Ignoring a misspelt Retain would delete data that somebody meant to keep.
answer["deny"] := "annotation trimtab.dev/reclaim-policy must be Retain or Delete" if {
	wish
	not wish in {"Retain", "Delete"}
}

answer["error"] := sprintf("settings.%s: no such setting", [min(misspelt)]) if count(misspelt) > 0

misspelt contains key if {
	some key, _ in data.settings
	not key in {"label", "tiers"}
}

misspelt contains concat(".", ["tiers", name, key]) if {
	some name, rules in tiers
	some key, _ in rules
	not key in {"retain", "minSize"}
}
