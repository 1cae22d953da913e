# A whole nodegate node in MicroPython. microcontroller.md beside it explains how to set it up.
import binascii, dht, hashlib, json, machine, network, select, socket, time, tls
from settings import FINGERPRINT, GATEWAY, NODE_ID, REPORT_SECONDS, TOKEN, WIFI

QUIET_SECONDS = 40  # After this much silence we ping, and after twice as much we reconnect.
led, sensor = machine.Pin(2, machine.Pin.OUT), dht.DHT22(machine.Pin(4))

def send(link, **frame):
    link.write(json.dumps(frame).encode() + b"\n")

def report(link):
    try:
        sensor.measure()
        send(link, type="event", event="temperature", payload={"celsius": sensor.temperature()})
    except Exception as error:  # A loose sensor must not end the connection.
        print("No reading:", repr(error))

def handle(link, frame):
    if frame["type"] == "error":
        raise OSError(frame["message"])
    if frame["type"] == "ping":
        send(link, type="pong", id=frame["id"])
    if frame["type"] == "invoke":  # The gateway sends only the commands that hello declares.
        try:
            led.value(json.loads(frame.get("paramsJSON") or "{}")["on"])
            send(link, type="invoke-res", id=frame["id"], ok=True, payload={"on": bool(led.value())})
        except Exception as error:
            send(link, type="invoke-res", id=frame["id"], ok=False, error={"message": repr(error)})

def connect(sock):
    chain = {}  # The certificates by their depth. The gateway's own is at 0.
    context = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
    context.verify_mode = tls.CERT_OPTIONAL  # The fingerprint takes the place of an authority.
    context.verify_callback = lambda der, depth: chain.update({depth: bytes(der)}) or 0
    sock.settimeout(20)
    sock.connect(socket.getaddrinfo(*GATEWAY)[0][-1])
    link = context.wrap_socket(sock)
    if hashlib.sha256(chain[0]).digest() != binascii.unhexlify(FINGERPRINT):
        raise OSError("the certificate does not match FINGERPRINT, so the token was not sent")
    send(link, type="hello", nodeId=NODE_ID, token=TOKEN, commands=["led"])
    return link

def serve(link):
    poller = select.poll()
    poller.register(link, select.POLLIN)
    heard, pinged, next_report = time.time(), False, 0
    while time.time() - heard < 2 * QUIET_SECONDS:
        if poller.poll(250):
            line = link.readline()
            if not line:
                raise OSError("the gateway closed the connection")
            handle(link, json.loads(line))
            heard, pinged = time.time(), False
        elif not pinged and time.time() - heard >= QUIET_SECONDS:
            send(link, type="ping", id="alive")
            pinged = True
        if time.time() >= next_report:
            report(link)
            next_report = time.time() + REPORT_SECONDS
    raise OSError("the gateway has gone silent")

wifi = network.WLAN(network.STA_IF)
wifi.active(True)
while True:
    sock = socket.socket()
    try:
        if wifi.isconnected():
            serve(connect(sock))
        elif wifi.status() != network.STAT_CONNECTING:
            wifi.connect(*WIFI)
    except Exception as error:
        print("Trying again in 5 s:", repr(error))
    sock.close()
    time.sleep(5)
