"""What a model may do. `registry` says what a tool is; `korvid.agent.toolbox` gathers them."""
