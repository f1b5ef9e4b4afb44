"""Fixes for a robot: ROS 2 messages, the node, and trajectories as `.mcap` or `.tum`."""
