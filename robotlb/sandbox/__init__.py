"""A local control plane and a Hetzner simulator, for the demo, tests and benchmark."""
