package eviction.zone

least := object.get(data.settings, "minNodes", 2)

# When a whole zone goes silent at once, its network is likelier at fault than its nodes.
answer["nodesPerSecond"] := 0 if paused

answer["reason"] := "the whole zone is down" if paused

paused if {
	input.zone.state == "FullDisruption"
	input.zone.nodes >= least
}

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	key != "minNodes"
}

faults contains "settings.minNodes must be a number" if not is_number(least)
