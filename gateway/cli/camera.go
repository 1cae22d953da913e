package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
)

// cameraListTimeoutMs is how long a photo waits for the list of cameras.
const cameraListTimeoutMs = 3000

func (c *cli) cameraCommand() *cobra.Command {
	clip := c.mediaCommand("clip", "camera.clip", "durationMs", "hasAudio").
		flag("facing", "facing", "front").flag("device-id", "deviceId", "").flag("duration", "durationMs", "3s")
	clip.Example = `  nodegate nodes camera clip --node phone --out clip.mp4
  nodegate nodes camera clip --node phone --facing back --duration 10s --no-audio`
	return group("camera", "Use a node's cameras", c.cameraListCommand(), c.snapCommand(), clip.Command)
}

type cameraList struct {
	Devices []camera `json:"devices"`
}

// camera keeps each field as the node wrote it.
type camera map[string]jsontext.Value

func (c camera) text(field string) string {
	if c[field].Kind() == '"' {
		return string(peerjson.Content(c[field]))
	}
	return string(c[field])
}

func (l cameraList) has(position string) bool {
	return slices.ContainsFunc(l.Devices, func(c camera) bool { return c.text("position") == position })
}

func (c *cli) cameraListCommand() *cobra.Command {
	cmd := c.typed("list", "camera.list", cobra.NoArgs, func(ctx context.Context, t *typed, _ []string) error {
		var cameras cameraList
		if _, err := t.invokeInto(ctx, &cameras); err != nil {
			return err
		}
		return t.cli.print(cameras.Devices, func() {
			var rows [][]string
			for _, camera := range cameras.Devices {
				rows = append(rows, []string{camera.text("name"), camera.text("position"), camera.text("id")})
			}
			t.cli.table([]string{"NAME", "POSITION", "ID"}, rows)
		})
	}).Command
	cmd.Example = "  nodegate nodes camera list --node phone"
	return cmd
}

func (c *cli) snapCommand() *cobra.Command {
	var facing, out string
	t := c.typed("snap", "camera.snap", cobra.NoArgs, func(ctx context.Context, t *typed, _ []string) error {
		facings, err := t.facingsToSnap(ctx, facing, out)
		if err != nil {
			return err
		}
		var files []saved
		for _, t.params["facing"] = range facings {
			var file saved
			if file, err = t.capture(ctx, out, "width", "height"); err != nil {
				break
			}
			files = append(files, file)
		}
		if files == nil {
			return err
		}
		return errors.Join(t.cli.print(saved{"files": files}, func() {}), err)
	})
	t.Example = `  nodegate nodes camera snap --node phone --facing back --out photo.jpg
  nodegate nodes camera snap --node @garden --max-width 1280 --out .`
	t.params["format"] = "jpg"
	t.Flags().StringVar(&facing, "facing", "", "front, back or both (default both if the node has both, but front for one file or camera)")
	outFlag(t, &out)
	return t.flag("device-id", "deviceId", "").flag("max-width", "maxWidth", "").flag("quality", "quality", "").flag("delay-ms", "delayMs", "").Command
}

// facingsToSnap returns the camera of each photo to take.
func (t *typed) facingsToSnap(ctx context.Context, facing, out string) ([]string, error) {
	oneFile := namesOneFile(out)
	switch {
	case facing == "both" && oneFile:
		return nil, errors.New("two photos need a folder as --out")
	case facing == "both":
		return []string{"front", "back"}, nil
	case facing != "" || oneFile || t.params["deviceId"] != nil:
		return []string{cmp.Or(facing, "front")}, nil
	}
	if err := t.prepare(); err != nil { // Before the node is asked anything.
		return nil, err
	}
	if err := t.cli.chooseNode(ctx, &t.target); err != nil {
		return nil, err
	}
	return t.cli.facingsOf(ctx, t.target.Node), nil
}

// facingsOf returns the cameras that a node lists. Without a list, a phone is taken to
// have two, and any other node one. It leaves failures for the photo itself to report.
func (c *cli) facingsOf(ctx context.Context, name string) []string {
	node, err := call(ctx, c, api.Describe, api.NodeParams{Node: name})
	if err != nil {
		return []string{"front"}
	}
	cameras := c.listedCameras(ctx, node.Node)
	switch {
	case cameras.has("front") && cameras.has("back"), len(cameras.Devices) == 0 && isPhone(node.Platform):
		return []string{"front", "back"}
	case cameras.has("back"):
		return []string{"back"}
	default:
		return []string{"front"}
	}
}

// listedCameras is empty if the node cannot say now.
func (c *cli) listedCameras(ctx context.Context, node api.Node) cameraList {
	if !node.Connected || !slices.Contains(node.Invokable, "camera.list") {
		return cameraList{}
	}
	var cameras cameraList
	result, err := c.invoke(ctx, &api.InvokeParams{Node: node.NodeID, Command: "camera.list", TimeoutMs: cameraListTimeoutMs, FanOut: c.member != nil})
	if err != nil || peerjson.Unmarshal(result.Payload, &cameras) != nil {
		return cameraList{}
	}
	return cameras
}

func isPhone(platform string) bool {
	system, _, _ := strings.Cut(strings.ToLower(platform), " ")
	return system == "ios" || system == "ipados" || system == "android"
}
