//go:build netns

package cli

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/network/tailnet/tailnettest"
)

const browse = "avahi-browse -rpt _clawdbot-bridge._tcp"

func twoMachines(t *testing.T) (lan, host, other *machine) {
	t.Parallel()
	lan = newLAN(t)
	return lan, newMachine(t, "host").plug(lan, "eth0", "10.9.0.1/24"), newMachine(t, "other").plug(lan, "eth0", "10.9.0.2/24")
}

func find(pattern, text string) string {
	return append(regexp.MustCompile(pattern).FindStringSubmatch(text), "", "")[1]
}

func TestNetnsAvahiSeesThePinThatOpenSSLSees(t *testing.T) {
	_, host, other := twoMachines(t)
	host.sh("ip link add docker0 type veth peer name inside && ip addr add 172.17.0.1/16 dev docker0 && ip link set docker0 up && ip link set inside up")
	other.startAvahi()
	pins := map[string]bool{}
	for range 2 {
		gateway := host.serve("")
		advert := other.await(browse, ";10.9.0.1;18790;")
		Contains(t, advert, `host\032\040Clawdbot\041`, `"bridgeTls=1"`, `"role=gateway"`, `"transport=bridge"`, `"displayName=host"`, `"bridgePort=18790"`)
		Lacks(t, advert+gateway.String(), "172.17.")
		other.await("avahi-browse -rpt _clawdis-bridge._tcp", ";10.9.0.1;18790;")
		pins[find(`bridgeTlsSha256=(\w{64})`, advert)] = true
		pins[other.sh("openssl s_client -connect 10.9.0.1:18790 </dev/null 2>/dev/null | openssl x509 -outform der | sha256sum")[:64]] = true

		gateway.stop(syscall.SIGTERM)
		Eventually(t, "the goodbye has removed it", func() bool { return other.sh("avahi-browse -pt _clawdbot-bridge._tcp") == "" })
	}
	Equal(t, "distinct pins", len(pins), 1)
}

func TestNetnsAvahiSeesOpenClawOnlyIfThatIsOn(t *testing.T) {
	const browseOpenClaw = "avahi-browse -rpt _openclaw-gw._tcp"
	_, host, other := twoMachines(t)
	other.startAvahi()
	gateway := host.serve("")
	pin := find(`bridgeTlsSha256=(\w{64})`, other.await(browse, ";10.9.0.1;18790;"))
	Contains(t, other.await(browseOpenClaw, ";10.9.0.1;18790;"),
		`host\032\040OpenClaw\041`, `"transport=gateway"`, `"gatewayPort=18790"`, `"gatewayTls=1"`, `"gatewayTlsSha256=`+pin+`"`)
	Equal(t, "the gateways that discover lists", strings.Count(other.sh("nodegate discover --json"), `"answers"`), 1)
	Contains(t, host.sh("nodegate status"), "OpenClaw:     on")
	gateway.stop(syscall.SIGTERM)
	Eventually(t, "the goodbye has removed it", func() bool { return other.sh(browseOpenClaw) == "" })

	host.configure(`{"openclaw": {"enabled": false}}`)
	host.serve("")
	other.await(browse, ";10.9.0.1;18790;")
	Equal(t, "the advert", other.sh(browseOpenClaw), "")
	Contains(t, host.sh("nodegate status"), "OpenClaw:     off")
}

func TestNetnsAvahiResolvesAwkwardNames(t *testing.T) {
	for name, instance := range map[string]string{"Büro (2)": `B\195\188ro\032\0402\041`, "a.b": `a\.b`, strings.Repeat("n", 100): strings.Repeat("n", 52)} {
		t.Run(name[:3], func(t *testing.T) {
			_, host, other := twoMachines(t)
			host.serve("--name '" + name + "'").await("advertised as")
			time.Sleep(3 * time.Second) // Past the announcements, so that Avahi must ask.
			target := find(`"lanHost":"([^"]+)`, other.sh("nodegate discover --json"))
			other.startAvahi()
			Contains(t, other.sh("avahi-resolve -4 -n "+strings.ToUpper(target)), "10.9.0.1")
			advert := other.await(browse, ";10.9.0.1;18790;")
			Contains(t, advert, instance+`\032\040Clawdbot\041;`, target, "displayName="+name[:1])
			Contains(t, other.sh("nodegate discover --json"), `"displayName":"`+name+`"`, `"answers":true`, `"fingerprintVerified":false`)
		})
	}
}

