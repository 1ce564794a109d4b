"""A point tracker as a user might write one."""

import paceline


class Rising(paceline.PointTracker):
    def track(self, frames, points):
        return points[:, None] - [[0, step] for step in range(len(frames))]
