package eviction.pod

local_seconds := object.get(data.settings, "localStorageSeconds", 1800)

respect_budgets := object.get(data.settings, "respectBudgets", true)

# Any other taint is an administrator's order, and keeps its meaning.
unhealthy if input.taint.key in {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}

answer["afterSeconds"] := max([local_seconds, input.pod.tolerationSeconds]) if {
	unhealthy
	input.pod.hasLocalStorage
}

answer["reason"] := "local storage" if {
	unhealthy
	input.pod.hasLocalStorage
}

answer["method"] := "evict" if {
	unhealthy
	respect_budgets == true
}

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"localStorageSeconds", "respectBudgets"}
}

faults contains "settings.localStorageSeconds must be whole seconds" if not is_seconds(local_seconds)

faults contains "settings.respectBudgets must be true or false" if not is_boolean(respect_budgets)

is_seconds(value) if {
	is_number(value)
	value >= 0
	value < 1e15
	value == round(value)
}
