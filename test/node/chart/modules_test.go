//go:build node

package chart

import "fmt"

// addressModule gives Services the lowest free address of a range.
func addressModule(cidr string) string {
	return fmt.Sprintf(`package service.ip

answer := {"ranges": [{"range": %q, "pick": "lowest"}]}
`, cidr)
}

// colourModule publishes only the pods that have the given colour.
func colourModule(colour string) string {
	return fmt.Sprintf(`package endpoints.select

answer := {"exclude": [endpoint.pod | some endpoint in input.endpoints; endpoint.labels.colour != %q]}
`, colour)
}

// sizeModule gives every volume the same size.
func sizeModule(bytes int64) string {
	return fmt.Sprintf(`package storage.provision

answer := {"capacityBytes": %d}
`, bytes)
}

// pinModule keeps a namespace's pods on their node for ever, for which the engine raises their tolerations.
func pinModule(namespace string) string {
	return fmt.Sprintf(`package eviction.pod

answer := {"never": true} if input.namespace.name == %q
`, namespace)
}

// doubleCostModule charges two for each ConfigMap.
const doubleCostModule = `package quota.usage

answer := {"usage": {"count/configmaps": 2}} if input.object.resource == "configmaps"
`
