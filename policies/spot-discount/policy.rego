package quota.usage

factor := object.get(data.settings, "factor", 0.3)

spot_labels := object.get(data.settings, "nodeLabels", {
	"cloud.google.com/gke-spot": "true",
	"eks.amazonaws.com/capacityType": "SPOT",
	"karpenter.sh/capacity-type": "spot",
	"kubernetes.azure.com/scalesetpriority": "spot",
})

# A node selector is safe to trust: the pod can run nowhere else.
on_spot if {
	some key, value in input.object.nodeSelector
	spot_labels[key] == value
}

discounted := {"cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"}

answer["usage"] := {key: scaled(key, input.usage[key], factor) | some key in discounted} if on_spot

# A fraction of a byte would make every figure in the quota unreadable.
scaled(key, amount, share) := min([amount, ceil((amount * share) / 1048576) * 1048576]) if {
	regex.match(`memory|storage|hugepages`, key)
} else := amount * share

answer["reason"] := "on spot nodes" if on_spot

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"factor", "nodeLabels"}
}

faults contains "settings.factor must be a number from 0 to 1" if not is_fraction(factor)

faults contains sprintf("settings.nodeLabels.%s must be text; put it in quotes", [key]) if {
	some key, value in spot_labels
	not is_string(value)
}

faults contains "settings.nodeLabels must be labels and their values" if not is_object(spot_labels)

is_fraction(n) if {
	is_number(n)
	n >= 0
	n <= 1
}
