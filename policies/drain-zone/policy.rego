package endpoints.select

zones := object.get(data.settings, "zones", [])

keep := object.get(data.settings, "minReadyPercent", 50)

# Not endpoint.ready, which publishNotReadyAddresses makes true for all.
ready := [endpoint | some endpoint in input.endpoints; endpoint.serving; not endpoint.terminating]

staying := [endpoint | some endpoint in ready; not endpoint.zone in zones]

leaving := [endpoint.pod | some endpoint in input.endpoints; endpoint.zone in zones]

# Under Local, traffic goes only to the pods on the node where it is. It would be dropped, not moved.
is_local if "Local" in {input.service.internalTrafficPolicy, input.service.externalTrafficPolicy}

# A headless Service's endpoints are the names by which its members find each other.
drains if {
	not input.service.headless
	not is_local
	count(leaving) > 0
	count(staying) > 0
	count(staying) * 100 >= count(ready) * keep
}

answer["exclude"] := leaving if drains

answer["reason"] := sprintf("draining %s", [concat(", ", zones)]) if drains

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"zones", "minReadyPercent"}
}

faults contains "settings.zones must be a list of names" if not is_array(zones)

faults contains "settings.zones must be a list of names" if {
	some zone in zones
	not is_string(zone)
}

faults contains "settings.minReadyPercent must be a number from 0 to 100" if not is_percent(keep)

is_percent(value) if {
	is_number(value)
	value >= 0
	value <= 100
}
