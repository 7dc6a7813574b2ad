"""korvid: a Kubernetes terminal UI that other trio programs can embed."""
