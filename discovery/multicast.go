package discovery

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"sync"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const mdnsPort = 5353

// packet is a DNS message that arrived on one of our links.
type packet struct {
	*dns.Msg
	link link
	from *net.UDPAddr
	via  *family
}

// family is the mDNS socket of IPv4 or of IPv6.
type family struct {
	*net.UDPConn
	group *net.UDPAddr
	read  func(buffer []byte) (n, ifIndex int, from net.Addr, err error)
	// use chooses the interface that multicast leaves by.
	use func(*net.Interface) error
	// sending keeps that choice together with its write.
	sending sync.Mutex
}

// multicast hears and sends mDNS, beside zeroconf and the system's responder.
type multicast struct {
	links    []link
	families []*family
	reading  sync.WaitGroup
}

// listenMulticast calls heard for each message, from up to two goroutines,
// until close.
func listenMulticast(links []link, heard func(packet)) (*multicast, error) {
	m := &multicast{links: links}
	var failures error
	for _, group := range []string{"224.0.0.251", "ff02::fb"} {
		f, err := joinGroup(&net.UDPAddr{IP: net.ParseIP(group), Port: mdnsPort}, links)
		if failures = errors.Join(failures, err); err == nil {
			m.families = append(m.families, f)
			m.reading.Go(func() { m.receive(f, heard) })
		}
	}
	if m.families == nil { // One family is enough.
		return nil, failures
	}
	return m, nil
}

func joinGroup(group *net.UDPAddr, links []link) (*family, error) {
	network := "udp6"
	if group.IP.To4() != nil {
		network = "udp4"
	}
	socket, err := net.ListenUDP(network, group) // For a group, Go shares the port.
	if err != nil {
		return nil, err
	}
	f := &family{UDPConn: socket, group: group}
	var join func(*net.Interface, net.Addr) error
	// Where these options are missing, the defaults do on one network.
	if network == "udp4" {
		conn := ipv4.NewPacketConn(socket)
		_, _ = conn.SetControlMessage(ipv4.FlagInterface, true), conn.SetMulticastTTL(255)
		join, f.use = conn.JoinGroup, conn.SetMulticastInterface
		f.read = func(buffer []byte) (int, int, net.Addr, error) {
			n, control, from, err := conn.ReadFrom(buffer)
			return n, cmp.Or(control, &ipv4.ControlMessage{}).IfIndex, from, err
		}
	} else {
		conn := ipv6.NewPacketConn(socket)
		_, _ = conn.SetControlMessage(ipv6.FlagInterface, true), conn.SetMulticastHopLimit(255)
		join, f.use = conn.JoinGroup, conn.SetMulticastInterface
		f.read = func(buffer []byte) (int, int, net.Addr, error) {
			n, control, from, err := conn.ReadFrom(buffer)
			return n, cmp.Or(control, &ipv6.ControlMessage{}).IfIndex, from, err
		}
	}
	joined := false
	for _, l := range links {
		err = join(&l.Interface, group)
		joined = joined || err == nil
	}
	if !joined {
		return nil, errors.Join(err, socket.Close())
	}
	return f, nil
}

func (m *multicast) receive(f *family, heard func(packet)) {
	buffer := make([]byte, 9000) // The most that mDNS allows.
	for {
		n, ifIndex, from, err := f.read(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		on := slices.IndexFunc(m.links, func(l link) bool { return l.Index == ifIndex || ifIndex == 0 })
		if message := new(dns.Msg); err == nil && on >= 0 && message.Unpack(buffer[:n]) == nil {
			heard(packet{message, m.links[on], from.(*net.UDPAddr), f})
		}
	}
}

// send multicasts a message on every link. Loss is normal, so errors are too.
func (m *multicast) send(message *dns.Msg) {
	for _, f := range m.families {
		for _, l := range m.links {
			f.send(message, l, f.group)
		}
	}
}

func (f *family) send(message *dns.Msg, on link, to *net.UDPAddr) {
	f.sending.Lock()
	defer f.sending.Unlock()
	if wire, err := message.Pack(); err == nil && f.use(&on.Interface) == nil {
		_, _ = f.WriteToUDP(wire, to)
	}
}

func (m *multicast) close() {
	for _, f := range m.families {
		_ = f.Close()
	}
	m.reading.Wait()
}
