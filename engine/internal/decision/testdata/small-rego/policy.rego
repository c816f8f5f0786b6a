package storage.provision

answer := {
	"parameters": {"type": object.get(data.settings, "type", "very-fast")},
	"capacityBytes": max([input.claim.requestBytes, 10737418240]),
	"reclaimPolicy": "Retain",
} if {
	input.namespace.labels.tier == "gold"
}
