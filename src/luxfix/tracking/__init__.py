"""Following a moving receiver: its light or its fixes, joined by time, wheels or an IMU.

The track is an iterated error-state Kalman filter. With a twin it measures the light itself, on up to 16
channels, and sets aside outliers. With another method it measures that method's fixes.

- Besides the motion, it estimates the receiver's gain, offset, lean and lever arm, the wheels' scales and
  drift, the IMU's biases, mounting and clock, the readings' window, and the errors that rows share.
- Noise levels are learned by recursive maximum likelihood. A constant error cannot be seen, so the covariance
  claims at most half of the filter's gain over a single fix.
- A surprising reading branches the filter into hypotheses: changed light, a faulty sensor, a swerve, a move
  or a wild reading. The radius reaches every branch that is not ruled out.
- The IMU is preintegrated. On a plane, the vehicle is taken not to slide sideways unless the light says so.
- The heading of several photodiodes uses first-estimates Jacobians, or the filter would grow sure of a turn
  that one lamp cannot show.
- The smoother is Rauch-Tung-Striebel's, along the winning branch. It takes 1,000 rows at a time, and looks
  500 ahead.
"""

from luxfix.tracking.tracker import Tracker, smooth

__all__ = ["Tracker", "smooth"]
