package node.cidr

label := object.get(data.settings, "label", "size")

sizes := object.get(data.settings, "sizes", {"small": {"IPv4": 26}, "large": {"IPv4": 23}})

answer["maskSize"] := sizes[input.node.labels[label]][input.family]

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"label", "sizes"}
}

faults contains sprintf("settings.sizes.%s must be like {IPv4: 26, IPv6: 64}", [name]) if {
	some name, masks in sizes
	not is_by_family(masks)
}

faults contains "settings.label must be a label's name" if not is_label_name(label)

is_label_name(text) if {
	is_string(text)
	regex.match(`^([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9_.-]*$`, text)
}

faults contains "settings.sizes must have masks for each size's name" if not is_object(sizes)

is_by_family(masks) if {
	is_object(masks)
	every family, mask in masks {
		is_number(mask)
		mask == round(mask)
		mask > 0
		mask <= {"IPv4": 32, "IPv6": 128}[family]
	}
}
