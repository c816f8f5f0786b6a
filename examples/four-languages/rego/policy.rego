package storage.provision

owner := input.namespace.annotations[data.settings.annotation]

answer := {"error": "settings: want an annotation, a positive maxBytes, and no more"} if {
	not sound
} else := {"error": "the namespace's owner is empty"} if {
	owner == ""
} else := {"deny": sprintf("%s may claim at most %d bytes", [owner, data.settings.maxBytes])} if {
	input.claim.requestBytes > data.settings.maxBytes
} else := {"parameters": {"tagSpecification_1": concat("", ["owner=", owner])}}

sound if {
	count(data.settings) == 2
	is_string(data.settings.annotation)
	is_number(data.settings.maxBytes)
	data.settings.maxBytes > 0
}
