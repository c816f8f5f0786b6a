package sdk

// Meta is what modules see of an object's metadata. Tenants control that of
// their own objects, so base trust on the namespace's alone.
type Meta struct {
	// Name may be empty at admission.
	Name string `json:"name"`
	// Namespace is empty for an object that is not in one.
	Namespace string `json:"namespace"`
	// UID may be empty at admission.
	UID string `json:"uid"`
	// CreationTimestamp is in RFC 3339, UTC. It may be empty at admission.
	CreationTimestamp string `json:"creationTimestamp"`
	// Labels are all of the object's labels.
	Labels map[string]string `json:"labels"`
	// Annotations leave out kubectl's last-applied one and the engine's bookkeeping.
	Annotations map[string]string `json:"annotations"`
}

// Reference names another object.
type Reference struct {
	// Kind is the object's kind, such as `VolumeSnapshot`.
	Kind string `json:"kind"`
	// Name is the object's name.
	Name string `json:"name"`
}
