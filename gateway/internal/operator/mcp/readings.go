package mcp

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/readings/brief"
	"github.com/nodegate/nodegate/gateway/internal/when"
)

func (s server) addReadings(m *mcp.Server) {
	tool := brief.Tool(s)
	m.AddTool(&mcp.Tool{
		Name: tool.Name, Description: tool.Description, InputSchema: tool.Schema,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)},
	}, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		answer, err := tool.Run(ctx, request.Params.Arguments)
		if err != nil {
			return failure(err), nil
		}
		return &mcp.CallToolResult{Content: []mcp.Content{text(answer, "")}}, nil
	})
}

// Latest implements brief.Source.
func (s server) Latest(ctx context.Context, params api.ReadingsParams) (api.Readings, error) {
	params.Allow = s.allow
	return api.LatestReadings.Call(ctx, s.gateway, params)
}

// History implements brief.Source.
func (s server) History(ctx context.Context, params api.ReadingHistoryParams) (api.Readings, error) {
	params.Allow, params.TimeZone = s.allow, when.LocalZone()
	return api.ReadingHistory.Call(ctx, s.gateway, params)
}
