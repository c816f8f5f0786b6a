package storage.provision

import data.lib.tiers

answer := {
	"parameters": {"type": data.settings.goldType},
	"reclaimPolicy": "Retain",
	"reason": "a gold namespace",
} if tiers.is_gold(input.namespace)
