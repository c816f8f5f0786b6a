package service.nodeport

label := object.get(data.settings, "label", "team")

teams := object.get(data.settings, "teams", {"a": "30000-30100", "b": "30101-30200"})

# The team comes from the namespace, whose labels a tenant cannot edit.
team := object.get(input.namespace.labels, label, "")

# The engine never asks this. tests.yaml does, to check the settings whatever they are.
only_checking if input.requested == 0

answer["ranges"] := [{"range": sprintf("%v", [teams[team]]), "pick": "lowest"}] if not only_checking

answer["reason"] := concat(" ", [label, team]) if teams[team]

answer["exclude"] := sort([sprintf("%v", [ports]) | some ports in teams]) if {
	not teams[team]
	not only_checking
}

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"label", "teams"}
}

faults contains "settings.label must be a label's name" if not is_label_name(label)

is_label_name(text) if {
	is_string(text)
	regex.match(`^([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9_.-]*$`, text)
}

faults contains "settings.teams must have a range of ports for each team's name" if not is_object(teams)

faults contains sprintf("settings.teams.%s must be a port, or a range such as 30000-30100", [name]) if {
	some name, ports in teams
	not is_range(sprintf("%v", [ports]))
}

is_range(text) if {
	regex.match(`^ *[1-9]\d* *(- *[1-9]\d* *)?$`, text)
	ends := [to_number(trim_space(end)) | some end in split(text, "-")]
	ends == sort(ends)
	max(ends) <= 65535
}
