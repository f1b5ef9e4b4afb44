"""Following a moving receiver: any locator's fixes, filtered by time or odometry."""

from luxfix.tracking.tracker import Tracker, smooth

__all__ = ["Tracker", "smooth"]
