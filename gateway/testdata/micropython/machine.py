# A stand-in for a board's pins.
class Pin:
    OUT = 1

    def __init__(self, number, mode=None):
        self.level = 0

    def value(self, *level):
        if level:
            self.level = int(bool(level[0]))
            print("The pin is", self.level)
        return self.level
