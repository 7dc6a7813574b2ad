"""The simulated API server of --demo and --bench."""
