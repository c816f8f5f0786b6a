package service.ip

import data.lib.tiers

# Firewall rules can then name the gold Services by their range.
answer := {"ranges": [{"range": data.settings.range, "pick": "lowest"}]} if tiers.is_gold(input.namespace)

answer := {"exclude": [data.settings.range]} if not tiers.is_gold(input.namespace)
