"""The agent: its loop, tools, budget, evidence and providers."""
