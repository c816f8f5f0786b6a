package lib.tiers

# Tenants cannot label their namespace, so its tier is safe to read.
tier(namespace) := object.get(namespace.labels, "tier", "standard")

is_gold(namespace) if tier(namespace) == "gold"
