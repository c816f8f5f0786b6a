package kube

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const (
	// ControllerManager is the field manager of all of kube-controller-manager's controllers.
	ControllerManager = "kube-controller-manager"
	// stockWriteMemory is how long a write counts as a sign that the stock controller runs. Many write only now and then.
	stockWriteMemory = time.Hour
	// stockReportPause is the least time between two reports, each of which writes an Event and the replica's Lease.
	stockReportPause = time.Minute
)

// StockWrites notices a stock controller by its writes. It is for the controllers that no canary can test.
//
// It only reports. A field manager's name is whatever the client sends, so it is no ground for the engine to stop its work.
type StockWrites struct {
	alarm *stockAlarm
	// manager is part of the name of the stock controller's field manager.
	manager string
	queue   *Queue[struct{}]

	mu     sync.Mutex
	latest *stockWrite

	// Only the queue's one worker uses these two.
	reported   *stockWrite
	reportedAt time.Time
}

type stockWrite struct {
	object *corev1.ObjectReference
	action string
	seen   time.Time
}

// NewStockWrites returns a StockWrites that reports while Run runs. It looks at the fields that NoticeStock gives it.
func (h *Host) NewStockWrites(controller, manager, howToStop string) *StockWrites {
	s := &StockWrites{alarm: h.newStockAlarm(controller, howToStop), manager: manager}
	s.queue = NewQueue(h, QueueOptions{Name: controller + "_stock_writes"}, s.report)
	return s
}

// Run works until ctx ends.
func (s *StockWrites) Run(ctx context.Context) { s.queue.Run(ctx) }

func (s *StockWrites) note(write stockWrite) {
	write.seen = s.alarm.host.Clock.Now()
	s.mu.Lock()
	s.latest = &write
	s.mu.Unlock()
	s.queue.Add(struct{}{})
}

func (s *StockWrites) report(context.Context, struct{}) (Result, error) {
	s.mu.Lock()
	write := s.latest
	s.mu.Unlock()

	host := s.alarm.host
	now := host.Clock.Now()
	expiry := write.seen.Add(stockWriteMemory)
	pauseEnd := s.reportedAt.Add(stockReportPause)
	switch {
	case !now.Before(expiry):
		s.alarm.clear()
		return Result{}, nil
	case write == s.reported:
		return host.At(expiry), nil
	case now.Before(pauseEnd):
		return host.At(pauseEnd), nil
	}

	s.reported, s.reportedAt = write, now
	name := cache.NewObjectName(write.object.Namespace, write.object.Name)
	s.alarm.raise(write.object, fmt.Sprintf("and asks no module: at %s it %s %s %s",
		write.seen.UTC().Format(time.RFC3339), write.action, write.object.Kind, name))
	return host.At(expiry), nil
}

// StockField is a field that a stock controller sets. Whole is the type that the API server sends.
type StockField[Whole metav1.Object] struct {
	Kind string
	// Action completes the sentence "it ... Node a", as "tainted" does.
	Action string
	// Value returns the field's value in any form, or "" if the object is of no interest. A new value is a write.
	Value func(Whole) string
	// Path has the arguments of fieldpath.MakePath that name the field.
	Path []any
}

// NoticeStock reports each write of a field by the stock controller, once the cache has synced. Call it before the cache starts.
func NoticeStock[T Object, Whole metav1.Object](s *StockWrites, c *Cache[T], field StockField[Whole]) {
	path := fieldpath.MakePathOrDie(field.Path...)
	apiVersion := c.informer.source.GroupVersion().String()
	// values has the last value of each object, by UID. The times in managedFields cannot stand in for it,
	// since kube-controller-manager's entry is shared by all of its controllers.
	var values sync.Map

	c.informer.inspectors = append(c.informer.inspectors, func(obj runtime.Object) {
		whole := obj.(Whole)
		value := field.Value(whole)
		if value == "" {
			values.Delete(whole.GetUID())
			return
		}
		before, _ := values.Swap(whole.GetUID(), value)
		isNew := before != value && cache.IsDone(c.Synced())
		if isNew && s.owns(whole, path) {
			s.note(stockWrite{action: field.Action, object: &corev1.ObjectReference{
				APIVersion: apiVersion,
				Kind:       field.Kind,
				Namespace:  whole.GetNamespace(),
				Name:       whole.GetName(),
				UID:        whole.GetUID(),
			}})
		}
	})
	c.Watch(func(was, is T) {
		var none T
		if was != none && (is == none || is.GetUID() != was.GetUID()) {
			values.Delete(was.GetUID())
		}
	})
}

// owns reports whether the stock controller has set the field to its present value.
func (s *StockWrites) owns(obj metav1.Object, path fieldpath.Path) bool {
	return slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		if !strings.Contains(entry.Manager, s.manager) || entry.FieldsV1 == nil {
			return false
		}
		var owned fieldpath.Set
		return owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil && owned.Has(path)
	})
}
