package methods

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media"
)

const (
	maxAttachments    = 8
	maxAttachmentSize = 5_000_000
)

// attachment is a map, because its keys are not checked.
type attachment map[string]any

func (a attachment) text(key string) string {
	text, _ := a[key].(string)
	return text
}

// images returns all of a message's attachments, or an error for its sender. None is
// left out, since the model would then answer about a picture that it has not seen.
func (t *Table) images(link *fleet.Link, attachments []attachment) ([]agent.Part, error) {
	if len(attachments) > maxAttachments {
		return nil, fault.Invalid("a message may have %d images", maxAttachments)
	}
	var images []agent.Part
	for i, a := range attachments {
		fileName := fmt.Sprintf("%.100s", a.text("fileName"))
		image, err := a.image()
		if err != nil {
			label := cmp.Or(fileName, a.text("type"), fmt.Sprint("attachment-", i+1))
			cause := fmt.Sprintf("attachment %.100s: %v", label, err)
			t.refuse(link, "attachment", "chat.send", cause)
			return nil, fault.Invalid("%s", cause)
		}
		images = append(images, agent.ImagePart(image, fileName))
	}
	return images, nil
}

// image goes by the attachment's bytes, not by what it claims to be.
func (a attachment) image() (media.File, error) {
	content := strings.TrimSpace(a.text("content"))
	if _, after, isURL := strings.Cut(content, ";base64,"); isURL && strings.HasPrefix(content, "data:") {
		content = after
	}
	data, err := base64.StdEncoding.DecodeString(content)
	switch {
	case err != nil:
		return media.File{}, errors.New("invalid base64 content")
	case len(data) == 0:
		return media.File{}, errors.New(`it has no base64 in "content"`)
	case len(data) > maxAttachmentSize:
		return media.File{}, fmt.Errorf("exceeds size limit (%d > %d bytes)", len(data), maxAttachmentSize)
	}
	image, err := media.Parse(data, commands.Image)
	if err != nil {
		return media.File{}, fmt.Errorf("it %w; send a JPEG copy or a screenshot of it", err)
	}
	return image, nil
}
