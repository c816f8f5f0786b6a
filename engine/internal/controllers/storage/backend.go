package storage

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-lib-utils/connection"
	"github.com/kubernetes-csi/csi-lib-utils/rpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	csitranslation "k8s.io/csi-translation-lib"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// ownPrefix begins the provisioner names that only Trimtab serves. No sidecar serves them.
const ownPrefix = "trimtab.dev/"

// volumes is the part of CSI's controller service that provisioning uses.
type volumes interface {
	CreateVolume(context.Context, *csi.CreateVolumeRequest, ...grpc.CallOption) (*csi.CreateVolumeResponse, error)
	DeleteVolume(context.Context, *csi.DeleteVolumeRequest, ...grpc.CallOption) (*csi.DeleteVolumeResponse, error)
	ListVolumes(context.Context, *csi.ListVolumesRequest, ...grpc.CallOption) (*csi.ListVolumesResponse, error)
}

// backend is a CSI driver, or hostpath.
type backend struct {
	name string
	// target is a CSI driver's address, as gRPC takes it.
	target string
	closer io.Closer
	// identity is nil for hostpath.
	identity csi.IdentityClient
	can      rpc.ControllerCapabilitySet
	topology bool
	// hostpath is nil for a CSI driver.
	hostpath *hostpath
}

// Backends are the open backends of one engine.
type Backends struct {
	byName map[string]*backend
	// byProvisioner has a backend for each StorageClass provisioner that this engine serves.
	byProvisioner map[string]*backend
	// first is the name of the first CSI driver.
	first string
}

// Open connects to the backends, waiting for drivers that are still starting.
func Open(ctx context.Context, options Options, log *slog.Logger) (*Backends, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	all := &Backends{byName: map[string]*backend{}, byProvisioner: map[string]*backend{}}
	if options.HostpathRoot != "" {
		b, err := openHostpath(options.HostpathRoot, options.NodeName)
		if err != nil {
			return nil, err
		}
		all.add(b)
	}
	for _, address := range options.CSIAddresses {
		log.Info("connecting to a CSI driver", "address", address)
		b, err := openDriver(ctx, address, options)
		if err == nil && all.byName[b.name] != nil {
			_ = b.closer.Close()
			err = fmt.Errorf("there is already a backend named %s", b.name)
		}
		if err != nil {
			all.Close()
			return nil, fmt.Errorf("--csi-address %s: %w", address, err)
		}

		all.add(b)
		if options.Replace {
			all.addSidecarNames(b)
		}
		if all.first == "" {
			all.first = b.name
		}
	}
	log.Info("provisioning", "provisioners", slices.Sorted(maps.Keys(all.byProvisioner)))
	return all, nil
}

// add registers a backend under its own name and under Trimtab's provisioner name for it.
func (all *Backends) add(b *backend) {
	all.byName[b.name] = b
	all.byProvisioner[ownPrefix+b.name] = b
}

// addSidecarNames also serves the provisioner names of the driver's sidecar: the driver's name, and that of its in-tree plugin.
func (all *Backends) addSidecarNames(b *backend) {
	all.byProvisioner[b.name] = b
	if legacy, err := csitranslation.New().GetInTreeNameFromCSIName(b.name); err == nil {
		all.byProvisioner[legacy] = b
	}
}

// FirstDriver is the name of the first CSI driver, or empty.
func (all *Backends) FirstDriver() string { return all.first }

// Check returns an error if a CSI driver does not answer within the timeout, or if another driver now answers on its socket.
func (all *Backends) Check(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(kube.Unlogged(ctx), timeout)
	defer cancel()
	for name, b := range all.byName {
		if b.identity == nil {
			continue
		}
		// Use GetPluginInfo rather than Probe, because some drivers call their cloud to answer Probe.
		info, err := b.identity.GetPluginInfo(ctx, &csi.GetPluginInfoRequest{})
		if err != nil {
			return fmt.Errorf("driver %s: %w", name, err)
		}
		if info.Name != name {
			return fmt.Errorf("driver %s: %s answers on its socket", name, info.Name)
		}
	}
	return nil
}

// Close ends the connections.
func (all *Backends) Close() {
	for _, b := range all.byName {
		_ = b.closer.Close()
	}
}

func (all *Backends) some(wanted func(*backend) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(all.byName)), wanted)
}

func openDriver(ctx context.Context, address string, options Options) (_ *backend, err error) {
	conn, err := connection.ConnectWithoutMetrics(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("no driver answers there: %w", err)
	}
	defer func() {
		if err != nil {
			_ = conn.Close()
		}
	}()
	if err := rpc.ProbeForever(ctx, conn, options.Timeout); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	b := &backend{target: conn.Target(), identity: csi.NewIdentityClient(conn), closer: conn}
	if b.name, err = rpc.GetDriverName(ctx, conn); err != nil {
		return nil, fmt.Errorf("ask for the driver's name: %w", err)
	}
	services, err := rpc.GetPluginCapabilities(ctx, conn)
	if err == nil && services[csi.PluginCapability_Service_CONTROLLER_SERVICE] {
		b.can, err = rpc.GetControllerCapabilities(ctx, conn)
	}
	if err != nil {
		return nil, fmt.Errorf("ask for the driver's capabilities: %w", err)
	}
	if !b.can[csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME] {
		return nil, fmt.Errorf("%s does not create volumes here; is this its node plugin's socket?", b.name)
	}
	b.topology = services[csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS] && !options.IgnoreTopology
	return b, nil
}

// call makes one request to a backend. Its error keeps the gRPC code, and never
// holds a secret: some drivers quote the request that they refuse.
func call[Request, Response any](ctx context.Context, c *Controller, b *backend, method string, secrets map[string]string,
	do func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (none Response, _ error) {
	if err := c.host.CheckLease(ctx); err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(kube.Unlogged(ctx), c.options.Timeout)
	defer cancel()
	start := c.host.Clock.Now()
	response, err := do(ctx, request)
	elapsed := c.host.Clock.Since(start)
	c.metrics.calls.WithLabelValues(b.name, "/csi.v1.Controller/"+method, status.Code(err).String()).Observe(elapsed.Seconds())
	if err != nil {
		err = status.Error(status.Code(err), redact(status.Convert(err).Message(), secrets))
	}
	return response, err
}

func redact(message string, secrets map[string]string) string {
	var forms []string
	for _, value := range secrets {
		quoted := fmt.Sprintf("%q", value)
		forms = append(forms, value, strings.TrimSpace(value), quoted[1:len(quoted)-1])
	}
	// Replace the longest first. Otherwise a secret that contains a shorter one would be only partly hidden.
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, form := range forms {
		if form != "" {
			pairs = append(pairs, form, "***")
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}