func TestNetnsInterfacesComeAndGo(t *testing.T) {
	t.Parallel()
	lan, host := newLAN(t), newMachine(t, "host")
	gateway := host.serve("")
	host.await("nodegate status", "PROBLEM: not advertised")
	host.start("nodegate node")
	host.approve()

	other := newMachine(t, "other").plug(lan, "eth0", "10.9.0.2/24")
	host.plug(lan, "eth0", "10.9.0.1/24")
	other.await("nodegate discover", "10.9.0.1:18790\tanswers\t-\tunverified ")
	host.await("nodegate doctor", "ok       mdns: advertised")
	Equal(t, "warnings", strings.Count(gateway.String(), "WARN"), 1)
}

func TestNetnsOnlyListenedAddressesAreOffered(t *testing.T) {
	lan, host, other := twoMachines(t)
	host.sh("ip addr add 10.9.0.11/24 dev eth0")
	host.serve("--bind 10.9.0.11")
	newMachine(t, "private").plug(lan, "eth0", "10.9.0.3/24").serve("--bind loopback")
	Contains(t, other.await("nodegate discover --json", `"answers":true`), `"addresses":["10.9.0.11:18790"]`, `"count":1`)
}

func TestNetnsLANBindTurnsAwayTheInternet(t *testing.T) {
	_, host, other := twoMachines(t)
	host.sh("ip route add default via 10.9.0.2")
	other.sh("ip addr add 198.51.100.7/32 dev eth0")
	const knock = `echo '{"type":"ping"}' | socat - TCP:10.9.0.1:18790,bind=198.51.100.7 || true`
	gateway := host.serve("")
	Lacks(t, other.sh(knock), "not authenticated")
	gateway.await("refused 198.51.100.7")
	gateway.stop(syscall.SIGTERM)
	host.serve("--bind any")
	Contains(t, other.sh(knock), "not authenticated")
}

func TestNetnsNamesakesAreToldApart(t *testing.T) {
	lan, host, other := twoMachines(t)
	twin := newMachine(t, "host").plug(lan, "eth0", "10.9.0.3/24")
	host.start("nodegate serve")
	twin.start("nodegate serve")
	Eventually(t, "both have a name", func() bool {
		listed := other.sh("nodegate discover --timeout 1s")
		return strings.Contains(listed, "host (Clawdbot)\t") && strings.Contains(listed, "host (Clawdbot) (2)\t")
	})
	output, err := other.try("nodegate node")
	Fails(t, err)
	Contains(t, output, "several gateways", "10.9.0.1:18790", "10.9.0.3:18790")
}

func TestNetnsNodeFollowsItsGatewayAndRefusesAnImpostor(t *testing.T) {
	lan, host, pi := twoMachines(t)
	gateway := host.serve("")
	node := pi.start("nodegate node")
	host.approve()
	node.await("connected to")

	host.sh("ip addr flush dev eth0 && ip addr add 10.9.0.77/24 dev eth0")
	time.Sleep(20 * time.Second) // Nothing tells the node but the silence.
	node.await(`connected to "host" at 10.9.0.77:18790`)
	host.sh("nodegate nodes invoke --node other --command device.info")

	pin := find(`fingerprint: (\w{64})`, gateway.String())
	gateway.stop(syscall.SIGTERM)
	impostor := newMachine(t, "impostor").plug(lan, "eth0", "10.9.0.66/24")
	impostor.configure(`{discovery: {mdns: {enabled: false}}}`)
	fake := impostor.serve("--name host")
	impostor.startAvahi()
	impostor.start("avahi-publish -s 'host (Clawdbot)' _clawdbot-bridge._tcp 18790 displayName=host bridgeTls=1 bridgeTlsSha256=" + pin)
	node.await("not the pinned one: 10.9.0.66:18790")
	fake.await("TLS handshake failed")
	Equal(t, "the impostor's requests, which a token would have raised", impostor.sh("nodegate nodes pending --json"), "[]\n")

	host.serve("")
	host.await("nodegate nodes status", "\tconnected\t")
}

func checkWideArea(t *testing.T, gateway, asker *machine, server string) {
	dig := func(question string) string { return asker.sh("dig +short +tries=1 @" + server + " " + question) }
	instance := strings.TrimSpace(asker.await("dig +short +time=1 +tries=1 @"+server+" PTR _clawdbot-bridge._tcp.clawdbot.internal", "-bridge._clawdbot"))
	Equal(t, "PTR", instance, "host-bridge._clawdbot-bridge._tcp.clawdbot.internal.")
	Equal(t, "SRV", dig("SRV "+instance), "0 0 18790 host.clawdbot.internal.\n")
	Contains(t, dig("+tcp TXT "+instance), `"transport=bridge"`, `"bridgeTlsSha256=`)
	Equal(t, "A", dig("A host.clawdbot.internal"), server+"\n")
	Contains(t, asker.sh("dig @"+server+" example.com"), "status: REFUSED")
	Contains(t, asker.sh("nodegate discover --dns "+server), "host-bridge\tclawdbot.internal.\t"+server+":18790\tanswers")
	Contains(t, gateway.sh("nodegate dns setup --zone >/run/zone && named-checkzone clawdbot.internal /run/zone"), "OK")
}

