package endpoints.select

annotation := object.get(data.settings, "annotation", "trimtab.dev/active")

# The annotation is key=value: the label that the active pods have.
wanted := [trim_space(part) | some part in split(input.service.annotations[annotation], "=")]

is_active(endpoint) if endpoint.labels[wanted[0]] == wanted[1]

# Serving, since publishNotReadyAddresses makes every endpoint ready.
nodes_with_active contains endpoint.node if {
	count(wanted) == 2
	some endpoint in input.endpoints
	is_active(endpoint)
	endpoint.serving
	not endpoint.terminating
}

active_is_up if count(nodes_with_active) > 0

# Under Local a client reaches only its own node, so an active pod elsewhere is no use to it.
is_needed(endpoint) if {
	input.service.internalTrafficPolicy == "Local"
	not endpoint.node in nodes_with_active
}

answer["exclude"] := [endpoint.pod |
	some endpoint in input.endpoints
	not is_active(endpoint)
	not is_needed(endpoint)
] if active_is_up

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
