package cronjob.run

spread := object.get(data.settings, "spreadSeconds", 300)

# Never as far as the next slot, which would take this one's place.
window := min([spread, input.secondsToNext])

digest := crypto.sha256(concat("/", [input.cronJob.namespace, input.cronJob.name]))

# The first four hex digits, as a number below 65536.
draw := sum([value |
	some i, weight in [4096, 256, 16, 1]
	value := weight * indexof("0123456789abcdef", substring(digest, i, 1))
])

answer["delaySeconds"] := floor((draw * window) / 65536) if {
	is_number(spread)
	window > 0
	not input.namespace.labels["trimtab.dev/punctual"] == "true"
}

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"spreadSeconds"}
}

faults contains "settings.spreadSeconds must be a number of 0 or more" if not is_duration(spread)

is_duration(value) if {
	is_number(value)
	value >= 0
}
