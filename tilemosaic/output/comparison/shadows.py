import numpy as np


class Shadows:
    def in_(self, before, after, window):
        return np.zeros(window.shape, bool)
