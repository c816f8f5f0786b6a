package cronjob.run

freezes := object.get(data.settings, "freezes", [])

current contains freeze.name if {
	input.cronJob.labels["trimtab.dev/changes"] == "true"
	some freeze in freezes
	slot := time.parse_rfc3339_ns(input.scheduledTime)
	time.parse_rfc3339_ns(freeze.from) <= slot
	slot < time.parse_rfc3339_ns(freeze.until)
}

answer["skip"] := true if count(current) > 0

answer["reason"] := min(current)

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"freezes"}
}

faults contains "settings.freezes must be a list" if not is_array(freezes)

faults contains sprintf("settings.freezes[%v] needs a name, and from before until", [i]) if {
	some i, freeze in freezes
	not is_sound(freeze)
}

is_sound(freeze) if {
	is_string(freeze.name)
	time.parse_rfc3339_ns(freeze.from) < time.parse_rfc3339_ns(freeze.until)
}
