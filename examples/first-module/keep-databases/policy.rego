package storage.provision

answer := {"reclaimPolicy": "Retain", "reason": "a database"} if {
	input.claim.labels.app in data.settings.apps
}
