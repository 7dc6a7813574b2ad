"""Talking to Kubernetes: kubeconfig, credentials, requests, discovery and watches."""
