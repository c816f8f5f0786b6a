package service.ip

band := object.get(data.settings, "band", ["10.96.0.0/24"])

label := object.get(data.settings, "label", "trimtab.dev/reserved-addresses")

# Even an entitled namespace gets such an address only by asking for it.
entitled if {
	input.requested
	input.namespace.labels[label] == "true"
}

answer["exclude"] := band if not entitled

answer["reason"] := "the reserved band" if not entitled

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"band", "label"}
}
