package quota.usage

gates := object.get(data.settings, "gates", [])

# A gated pod cannot be scheduled, and the webhook judges the update that releases it.
answer["exempt"] := true if {
	some gate in input.object.schedulingGates
	counts(gate)
}

counts(_) if count(gates) == 0

counts(gate) if gate in gates

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	key != "gates"
}

faults contains "settings.gates must be a list of names" if not is_texts(gates)

is_texts(list) if {
	is_array(list)
	every item in list {
		is_string(item)
	}
}
