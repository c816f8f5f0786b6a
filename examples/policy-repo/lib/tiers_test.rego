package lib.tiers

test_a_namespace_with_no_label_is_standard if tier({"labels": {}}) == "standard"

test_only_gold_is_gold if {
	is_gold({"labels": {"tier": "gold"}})
	not is_gold({"labels": {"tier": "silver"}})
}
