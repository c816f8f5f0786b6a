package service.ip

import data.addresses

band := object.get(data.settings, "band", ["10.96.0.0/24"])

label := object.get(data.settings, "label", "trimtab.dev/reserved-addresses")

# Even an entitled namespace gets such an address only by asking for it.
entitled if {
	input.requested
	input.namespace.labels[label] == "true"
}

# The engine never asks this. tests.yaml does, to check the settings whatever they are.
only_checking if input.requested == ""

answer["exclude"] := band if {
	not entitled
	not only_checking
}

answer["reason"] := "the reserved band" if not entitled

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"band", "label"}
}

faults contains "settings.label must be a label's name" if not is_label_name(label)

is_label_name(text) if {
	is_string(text)
	regex.match(`^([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9_.-]*$`, text)
}

faults contains "settings.band must be a list of ranges" if not is_array(band)

faults contains sprintf("settings.band has %v; want a CIDR that begins at its network's address, a-b or one address", [r]) if {
	some r in band
	not addresses.span(r)
}
