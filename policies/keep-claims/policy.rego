package garbage.collect

hold := object.get(data.settings, "holdSeconds", 86400)

is_claim if input.object.resource == "persistentvolumeclaims"

# A pod's ephemeral claim is scratch space, and would keep a new pod of its name from starting.
# Its name begins with the pod's. A pod also owns a StatefulSet's claim at a scale-down.
is_data if {
	is_claim
	some owner in input.owners
	not is_scratch_of(owner)
}

is_scratch_of(owner) if {
	owner.kind == "Pod"
	startswith(input.object.name, concat("", [owner.name, "-"]))
}

kept if input.namespace.labels["trimtab.dev/keep-claims"] == "true"

answer["keep"] := true if {
	is_data
	kept
}

answer["afterSeconds"] := hold if {
	is_data
	not kept
}

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"holdSeconds"}
}

faults contains "settings.holdSeconds must be whole seconds" if not is_seconds(hold)

is_seconds(value) if {
	is_number(value)
	value >= 0
	value < 1e15
	value == round(value)
}
