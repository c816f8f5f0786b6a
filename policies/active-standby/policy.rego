package endpoints.select

annotation := object.get(data.settings, "annotation", "trimtab.dev/active")

# The annotation is key=value: the label that the active pods have.
wanted := [trim_space(part) | some part in split(input.service.annotations[annotation], "=")]

is_active(endpoint) if endpoint.labels[wanted[0]] == wanted[1]

# Serving, since publishNotReadyAddresses makes every endpoint ready.
active_is_up if {
	count(wanted) == 2
	some endpoint in input.endpoints
	is_active(endpoint)
	endpoint.serving
	not endpoint.terminating
}

answer["exclude"] := [endpoint.pod | some endpoint in input.endpoints; not is_active(endpoint)] if active_is_up

answer["reason"] := "an active pod is ready" if active_is_up

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("the annotation %s must be key=value, such as role=primary", [annotation]) if {
	input.service.annotations[annotation]
	count(wanted) != 2
}

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	key != "annotation"
}

faults contains "settings.annotation must be text" if not is_string(annotation)