const listeners = "ss -Hltn 'sport = 18790' | awk '{print $4}' | sort | xargs"

// An interface with Tailscale's addresses stands in for tailscaled here.
func TestNetnsTailnetBindWaitsAndServesTheWideArea(t *testing.T) {
	_, host, other := twoMachines(t)
	host.configure(`{bridge: {bind: "tailnet"}, discovery: {wideArea: {enabled: true}}}`)
	Contains(t, host.sh("nodegate doctor || true"), "problem  tailnet: waiting for tailscaled", "fix: start Tailscale")
	host.serve("")
	host.await("nodegate status", "PROBLEM: waiting for tailscaled")
	Equal(t, "listeners", host.sh(listeners), "127.0.0.1:18790\n")

	host.sh(`ip tuntap add tailscale0 mode tun && ip addr add 100.64.0.9/32 dev tailscale0 &&
		ip addr add fd7a:115c:a1e0::9/128 dev tailscale0 nodad && ip link set tailscale0 up`)
	host.await(listeners, "100.64.0.9:18790 127.0.0.1:18790")
	checkWideArea(t, host, host, "100.64.0.9")
	other.sh("ip route add 100.64.0.9 via 10.9.0.1")
	Lacks(t, other.sh(`echo '{"type":"ping"}' | socat - TCP:100.64.0.9:18790 || true`), "not authenticated")

	host.sh("ip link del tailscale0")
	Eventually(t, "only loopback is left", func() bool { return host.sh(listeners) == "127.0.0.1:18790\n" })
}

// The control server runs in this process, so the test must be in a network
// namespace of its own, as "make test-netns" arranges.
func TestNetnsTsnetAndRealTailscaled(t *testing.T) {
	lan, host, pi := twoMachines(t)
	wan, here := newLAN(t), &machine{t: t, pid: fmt.Sprint(os.Getpid())}
	here.plug(wan, "wan0", "10.8.0.1/24")
	host.plug(wan, "wan0", "10.8.0.2/24").sh("ip link set wan0 multicast off")
	pi.plug(wan, "wan0", "10.8.0.3/24").sh("ip link set wan0 multicast off")
	control := tailnettest.Start(t, "10.8.0.1", nil)
	host.configure(fmt.Sprintf(`{tailnet: {controlUrl: %q}, discovery: {wideArea: {enabled: true}}}`, control.BaseURL()))

	gateway := host.serve("--bind tsnet")
	gateway.await("tsnet: up at")
	Contains(t, pi.sh("socat - TCP:10.9.0.1:18790 </dev/null || true"), "Connection refused")
	gateway.stop(syscall.SIGTERM)
	if _, err := exec.LookPath("tailscaled"); err != nil {
		t.Log("there is no tailscaled on the PATH, so only tsnet was tried")
		return
	}
	join := func(m *machine) string {
		m.start("tailscaled --no-logs-no-support --statedir /run/tailscale")
		m.await("tailscale up --netfilter-mode=off --login-server "+control.BaseURL()+" && echo joined", "joined")
		return strings.TrimSpace(m.sh("tailscale ip -4"))
	}
	join(pi)

	// A node that leaves the LAN goes on by the gateway's MagicDNS name.
	gateway = host.serve("--bind lan,tsnet")
	gateway.await("tsnet: up at")
	node := pi.start("nodegate node")
	host.approve()
	node.await(`connected to "host" at 10.9.0.1`)
	lan.sh("ip link set p" + pi.pid + " down")
	time.Sleep(25 * time.Second)
	node.await(`connected to "host" at nodegate.` + tailnettest.Domain)
	Contains(t, host.sh("nodegate nodes describe other"), "Tailscale vouches for the machine other.")
	gateway.stop(syscall.SIGTERM)

	host.serve("--bind tailnet")
	host.await("nodegate status", "PROBLEM: waiting for tailscaled")
	address := join(host)
	Equal(t, "listeners", find(`^(\S+ \S+) \[fd7a:\S+\n$`, host.await(listeners, "[fd7a:")), address+":18790 127.0.0.1:18790")
	checkWideArea(t, host, pi, address)
	host.sh("tailscale down")
	host.await("nodegate status", "whose state is Stopped")
}
