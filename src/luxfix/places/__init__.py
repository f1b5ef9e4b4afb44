"""The search over places: every pose that a drive still allows, where no single reading can give one."""
