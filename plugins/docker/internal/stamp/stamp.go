// Package stamp tells a run's label that was put on a resource from one that it inherited.
//
// Docker copies a container's labels to an image committed from it, and an image's labels to its
// containers and to images built on it. So each create gets a stamp that is never made twice: what
// has the same stamp as its source did not get its labels from reaper.
package stamp

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/reaper/reaper/sdk"
)

// Label holds the stamp.
const Label = "reaper.stamp"

const imagePrefix = "image."

// Keys lists the labels that tie a resource to a run.
func Keys() []string { return []string{sdk.LabelRun, sdk.LabelHost, sdk.LabelDeadline, Label} }

// Container returns labels with a new stamp for a container of the image, named as in its create.
func Container(labels sdk.Labels, image string) sdk.Labels {
	return stamped(labels, containerPrefix(image))
}

// Image returns labels with a new stamp for an image whose build begins at a time.
func Image(labels sdk.Labels, began time.Time) sdk.Labels {
	return stamped(labels, fmt.Sprintf("%s%d.", imagePrefix, began.UnixNano()))
}

// Began returns the time in an image's stamp, if it has one.
func Began(labels sdk.Labels) (time.Time, bool) {
	var nanoseconds int64
	_, err := fmt.Sscanf(labels[Label], imagePrefix+"%d.", &nanoseconds)
	return time.Unix(0, nanoseconds), err == nil
}

// OnContainer reports whether the stamp was made for a container of the image so named.
func OnContainer(labels sdk.Labels, image string) bool {
	return strings.HasPrefix(labels[Label], containerPrefix(image))
}

// OnImage reports whether the stamp was made for an image.
func OnImage(labels sdk.Labels) bool { return strings.HasPrefix(labels[Label], imagePrefix) }

// Same reports whether both have the same run and the same stamp, or both have no stamp.
func Same(a, b sdk.Labels) bool { return a[sdk.LabelRun] == b[sdk.LabelRun] && a[Label] == b[Label] }

// Claims reports whether labels can lead to a removal.
func Claims(labels sdk.Labels) bool {
	return labels[sdk.LabelRun] != "" || labels[sdk.LabelDeadline] != ""
}

// Without returns labels with no tie to a run.
func Without(labels sdk.Labels) sdk.Labels {
	labels = maps.Clone(labels)
	for _, key := range Keys() {
		delete(labels, key)
	}
	return labels
}

// Own returns a container's labels less the ties that it inherited from its image.
func Own(container, image sdk.Labels) sdk.Labels {
	if Same(container, image) && (image[sdk.LabelRun] != "" || container[sdk.LabelDeadline] == image[sdk.LabelDeadline]) {
		return Without(container)
	}
	container = maps.Clone(container)
	if container[sdk.LabelRun] != image[sdk.LabelRun] && container[sdk.LabelDeadline] == image[sdk.LabelDeadline] {
		delete(container, sdk.LabelDeadline)
	}
	return container
}

// Visible returns labels less the stamp, and less the ties that a commit blanked.
func Visible(labels sdk.Labels) sdk.Labels {
	labels = maps.Clone(labels)
	for _, key := range Keys() {
		if key == Label || labels[key] == "" {
			delete(labels, key)
		}
	}
	return labels
}

func containerPrefix(image string) string {
	sum := sha256.Sum256([]byte(image))
	return fmt.Sprintf("container.%x.", sum[:4])
}

func stamped(labels sdk.Labels, prefix string) sdk.Labels {
	if !Claims(labels) {
		return labels
	}
	labels = maps.Clone(labels)
	labels[Label] = prefix + strings.ToLower(rand.Text()[:16])
	return labels
}
