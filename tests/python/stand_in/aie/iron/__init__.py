"""Only the devices."""
