# A stand-in for Wi-Fi, which is up as soon as it is asked to connect.
STA_IF = 0
STAT_IDLE, STAT_CONNECTING, STAT_GOT_IP = 0, 1, 3


class WLAN:
    def __init__(self, interface):
        self.is_active, self.state = False, STAT_IDLE

    def active(self, is_active):
        self.is_active = is_active

    def connect(self, name, password):
        if self.is_active:
            self.state = STAT_GOT_IP

    def status(self):
        return self.state

    def isconnected(self):
        return self.state == STAT_GOT_IP
