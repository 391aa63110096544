"""What the interop suites share."""
