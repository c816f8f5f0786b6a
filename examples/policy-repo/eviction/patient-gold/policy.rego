package eviction.pod

import data.lib.tiers

# A pod with a volume is slow to move, so it waits longer for its node.
answer := {"afterSeconds": data.settings.seconds} if {
	tiers.is_gold(input.namespace)
	count(input.pod.claims) > 0
}
