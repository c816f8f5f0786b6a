package service.nodeport

label := object.get(data.settings, "label", "team")

teams := object.get(data.settings, "teams", {"a": "30000-30100", "b": "30101-30200"})

# The team comes from the namespace, whose labels a tenant cannot edit.
team := object.get(input.namespace.labels, label, "")

answer["ranges"] := [{"range": sprintf("%v", [teams[team]]), "pick": "lowest"}]

answer["reason"] := concat(" ", [label, team]) if teams[team]

answer["exclude"] := sort([sprintf("%v", [ports]) | some ports in teams]) if not teams[team]

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"label", "teams"}
}
