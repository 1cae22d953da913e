package frames

import (
	"strconv"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// Append appends f as one line. The line is pure ASCII, because one client
// corrupts a character that is split between packets. The fields that a type
// requires are always there, because others hang up without them.
func (f *Frame) Append(dst []byte) []byte {
	dst = peerjson.AppendQuoted(append(dst, `{"type":`...), f.Type)
	switch f.Type {
	case TypeHello, TypePairRequest:
		dst = appendMembers(dst, struct {
			Declaration
			Token      string   `json:"token,omitempty"`
			Invite     string   `json:"invite,omitempty"`
			Features   []string `json:"features,omitempty"`
			WorkTimeMs int64    `json:"workTimeMs,omitzero"`
		}{f.Declaration, f.Token, f.Invite, f.Features, f.WorkTimeMs})
	case TypeHelloOK:
		dst = appendMembers(dst, struct {
			Welcome
			Features []string `json:"features,omitempty"`
		}{f.Welcome, f.Features})
	case TypePairOK:
		dst = peerjson.AppendQuoted(append(dst, `,"token":`...), f.Token)
	case TypeError:
		dst = appendMembers(dst, Error{Code: f.Code, Message: f.Message})
	case TypeEvent:
		dst = peerjson.AppendQuoted(append(dst, `,"event":`...), f.Event)
		dst = f.Payload.appendAs(dst, `,"payloadJSON":`)
	case TypePing, TypePong, TypeCancel, TypeAbandon:
		dst = f.appendID(dst)
	case TypeRequest:
		dst = peerjson.AppendQuoted(append(f.appendID(dst), `,"method":`...), f.Method)
		dst = f.Params.appendAs(dst, `,"paramsJSON":`)
	case TypeInvoke:
		dst = peerjson.AppendQuoted(append(f.appendID(dst), `,"command":`...), f.Command)
		if f.Stream {
			dst = append(dst, `,"stream":true`...)
		}
		dst = f.Params.appendAs(dst, `,"paramsJSON":`)
	case TypeData:
		dst = strconv.AppendInt(append(f.appendID(dst), `,"fd":`...), int64(f.FD), 10)
		dst = strconv.AppendInt(append(dst, `,"size":`...), int64(f.Size), 10)
	case TypeCredit:
		dst = strconv.AppendInt(append(f.appendID(dst), `,"credit":`...), int64(f.Credit), 10)
	case TypeResponse, TypeInvokeRes:
		dst = strconv.AppendBool(append(f.appendID(dst), `,"ok":`...), f.OK)
		dst = f.Payload.appendAs(dst, `,"payloadJSON":`)
		if f.Error != nil {
			dst = peerjson.AppendASCII(append(dst, `,"error":`...), peerjson.MustMarshal(*f.Error))
		}
	}
	return append(dst, "}\n"...)
}

// Line returns f as one line in new memory.
func (f *Frame) Line() []byte { return f.Append(nil) }

// Event returns the line of an event. Encode it once for all its receivers.
func Event(name string, payload Payload) []byte {
	return (&Frame{Type: TypeEvent, Event: name, Payload: payload}).Line()
}

func (f *Frame) appendID(dst []byte) []byte {
	return peerjson.AppendQuoted(append(dst, `,"id":`...), f.ID)
}

func (p Payload) appendAs(dst []byte, member string) []byte {
	switch {
	case len(p.raw) == 0:
		return dst
	case !p.quoted:
		return peerjson.AppendQuoted(append(dst, member...), p.raw)
	case p.inLine:
		return peerjson.AppendASCII(append(dst, member...), p.raw)
	default:
		return append(append(dst, member...), p.raw...)
	}
}

// appendMembers appends the members of a struct that has at least one.
func appendMembers(dst []byte, value any) []byte {
	object := peerjson.MustMarshal(value)
	return peerjson.AppendASCII(append(dst, ','), object[1:len(object)-1])
}
