package node

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Busybox names an image that every node has. Its default command waits for SIGTERM.
const Busybox = "docker.io/library/busybox:local"

// Image describes an image that has busybox's commands in /bin, and runs as root.
type Image struct {
	// Names are as in a pod's spec, each with its tag.
	Names []string
	// Program, if set, is the path of a static binary. It is copied to / and becomes the entrypoint.
	Program string
	// Args are the default arguments. With neither Program nor Args, a container waits for SIGTERM.
	Args []string
	// Env has variables as NAME=VALUE.
	Env []string
	// Files maps more paths in the image to the files of this machine that they copy. They may replace busybox's commands.
	Files map[string]string
}

// BuildImage builds an image and adds it to the node.
func (c *Cluster) BuildImage(ctx context.Context, image Image) error {
	archive, err := image.archive(ctx)
	if err != nil {
		return fmt.Errorf("build the image %v: %w", image.Names, err)
	}
	file, err := os.CreateTemp(c.Dir, "image-*.tar")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(archive)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return c.LoadImage(ctx, file.Name())
}

// archive returns the image in the format of docker save.
func (i Image) archive(ctx context.Context) ([]byte, error) {
	files, err := i.files(ctx)
	if err != nil {
		return nil, err
	}
	layer, err := tarOf(files)
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(i.config(layer))
	if err != nil {
		return nil, err
	}
	manifest, err := json.Marshal([]imageManifest{{Config: "config", Layers: []string{"layer"}, RepoTags: i.Names}})
	if err != nil {
		return nil, err
	}
	return tarOf([]tarEntry{regularFile("manifest.json", manifest), regularFile("config", config), regularFile("layer", layer)})
}

func (i Image) files(ctx context.Context) ([]tarEntry, error) {
	path, err := findBusybox()
	if err != nil {
		return nil, err
	}
	busybox, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	commands, err := output(exec.CommandContext(ctx, path, "--list"))
	if err != nil {
		return nil, err
	}

	files := []tarEntry{
		{header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}},
		{header: tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}},
		regularFile("bin/busybox", busybox),
	}
	for command := range strings.FieldsSeq(commands) {
		if command != "busybox" {
			files = append(files, tarEntry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + command, Linkname: "busybox"}})
		}
	}
	for name, source := range i.Files {
		content, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		files = append(files, regularFile(strings.TrimPrefix(name, "/"), content))
	}
	if i.Program == "" {
		return files, nil
	}

	if err := checkStatic(i.Program); err != nil {
		return nil, fmt.Errorf("%w; build it with CGO_ENABLED=0", err)
	}
	program, err := os.ReadFile(i.Program)
	return append(files, regularFile(filepath.Base(i.Program), program)), err
}

func (i Image) config(layer []byte) imageConfig {
	config := imageConfig{OS: "linux", Architecture: runtime.GOARCH}
	config.RootFS.Type = "layers"
	config.RootFS.DiffIDs = []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}
	config.Process.Env = append([]string{"PATH=/bin:/"}, i.Env...)
	config.Process.Cmd = i.Args
	if i.Program != "" {
		config.Process.Entrypoint = []string{"/" + filepath.Base(i.Program)}
	} else if len(i.Args) == 0 {
		// Process 1 ignores a signal that it has no handler for, so a bare sleep would use up its pod's grace period.
		config.Process.Cmd = []string{"sh", "-c", "trap 'exit 0' TERM INT; sleep 1000d & wait"}
	}
	return config
}

type imageManifest struct {
	Config   string
	Layers   []string
	RepoTags []string
}

type imageConfig struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Process      struct {
		Env, Entrypoint, Cmd []string
	} `json:"config"`
	RootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

type tarEntry struct {
	header  tar.Header
	content []byte
}

func regularFile(name string, content []byte) tarEntry {
	return tarEntry{header: tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o755, Size: int64(len(content))}, content: content}
}

func tarOf(entries []tarEntry) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, entry := range entries {
		if err := writer.WriteHeader(&entry.header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(entry.content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}
