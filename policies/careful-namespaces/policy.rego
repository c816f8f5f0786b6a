package namespace.delete

label := object.get(data.settings, "label", {"environment": "production"})

grace := object.get(data.settings, "graceSeconds", 3600)

answer["afterSeconds"] := grace if {
	count(label) > 0
	every key, value in label {
		input.namespace.labels[key] == value
	}
}

# Kubernetes' own groups have no dot, or end in .k8s.io.
is_custom(resource) if {
	count(split(resource, ".")) > 2
	not endswith(resource, ".k8s.io")
}

custom := [resource | some resource in input.resources; is_custom(resource)]

# An operator must still be running to remove its finalizers.
answer["first"] := custom if count(custom) > 0

# One may wait for another to go.
answer["together"] := true if count(custom) > 0

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"label", "graceSeconds"}
}

faults contains "settings.label must be a label and its value" if not is_object(label)

faults contains "settings.label's value must be text; quote it" if {
	some value in label
	not is_string(value)
}

faults contains "settings.graceSeconds must be whole seconds" if not is_seconds(grace)

is_seconds(value) if {
	is_number(value)
	value >= 0
	value < 1e15
	value == round(value)
}
