package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// linkQueue is how many packets wait for the link, in each direction. It is the default
// of Linux, and at linkRate over a second's worth, as in many a home router.
const linkQueue = 1000

// openSlowLink makes a tunnel device on which farAddress is this machine again, at the
// other end of a slow link. The packets are real, so TCP behaves as it does on a network.
func openSlowLink(ctx context.Context) (io.Closer, error) {
	const name = "slow0"
	if interfaces, err := net.Interfaces(); err != nil || len(interfaces) > 1 || os.Geteuid() != 0 {
		return nil, errors.Join(errNoSlowLink, err)
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(errNoSlowLink, err)
	}
	request, _ := unix.NewIfreq(name) // The name is short enough.
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	device := os.NewFile(uintptr(fd), name)
	for _, command := range []string{
		"address add " + nearAddress + "/32 dev " + name,
		"address add " + nearAddress6 + "/64 nodad dev " + name,
		"link set up dev " + name,
		"route add " + farAddress + " dev " + name + " congctl cubic", // The usual default, which fills any queue.
	} {
		if err == nil {
			_, err = timeProgram(ctx, io.Discard, "ip", strings.Fields(command)...)
		}
	}
	if err != nil {
		return nil, errors.Join(err, device.Close())
	}
	go reflectPackets(device)
	return device, nil
}

// reflectPackets returns each packet to its sender with the two addresses swapped, which
// leaves its checksums right. It ends when the device is closed.
func reflectPackets(device io.ReadWriter) {
	const plainIPv4, headerSize = 0x45, 20
	up, down := newLane(device), newLane(device)
	defer close(up.packets)
	defer close(down.packets)
	buffer := make([]byte, 2048)
	for {
		size, err := device.Read(buffer)
		if err != nil {
			return
		}
		if size < headerSize+4 || buffer[0] != plainIPv4 {
			continue
		}
		packet := bytes.Clone(buffer[:size])
		copy(packet[12:16], buffer[16:20])
		copy(packet[16:20], buffer[12:16])
		// Only the order of its ports tells a connection's two directions apart.
		if binary.BigEndian.Uint16(packet[headerSize:]) < binary.BigEndian.Uint16(packet[headerSize+2:]) {
			up.send(packet)
		} else {
			down.send(packet)
		}
	}
}

// lane is one direction of the link.
type lane struct {
	packets chan timedPacket
	busy    time.Time // until the last packet is on the wire
}

type timedPacket struct {
	data    []byte
	arrival time.Time
}

func newLane(to io.Writer) *lane {
	l := &lane{packets: make(chan timedPacket, linkQueue)}
	go func() {
		for packet := range l.packets {
			time.Sleep(time.Until(packet.arrival))
			_, _ = to.Write(packet.data) // To TCP, a failure is a lost packet.
		}
	}()
	return l
}

func (l *lane) send(packet []byte) {
	if len(l.packets) == linkQueue {
		return
	}
	if now := time.Now(); l.busy.Before(now) {
		l.busy = now
	}
	l.busy = l.busy.Add(time.Duration(8*len(packet)) * time.Second / linkRate)
	l.packets <- timedPacket{packet, l.busy.Add(linkRoundTrip / 2)}
}
