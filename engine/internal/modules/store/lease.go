package store

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

const (
	// ReplicaSelector is the label selector for the replicas' Leases.
	ReplicaSelector = storeLabel + "=" + storeReplica
	// LeaseDuration is how long a replica counts as alive after it renews its Lease.
	LeaseDuration = 15 * time.Second

	storeReplica     = "replica"
	reportAnnotation = "trimtab.dev/report"
)

// Replica is what the cache keeps of a replica's Lease.
type Replica struct {
	metav1.ObjectMeta
	status.Report
	// Text is the report as it is stored.
	Text    string
	Renewed time.Time
}

// NewReplica reads a Lease.
func NewReplica(lease *coordinationv1.Lease) *Replica {
	p := &Replica{Text: lease.Annotations[reportAnnotation], ObjectMeta: metav1.ObjectMeta{
		Name: lease.Name, Namespace: lease.Namespace, UID: lease.UID, ResourceVersion: lease.ResourceVersion,
	}}
	p.Report = decodeReport(p.Text)
	if lease.Spec.RenewTime != nil {
		p.Renewed = lease.Spec.RenewTime.Time
	}
	return p
}

// NewLease returns the Lease in which a replica publishes its report.
func NewLease(name string, report status.Report, renewed time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{storeLabel: storeReplica},
			Annotations: map[string]string{reportAnnotation: encodeReport(report)},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &report.Host,
			LeaseDurationSeconds: new(int32(LeaseDuration.Seconds())),
			RenewTime:            new(metav1.NewMicroTime(renewed)),
		},
	}
}
