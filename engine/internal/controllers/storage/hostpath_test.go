package storage

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

func TestNoNameLeadsHostpathOutOfItsRoot(t *testing.T) {
	dir := t.TempDir()
	root, outside := filepath.Join(dir, "root"), filepath.Join(dir, "outside")
	b, err := openHostpath(root, "")
	if err := errors.Join(err, os.Mkdir(outside, 0o700), os.Symlink(outside, filepath.Join(root, "link"))); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"", ".", "..", "../new", outside, "link/new", "link", "a\x00b"} {
		if _, err := b.hostpath.CreateVolume(t.Context(), &csi.CreateVolumeRequest{Name: name}); err == nil {
			t.Errorf("created %q", name)
		}
	}
	for _, id := range []string{"", root, root + "/", root + "/..", root + "/../outside", outside, root + "/link/.", "link"} {
		if _, err := b.hostpath.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: id}); err == nil {
			t.Errorf("deleted %q", id)
		}
	}
	if _, err := b.hostpath.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: root + "/link"}); err != nil {
		t.Error(err)
	}
	left, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
	if info, err := os.Stat(outside); err != nil || info.Mode().Perm() != 0o700 || left != nil {
		t.Errorf("the folder outside is now %v, %v; and there is %v", info, err, left)
	}
}
