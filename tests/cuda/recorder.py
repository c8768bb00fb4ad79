"""A device of a real GPU's sizes that computes nothing, and notes what it is asked to do."""

from hdm_kernels.cuda.device import Sizes
from hdm_kernels.cuda.driver import Arguments


class Recorder:
    name, sizes = "recorder", Sizes()

    def __init__(self):
        self.launches, self.allocations = [], 0

    def memory(self):
        return 2**36, 2**36

    def allocate(self, size):
        self.allocations += 1
        return self.allocations << 40

    def read(self, address, host):
        host.fill(0)

    def launch(self, kernel, grid, threads, arguments):
        Arguments(kernel).set(arguments)  # which refuses a wrong count, and an integer beyond 32 bits
        self.launches.append((kernel, grid, threads))

    def ignore(self, *_):
        pass

    free = write = copy = fill = ignore
