apiVersion: v2
name: irca
description: The gateway of irca, a zero-trust mesh for AI agents
type: application
version: 0.1.0
kubeVersion: ">=1.29.0-0" # the first with native sidecars by default
