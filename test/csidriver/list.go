package csidriver

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ListVolumes uses the next id as its token. Ids only grow, so a token stays
// good when volumes come and go between pages.
func (c controller) ListVolumes(_ context.Context, request *csi.ListVolumesRequest) (*csi.ListVolumesResponse, error) {
	token := request.GetStartingToken()
	limit := int(request.GetMaxEntries())
	switch {
	case !c.opts.ListVolumes:
		return nil, switchedOff("ListVolumes")
	case limit < 0:
		return nil, invalid("max_entries is negative")
	case token != "" && !strings.HasPrefix(token, volumePrefix):
		return nil, status.Errorf(codes.Aborted, "%q is not one of this driver's tokens", token)
	}
	if page := c.opts.PageSize; page > 0 && (limit == 0 || limit > page) {
		limit = page
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	ids := slices.Sorted(maps.Keys(c.volumes))
	first, _ := slices.BinarySearch(ids, token)
	ids = ids[first:]
	response := &csi.ListVolumesResponse{}
	if limit > 0 && len(ids) > limit {
		ids, response.NextToken = ids[:limit], ids[limit]
	}
	for _, id := range ids {
		response.Entries = append(response.Entries, &csi.ListVolumesResponse_Entry{Volume: c.volumes[id].message()})
	}
	return response, nil
}
