# A stand-in for a sensor, whose first measurement fails, as a real one's often does.
class DHT22:
    def __init__(self, pin):
        self.measurements = 0

    def measure(self):
        self.measurements += 1
        if self.measurements == 1:
            raise OSError(110)

    def temperature(self):
        return 21.5
