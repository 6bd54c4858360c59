"""The gateway's policies: what to ask Hetzner next, and what can be answered without asking."""
