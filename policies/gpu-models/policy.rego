package quota.usage

resource := object.get(data.settings, "resource", "nvidia.com/gpu")

label := object.get(data.settings, "nodeLabel", "nvidia.com/gpu.product")

models := object.get(data.settings, "models", {
	"Tesla-T4": "requests.nvidia.com/t4",
	"Tesla-V100-SXM2-16GB": "requests.nvidia.com/v100",
	"NVIDIA-A100-SXM4-40GB": "requests.nvidia.com/a100",
})

gpus := input.usage[concat("", ["requests.", resource])]

model := input.object.nodeSelector[label]

answer["usage"] := {models[model]: gpus}

# Such a pod may land on any model, so leaving the selector out must not be a way round the quota.
answer["usage"] := {key: gpus | some key in models} if not model

answer["reason"] := sprintf("no nodeSelector for %s, so charged for every model", [label]) if {
	gpus > 0
	not model
}

answer["error"] := min(faults) if count(faults) > 0

faults contains sprintf("settings.%s: no such setting", [key]) if {
	some key, _ in data.settings
	not key in {"resource", "nodeLabel", "models"}
}

faults contains sprintf("settings.models.%s must be a quota key", [name]) if {
	some name, key in models
	not is_name(key)
}

faults contains "settings.models must have a quota key for each model" if not is_object(models)

faults contains "settings.resource must be a resource's name" if not is_name(resource)

faults contains "settings.nodeLabel must be a label's name" if not is_name(label)

is_name(value) if {
	is_string(value)
	value != ""
}
