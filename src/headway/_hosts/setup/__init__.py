"""What `install`, `uninstall` and `doctor` share. Each host's own part is its package's `install` module."""
